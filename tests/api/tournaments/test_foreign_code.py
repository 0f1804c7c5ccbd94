"""Plugins and user classes run without a sandbox. Their bugs must still affect only themselves."""

import random
import threading
import tomllib
from typing import ClassVar, NamedTuple

import numpy as np
import pytest

import arena
from arena import Agent, InputError, MarketKind, Stream
from arena.api.tournaments.preparation import prepare_tournament
from arena.compiled import Learner, kernel
from arena.config import registry
from arena.core.hooks import ProgressReporter
from arena.core.seeds import Seed
from arena.engine import scheduler
from arena.engine.compilation import CompileTask
from arena.engine.context import RunContext
from arena.engine.executors import LocalWorkerPool
from arena.sandbox import selftest

from support.agents import WeightsAgent
from support.commands import COIN, COUNTER, write_file

DOCUMENT = tomllib.loads(COIN)


class Uniform(WeightsAgent):
    weights = (0.5, 0.5)


class State(NamedTuple):
    weights: np.ndarray


@kernel
def overwrite_payoffs(state, step):
    step.payoffs[0] = 7.0


@kernel
def draw_weights(state, step):
    state.weights[0] = 0.1 + 0.8 * np.random.random()  # noqa: NPY002
    state.weights[1] = 1 - state.weights[0]


class PayoffOverwriter(Learner):
    update = overwrite_payoffs

    def __init__(self, market, size: int = 2):
        super().__init__(market, State(np.full(size, 1 / size)))


class UnprintableError(Exception):
    def __str__(self):
        return self.missing_attribute


@pytest.fixture
def register_plugin(monkeypatch):
    def register_objects(noun, **values):
        getter_name = f"get_{noun}_registry"
        added = [registry.Registration(name, value, "plugin") for name, value in values.items()]
        extended = registry.Registry(noun, [*getattr(registry, getter_name)(), *added])
        monkeypatch.setattr(registry, getter_name, lambda: extended)

    return register_objects


def compute_log_wealths(name, *agents, document=DOCUMENT, **options):
    rows = arena.run(document, agents=agents, seed=1, **options).episodes
    return rows[rows.agent == name].log_wealth.tolist()


@pytest.mark.parametrize("size", [1, 3])
def test_learner_with_wrong_weight_count_is_invalid(size):
    agents = [{"use": PayoffOverwriter, "size": size}]
    failures = arena.run(DOCUMENT, agents=agents, seed=1).failures
    assert failures.status.tolist() == ["invalid"] * 4
    assert f"{size} weights for 2 assets" in failures.reason[0]


def test_learner_cannot_modify_payoffs_of_other_agents(register_plugin):
    register_plugin("agent", overwriter=PayoffOverwriter)
    assert compute_log_wealths("eg", "overwriter", "eg") == compute_log_wealths("eg", "eg")


def test_learner_with_global_generators_is_deterministic(register_plugin):
    class Randomized(Learner):
        update = draw_weights

        def __init__(self, market):
            super().__init__(market, State(np.random.dirichlet([9, 9])))  # noqa: NPY002

    register_plugin("agent", randomized=Randomized)
    first, second = (compute_log_wealths("randomized", "randomized") for _ in range(2))
    assert first == second


def test_interactive_agents_with_global_generators_do_not_depend_on_entry_order():
    class Interactive(Agent):
        feedback = "market"

        def allocate(self):
            return [weight := random.uniform(0.1, 0.9), 1 - weight]

    agents = [{"use": Interactive, "name": name} for name in "abcd"]
    document = DOCUMENT | {"modes": ["free-for-all"], "episodes": 1}
    orders = [agents, agents[::-1]] * 2
    assert len({compute_log_wealths("a", *order, document=document)[0] for order in orders}) == 1


@pytest.mark.parametrize("error_type", [GeneratorExit, BaseException, UnprintableError])
@pytest.mark.parametrize("method", ["__init__", "allocate", "observe"])
def test_any_exception_is_the_agents_crash(register_plugin, error_type, method):
    def raise_error(*_):
        raise error_type

    register_plugin("agent", failing=type("Failing", (Uniform,), {method: raise_error}))
    failures = arena.run(DOCUMENT, agents=["failing"], seed=1).failures
    assert failures.status.tolist() == ["crashed"] * 4
    assert failures.reason[0].startswith(error_type.__name__)


def test_mutated_parameter_does_not_reach_the_next_episode(register_plugin):
    class Mutating(Uniform):
        def __init__(self, market, items: list[int]):
            assert items == []
            items.append(1)

    register_plugin("agent", mutating=Mutating)
    assert arena.run(DOCUMENT, agents=["mutating:items=[]"], seed=1).failures.empty


def test_unpicklable_plugin_runs_in_this_process(register_plugin, monkeypatch):
    monkeypatch.setattr(scheduler, "MIN_PARALLEL_SECONDS", 0)
    register_plugin("agent", locked=type("Locked", (Uniform,), {"lock": threading.Lock()}))
    assert compute_log_wealths("locked", "locked", jobs=2) == pytest.approx([200 * np.log(0.5)] * 4)


def test_classes_with_the_same_name_do_not_share_results(register_plugin, working_directory):
    def create_class(weight):
        namespace = {"allocate": lambda _: [weight, 1 - weight], "__module__": __name__}
        return type("Generated", (Agent,), namespace)

    register_plugin("agent", low=create_class(0.3), high=create_class(0.7))
    low, high = (
        compute_log_wealths("x", {"use": use, "name": "x"}, db="a.db") for use in ("low", "high")
    )
    assert max(low) < min(high)


def test_key_of_kind_without_data_hash_includes_its_file(register_plugin, working_directory):
    class FileMarket(MarketKind):
        family: ClassVar = "prices"
        file: str

        def draw(self, rng):
            return Stream(np.full((1, 2), float(self.file)), 2)

    register_plugin("market", custom=FileMarket)
    for file in "23":
        document = {"episodes": 1, "markets": [{"kind": "custom", "steps": 1, "file": file}]}
        for name, agent in (("Uniform", Uniform), ("eg", "eg")):
            log_wealths = compute_log_wealths(name, agent, document=document, db="a.db")
            assert np.exp(log_wealths) == pytest.approx([float(file)])


@pytest.mark.parametrize("generator", [np.random, np.random.default_rng(0)])
def test_nondeterministic_market_kind_is_rejected(generator):
    class Unseeded(MarketKind):
        family: ClassVar = "arrow"

        def draw(self, rng):
            return Stream(generator.random(self.steps) < 0.5, 2)

    with pytest.raises(InputError, match=r"'Unseeded' drew two different episodes.*rng"):
        arena.run(DOCUMENT, markets=[Unseeded()])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"values": [[1, 1], [0, 0]]}, "nothing pays at step 1"),
        ({"warmup": -1}, "warmup"),
        ({"cash": 2}, "cash"),
        ({"probabilities": [[0.2, 0.3, 0.5]]}, "probabilities must have shape"),
    ],
)
def test_invalid_stream_is_rejected(arguments, message):
    with pytest.raises(InputError, match=message):
        Stream(**{"values": [0, 1], "n_assets": 2} | arguments)


def test_class_runs_on_a_coordinator_without_a_sandbox(working_directory, monkeypatch):
    monkeypatch.setattr(selftest, "get_sandbox_error", lambda: "this is not Linux")
    agents = [Uniform, write_file("entry.py", COUNTER)]
    tournament = prepare_tournament(DOCUMENT, agents=agents, remote=True)
    markets, entrants = (
        dict(enumerate(tournament.spec.markets)),
        dict(enumerate(tournament.entrants)),
    )
    context = RunContext(markets, entrants, Seed(1), tournament.sandbox_config)
    with scheduler.Scheduler(context, LocalWorkerPool(1), ProgressReporter()) as coordinator:
        assert list(coordinator.run_tasks("A class", [CompileTask((0,), 2)])) == [None]
        with pytest.raises(InputError, match="this is not Linux"):
            list(coordinator.run_tasks("A submission", [CompileTask((0,), 3)]))
