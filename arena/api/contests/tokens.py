"""Issue the tokens with which participants identify themselves to the contest server."""

import hashlib
import secrets
from collections.abc import Sequence
from pathlib import Path

from arena.api.contests.contest import open_contest

_TOKEN_BYTES = 16


def issue_tokens(
    file: str | Path | None, database_path: Path | None, reset_ids: Sequence[str] = ()
) -> dict[str, str]:
    """Return a new token for each participant who has none or is in `reset_ids`, by id.

    Raises:
        InputError: If the tournament has no roster, or an id is not in it.
    """
    with open_contest(file, database_path) as contest:
        revoked_ids = {contest.get_entry(key).participant.id for key in reset_ids}
        with contest.repository.open_transaction():
            holder_ids = contest.repository.list_token_holders() - revoked_ids
            # The prefix keeps a spreadsheet from reading a token as a number.
            tokens = {
                participant.id: f"arena_{secrets.token_hex(_TOKEN_BYTES)}"
                for participant in contest.repository.list_participants()
                if participant.id not in holder_ids
            }
            for participant_id, token in tokens.items():
                contest.repository.set_token_hash(participant_id, hash_token(token))
    return tokens


def hash_token(token: str) -> str:
    """Return the stored form of `token`. With 128 random bits, it needs no salt or slow hash."""
    return hashlib.sha256(token.strip().encode(errors="replace")).hexdigest()
