"""Map records to rows and back. Column names are part of the format; field names are not."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from arena.core.errors import Failure
from arena.core.records import AgentRecord, BuyAndHoldPath, MarketRecord, RunRecord, Similarity
from arena.core.text import escape_surrogates

FINANCE_COLUMNS = ("annual_return", "volatility", "sharpe", "max_drawdown", "turnover", "costs")
"""The columns of `results` that hold the fields of `FinanceMetrics`, in order."""


@dataclass(frozen=True)
class RowMapping[Record]:
    """The columns in which a table holds a record.

    Attributes:
        columns: The column name of each field.
        json_fields: For each field that is stored as JSON, the conversion of the parsed value.
        boolean_fields: The fields that are stored as 0 or 1.
    """

    table: str
    record_type: type[Record]
    columns: Mapping[str, str]
    json_fields: Mapping[str, Callable[[Any], Any]]
    boolean_fields: tuple[str, ...] = ()

    def encode_record(self, record: Record) -> dict[str, Any]:
        """Return the value of each column."""
        values = {field: getattr(record, field) for field in self.columns}
        values |= {field: json.dumps(values[field]) for field in self.json_fields}
        return {self.columns[field]: value for field, value in values.items()}

    def decode_row(self, row: Mapping[str, Any]) -> Record:
        """Return the record that a row holds."""
        values = {field: row[column] for field, column in self.columns.items()}
        for field, convert in self.json_fields.items():
            values[field] = convert(json.loads(values[field]))
        values |= {field: bool(values[field]) for field in self.boolean_fields}
        return self.record_type(**values)


def _decode_similarities(rows: list[list[Any]]) -> tuple[Similarity, ...]:
    return tuple(
        Similarity(agent, similarity, tuple(markets), earlier_version)
        for agent, similarity, markets, earlier_version in rows
    )


RUNS = RowMapping(
    "runs",
    RunRecord,
    {
        "id": "id",
        "name": "name",
        "seed_hash": "seed_hash",
        "modes": "modes",
        "definition": "definition",
        "versions": "versions",
        "started_at": "started_at",
        "finished_at": "finished_at",
        "scoring": "scoring",
        "rank_by": "rank_by",
        "role": "role",
    },
    json_fields={"modes": tuple, "definition": dict, "versions": dict},
)
MARKETS = RowMapping(
    "markets",
    MarketRecord,
    {
        "name": "name",
        "kind": "kind",
        "family": "family",
        "steps": "steps",
        "n_assets": "n_assets",
        "episodes": "episodes",
        "independent_window_count": "draws",
        "benchmark": "benchmark",
        "survival_threshold": "survival_threshold",
        "fee": "fee",
        "sample_steps": "marks",
        "notes": "notes",
        "data_hash": "data_hash",
        "is_public": "is_public",
        "periods_per_year": "periods_per_year",
        "rules": "rules",
        "buy_and_hold": "buy_and_hold",
        "reinvestment_rate": "reinvestment_rate",
    },
    json_fields={
        "sample_steps": tuple,
        "notes": tuple,
        "rules": dict,
        "buy_and_hold": lambda arrays: arrays and BuyAndHoldPath(*map(tuple, arrays)),
    },
    boolean_fields=("is_public",),
)
AGENTS = RowMapping(
    "agents",
    AgentRecord,
    {
        "name": "name",
        "use": "use",
        "parameters": "parameters",
        "origin": "origin",
        "feedback": "feedback",
        "oracle": "oracle",
        "source": "source",
        "resembles": "resembles",
        "similarities": "similarities",
        "initial_wealth": "initial_wealth",
    },
    json_fields={"parameters": dict, "resembles": tuple, "similarities": _decode_similarities},
    boolean_fields=("oracle",),
)


def encode_failure(failure: Failure) -> dict[str, Any]:
    """Return the row of `failures`. The status and the step belong to the row of `results`."""
    row = {
        "reason": escape_surrogates(failure.reason),
        "traceback": escape_surrogates(failure.traceback),
        "output": escape_surrogates(failure.output),
        "code": failure.code,
        "exception_type": failure.exception_type and escape_surrogates(failure.exception_type),
        "file": failure.file and escape_surrogates(failure.file),
        # A SyntaxError that an agent raises can carry any line number.
        "line": failure.line
        if isinstance(failure.line, int) and 0 < failure.line < 2**63
        else None,
    }
    return row | {"digest": hashlib.sha256(repr(row).encode()).hexdigest()[:24]}


def decode_failure(row: Mapping[str, Any]) -> Failure:
    """Return the failure in a row that joins `results` and `failures`."""
    return Failure(
        status=row["status"],
        reason=row["reason"],
        step=row["failed_step"],
        traceback=row["traceback"],
        output=row["output"],
        code=row["code"],
        exception_type=row["exception_type"],
        file=row["file"],
        line=row["line"],
    )
