"""One market of a finished experiment. Paths have shape (episodes, len(sample_steps))."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np
from scipy.special import expit, rel_entr

from arena.agent import Array
from arena.compiled.aggregation import AggregatePortfolio, create_empty_aggregate, merge_aggregates
from arena.engine.aggregation import aggregate_trajectory
from arena.engine.context import WorkerContext
from arena.engine.entrants import Entrant, create_sample_episode
from arena.engine.session import Trajectory
from arena.markets.arrow import Arrow
from arena.markets.distributions import normalize_rows
from arena.report.document import Chart, Line
from arena_tournaments.paper.verdicts import Measurement, bootstrap_statistic, estimate_mean


def compute_divergence(probabilities: Array, weights: Array) -> Array:
    """Return the relative entropy I_q of equation 8, along the last axis of `weights`."""
    divergence: Array = rel_entr(probabilities, weights).sum(axis=-1)
    return divergence


@dataclass(frozen=True)
class MarketData:
    """The regret paths of one market, and the context to rerun its episodes.

    Attributes:
        sample_steps: The number of steps before each column of a path.
        regrets: The paths by agent name: infinite after ruin, and NaN after any other failure.
    """

    worker: WorkerContext
    market_index: int
    sample_steps: Array
    regrets: dict[str, Array]

    @property
    def kind(self) -> Arrow:
        return cast(Arrow, self.worker.run_context.markets[self.market_index])

    @property
    def episodes(self) -> range:
        return range(self.kind.episodes or 0)

    @cached_property
    def probabilities(self) -> Array:
        """The true probability of each state."""
        return normalize_rows(self.kind.probabilities)

    @property
    def vanishing_share(self) -> float:
        """The share below which one of two agents has not survived."""
        return self.kind.survival_threshold / 2

    def get_parameter(self, agent: str, name: str, default: Array, *, rows: bool = False) -> Array:
        """Return the agent's parameter `name` if it has the shape of `default`, or else `default`.

        An edited preset can use another learner, for which `name` means something else. With
        `rows`, the number of rows may differ.
        """
        try:
            value = np.array(self._get_entrant(agent).parameters[name], dtype=float)
        except KeyError, TypeError, ValueError:
            return default
        return value if value.size and value.shape[rows:] == default.shape[rows:] else default

    def find_best_model(self, agent: str) -> tuple[Array, float]:
        """Return the agent's model that is closest to `probabilities`, and its prior weight."""
        default_models = create_sample_episode(self.kind).models
        models = normalize_rows(self.get_parameter(agent, "models", default_models, rows=True))
        prior = normalize_rows(self.get_parameter(agent, "prior", np.ones(len(models))))
        best_index = compute_divergence(self.probabilities, models).argmin()
        return models[best_index], prior[best_index]

    def get_final_regrets(self, agent: str) -> Array:
        """Return the agent's regret at the end of each episode."""
        return self.regrets[agent][:, -1]

    def compute_lead(self, agent: str, opponent: str) -> Array:
        """Return the paths of the agent's log wealth minus the opponent's."""
        return self.regrets[opponent] - self.regrets[agent]

    def compute_share(self, agent: str, opponent: str) -> Array:
        """Return the paths of the agent's wealth share in a group of two."""
        share: Array = expit(self.compute_lead(agent, opponent))
        return share

    def estimate_final_share(self, agent: str, opponent: str) -> Measurement:
        """Estimate the mean of the last column of `compute_share`."""
        return estimate_mean(self.compute_share(agent, opponent)[:, -1])

    def estimate_log_slope(self, paths: Array) -> Measurement:
        """Estimate the growth of `paths` per unit of ln T, over the last 90% of the steps."""
        start, end = self._sample_decades(paths, 1).T
        return estimate_mean((end - start) / np.log(10))

    def estimate_exponent(self, paths: Array) -> Measurement:
        """Estimate p in a + b·T^p from the last two factors of ten in T. A logarithm gives 0."""
        return bootstrap_statistic(
            lambda y: np.log10((y[2] - y[1]) / (y[1] - y[0])), self._sample_decades(paths, 2)
        )

    def record_episode(self, agents: Sequence[str], episode_index: int) -> dict[str, Trajectory]:
        """Rerun an episode with `agents` as one group, recording every step."""
        context, index = self.worker.run_context, self.market_index
        episode, trajectories = context.draw_episode(index, episode_index), dict[str, Trajectory]()

        def simulate_group(group: list[Entrant], **options: Any) -> None:
            seeds = [context.derive_agent_seed(index, episode_index, entrant) for entrant in group]
            results = self.worker.simulate_episode(
                group, episode, seeds, record_weights=True, **options
            )
            trajectories.update(zip([entrant.name for entrant in group], results, strict=True))

        entrants = list(map(self._get_entrant, agents))
        for entrant in entrants:
            if not entrant.is_interactive:
                simulate_group([entrant])
        if interactive := [entrant for entrant in entrants if entrant.is_interactive]:
            simulate_group(interactive, opponents=self._aggregate(list(trajectories.values())))
        return trajectories

    def select_realized(self, values: Array, episode_index: int) -> Array:
        """Select each step's realized state from `values`, of shape (steps, states)."""
        episode = self.worker.run_context.draw_episode(self.market_index, episode_index)
        states = episode.stream.values
        return np.asarray(values[np.arange(len(states)), states])

    def compute_clearing_prices(self, trajectories: Sequence[Trajectory]) -> Array:
        """Return the prices of equation 1, of shape (steps, states), for equal initial wealth."""
        return self._aggregate(trajectories).weights

    def _aggregate(self, trajectories: Sequence[Trajectory]) -> AggregatePortfolio:
        aggregate = create_empty_aggregate(self.kind.steps, self.kind.n_assets)
        for trajectory in trajectories:
            merge_aggregates(aggregate, aggregate_trajectory(trajectory, 0))
        return aggregate

    def build_regret_chart(
        self, title: str, agents: Sequence[str] = (), *, log_y: bool = True
    ) -> Chart:
        """Chart the mean regret of `agents`, by default of all agents."""
        lines = [build_mean_line(agent, self.regrets[agent]) for agent in agents or self.regrets]
        return Chart(title, self.sample_steps, lines, "steps", log_x=True, log_y=log_y)

    def build_share_chart(self, title: str, pairs: Sequence[tuple[str, str]]) -> Chart:
        """Chart the mean share of the first agent of each of `pairs`."""
        lines = [build_mean_line(" vs ".join(pair), self.compute_share(*pair)) for pair in pairs]
        return Chart(title, self.sample_steps, lines, "steps", log_x=True, percent=True)

    def _get_entrant(self, agent: str) -> Entrant:
        return next(e for e in self.worker.run_context.entrants.values() if e.name == agent)

    def _sample_decades(self, paths: Array, decade_count: int) -> Array:
        log_steps = np.log(self.sample_steps[-1] / 10.0 ** np.arange(decade_count, -1, -1))
        return np.array([np.interp(log_steps, np.log(self.sample_steps), path) for path in paths])


def build_mean_line(name: str, paths: Array) -> Line:
    """Return the mean over the rows of `paths`, in a band of one standard error."""
    value, error, _ = np.array([estimate_mean(column) for column in paths.T]).T
    return Line(name, value, (value - error, value + error))
