"""The views of `arena runs`, `arena agents` and `arena markets`."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from arena.core.records import RunSummary
from arena.report.document import (
    TERMINAL,
    TEXT,
    Block,
    Column,
    Document,
    Markdown,
    Paragraph,
    Record,
    Section,
    Table,
)
from arena.report.formatting import format_minute

_EXPERIMENT_PREFIX = "paper-"


class AgentRow(NamedTuple):
    """An installed agent. The field names are JSON keys."""

    name: str
    feedback: str
    families: tuple[str, ...]
    summary: str
    parameters: str
    oracle: bool
    plugin: str


class MarketRow(NamedTuple):
    """A market kind, or a preset, which has no `family` and no `keys`. The names are JSON keys."""

    name: str
    type: Literal["kind", "preset"]
    family: str | None
    summary: str
    keys: tuple[str, ...] | None
    plugin: str


def build_runs_document(runs: Sequence[RunSummary]) -> Document:
    """Build the list of stored runs."""
    records = [
        {
            "run": run.id,
            "name": run.name,
            "status": "finished" if run.finished_at else "unfinished",
            "started_at": run.started_at,
            "finished_at": run.finished_at,
            "agents": run.agent_count,
            "markets": run.market_count,
            "episodes": run.episode_count,
            "seed_hash": run.seed_hash,
            "role": run.role,
        }
        for run in runs
    ]
    columns = [Column("Run"), Column("Name", "name"), Column("Status", "text")]
    columns += [Column("Started (UTC)"), Column("Agents"), Column("Total episodes", drop_order=1)]
    rows = [
        (
            str(run.id),
            run.name,
            _describe_status(run),
            format_minute(run.started_at),
            f"{run.agent_count:,}",
            f"{run.episode_count:,}",
        )
        for run in runs
    ]
    return _build_listing(records, [Table(columns, rows)])


def build_agents_document(agents: Sequence[AgentRow]) -> Document:
    """Build the list of installed agents."""
    columns = [
        Column("Name", "name"),
        *(Column(h, "text") for h in ("Feedback", "Families", "Summary")),
    ]
    rows = [
        (a.name, a.feedback, "both" if len(a.families) > 1 else "".join(a.families), a.summary)
        for a in agents
    ]
    title = "Agents (`arena agents NAME` describes one)"
    return _build_listing(_create_records(agents), [Table(columns, rows, title)])


def build_agent_help_document(agent: AgentRow, docstring: str) -> Document:
    """Build the full description of one installed agent."""
    source = f"# {agent.name}\n\n{docstring}\n\n**Defaults.** `{agent.parameters or 'none'}`"
    return _build_listing(_create_records([agent]), [Markdown(source)])


def build_markets_document(kinds: Sequence[MarketRow], presets: Sequence[MarketRow]) -> Document:
    """Build the lists of market kinds and presets."""
    blocks = list(_build_market_blocks(kinds, presets))
    return _build_listing(_create_records([*kinds, *presets]), blocks)


def _create_records(rows: Sequence[AgentRow | MarketRow]) -> list[Record]:
    return [
        {key: ", ".join(v) if isinstance(v, tuple) else v for key, v in row._asdict().items()}
        for row in rows
    ]


def _build_listing(records: Sequence[Record], terminal_blocks: Sequence[Block]) -> Document:
    """A terminal shows a selection that fits its width, and every other format all the keys."""
    blocks = [Section("", terminal_blocks, media=TERMINAL), Table.from_records(records, media=TEXT)]
    return Document(blocks=blocks, records=records)


def _describe_status(run: RunSummary) -> str:
    if run.role == "ordinary":
        return "finished" if run.finished_at else "unfinished"
    return run.role if run.finished_at else f"{run.role}, unfinished"


def _build_market_blocks(
    kinds: Sequence[MarketRow], presets: Sequence[MarketRow]
) -> Iterator[Block]:
    key_lists = [kind.keys or () for kind in kinds]
    shared_keys = [key for key in key_lists[0] if all(key in keys for keys in key_lists)]
    kind_rows = [
        (
            kind.name,
            kind.family or "",
            kind.summary,
            ", ".join(key for key in keys if key not in shared_keys),
        )
        for kind, keys in zip(kinds, key_lists, strict=True)
    ]
    columns = [
        Column("Name", "name"),
        *(Column(h, "text") for h in ("Family", "Summary", "Own keys")),
    ]
    yield Table(columns, kind_rows, "Market kinds")
    yield Paragraph(f"Keys of every kind: {', '.join(shared_keys)}.", "note")

    experiments = [p.name for p in presets if p.name.startswith(_EXPERIMENT_PREFIX)]
    yield Table(
        [Column("Name", "name"), Column("Summary", "text")],
        [(p.name, p.summary) for p in presets if p.name not in experiments],
        "Presets (`arena markets PRESET` prints one)",
    )
    title = "The experiments of `arena reproduce` are presets too"
    yield Section(title, [Paragraph(", ".join(experiments))])
