"""Present the finance metrics of price markets: their columns, legend and equity curves."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from arena.core.records import MarketResults, ResultKey
from arena.report.document import Block, Cell, Chart, Column, Line, Table
from arena.report.formatting import format_number, format_rate
from arena.report.views.scored_run import ScoredRun
from arena.report.views.standings import ColumnSpec, build_table, format_detail
from arena.scoring.tables import StandingRow

LEGEND = (
    "Return is compound, and like volatility and costs it is per year. Sharpe: return over cash "
    "per unit of risk. Drawdown: the worst fall from a peak. Turnover: wealth traded per step. "
    "All are after costs, and averaged over the finished episodes of price markets."
)

_MIN_EXPONENT, _MAX_EXPONENT = -3, 7  # Outside this range, the wealth axis shows log10(wealth).


def has_finance(rows: Sequence[StandingRow]) -> bool:
    """Return whether any row has finance metrics."""
    return any(row.max_drawdown is not None for row in rows)


def create_finance_columns() -> dict[str, ColumnSpec]:
    """Return the columns of the finance metrics in display order, by key."""

    def create_column(header: str, key: str, drop_order: int = 0) -> ColumnSpec:
        column = Column(header, drop_order=drop_order)
        return column, lambda row: Cell(format_rate(getattr(row, key)))

    return {
        "annual_return": create_column("Return", "annual_return"),
        "volatility": create_column("Volatility", "volatility", 1),
        "sharpe": (Column("Sharpe"), _create_sharpe_cell),
        "max_drawdown": create_column("Drawdown", "max_drawdown"),
        "turnover": create_column("Turnover", "turnover", 2),
        "costs": create_column("Costs", "costs", 3),
    }


def create_brief_finance_columns() -> dict[str, ColumnSpec]:
    """Return the three main finance columns by key, with headers that need no legend."""
    columns = create_finance_columns()
    _, create_return_cell = columns["annual_return"]
    columns["annual_return"] = Column("Net annual return"), create_return_cell
    return {key: columns[key] for key in ("annual_return", "sharpe", "max_drawdown")}


def select_sharpe_ranking_columns(columns: dict[str, ColumnSpec]) -> dict[str, ColumnSpec]:
    """Return the metric `columns` with return and risk in place of the parts of the score."""
    columns = columns | create_brief_finance_columns()
    keys = "sharpe", "annual_return", "max_drawdown", "score", "failed", "rank_interval", "p_first"
    return {key: columns[key] for key in keys if key in columns}


def iter_finance_table(
    label_specs: Sequence[ColumnSpec],
    rows: Sequence[StandingRow],
    title: str = "Return and risk",
    highlighted_agent: str | None = None,
) -> Iterator[Table]:
    """Yield a table of the `rows` that have finance metrics, if any has, after `label_specs`."""
    if rows := [row for row in rows if has_finance([row])]:
        specs = [*label_specs, *create_finance_columns().values()]
        yield build_table(specs, rows, title, highlighted_agent=highlighted_agent)


def iter_equity_chart(
    run: ScoredRun, agents: Sequence[str], market_name: str, *, height: int = 10
) -> Iterator[Block]:
    """Yield the wealth of `agents` and of buy-and-hold in episode 0, if the market is a history."""
    (results,) = (item for item in run.results.markets if item.market.name == market_name)
    market = results.market
    if market.buy_and_hold is None or (
        market.rules.get("private") and not run.shows_private_prices
    ):
        return
    log_wealth, dates = market.buy_and_hold
    lines = [
        Line(name, np.append(0.0, path))
        for name in dict.fromkeys(agents)
        if (path := _get_first_path(results, run.agent_indices[name])) is not None
    ]
    lines.append(Line("buy-and-hold (no costs)", np.array(log_wealth), dashed=True))
    x = np.array(dates, "datetime64") if dates else np.array((0, *market.sample_steps))
    scope = f", episode 0 of {market.episodes:,}" if market.episodes > 1 else ""
    title = f"What $1 became in {market.name}{scope}"
    chart = Chart(title, x, lines, "" if dates else "step", height=height, full_width=True)
    yield convert_to_wealth_chart(chart)


def convert_to_wealth_chart(chart: Chart) -> Chart:
    """Convert a chart of log wealth to one of wealth, with an axis that suits its range."""
    lines = [line._replace(y=line.y / np.log(10)) for line in chart.lines]
    exponents = np.concatenate([line.y for line in lines])
    exponents = exponents[np.isfinite(exponents)]
    if exponents.min() <= _MIN_EXPONENT or exponents.max() >= _MAX_EXPONENT:
        return replace(chart, title=f"{chart.title}, as a power of ten", lines=lines)
    lines = [line._replace(y=10**line.y) for line in lines]
    return replace(chart, lines=lines, log_y=bool(np.ptp(exponents) > 1))


def _get_first_path(results: MarketResults, agent: int) -> np.ndarray | None:
    paths = results.paths.get(ResultKey(agent, "free-for-all"), results.paths.get(ResultKey(agent)))
    return None if paths is None or np.isnan(paths[0, 0]) else paths[0]


def _create_sharpe_cell(row: StandingRow) -> Cell:
    return Cell(format_number(row.sharpe, 2), detail=format_detail(row.sharpe_low, row.sharpe_high))
