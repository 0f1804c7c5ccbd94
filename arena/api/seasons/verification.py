"""Recompute a season from the database alone, and compare it with the stored one."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from arena.api.contests.contest import Contest
from arena.api.seasons.season import list_members, load_named_season
from arena.api.seasons.updates import PassOptions, restore_season_spec, score_accounts
from arena.core.errors import Failure
from arena.core.seasons import Account, Segment
from arena.core.verification import SeasonVerification
from arena.participants.schedule import find_first_period
from arena.prices.history import History, format_date
from arena.store.database import translate_corruption_errors
from arena.store.repository import Repository, open_repository

_TOLERANCE = 1e-9


def verify_season(database_path: Path, name: str, options: PassOptions) -> SeasonVerification:
    """Run every version of a season again, on its stored periods and prices.

    Raises:
        InputError: The database is damaged, or has no season called `name`.
    """
    with open_repository(database_path) as repository, translate_corruption_errors():
        season = load_named_season(repository, name)
        contest = Contest(restore_season_spec(season), repository)
        names = {key: member.name for key, member in list_members(repository, season).items()}
        seed = repository.load_seed(season.seed_hash)
        dates = History.from_bytes(season.prices).period_bounds[season.rules.warmup :]
        schedules = {
            key: [(s.stop, s.assignment, _get_machine_failure(s)) for s in account.segments]
            for key, account in season.accounts.items()
        }
        accounts = score_accounts(contest, replace(season, accounts={}), seed, schedules, options)
        faults = [] if seed.hash == season.seed_hash else ["The seed is not the season's."]
        for key, stored in season.accounts.items():
            faults += (
                f"{names[key]}: {f}" for f in _find_version_faults(repository, stored, dates)
            )
            faults += (
                f"{names[key]}: {f}" for f in _find_differences(stored, accounts[key], dates)
            )
        notes = _describe_kept_failures(season.accounts, names, dates)
    return SeasonVerification(name, season.period_count * len(accounts), faults, notes)


def _get_machine_failure(segment: Segment) -> Failure | None:
    failure = segment.failure
    if failure and (failure.status in ("timeout", "memory") or failure.code == "process-lost"):
        return failure
    return None


def _describe_kept_failures(
    accounts: Mapping[str, Account], names: Mapping[str, str], dates: Any
) -> list[str]:
    return [
        f"{names[key]}: the {failure.code} on {format_date(dates[failure.step])} depends on the "
        "machine, and is taken as stored."
        for key, account in accounts.items()
        for failure in map(_get_machine_failure, account.segments)
        if failure
    ]


def _find_version_faults(repository: Repository, account: Account, dates: Any) -> Iterator[str]:
    for segment in account.segments:
        if segment.assignment.version_id is not None:
            version = repository.get_version(segment.assignment.version_id)
            if segment.start < find_first_period(dates, version.received_at):
                yield f"version {version.number} traded a period that began before its receipt."
            if repository.load_version_submission(version, "agent").digest != version.digest:
                yield f"the stored source of version {version.number} is not the one received."


def _find_differences(stored: Account, recomputed: Account, dates: Any) -> Iterator[str]:
    is_equal = np.isclose(stored.periods, recomputed.periods, 0, _TOLERANCE).all(axis=1)
    if not is_equal.all():
        yield (
            f"{np.count_nonzero(~is_equal):,} of {len(is_equal):,} periods differ, the first "
            f"ending on {format_date(dates[is_equal.argmin() + 1])}. The stored results or prices "
            "were changed, or its code uses a source that Arena cannot seed, such as the clock."
        )
    elif not np.allclose(stored.holdings or 0, recomputed.holdings or 0, 0, _TOLERANCE):
        yield "the stored holdings are not those after its last period."
