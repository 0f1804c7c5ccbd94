"""Load stored runs as records and arrays."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from sqlite_utils import Database

from arena.agent import Array
from arena.core.errors import InputError, suggest_choice
from arena.core.records import (
    BENCHMARK,
    MAX_PATH_EPISODES,
    OK,
    PENDING,
    STATUSES,
    UNIFORM,
    AgentRecord,
    FailureRecord,
    MarketRecord,
    MarketResults,
    ResultArrays,
    ResultKey,
    RunResults,
    RunSummary,
    StoredStatuses,
    unpack_path,
)
from arena.core.submission import ENTRY_FILE_NAME, Submission
from arena.store.database import translate_corruption_errors
from arena.store.rows import AGENTS, FINANCE_COLUMNS, MARKETS, RUNS, RowMapping, decode_failure

_STATUS_CASES = " ".join(f"when '{status}' then {index}" for index, status in enumerate(STATUSES))


@dataclass(frozen=True)
class RunReader:
    """The methods of `Repository` that read runs."""

    database: Database

    @property
    def path(self) -> Path | None:
        """The absolute path of the database, or None if it is in memory."""
        (file,) = self.database.execute(
            "select cast(file as blob) from pragma_database_list where name = 'main'"
        ).fetchone()
        return Path(os.fsdecode(file)) if file else None

    def find_run(self, number_or_name: int | str | None = None) -> int:
        """Return the id of the run with that number or name, or of the latest run.

        Among runs of one name, the latest final is preferred, and an unofficial run comes last.

        Raises:
            InputError: If there is no such run.
        """
        rows = self.database.execute(
            "select id, name from runs order by role = 'final' desc, role = 'unofficial', id desc"
        )
        names: dict[int, str] = dict(rows.fetchall())
        if not names and self.database.execute("select 1 from seasons").fetchone():
            raise InputError(
                "the database holds a season but no runs: `arena season --private --format csv` "
                "has its results by id, and --rounds those of each round"
            )
        if not names:
            raise InputError("the database holds no runs yet: run `arena tournament` first")
        if number_or_name is None:
            return max(names)
        text = str(number_or_name)
        matches = [run_id for run_id in names if str(run_id) == text]
        matches += [run_id for run_id, name in names.items() if name == text]
        if matches:
            return matches[0]
        if text.isdigit():
            raise InputError(f"there is no run {text}; the latest is {max(names)}")
        raise InputError(
            f"there is no run named '{text}'; {suggest_choice(text, {*names.values()})}"
        )

    def list_runs(self) -> list[RunSummary]:
        """Return a summary of each run, oldest first."""
        rows = self.database.execute("""
            select id, name, role, started_at, finished_at,
                   (select count(*) from agents where run = id),
                   (select count(*) from markets where run = id),
                   (select sum(episodes) from markets where run = id), seed_hash
            from runs order by id""")
        return [RunSummary(*row) for row in rows]

    def get_data_version(self) -> int:
        """Return a number that changes whenever another connection commits."""
        return int(self.database.execute("pragma data_version").fetchone()[0])

    @translate_corruption_errors()
    def load_run(self, run_id: int) -> RunResults:
        """Load one consistent snapshot of a run, even while another process writes to it."""
        with self.database.atomic():
            (run,) = self._select_records(RUNS, "id = ?", run_id)
            agents = self._select_records(AGENTS, "run = ? order by position", run_id)
            markets = self._select_records(MARKETS, "run = ? order by position", run_id)
            market_results = tuple(
                self._load_market_results(run_id, index, market, agents)
                for index, market in enumerate(markets)
            )
        return RunResults(run, agents, market_results, self.path)

    @translate_corruption_errors()
    def load_paths(
        self, run_id: int, market_index: int, max_episodes: int | None = None
    ) -> dict[ResultKey, Array]:
        """Load the log wealth paths of a market's first `max_episodes` episodes, or of all.

        Returns:
            An array of shape (episodes, len(sample_steps)) for each series. It is NaN from a
            failure on, and for pending episodes.
        """
        (market,) = self._select_records(MARKETS, "run = ? and position = ?", run_id, market_index)
        episode_count = min(market.episodes, max_episodes or market.episodes)
        return {
            key: self._load_series_paths(series_id, episode_count, market)
            for key, series_id in self._load_series_ids(run_id, market_index).items()
            if not (market.reinvestment_rate and key.mode == "round-robin")  # They store no path.
        }

    @translate_corruption_errors()
    def load_earlier_paths(
        self, run_id: int, market_index: int, episode_count: int
    ) -> dict[tuple[str, str], Array]:
        """Load the paths of earlier versions of a run's submissions, on the same episodes.

        Returns:
            Solo or free-for-all paths like those of `load_paths`, by agent name and source digest.
        """
        (market,) = self._select_records(MARKETS, "run = ? and position = ?", run_id, market_index)
        rows = self.database.execute(
            """
            select earlier.name, earlier.source, max(places.series)
            from places as benchmark
            join places as earlier_benchmark
                on earlier_benchmark.series = benchmark.series and earlier_benchmark.run < :run
            join places
                on (places.run, places.market) = (earlier_benchmark.run, earlier_benchmark.market)
            join agents as earlier on (earlier.run, earlier.position) = (places.run, places.agent)
            where benchmark.run = :run and benchmark.market = :market
                and benchmark.reference = 'benchmark' and places.mode is not 'round-robin'
                and earlier.source is not null
                and (places.mode is null or earlier.feedback = 'market')
                and earlier.name in (select name from agents where run = :run and source not null)
                and (earlier.name, earlier.source)
                    not in (select name, source from agents where run = :run and source not null)
            group by earlier.name, earlier.source""",
            {"run": run_id, "market": market_index},
        )
        return {
            (name, source): self._load_series_paths(series_id, episode_count, market)
            for name, source, series_id in rows.fetchall()
        }

    def load_failures(self, run_id: int, agent_index: int) -> list[FailureRecord]:
        """Load an agent's failures, ordered by market and episode."""
        rows = self.database.query(
            """
            select markets.name as market, episode, mode, opponents.name as opponent, status,
                   failed_step, reason, traceback, output, code, exception_type, file, line
            from places
            join markets on (markets.run, markets.position) = (places.run, places.market)
            join results on results.series = places.series and episode < markets.episodes
            join failures on failures.digest = results.failure
            join agents on (agents.run, agents.position) = (places.run, places.agent)
            left join agents as opponents
                on (opponents.run, opponents.position) = (places.run, places.opponent)
            where places.run = ? and places.agent = ?
                and (mode is null or agents.feedback = 'market')
            order by places.market, episode""",
            (run_id, agent_index),
        )
        return [
            FailureRecord(
                row["market"], row["episode"], row["mode"], row["opponent"], decode_failure(row)
            )
            for row in rows
        ]

    def load_all_failures(self, results: RunResults) -> dict[str, list[FailureRecord]]:
        """Load the failures of each agent that has any, by the agent's name."""
        agent_indices = set[Any]()
        for market in results.markets:
            agent_indices.update(np.flatnonzero((market.solo.status > OK).any(axis=1)).tolist())
            agent_indices.update(
                key.agent
                for key, arrays in market.group_results.items()
                if arrays.status.max() > OK
            )
        return {
            results.agents[index].name: self.load_failures(results.run.id, index)
            for index in sorted(agent_indices)
        }

    @translate_corruption_errors()
    def load_submission(self, agent: AgentRecord) -> Submission:
        """Load the files that a submission entered with."""
        rows = self.database.execute(
            "select path, is_entry, content from sources where digest = ?", (agent.source,)
        ).fetchall()
        entry = next((path for path, is_entry, _ in rows if is_entry), ENTRY_FILE_NAME)
        return Submission(agent.use, entry, {path: content for path, _, content in rows})

    def load_market_data(self, run_id: int) -> dict[int, bytes]:
        """Load the result of `MarketKind.export_data`, by market index, where there was one."""
        rows = self.database.execute(
            "select position, cast(content as blob) from markets"
            " join market_data on market_data.digest = markets.data where run = ?",
            (run_id,),
        )
        return dict(rows.fetchall())

    def load_statuses(self, series_key: str, episode_count: int) -> StoredStatuses:
        """Load the statuses that are stored for the first `episode_count` episodes of a series."""
        rows = self.database.execute(
            "select episode, status, failed_step from results"
            " join series on series.id = results.series where key = ? and episode < ?",
            (series_key, episode_count),
        )
        return {episode: (status, failed_step) for episode, status, failed_step in rows}

    @translate_corruption_errors()
    def load_screening_result(self, key: str) -> Any:
        """Load the JSON value that `add_screening_result` stored under `key`, or None."""
        row = self.database.execute("select value from memos where key = ?", (key,)).fetchone()
        return row and json.loads(row[0])

    def _select_records[Record](
        self, mapping: RowMapping[Record], condition: str, *parameters: int
    ) -> tuple[Record, ...]:
        columns = ", ".join(mapping.columns.values())
        query = f"select {columns} from {mapping.table} where {condition}"
        return tuple(map(mapping.decode_row, self.database.query(query, parameters)))

    def _load_series_ids(self, run_id: int, market_index: int) -> dict[ResultKey, int]:
        rows = self.database.execute(
            "select series, agent, mode, opponent, reference from places"
            " where run = ? and market = ? order by rowid",
            (run_id, market_index),
        )
        return {ResultKey(*key): series_id for series_id, *key in rows}

    def _load_series(
        self, series_id: int, episode_count: int, extra_columns: Sequence[str]
    ) -> tuple[ResultArrays, Array]:
        """Also return the values of `extra_columns`, of shape (episodes, columns). Null is NaN."""
        columns = ["episode", f"case status {_STATUS_CASES} end", "log_wealth", *extra_columns]
        cursor = self.database.execute(
            f"select {', '.join(columns)} from results where series = ? and episode < ?",
            (series_id, episode_count),
        )
        rows = np.fromiter(chain.from_iterable(cursor), float).reshape(-1, len(columns))
        if np.isnan(rows[:, 1]).any():
            raise ValueError(f"series {series_id} has a result with an unknown status")
        values = np.full((episode_count, len(columns)), np.nan)
        values[:, 1] = PENDING
        values[rows[:, 0].astype(np.intp)] = rows
        return ResultArrays(values[:, 1].astype(np.int8), values[:, 2].copy()), values[:, 3:].copy()

    def _load_series_paths(self, series_id: int, episode_count: int, market: MarketRecord) -> Array:
        paths = np.full((episode_count, len(market.sample_steps)), np.nan)
        for episode, growth in self.database.execute(
            "select episode, growth from paths where series = ? and episode < ?",
            (series_id, episode_count),
        ):
            paths[episode] = unpack_path(growth)
        return paths

    def _load_market_results(
        self, run_id: int, market_index: int, market: MarketRecord, agents: Sequence[AgentRecord]
    ) -> MarketResults:
        shape = len(agents), market.episodes
        solo = ResultArrays(np.full(shape, PENDING, np.int8), np.full(shape, np.nan))
        references, group_results, finance, group_uniform = {}, {}, {}, {}
        has_finance = market.family == "prices"
        columns = ("uniform_log_wealth",) if market.reinvestment_rate else ()
        for key, series_id in self._load_series_ids(run_id, market_index).items():
            arrays, extra_values = self._load_series(
                series_id, market.episodes, FINANCE_COLUMNS if has_finance else columns
            )
            if key.agent is None:
                references[key] = arrays.log_wealth
                continue
            if key.mode is None:
                solo.status[key.agent], solo.log_wealth[key.agent] = arrays
            else:
                group_results[key] = arrays
            if has_finance:
                finance[key] = extra_values
            elif columns and key.mode:
                group_uniform[key] = extra_values[:, 0]
        paths = {}
        if market.has_few_windows:
            paths = self.load_paths(run_id, market_index, MAX_PATH_EPISODES)
        elif market.buy_and_hold:
            paths = self.load_paths(run_id, market_index, 1)
        initial_wealth = np.array([agent.initial_wealth for agent in agents])
        return MarketResults(
            market,
            references[BENCHMARK],
            solo,
            group_results,
            references.get(UNIFORM),
            paths,
            finance,
            group_uniform,
            initial_wealth if np.ptp(initial_wealth) else None,
        )
