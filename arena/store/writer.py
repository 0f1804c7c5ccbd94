"""Store runs, their results and the secret seeds."""

import hashlib
import json
import os
import socket
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from itertools import zip_longest
from typing import Any, NamedTuple

lazy import psutil

from arena.core.finance import FinanceMetrics
from arena.core.records import (
    AgentRecord,
    EpisodeResult,
    MarketRecord,
    ResultKey,
    RunRecord,
    Similarity,
)
from arena.core.seeds import Seed
from arena.core.submission import Submission
from arena.core.text import escape_surrogates
from arena.store.database import open_write_transaction, translate_corruption_errors
from arena.store.reader import RunReader
from arena.store.rows import AGENTS, FINANCE_COLUMNS, MARKETS, RUNS, encode_failure

_NO_METRICS = FinanceMetrics()


class SecretSeed(NamedTuple):
    """A named seed, with the time at which it was revealed, if it has been."""

    name: str
    seed: Seed
    revealed_at: str | None


class RunWriter(RunReader):
    """The methods of `Repository` that write runs and seeds."""

    def open_transaction(self, *, durable: bool = True) -> AbstractContextManager[None]:
        """Open a write transaction, or join the one that is open. See `open_write_transaction`."""
        return open_write_transaction(self.database, durable=durable)

    def begin_run(
        self,
        run: RunRecord,
        seed: Seed,
        markets: Sequence[MarketRecord],
        agents: Sequence[AgentRecord],
        series_keys: Sequence[Mapping[ResultKey, str]],
        submissions: Iterable[Submission] = (),
        market_data: Sequence[bytes | None] = (),
    ) -> int:
        """Record a run, or resume the latest one if that is identical and was interrupted.

        Args:
            run: The run. Its `id` and `started_at` are assigned here.
            seed: The seed whose hash is `run.seed_hash`.
            markets: The markets, in order.
            agents: The agents, in order.
            series_keys: For each market, the key of each series.
            submissions: The sources to store.
            market_data: For each market, the result of `MarketKind.export_data`.

        Returns:
            The run's id.
        """
        identity = [run, markets, agents, [list(keys.values()) for keys in series_keys]]
        run_key = hashlib.sha256(repr(identity).encode()).hexdigest()
        with self.open_transaction(durable=False):
            if (run_id := self._resume_run(run_key)) is not None:
                return run_id
            self._insert_seed(seed)
            (last_id,) = self.database.execute("select max(id) from runs").fetchone()
            run_id = int(last_id or 0) + 1
            row = RUNS.encode_record(run) | {"id": run_id, "started_at": _get_timestamp()}
            self._insert_rows("runs", [row | {"key": run_key, "process": _get_process_label()}])
            market_rows = [
                MARKETS.encode_record(market) | {"data": self._insert_market_data(data)}
                for market, data in zip_longest(markets, market_data)
            ]
            agent_rows = [AGENTS.encode_record(agent) for agent in agents]
            for table, rows in (("markets", market_rows), ("agents", agent_rows)):
                self._insert_rows(
                    table, [row | {"run": run_id, "position": i} for i, row in enumerate(rows)]
                )
            for submission in submissions:
                self._insert_source(submission)
            self._insert_series(run_id, series_keys)
        return run_id

    def add_episode_results(self, results: Sequence[EpisodeResult]) -> None:
        """Store results. One that another process has already stored is kept."""
        series_ids = {
            key: self.database.execute("select id from series where key = ?", (key,)).fetchone()[0]
            for key in {result.series for result in results}
        }
        failure_rows, result_rows, path_rows, recording_rows = {}, [], [], []
        for series_key, episode, log_wealth, path, failure, metrics, uniform, recording in results:
            series_id = series_ids[series_key]
            if failure is None:
                outcome: tuple[Any, ...] = "ok", None, None
            else:
                row = encode_failure(failure)
                failure_rows[row["digest"]] = row
                outcome = failure.status, failure.step, row["digest"]
            finance = metrics or _NO_METRICS  # SQLite stores NaN as null.
            result_rows.append((series_id, episode, log_wealth, uniform, *outcome, *finance))
            if path:
                path_rows.append((series_id, episode, path))
            if recording:
                recording_rows.append((series_id, episode, recording))
        with self.open_transaction(durable=False):
            self._insert_rows("failures", list(failure_rows.values()), "ignore")
            self.database.conn.executemany(
                "insert or ignore into results"
                " (series, episode, log_wealth, uniform_log_wealth, status, failed_step, failure,"
                f" {', '.join(FINANCE_COLUMNS)}) values (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                result_rows,
            )
            self.database.conn.executemany(
                "insert or ignore into paths (series, episode, growth) values (?, ?, ?)", path_rows
            )
            self.database.conn.executemany(
                "insert or ignore into recordings (series, episode, content) values (?, ?, ?)",
                recording_rows,
            )

    def add_screening_result(self, key: str, value: Any) -> None:
        """Store a JSON value under `key`, replacing any earlier one."""
        with self.open_transaction(durable=False):
            self._insert_rows("memos", [{"key": key, "value": json.dumps(value)}], "replace")

    def set_similarities(
        self, run_id: int, similarities: Mapping[int, Sequence[Similarity]]
    ) -> None:
        """Set `similarities` and `resembles` of a run's agents, by agent index."""
        with self.open_transaction(durable=False):
            for agent_index, matches in similarities.items():
                names = list(dict.fromkeys(match.agent for match in matches))
                self.database.execute(
                    "update agents set resembles = ?, similarities = ?"
                    " where run = ? and position = ?",
                    (json.dumps(names), json.dumps(matches), run_id, agent_index),
                )

    def finish_run(self, run_id: int) -> None:
        """Record that every result of a run is stored."""
        with self.open_transaction():
            self.database.execute(
                "update runs set finished_at = ? where id = ?", (_get_timestamp(), run_id)
            )

    @translate_corruption_errors()
    def load_secret_seeds(self) -> dict[str, SecretSeed]:
        """Load every named seed, by name."""
        rows = self.database.execute(
            "select name, value, revealed_at from seeds where name is not null"
        )
        return {name: SecretSeed(name, Seed(int(value)), time) for name, value, time in rows}

    def ensure_secret_seed(self, name: str) -> Seed:
        """Return the seed called `name`, generating it if it does not exist."""
        with self.open_transaction():
            self._insert_seed(Seed.generate(), name)
        return self.load_secret_seeds()[name].seed

    def mark_seed_revealed(self, name: str) -> None:
        """Record that the seed called `name` is public from now on."""
        with self.open_transaction():
            self.database.execute(
                "update seeds set revealed_at = coalesce(revealed_at, ?) where name = ?",
                (_get_timestamp(), name),
            )

    @translate_corruption_errors()
    def load_seed(self, seed_hash: str) -> Seed:
        """Load the seed that is stored under `seed_hash`."""
        rows = self.database.execute("select value from seeds where hash = ?", (seed_hash,))
        return Seed(int(rows.fetchone()[0]))

    @translate_corruption_errors()
    def list_secret_entries(self, seed: Seed) -> list[tuple[str, str, dict[str, Any]]]:
        """Return the source digest, seed key and parameters of what ran on `seed` by its name."""
        entries = []
        for run in self.database.query(
            "select id, definition from runs where seed_hash = ?", (seed.hash,)
        ):
            definition = json.loads(run["definition"])
            if definition["seed"] is not None:
                agents = self._select_records(AGENTS, "run = ? order by position", run["id"])
                entries += [
                    (agent.source, entry["luck"], agent.parameters)
                    for agent, entry in zip(agents, definition["agents"], strict=True)
                    if agent.source
                ]
        return entries

    def _resume_run(self, run_key: str) -> int | None:
        row = self.database.execute(
            "select id, process from runs"
            " where id = (select max(id) from runs) and key = ? and finished_at is null",
            (run_key,),
        ).fetchone()
        if row is None or _is_other_live_process(row[1]):
            return None
        self.database.execute(
            "update runs set process = ? where id = ?", (_get_process_label(), row[0])
        )
        return int(row[0])

    def _insert_rows(
        self, table: str, rows: Sequence[Mapping[str, Any]], on_conflict: str = "abort"
    ) -> None:
        if rows:
            columns, placeholders = ", ".join(rows[0]), ", ".join(f":{name}" for name in rows[0])
            self.database.conn.executemany(
                f"insert or {on_conflict} into {table} ({columns}) values ({placeholders})", rows
            )

    def _insert_seed(self, seed: Seed, name: str | None = None) -> None:
        row = {"hash": seed.hash, "name": name, "value": str(seed.value)}
        self._insert_rows("seeds", [row], "ignore")

    def _insert_market_data(self, content: bytes | None) -> str | None:
        if content is None:
            return None
        digest = hashlib.sha256(content).hexdigest()
        self._insert_rows("market_data", [{"digest": digest, "content": content}], "ignore")
        return digest

    def _insert_source(self, submission: Submission) -> None:
        digest = submission.digest
        # The digest omits the entry file's name, so a renamed copy must not add a second entry.
        if self.database.execute("select 1 from sources where digest = ?", (digest,)).fetchone():
            return
        self.database.conn.executemany(
            "insert into sources (digest, path, is_entry, content) values (?, ?, ?, ?)",
            (
                (digest, escape_surrogates(path), path == submission.entry, content)
                for path, content in submission.files.items()
            ),
        )

    def _insert_series(self, run_id: int, series_keys: Sequence[Mapping[ResultKey, str]]) -> None:
        self.database.conn.executemany(
            "insert or ignore into series (key) values (?)",
            ((series_key,) for keys in series_keys for series_key in keys.values()),
        )
        self.database.conn.executemany(
            "insert into places (run, market, agent, mode, opponent, reference, series)"
            " select ?, ?, ?, ?, ?, ?, id from series where key = ?",
            (
                (run_id, market_index, key.agent, key.mode, key.opponent, key.reference, series_key)
                for market_index, keys in enumerate(series_keys)
                for key, series_key in keys.items()
            ),
        )


def _get_timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _get_process_label() -> str:
    return f"{socket.gethostname()} {os.getpid()}"


def _is_other_live_process(label: str) -> bool:
    """Return whether `label` names a process that may be running. One on another host may be."""
    host, _, pid = label.rpartition(" ")
    return label != _get_process_label() and (
        host != socket.gethostname() or psutil.pid_exists(int(pid))
    )
