"""Update and load seasons, for `arena season`, `arena.run_season`, reports and the server."""

from contextlib import suppress
from pathlib import Path

lazy import pandas as pd

from arena.core.errors import InputError, suggest_choice
from arena.core.hooks import ProgressReporter
from arena.core.seasons import BASELINE_PREFIX, PARTICIPANT_PREFIX, Season
from arena.report.document import Document
from arena.store.repository import Repository, open_repository
lazy from arena.api.contests.contest import Contest, open_contest
lazy from arena.api.sandboxing import select_isolation
lazy from arena.api.seasons.updates import PassOptions, find_live_market, update_season
lazy from arena.config.spec import TournamentSource, TournamentSpec
lazy from arena.report.views import season as view
lazy from arena.report.views import season_records as records
lazy from arena.sandbox.config import Isolation
lazy from arena.scoring.seasons import Member, SeasonStandings, compute_season_standings

ROUND_LENGTHS = ("day", "week", "month")


def run_season(
    tournament: TournamentSource | None = None,
    *,
    by: str = "week",
    rounds: bool = False,
    private: bool = False,
    update: bool = True,
    seed: int | str | None = None,
    jobs: int | None = None,
    db: str | Path | None = None,
    trust: bool = False,
    in_process: bool = False,
) -> pd.DataFrame:
    """Score the new prices of a live market, and return the standings, as `arena season` does.

    Args:
        tournament: A file with a roster and a live market. None means ./tournament.toml.
        by: The length of a round: "day", "week" or "month".
        rounds: Whether to return a row per round and participant instead.
        private: Whether to add ids, names and the reasons of failures.
        update: Whether to score new prices first.

    Returns:
        A row per participant and baseline, with the notes in `attrs["notes"]`. It is empty until
        a period has been scored.

    Raises:
        InputError: An input is invalid, or the rules differ from those that the season began with.
    """
    if by not in ROUND_LENGTHS:
        raise InputError(f"by cannot be {by!r}: {suggest_choice(str(by), ROUND_LENGTHS)}")
    options = PassOptions(select_isolation(trust, in_process), jobs, ProgressReporter())
    standings = open_season(tournament, db, by, seed, options if update else None)
    if standings is None:
        return pd.DataFrame()
    create_records = records.create_round_records if rounds else records.create_standing_records
    frame = pd.DataFrame(create_records(standings, private))
    frame.attrs["notes"] = records.list_notes(standings, private)
    return frame


def open_season(
    source: TournamentSource | TournamentSpec | None,
    db: str | Path | None,
    round_length: str,
    seed: int | str | None,
    options: PassOptions | None,
) -> SeasonStandings | None:
    """Return a tournament's season, or None before its first period. `options` updates it first.

    Raises:
        InputError: The tournament has no roster or no live market, or as `update_season` does.
    """
    with open_contest(source, db) as contest:
        if (market := find_live_market(contest.spec)) is None:
            raise InputError(
                f"{contest.spec.label} has no historical market with live = true; "
                "`arena init DIR --preset league` writes one"
            )
        if options is None:
            season = contest.repository.load_season(contest.spec.settings.name)
        else:
            season = update_season(contest, market, seed, options)
        return (
            None if season is None else _compute_standings(contest.repository, season, round_length)
        )


def update_season_board(contest: Contest, isolation: Isolation) -> Document | None:
    """Update the contest's season in this process, and return its public page, if it has begun."""
    if (market := find_live_market(contest.spec)) is None:
        return None
    season = update_season(contest, market, None, PassOptions(isolation, 1, ProgressReporter()))
    if season is None:
        return None
    return view.build_season_board(_compute_standings(contest.repository, season, "week"))


def find_season_name(database_path: Path, run: str | None) -> str | None:
    """Return the season that `run` names, or the latest for None. Else `run` is a tournament's."""
    with suppress(InputError), open_repository(database_path) as repository:
        names = repository.list_season_names()
        return next((name for name in reversed(names) if run in (None, name)), None)
    return None


def load_season_standings(database_path: Path, name: str, round_length: str) -> SeasonStandings:
    """Compute the standings of a stored season, without reading the contest's files."""
    with open_repository(database_path) as repository:
        return _compute_standings(repository, load_named_season(repository, name), round_length)


def load_named_season(repository: Repository, name: str) -> Season:
    """Load the season called `name`, or raise `InputError`."""
    if (season := repository.load_season(name)) is None:
        raise InputError(f"there is no season '{name}'; `arena season` scores one")
    return season


def list_members(repository: Repository, season: Season) -> dict[str, Member]:
    """Return the present owner of each account of `season`, by key."""
    participants = {participant.id: participant for participant in repository.list_participants()}
    aliases, members = repository.load_aliases(), {}
    last_decisions = {
        action.participant_id: action.kind
        for action in repository.list_actions()
        if action.kind in ("disqualify", "reinstate")
    }
    for key, account in season.accounts.items():
        if key.startswith(BASELINE_PREFIX):
            exclusion = "removed" if account.segments[-1].assignment.is_excluded else None
            members[key] = Member(key.removeprefix(BASELINE_PREFIX), exclusion=exclusion)
            continue
        participant_id = key.removeprefix(PARTICIPANT_PREFIX)
        exclusion = "disqualified" if last_decisions.get(participant_id) == "disqualify" else None
        members[key] = Member(
            aliases[participant_id],
            participants.get(participant_id),
            repository.list_versions(participant_id),
            exclusion if participant_id in participants else "removed",
        )
    return members


def _compute_standings(
    repository: Repository, season: Season, round_length: str
) -> SeasonStandings:
    return compute_season_standings(season, list_members(repository, season), round_length)
