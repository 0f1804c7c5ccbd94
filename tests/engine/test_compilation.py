"""Test which compile tasks a run gets, and their order."""

from itertools import product

import pytest

from arena.config.spec import load_spec
from arena.core.seeds import Seed
from arena.engine import compilation
from arena.engine.context import RunContext, WorkerContext
from arena.engine.entrants import create_entrant
from arena.engine.scheduler import MIN_PARALLEL_SECONDS
from arena.sandbox.config import SandboxConfig

ARROW = {"kind": "arrow", "steps": 10, "probabilities": [0.5, 0.5]}
MARKETS = [
    ARROW | {"name": "short-lived"},
    ARROW | {"name": "long-lived", "reinvestment_rate": 0.5},
    {"name": "prices", "kind": "prices", "steps": 10, "n_assets": 2},
]


@pytest.fixture
def context():
    markets = load_spec({"episodes": 1, "markets": MARKETS}).markets
    entrants = map(create_entrant, ["eg", "eg:eta=0.1", "ensemble"])
    return RunContext(
        dict(enumerate(markets)), dict(enumerate(entrants)), Seed(0), SandboxConfig("in-process")
    )


def create_tasks(context):
    runs = product(context.markets, [*context.entrants, None])
    return compilation.create_compile_tasks(context.markets, context.entrants, runs)


def test_engine_and_composite_learners_come_first_and_each_class_once(context):
    tasks = create_tasks(context)
    assert [(task.target, task.market_indices) for task in tasks] == [
        ("ledger", (0, 2)),
        ("benchmark", (0, 2)),
        ("clearing", (1,)),
        (2, (0, 2)),
        (0, (0, 2)),
    ]
    assert {task.run(WorkerContext(context)) for task in tasks} == {(None, None)}


@pytest.mark.parametrize("is_compiled", [False, True])
def test_only_an_empty_cache_needs_workers(context, monkeypatch, is_compiled):
    monkeypatch.setattr(compilation, "is_ledger_compiled", lambda: is_compiled)
    total_cost = sum(task.cost for task in create_tasks(context))
    assert (total_cost < MIN_PARALLEL_SECONDS) == is_compiled
