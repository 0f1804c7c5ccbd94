"""Convert a season's standings to records. Only `private` ones have ids, names and reasons."""

import math
from typing import Any

from arena.core.finance import compute_wealth
from arena.core.participants import Version
from arena.core.seasons import Segment
from arena.prices.history import format_date
from arena.scoring.seasons import Rank, SeasonRow, SeasonStandings

_RANK_KEYS = ("rank", "rank_change", "rank_low", "rank_high", "p_first", "close_to_next")


def list_notes(standings: SeasonStandings, private: bool) -> list[str]:
    """Return how the price files differ from the scored prices, unless that would leak them."""
    return list(standings.season.notes) if can_show_prices(standings, private) else []


def can_show_prices(standings: SeasonStandings, private: bool) -> bool:
    """Return whether the output is `private`, or the market is not."""
    return private or not standings.season.settings["private"]


def list_visible_rows(standings: SeasonStandings) -> list[SeasonRow]:
    """Return the rows of everyone who is still listed."""
    return [row for row in standings.rows if row.member.exclusion != "removed"]


def create_standing_records(standings: SeasonStandings, private: bool) -> list[dict[str, Any]]:
    """Return a record for each participant and baseline, best first."""
    return [
        _create_standing_record(standings, row, private) for row in list_visible_rows(standings)
    ]


def _create_standing_record(
    standings: SeasonStandings, row: SeasonRow, private: bool
) -> dict[str, Any]:
    """Return the record of `row`, whose `versions` has one for each version that traded."""
    versions = _create_version_records(standings, row, private)
    rank: Rank | list[None] = row.rank or [None] * len(_RANK_KEYS)
    record: dict[str, Any] = {
        **_identify_row(row, private),
        "origin": "submission" if row.member.participant else "installed",
        **dict(zip(_RANK_KEYS, rank, strict=True)),
        "wealth": compute_wealth(row.log_wealth[-1]),
        "round_return": float(row.round_returns[-1]),
        "rounds_won": count_wins(standings, row),
        "status": get_status(row),
        "version": versions[-1]["version"] if versions else None,
        **row.metrics._asdict(),
        "versions": versions,
    }
    return {k: None if isinstance(v, float) and math.isnan(v) else v for k, v in record.items()}


def create_round_records(standings: SeasonStandings, private: bool) -> list[dict[str, Any]]:
    """Return a record for each round and each row that competed in it, oldest first."""
    rows = sorted(standings.rows, key=lambda row: row.member.name)
    return [
        {
            "round": index + 1,
            "end": format_date(standings.dates[stop]),
            **_identify_row(row, private),
            "round_return": float(row.round_returns[index]),
            "wealth": compute_wealth(row.log_wealth[stop]),
            "won": any(row is winner for winner in standings.winners[index]),
        }
        for index, stop in enumerate(standings.round_bounds[1:])
        for row in rows
        if row.has_competed[index]
    ]


def list_traded_versions(row: SeasonRow) -> list[tuple[Version, Segment]]:
    """Return each segment in which a participant's version was assigned, after that version."""
    versions = {version.id: version for version in row.member.versions}
    return [
        (versions[version_id], segment)
        for segment in row.account.segments
        if (version_id := segment.assignment.version_id) is not None
    ]


def count_wins(standings: SeasonStandings, row: SeasonRow) -> int:
    """Return the number of rounds that `row` won or shared."""
    return sum(any(row is winner for winner in winners) for winners in standings.winners)


def _identify_row(row: SeasonRow, private: bool) -> dict[str, str | None]:
    record: dict[str, str | None] = {"agent": row.member.name}
    if private:
        record |= {key: getattr(row.member.participant, key, None) for key in ("id", "name")}
    return record


def get_status(row: SeasonRow) -> str:
    """Return "trading", or else why the account is not."""
    segments = row.account.segments
    if row.member.exclusion or row.account.is_ruined:
        return row.member.exclusion or "ruined"
    if not segments or not segments[-1].assignment.has_agent:
        return "waiting"
    return "failed" if segments[-1].failure else "trading"


def _create_version_records(
    standings: SeasonStandings, row: SeasonRow, private: bool
) -> list[dict[str, Any]]:
    dates, records = standings.dates, []
    for version, segment in list_traded_versions(row):
        failure = segment.failure
        record = {
            "version": version.number,
            "received_at": version.received_at.isoformat(timespec="seconds"),
            "start": format_date(dates[segment.start]),
            "end": format_date(dates[segment.stop]),
            "return": row.account.compute_return(segment),
            "failed_on": failure and format_date(dates[failure.step or 0]),
            "failure": failure and failure.status,
        }
        records.append(record | ({"reason": failure and failure.reason} if private else {}))
    return records
