"""Run a tournament from Python, and present its results as DataFrames."""

import sys
from collections.abc import Mapping, Sequence
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
lazy import pandas as pd

from arena.core.errors import InputError, require_choice
from arena.core.hooks import ProgressReporter
from arena.core.records import BENCHMARK, PENDING, RunResults
from arena.core.text import escape_control_characters
from arena.store.repository import Repository
lazy from arena.api.sandboxing import select_isolation
lazy from arena.api.tournaments.launch import run_tournament
lazy from arena.api.tournaments.preparation import Tournament, prepare_tournament
lazy from arena.config.spec import TournamentSource
lazy from arena.core.validation import to_sequence
lazy from arena.engine.entrants import AgentReference
lazy from arena.engine.history import GroupHistory, rerun_free_for_all
lazy from arena.markets.kind import MarketKind
lazy from arena.report.renderers.html import wrap_notebook_html
lazy from arena.report.renderers.progress import ConsoleProgress
lazy from arena.report.views.messages import format_run_title, format_table_heading
lazy from arena.report.views.scored_run import ScoredRun
lazy from arena.report.views.standings import create_row_record
lazy from arena.scoring.episodes import build_episode_frame
lazy from arena.scoring.scores import get_agent_series
lazy from arena.scoring.shares import compute_initial_shares, compute_log_share_gains
lazy from arena.scoring.standings import compute_standings
lazy from arena.scoring.tables import OVERALL

MAX_PATH_EPISODES = 1_000
_SHARE_TOLERANCE = 1e-6


class Results:
    """A finished tournament, as DataFrames. `get_shares` and `get_prices` need `tournament`."""

    def __init__(
        self, repository: Repository, run_id: int, tournament: Tournament | None = None
    ) -> None:
        self.stored: RunResults = repository.load_run(run_id)
        self.run, self.name = run_id, self.stored.run.name
        self.seed_hash, self.role = self.stored.run.seed_hash, self.stored.run.role
        self._tournament, self._seed = tournament, repository.load_seed(self.seed_hash)
        self._last_history: dict[tuple[int, int], GroupHistory] = {}
        self._failures = repository.load_all_failures(self.stored)
        self._paths = {
            item.market.name: (
                item.market.sample_steps,
                repository.load_paths(run_id, index, MAX_PATH_EPISODES),
            )
            for index, item in enumerate(self.stored.markets)
        }

    @cached_property
    def standings(self) -> pd.DataFrame:
        """A row per mode, market and agent. The market "all" is the overall table."""
        scored_run = self._scored_run
        return pd.DataFrame(
            create_row_record(scored_run, row, private=True) for row in scored_run.standings.rows
        )

    @cached_property
    def episodes(self) -> pd.DataFrame:
        """A row per market, episode and agent."""
        return build_episode_frame(self.stored)

    @cached_property
    def failures(self) -> pd.DataFrame:
        """A row per episode that an agent did not finish, with the reason."""
        keys = ["agent", "market", "episode", "mode", "opponent", "status", "step", "reason"]
        rows = [
            {"agent": agent} | record.to_dict()
            for agent, records in self._failures.items()
            for record in records
        ]
        return pd.DataFrame(rows, columns=[*keys, "traceback", "output"])

    def paths(self, market: str) -> pd.DataFrame:
        """Return log wealth and regret in `market`, with a row per agent, episode and sampled step.

        Raises:
            InputError: If the run has no such market.
        """
        is_cleared = self.stored.markets[self._find_market(market)].market.reinvestment_rate > 0
        sample_steps, paths = self._paths[market]
        names = [agent.name for agent in self.stored.agents]
        benchmark = paths[BENCHMARK]
        frames = [
            pd.DataFrame(
                {
                    "agent": names[key.agent],
                    "episode": np.arange(len(benchmark)).repeat(len(sample_steps)),
                    "step": np.tile(sample_steps, len(benchmark)),
                    "log_wealth": log_wealth.ravel(),
                    "regret": (benchmark - log_wealth).ravel(),
                    "mode": key.mode,
                    "opponent": None if key.opponent is None else names[key.opponent],
                }
            )
            for key, log_wealth in paths.items()
            if key.agent is not None and (key.mode or not is_cleared)
        ]
        return pd.concat(frames, ignore_index=True)

    def get_shares(self, market: str, episode: int = 0) -> pd.DataFrame:
        """Return each agent's share of the free-for-all before each scored step, and at the end.

        The episode is simulated again. An agent that failed in it has 0 throughout.

        Raises:
            InputError: If there is no such market or episode, or an agent is not reproducible.
        """
        names = pd.Index([agent.name for agent in self.stored.agents], name="agent")
        shares = self._simulate_history(market, episode).shares
        return pd.DataFrame(shares, columns=names).rename_axis("step")

    def get_prices(self, market: str, episode: int = 0) -> pd.DataFrame:
        """Return each asset's price at each scored step, with the errors of `get_shares`.

        On `arrow` these are the free-for-all's clearing prices. On `prices` they are the market's
        own, starting from 1.
        """
        prices = self._simulate_history(market, episode).prices
        return pd.DataFrame(prices).rename_axis(index="step", columns="asset")

    def _find_market(self, name: str) -> int:
        require_choice("market", name, self._paths)
        return list(self._paths).index(name)

    def _simulate_history(self, market: str, episode: int) -> GroupHistory:
        index, tournament = self._find_market(market), self._tournament
        episode_count = self.stored.markets[index].market.episodes
        if not isinstance(episode, Integral) or not 0 <= episode < episode_count:
            raise InputError(f"episode must be from 0 to {episode_count - 1}, got {episode!r}")
        if tournament is None:
            raise InputError("shares and prices need the results that arena.run returns")
        if (key := (index, int(episode))) not in self._last_history:
            failures = {
                agent_index: record.failure
                for agent_index, agent in enumerate(self.stored.agents)
                for record in self._failures.get(agent.name, ())
                if (record.market, record.episode) == (market, episode)
                and record.mode != "round-robin"
            }
            history = rerun_free_for_all(tournament.create_context(self._seed), *key, failures)
            self._require_stored_shares(history, *key)
            self._last_history = {key: history._replace(trajectories=[])}
        return self._last_history[key]

    def _require_stored_shares(self, history: GroupHistory, index: int, episode: int) -> None:
        results, agents = self.stored.markets[index], range(len(self.stored.agents))
        series = [get_agent_series(results, agent, "free-for-all") for agent in agents]
        if any(item.status[episode] == PENDING for item in series):
            return  # A round-robin stores no free-for-all of its interactive agents.
        log_wealth = np.array([item.log_wealth[episode] for item in series])
        gains = np.exp(compute_log_share_gains(log_wealth, results.initial_wealth))
        shares = np.nan_to_num(gains) * compute_initial_shares(log_wealth, results.initial_wealth)
        if not np.allclose(history.shares[-1], shares, rtol=0, atol=_SHARE_TOLERANCE):
            raise InputError(
                f"episode {episode} of '{results.market.name}' gave other shares when it was run "
                "again: an agent keeps state between episodes, or has a random source other than "
                "market.rng"
            )

    @cached_property
    def _scored_run(self) -> ScoredRun:
        return ScoredRun(self.stored, compute_standings(self.stored))

    def _build_summary(self) -> tuple[str, pd.DataFrame]:
        table = self._scored_run.standings.tables[self._scored_run.official_mode, OVERALL]
        title = f"{format_run_title(self.stored)}: {format_table_heading(self._scored_run, table)}"
        keys = ["rank", "agent", "score", "survival", "regret_score", "regret", "failed"]
        return title, pd.DataFrame(row.to_dict() for row in table.rows)[keys]

    def __repr__(self) -> str:
        title, frame = self._build_summary()
        return f"{title}\n{frame.to_string(index=False, float_format='{:.2f}'.format)}"

    def _repr_html_(self) -> str:
        title, frame = self._build_summary()
        frame.columns = pd.MultiIndex.from_product([[title], frame.columns])
        return wrap_notebook_html(frame.to_html(index=False, float_format="{:.2f}".format))


def run(
    tournament: TournamentSource | None = None,
    *,
    agents: AgentReference | Sequence[AgentReference] = (),
    markets: Sequence[MarketKind | Mapping[str, Any]] = (),
    submissions: str | Path | None = None,
    episodes: int | None = None,
    seed: int | str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    db: str | Path | None = None,
    trust: bool = False,
    in_process: bool = False,
    progress: bool = False,
) -> Results:
    """Run a tournament as `arena tournament` does, whose options the other arguments mirror.

    Args:
        tournament: A file, a preset, or a dict with a file's keys.
        agents: Agents to add to the tournament's. A class runs in this process.
        markets: Markets to add to the tournament's.
        db: The database. Without it nothing is stored, and without `seed` too, the seed is new.
        progress: Whether to report progress on stderr.

    Raises:
        InputError: If an argument or the tournament is invalid.
    """
    db_path = None if db is None else Path(db)
    reporter = ConsoleProgress() if progress else ProgressReporter()
    prepared = prepare_tournament(
        tournament,
        agents=to_sequence(agents),
        markets=to_sequence(markets),
        submissions=submissions,
        episodes=episodes,
        isolation=select_isolation(trust, in_process),
        db=db_path,
        remote=scheduler is not None,
        reporter=reporter,
    )
    with run_tournament(prepared, db_path, seed, jobs, scheduler, reporter) as (repository, run_id):
        results = Results(repository, run_id, prepared)
    _print_class_failures(results)
    return results


def _print_class_failures(results: Results) -> None:
    """Without this, a class that fails would score 0 with no explanation."""
    for agent in results.stored.agents:
        records = results._failures.get(agent.name, ()) if agent.is_user_class else ()
        if failure := next((r.failure for r in records if not r.failure.is_skip), None):
            message = f"{agent.name} failed: {failure}. See .failures for the rest."
            print(escape_control_characters(message), file=sys.stderr)
