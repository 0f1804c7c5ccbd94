"""The views of a season: `arena season`, its report, the server's page and `arena verify`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from arena.core.finance import FinanceMetrics, compute_wealth
from arena.core.participants import Version
from arena.core.seasons import Segment
from arena.core.text import format_count, format_name_list
from arena.core.verification import SeasonVerification
from arena.prices.history import format_date
from arena.report.document import (
    HTML,
    TERMINAL,
    TEXT,
    Block,
    Cell,
    Chart,
    Column,
    Document,
    Line,
    Paragraph,
    Preformatted,
    Row,
    Section,
    Span,
    Table,
)
from arena.report.formatting import (
    MISSING,
    format_minute,
    format_number,
    format_probability,
    format_rate,
    format_time,
)
from arena.report.views import season_records as records
from arena.report.views.finance import convert_to_wealth_chart, create_finance_columns
from arena.scoring.seasons import SeasonRow, SeasonStandings

_TERMINAL_LINE_COUNT, _PAGE_LINE_COUNT = 3, 10
_TERMINAL_ROUND_COUNT = 5
_LEGEND = (
    "Wealth: what $1 became, after costs. Could be: a 95% interval for the rank by expected "
    "growth. First: the probability of rank 1. ≈ too close to the next to call. ° built-in."
)


def build_season_document(
    standings: SeasonStandings, *, private: bool = False, details: bool = False
) -> Document:
    """Build the standings. With `details`, a terminal shows every round and version too."""
    rows = records.create_standing_records(standings, private)
    return Document(
        f"Season {standings.season.name}",
        _iter_blocks(standings, private, details),
        payload=rows,
        records=[{key: row[key] for key in row if key != "versions"} for row in rows],
        csv_notes=records.list_notes(standings, private),
    )


def build_season_board(
    standings: SeasonStandings, *, private: bool = False, details: bool = False
) -> Document:
    """Build the standings as a leaderboard, whose JSON has them under the key "standings"."""
    document = build_season_document(standings, private=private, details=details)
    season = standings.season
    payload = {"name": season.name, "updated_at": season.updated_at, "notes": document.csv_notes}
    payload_with_rows = {**payload, "standings": document.payload}
    return replace(document, title="", blocks=list(document.blocks), payload=payload_with_rows)


def build_rounds_document(standings: SeasonStandings, private: bool) -> Document:
    """Build a table with a row for each round and participant."""
    rows = records.create_round_records(standings, private)
    table = replace(Table.from_records(rows), max_screen_rows=100, keeps_last_rows=True)
    return Document(blocks=[table], records=rows, csv_notes=records.list_notes(standings, private))


def build_member_document(standings: SeasonStandings, name: str) -> Document:
    """Build the page for one participant, with their own failures, above the public standings."""
    row = next(row for row in standings.rows if row.member.name == name)
    blocks = [
        *_iter_chart(standings, [row], False),
        *_iter_version_blocks(standings, row, records.can_show_prices(standings, False)),
        *_iter_blocks(standings, False, False),
    ]
    return Document(name, blocks)


def build_season_verification(result: SeasonVerification) -> Document:
    """Build the output of `arena verify` for a season."""
    conclusion = (
        f"The season {result.name} {'does NOT verify' if result.faults else 'is verified'}: "
        f"{format_count(result.compared_count, 'result')} recomputed, "
        f"{format_count(len(result.faults), 'fault')}."
    )
    blocks = [
        *(Paragraph(text, "note") for text in result.notes),
        *(Paragraph(text, "warning") for text in result.faults),
        Paragraph(conclusion, "error" if result.faults else "good"),
    ]
    payload = {"verified": not result.faults, "name": result.name, "role": "season"}
    return Document(
        blocks=blocks,
        payload=payload
        | {"compared": result.compared_count, "faults": result.faults, "notes": result.notes},
        records=[{"fault": text} for text in result.faults],
        csv_notes=[*result.notes, conclusion],
    )


def _iter_blocks(standings: SeasonStandings, private: bool, details: bool) -> Iterator[Block]:
    season, rows = standings.season, records.list_visible_rows(standings)
    ranked_rows = [row for row in rows if row.rank]
    yield Paragraph(
        f"{format_count(len(standings.winners), standings.round_length)}, "
        f"{format_date(standings.dates[0])} to {format_date(standings.dates[-1])}, on "
        f"{format_count(len(standings.assets), 'asset')}. "
        f"Updated {format_time(datetime.fromisoformat(season.updated_at))}.",
        "note",
    )
    yield from (Paragraph(note, "warning") for note in records.list_notes(standings, private))
    if ranked_rows:
        yield Paragraph(_describe_significance(ranked_rows), "summary")
    table_rows = [*rows, standings.buy_and_hold]
    yield _build_standings_table(standings, table_rows, private)
    yield Paragraph(_LEGEND, "note")
    for count, media in ((_TERMINAL_LINE_COUNT, TERMINAL), (_PAGE_LINE_COUNT, HTML)):
        charts = _iter_chart(standings, ranked_rows[:count], private)
        yield from (replace(chart, media=media) for chart in charts)
    yield _build_finance_table(standings, table_rows, private)
    yield Paragraph("Return, volatility and costs are per year, and turnover per period.", "note")
    winners = _build_winner_table(standings)
    if not details:
        yield replace(winners, rows=winners.rows[:_TERMINAL_ROUND_COUNT], media=TERMINAL)
        winners = replace(winners, media=HTML | TEXT)
    sections = [
        Section(
            row.member.name,
            list(_iter_version_blocks(standings, row, private)),
            collapsed=True,
            subtitle=[Span(format_count(len(versions), "version"))],
        )
        for row in rows
        if (versions := records.list_traded_versions(row))
    ]
    yield winners
    if sections:
        yield Section("Versions", sections, media=HTML | TEXT | TERMINAL if details else HTML)
    if not details:
        yield Paragraph(
            "`arena season --details` adds every round and version.", "note", media=TERMINAL
        )


def _describe_significance(rows: Sequence[SeasonRow]) -> str:
    ranks = [row.rank for row in rows if row.rank]
    leaders = [row.member.name for row, rank in zip(rows, ranks, strict=True) if rank.rank == 1]
    text = f"{format_name_list(leaders)} {'leads' if len(leaders) == 1 else 'share the lead'}."
    if len(leaders) == len(rows):
        return text
    contender_count = sum(rank.low == 1 for rank in ranks)
    close_count = sum(rank.is_close_to_next for rank in ranks)
    if contender_count <= len(leaders):
        text += " That lead is beyond luck"
    else:
        text += f" Any of {contender_count} could be the best"
    gaps = format_count(len(ranks) - 1, "gap")
    return f"{text}, and luck could explain {close_count} of the {gaps} between neighbours."


def _create_name_cell(standings: SeasonStandings, row: SeasonRow, private: bool) -> Cell:
    name, participant = row.member.name, row.member.participant
    if participant is None:
        return Cell(name, suffix="" if row is standings.buy_and_hold else "°")
    return Cell(f"{name} ({participant.id})" if private else name)


def _create_return_cell(value: float) -> Cell:
    return Cell(f"{value:+z.2%}", "" if abs(value) < 5e-5 else "good" if value > 0 else "error")


def _build_standings_table(
    standings: SeasonStandings, rows: Sequence[SeasonRow], private: bool
) -> Table:
    columns = [
        Column("#"),
        Column("Move"),
        Column("Agent", "name"),
        Column("Wealth"),
        Column(f"Last {standings.round_length}"),
        Column("Won", drop_order=2),
        Column("Could be"),
        Column("First", drop_order=3),
        Column("Status", "text", drop_order=1),
    ]

    def create_row(row: SeasonRow) -> Row:
        rank, versions = row.rank, records.list_traded_versions(row)
        change = rank.change if rank else 0
        status = "no costs" if row is standings.buy_and_hold else records.get_status(row)
        prefix = f"v{versions[-1][0].number} " if versions else ""
        cells: list[str | Cell] = [
            Cell(
                str(rank.rank) if rank else "",
                suffix="≈" if rank and rank.is_close_to_next else " ",
            ),
            Cell(f"{change:+}" if change else "", "good" if change > 0 else "error"),
            _create_name_cell(standings, row, private),
            format_number(compute_wealth(row.log_wealth[-1]), 3),
            _create_return_cell(row.round_returns[-1]),
            str(records.count_wins(standings, row) or ""),
            "-".join(map(str, dict.fromkeys([rank.low, rank.high]))) if rank else "",
            format_probability(rank.first_probability) if rank else "",
            Cell(prefix + status, "error" if status in ("failed", "ruined") else ""),
        ]
        return Row(cells, "" if rank else "note")

    return Table(columns, list(map(create_row, rows)), css_class="standings")


def _build_finance_table(
    standings: SeasonStandings, rows: Sequence[SeasonRow], private: bool
) -> Table:
    def create_cells(row: SeasonRow) -> Iterator[str | Cell]:
        yield _create_name_cell(standings, row, private)
        for key, value in row.metrics._asdict().items():
            yield format_number(value, 2) if key == "sharpe" else format_rate(value)

    specs = create_finance_columns()
    columns = [Column("Agent", "name"), *(specs[key][0] for key in FinanceMetrics._fields)]
    table_rows = [list(create_cells(row)) for row in rows]
    return Table(columns, table_rows, "Return and risk", css_class="finance")


def _build_winner_table(standings: SeasonStandings) -> Table:
    columns = [Column("Round"), Column("To", "text"), Column("Winner", "text"), Column("Return")]
    rows: list[list[str | Cell]] = [
        [
            str(index + 1),
            format_date(standings.dates[standings.round_bounds[index + 1]]),
            format_name_list([row.member.name for row in winners], 3) or MISSING,
            _create_return_cell(winners[0].round_returns[index]) if winners else MISSING,
        ]
        for index, winners in enumerate(standings.winners)
    ]
    return Table(columns, rows[::-1], "Round winners")


def _iter_chart(
    standings: SeasonStandings, rows: Sequence[SeasonRow], private: bool
) -> Iterator[Chart]:
    if records.can_show_prices(standings, private):
        lines = [Line(row.member.name, row.log_wealth) for row in rows]
        lines.append(
            Line("buy-and-hold (no costs)", standings.buy_and_hold.log_wealth, dashed=True)
        )
        yield convert_to_wealth_chart(
            Chart("What $1 became", standings.dates, lines, full_width=True)
        )


def _iter_version_blocks(
    standings: SeasonStandings, row: SeasonRow, shows_failures: bool
) -> Iterator[Block]:
    if not (versions := records.list_traded_versions(row)):
        return

    def create_cells(version: Version, segment: Segment) -> list[str | Cell]:
        failure, dates = segment.failure, standings.dates
        return [
            str(version.number),
            format_minute(version.received_at.isoformat()),
            format_date(dates[segment.start]),
            format_date(dates[segment.stop]),
            _create_return_cell(row.account.compute_return(segment)),
            Cell(f"{failure.status} on {format_date(dates[failure.step or 0])}", "error")
            if failure
            else "",
        ]

    columns = [Column("Version"), Column("Received (UTC)", "text", drop_order=1)]
    columns += [Column("From", "text"), Column("To", "text"), Column("Return")]
    yield Table([*columns, Column("Failure", "text")], [create_cells(*item) for item in versions])
    for version, segment in versions:
        if shows_failures and (failure := segment.failure):
            yield Paragraph(f"Version {version.number}: {failure.reason}", "error", spaced=True)
            yield from (Preformatted(t) for t in (failure.traceback, failure.output) if t.strip())
