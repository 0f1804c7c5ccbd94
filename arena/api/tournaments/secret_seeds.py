"""Commit to and reveal secret seeds, and select the seed and the role of a run."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from arena.config.spec import FINAL_FILE, FINAL_NAME, LOCAL_FILE
from arena.core.errors import InputError, require_choice
from arena.core.files import DATABASE_FILE_NAME
from arena.core.seeds import Seed, parse_seed
from arena.store.commitments import (
    COMMITMENTS_FILE_NAME,
    Commitment,
    load_commitments,
    save_commitment,
)
from arena.store.repository import Repository, open_repository
from arena.store.writer import SecretSeed
lazy from arena.api.tournaments.preparation import Tournament

_logger = logging.getLogger(__name__)


class CommittedSeed(NamedTuple):
    """The result of `commit_seed`. `commitments_path` is None outside a contest's directory."""

    name: str
    hash: str
    is_new: bool
    commitments_path: Path | None


def commit_seed(name: str, database_path: Path) -> CommittedSeed:
    """Generate the secret seed `name` if it is new, and record its hash with the contest's files.

    Raises:
        InputError: If `name` is not a name, or the contest is committed to a seed of that name
            which the database does not hold.
    """
    if not isinstance(seed_name := parse_seed(name), str):
        raise InputError(
            f"--seed {name} is that number itself; give a secret seed a name, like final"
        )
    directory = _find_contest_directory(database_path)
    commitment = _find_commitment(directory, seed_name) if directory else None
    stored_seed = _load_secret_seed(database_path, seed_name)
    if directory and commitment:
        _require_committed_seed(seed_name, stored_seed, commitment, directory, database_path)
    with open_repository(database_path, create=True) as repository:
        seed = repository.ensure_secret_seed(seed_name)
        if directory:
            _synchronize_commitment(repository, directory, seed_name)
    commitments_path = directory and directory / COMMITMENTS_FILE_NAME
    return CommittedSeed(seed_name, seed.hash, stored_seed is None, commitments_path)


def reveal_seed(name: str, database_path: Path, confirm_unused: Callable[[], bool]) -> Seed:
    """Return the secret seed `name`, and record that it is public from now on.

    Args:
        name: The seed's name.
        database_path: The database that holds it.
        confirm_unused: Called if no finished run has used the seed. False cancels.

    Raises:
        InputError: If there is no such seed, it is not the committed one, or the user cancels.
    """
    name, directory = name.strip(), _find_contest_directory(database_path)
    with open_repository(database_path) as repository:
        seeds = repository.load_secret_seeds()
        if directory and (commitment := _find_commitment(directory, name)):
            _require_committed_seed(name, seeds.get(name), commitment, directory, database_path)
        require_choice("secret seed", name, seeds)
        seed = seeds[name].seed
        is_used = any(
            run.finished_at and run.seed_hash == seed.hash for run in repository.list_runs()
        )
        if not (is_used or seeds[name].revealed_at or confirm_unused()):
            raise InputError(f"the seed '{name}' stays secret; reveal it after its tournament")
        repository.mark_seed_revealed(name)
        if directory:
            _synchronize_commitment(repository, directory, name)
    return seed


def validate_seed_choice(
    tournament: Tournament, seed: int | str | None, database_path: Path | None
) -> Seed | str:
    """Parse the value of `--seed`, and check it against the commitments. No file is created.

    Returns:
        The seed for a number, or the name of a secret seed.

    Raises:
        InputError: If the database lacks the committed seed, or a final has no commitment.
    """
    settings, directory = tournament.spec.settings, tournament.spec.contest_directory
    choice = settings.name if seed is None else parse_seed(seed)
    if isinstance(choice, Seed):
        return choice
    if database_path is None:
        if seed is not None or settings.final:
            raise InputError(f"the secret seed '{choice}' is in a database: give db, or a number")
        return choice
    stored_seed = _load_secret_seed(database_path, choice)
    if settings.final:
        commitment = _find_commitment(directory, choice)
    else:
        commitment = load_commitments(directory).get(choice)
    if commitment:
        _require_committed_seed(choice, stored_seed, commitment, directory, database_path)
    elif settings.final and choice == settings.name and stored_seed is None:
        raise InputError(
            f"a final runs only on a committed seed, and {database_path} has no seed '{choice}'. "
            "If you have published its hash, restore the database that holds it or give that as "
            f"--db. Otherwise run `arena seed {choice}` in {directory.resolve()} and publish the "
            "hash, or rehearse with --seed NUMBER"
        )
    return choice


def assign_seed(
    tournament: Tournament, choice: Seed | str, repository: Repository
) -> tuple[Tournament, Seed]:
    """Load or generate the seed for a result of `validate_seed_choice`.

    Returns:
        The tournament with its `seed_name`, `role` and `run_name` set, and the seed.

    Raises:
        InputError: If the seed has been revealed, and a submission is new or changed since.
    """
    settings, directory = tournament.spec.settings, tournament.spec.contest_directory
    seed = choice if isinstance(choice, Seed) else repository.ensure_secret_seed(choice)
    if repository.path is not None:
        _adopt_seeds(tournament, choice, repository)
    seeds, commitments = repository.load_secret_seeds(), load_commitments(directory)
    if isinstance(choice, Seed):
        secret_hashes = [secret.seed.hash for secret in seeds.values()]
        secret_hashes += [commitment.hash for commitment in commitments.values()]
        if seed.hash in secret_hashes:
            return _mark_unofficial(tournament, "its seed has been revealed"), seed
        if settings.final:
            return _mark_unofficial(tournament, "its seed was given as a number"), seed
        return tournament, seed
    tournament = replace(tournament, seed_name=choice)
    if seeds[choice].revealed_at:
        _reject_changed_submissions(tournament, seeds[choice], repository)
        return _mark_unofficial(tournament, "its seed has been revealed"), seed
    if not settings.final:
        return tournament, seed
    if choice != settings.name and choice not in commitments:
        reason = f"`arena seed {choice}` has not committed its seed"
        return _mark_unofficial(tournament, reason), seed
    # A second final must not take the name of the one that runs on the tournament's own seed.
    is_second_final = choice != settings.name and settings.name in seeds | commitments
    return replace(tournament, role="final", name_suffix=choice if is_second_final else None), seed


def _mark_unofficial(tournament: Tournament, reason: str) -> Tournament:
    tournament = replace(tournament, role="unofficial", name_suffix="unofficial")
    note = f"This run is unofficial, because {reason}. It is stored as '{tournament.run_name}'."
    return replace(tournament, notes=(*tournament.notes, note))


def _find_contest_directory(database_path: Path) -> Path | None:
    """Return the directory of the tournament files that `arena seed` refers to, if any."""
    if any((database_path.parent / name).is_file() for name in (FINAL_FILE, LOCAL_FILE)):
        return database_path.parent
    has_tournament = any(path.name != "pyproject.toml" for path in Path().glob("*.toml"))
    return Path() if has_tournament else None


def _load_secret_seed(database_path: Path, name: str) -> SecretSeed | None:
    if not database_path.is_file() or not database_path.stat().st_size:
        return None
    with open_repository(database_path, create=True) as repository:
        return repository.load_secret_seeds().get(name)


def _find_commitment(directory: Path, name: str) -> Commitment | None:
    """Return the commitment to `name`. A contest from format 1 has it only in its database."""
    if commitment := load_commitments(directory).get(name):
        return commitment
    secret = _load_secret_seed(directory / DATABASE_FILE_NAME, name)
    return secret and Commitment(hash=secret.seed.hash, revealed=bool(secret.revealed_at))


def _require_committed_seed(
    name: str,
    stored_seed: SecretSeed | None,
    commitment: Commitment,
    directory: Path,
    database_path: Path,
) -> None:
    if stored_seed is None or stored_seed.seed.hash != commitment.hash:
        problem = "does not hold it" if stored_seed is None else "holds another seed of that name"
        raise InputError(
            f"the contest in {directory.resolve()} is committed to the seed '{name}' with the hash "
            f"{commitment.hash}, but {database_path} {problem}. Restore the database that holds "
            "it, or give that as --db. If it is lost, tell the contestants and commit to a new "
            "name: `arena seed NAME`, then `arena tournament FILE --seed NAME`"
        )


def _synchronize_commitment(repository: Repository, directory: Path, name: str) -> None:
    """Record a seed's hash. It is revealed if the file says so, even in a restored database."""
    secret, commitment = repository.load_secret_seeds()[name], _find_commitment(directory, name)
    if commitment and commitment.hash != secret.seed.hash:
        return
    if commitment and commitment.revealed:
        repository.mark_seed_revealed(name)
    is_revealed = bool(secret.revealed_at or (commitment and commitment.revealed))
    save_commitment(directory, name, Commitment(hash=secret.seed.hash, revealed=is_revealed))


def _adopt_seeds(tournament: Tournament, choice: Seed | str, repository: Repository) -> None:
    """Bring commitments.toml and the database into agreement before a run.

    This also writes the file for a final whose seed is only in the database, as in format 1.
    """
    spec, directory = tournament.spec, tournament.spec.contest_directory
    names = set(load_commitments(directory))
    if spec.settings.final and spec.path and choice == spec.settings.name:
        names.add(spec.settings.name)
    is_contest_database = repository.path == (directory / DATABASE_FILE_NAME).resolve()
    if is_contest_database and (directory / FINAL_FILE).is_file():
        names.add(FINAL_NAME)
    for name in sorted(names & repository.load_secret_seeds().keys()):
        try:
            _synchronize_commitment(repository, directory, name)
        except InputError as error:
            _logger.warning("The hash of the seed '%s' is not recorded: %s", name, error)


def _reject_changed_submissions(
    tournament: Tournament, secret: SecretSeed, repository: Repository
) -> None:
    secret_entries = repository.list_secret_entries(secret.seed)
    for entrant in tournament.entrants:
        # Parameters can encode the episodes, and a name can be selected for its random numbers.
        if (submission := entrant.factory.submission) and (
            (submission.digest, entrant.seed_key, entrant.parameters) not in secret_entries
        ):
            raise InputError(
                f"the seed '{secret.name}' has been revealed, and {entrant.name} is new or changed "
                "since, so it could know the episodes. Use a new seed, or give the revealed one "
                "as a number for an unofficial run"
            )
