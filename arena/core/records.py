"""Define the records of a run, which the engine, the store and scoring exchange."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from arena.agent import Array, Family, Feedback
from arena.core.errors import Failure, Status
from arena.core.finance import FinanceMetrics

Mode = Literal["free-for-all", "round-robin"]
Benchmark = Literal[
    "best-mix", "best-mix-per-regime", "best-mix-per-context", "best-asset", "oracle"
]
Origin = Literal["installed", "class", "submission"]
Scoring = Literal["survival-regret", "share"]
RankBy = Literal["score", "survival", "regret", "regret-score", "sharpe"]
RunRole = Literal["ordinary", "final", "unofficial"]
Reference = Literal["benchmark", "uniform"]
StoredStatuses = dict[int, tuple[str, int | None]]
"""The status and the failed step, if any, of each stored episode of a series."""

STATUSES: tuple[Status, ...] = get_args(Status)
OK = STATUSES.index("ok")
PENDING = -1
"""The status index of an episode that has no result yet."""

MAX_PATH_EPISODES = 64


@dataclass(frozen=True)
class RunRecord:
    """One run of a tournament.

    Attributes:
        modes: The scored modes. The first is the official one.
        definition: The tournament's settings with all defaults, from which it can be recomputed.
        versions: The versions of Arena, Python and the numerical libraries.
        role: "final" for a final on its committed seed, while that was secret. "unofficial" for a
            final's file on any other seed, and for every run on a revealed seed.
    """

    name: str
    seed_hash: str
    modes: tuple[Mode, ...]
    definition: dict[str, Any]
    versions: dict[str, str]
    id: int = 0
    started_at: str = ""
    finished_at: str | None = None
    scoring: Scoring = "survival-regret"
    rank_by: RankBy = "score"
    role: RunRole = "ordinary"


class RunSummary(NamedTuple):
    """One row of the list of runs. `episode_count` is the sum over its markets."""

    id: int
    name: str
    role: RunRole
    started_at: str
    finished_at: str | None
    agent_count: int
    market_count: int
    episode_count: int
    seed_hash: str


class BuyAndHoldPath(NamedTuple):
    """Buy-and-hold in episode 0 of a historical market, at its start and at each sample step.

    Attributes:
        dates: In ISO format. Empty if the history has none.
    """

    log_wealth: tuple[float, ...]
    dates: tuple[str, ...]


@dataclass(frozen=True)
class MarketRecord:
    """One market of a run.

    Attributes:
        steps: The number of scored steps in an episode.
        independent_window_count: The number of non-overlapping windows in its history, or None if
            its episodes are independent.
        sample_steps: The number of scored steps before each point of a wealth path. The last
            equals `steps`.
        data_hash: A hash of the data that the market reads besides its settings.
        is_public: Whether its episodes come from a history that contestants can obtain.
        periods_per_year: The number of steps in a year, by which its metrics are annualized.
        rules: On prices, the keys of the trading rules and of the warm-up.
    """

    name: str
    kind: str
    family: Family
    steps: int
    n_assets: int
    episodes: int
    independent_window_count: int | None
    benchmark: Benchmark
    survival_threshold: float
    fee: float
    sample_steps: tuple[int, ...]
    notes: tuple[str, ...] = ()
    data_hash: str | None = None
    is_public: bool = False
    periods_per_year: float = field(default=252.0, compare=False)
    rules: dict[str, Any] = field(default_factory=dict, compare=False)
    buy_and_hold: BuyAndHoldPath | None = field(default=None, compare=False)
    reinvestment_rate: float = 0.0

    @property
    def has_few_windows(self) -> bool:
        """Whether scoring needs its wealth paths, to resample blocks of time."""
        window_count = self.independent_window_count
        return window_count is not None and min(window_count, self.episodes) <= 1


class Similarity(NamedTuple):
    """The evidence that a submission is a copy of another agent.

    Attributes:
        agent: The other agent's name.
        similarity: From 0 to 1, where 1 means identical results.
        markets: The names of the markets in which the results match.
        earlier_version: Whether the match is with a version of `agent` from an earlier run.
    """

    agent: str
    similarity: float
    markets: tuple[str, ...]
    earlier_version: bool = False


@dataclass(frozen=True)
class AgentRecord:
    """One agent of a run.

    Attributes:
        use: The registered name, or the name of the submission or class.
        source: The digest under which a submission's files are stored.
        resembles: The names of the agents whose decisions nearly equal this submission's.
        similarities: The evidence for `resembles`. Empty for a run that was stored in format 1.
    """

    name: str
    use: str
    parameters: dict[str, Any]
    origin: Origin
    feedback: Feedback
    oracle: bool = False
    source: str | None = None
    resembles: tuple[str, ...] = ()
    similarities: tuple[Similarity, ...] = ()
    initial_wealth: float = 1.0

    @property
    def is_installed(self) -> bool:
        """Whether it is a built-in or a plugin's agent, which `use` names."""
        return self.origin == "installed"

    @property
    def is_submission(self) -> bool:
        """Whether it is a contestant's code, which is stored under `source`."""
        return self.origin == "submission"

    @property
    def is_user_class(self) -> bool:
        """Whether it is a class that was passed to `arena.run`, whose code is not stored."""
        return self.origin == "class"


class ResultKey(NamedTuple):
    """The identifier of one series of results within a market of a run.

    Attributes:
        agent: The agent's index in the run, or None for a reference portfolio.
        mode: Set only for an interactive agent, whose results depend on its group.
        opponent: The index of an interactive agent's round-robin opponent.
        reference: The reference portfolio, where `agent` is None.
    """

    agent: int | None
    mode: Mode | None = None
    opponent: int | None = None
    reference: Reference | None = None


BENCHMARK = ResultKey(None, reference="benchmark")
UNIFORM = ResultKey(None, reference="uniform")


class EpisodeResult(NamedTuple):
    """The result of one episode of a series.

    Attributes:
        series: A hash of every input of the result except the episode index.
        log_wealth: The final log wealth, or None after a failure.
        path: The wealth path from `pack_path`, NaN from a failure on. Empty if no step ran.
        metrics: None after a failure, for the benchmark, and on `arrow` markets.
        uniform_log_wealth: With long-lived assets, that of uniform weights in this result's group.
        recording: With long-lived assets, compressed weights or prices, or empty.
    """

    series: str
    episode: int
    log_wealth: float | None
    path: bytes
    failure: Failure | None = None
    metrics: FinanceMetrics | None = None
    uniform_log_wealth: float | None = None
    recording: bytes = b""


class ResultArrays(NamedTuple):
    """Results of shape (episodes,) or (agents, episodes).

    Attributes:
        status: Indices into STATUSES, or PENDING.
        log_wealth: NaN where the status is not "ok".
    """

    status: NDArray[np.int8]
    log_wealth: Array


@dataclass(frozen=True)
class MarketResults:
    """The results of one market of a run.

    Attributes:
        benchmark: The benchmark's log wealth, of shape (episodes,). NaN while pending.
        solo: Shape (agents, episodes). The rows of interactive agents are PENDING.
        group_results: The results of interactive agents, for each group of each mode. With
            long-lived assets every agent has them, and `solo` matters only for its failures.
        uniform: The log wealth of uniform constant weights, like `benchmark`. None for a run that
            was stored in format 1.
        paths: Log wealth of shape (min(episodes, MAX_PATH_EPISODES), len(sample_steps)), NaN from
            a failure on and while pending. Without `market.has_few_windows`, only episode 0 if
            there is a `market.buy_and_hold`, and otherwise empty.
        finance: The agents' `FinanceMetrics`, of shape (episodes, 6). Read it with `get_finance`.
        group_uniform: With long-lived assets, `uniform_log_wealth` by key of `group_results`.
        initial_wealth: Shape (agents,), or None if all are equal.
    """

    market: MarketRecord
    benchmark: Array
    solo: ResultArrays
    group_results: dict[ResultKey, ResultArrays] = field(default_factory=dict)
    uniform: Array | None = None
    paths: dict[ResultKey, Array] = field(default_factory=dict)
    finance: dict[ResultKey, Array] = field(default_factory=dict)
    group_uniform: dict[ResultKey, Array] = field(default_factory=dict)
    initial_wealth: Array | None = None

    @property
    def has_finance(self) -> bool:
        """Whether it is a price market of a run that was not stored in format 1."""
        return self.market.family == "prices" and self.uniform is not None

    def get_series(self, key: ResultKey) -> ResultArrays:
        """Return an agent's results in one group, which are its solo ones if it has no others."""
        solo = ResultArrays(self.solo.status[key.agent], self.solo.log_wealth[key.agent])
        return self.group_results.get(key, solo)

    def get_finance(self, key: ResultKey) -> Array:
        """Return the metrics of each episode of a series, with NaN where there are none."""
        if key in self.finance:
            return self.finance[key]
        return np.broadcast_to(np.nan, (self.market.episodes, len(FinanceMetrics._fields)))


@dataclass(frozen=True)
class RunResults:
    """A run with the final result of each of its episodes. `database_path` is None in memory."""

    run: RunRecord
    agents: tuple[AgentRecord, ...]
    markets: tuple[MarketResults, ...]
    database_path: Path | None = field(default=None, compare=False)

    @property
    def finished(self) -> bool:
        return self.run.finished_at is not None

    @property
    def submission_count(self) -> int:
        return sum(agent.is_submission for agent in self.agents)


class FailureRecord(NamedTuple):
    """An agent's failure, with the market, episode and group in which it occurred."""

    market: str
    episode: int
    mode: Mode | None
    opponent: str | None
    failure: Failure

    def to_dict(self) -> dict[str, Any]:
        """Return the keys of `arena show --format json`."""
        keys = ("status", "reason", "step", "traceback", "output", "code")
        values = self._asdict() | {key: getattr(self.failure, key) for key in keys}
        del values["failure"]
        return values


def pack_path(log_wealth: Array) -> bytes:
    """Encode a log wealth path as its differences, in little-endian float32.

    Differences keep their precision in float32, where a running total would not.
    """
    log_growth = log_wealth.astype("<f4")
    log_growth[1:] = log_wealth[1:] - log_wealth[:-1]
    return log_growth.tobytes()


def unpack_path(path: bytes) -> Array:
    """Decode the result of `pack_path`."""
    return np.frombuffer(path, "<f4").cumsum(dtype=np.float64)
