"""Get a template's numba functions compiled before its first episode."""

import logging
import math
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np

from arena.agent import Array, Market
from arena.compiled.accounting import create_conditions
from arena.compiled.aggregation import AggregatePortfolio
from arena.compiled.numba_internals import FALLBACK_CACHE_VARIABLE, get_cache_directory
from arena.core.errors import Failure
from arena.sandbox.filesystem import find_package_directories
from arena.sandbox.loader import EpisodeSetup
from arena.sandbox.proxy import ProxyAgent, open_proxy_agent
from arena.sandbox.supervisor import TemplateSupervisor

_logger = logging.getLogger(__name__)

_MAX_STEPS = 2_048
_MAX_SECONDS = 1.0  # Counted from the end of the first batch, which compiles.
_BATCH_SIZE = 8


@cache
def get_builtin_cache_access() -> tuple[list[str], dict[str, str]]:
    """Return the built-in kernels' cache directories, and the environment that selects them."""
    packages = find_package_directories("arena.compiled", "arena_agents").values()
    files = [file for package in packages for file in sorted(package.rglob("__init__.py"))]
    directories = [str(path) for path in map(get_cache_directory, files) if path]
    return directories, {FALLBACK_CACHE_VARIABLE: os.pathsep.join(directories)}


def run_jit_warmup(
    supervisor: TemplateSupervisor, setup: EpisodeSetup, executor: ThreadPoolExecutor
) -> None:
    """Run a short episode, and have the template compile what that episode compiled.

    The episode shares only its shape with `setup`, because the template learns from it. A failure
    of the submission is ignored: it recurs in the real episode.
    """
    rng = np.random.default_rng(0)
    models = rng.dirichlet(np.full(setup.market.n_assets, 10.0), len(setup.market.models))
    tradable = np.ones(setup.market.n_assets, np.bool_)
    market = replace(
        setup.market, models=models, rng=rng, tradable=tradable, weights=tradable / len(tradable)
    )
    setup = setup._replace(market=market, seed=0, needs_final_weights=False)
    try:
        with open_proxy_agent(supervisor, setup, executor, is_warmup=True) as agent:
            _run_random_steps(agent, rng)
            # A process that raised still records its signatures before it exits.
            agent.wait_for_exit()
            if failure := agent.get_failure():
                raise failure
    except Failure as failure:
        _logger.debug("the numba warm-up failed: %s", failure)
        if failure.status == "timeout":
            supervisor.needs_warmup = False  # A warm-up for another market would time out too.
            return
    if supervisor.is_reusable:
        with suppress(Failure):
            supervisor.compile_signatures()


def _run_random_steps(agent: ProxyAgent, rng: np.random.Generator) -> None:
    market, deadline = agent.market, math.inf
    step_count = min(market.steps, _MAX_STEPS)
    for start in range(0, step_count, _BATCH_SIZE):
        size = min(_BATCH_SIZE, step_count - start)
        opponents = None
        if agent.feedback == "market":
            uniform_weights = np.full((size, market.n_assets), 1 / market.n_assets)
            opponents = AggregatePortfolio(np.zeros(size), uniform_weights, np.zeros(size))
        features = rng.normal(size=(size, market.n_assets, len(market.feature_names)))
        conditions = create_conditions(size, market.n_assets, features=features)
        payoffs = _draw_payoffs(market, size, rng)
        completed = agent.run_batch(payoffs, np.empty(size), None, opponents, conditions)
        deadline = min(deadline, time.monotonic() + _MAX_SECONDS)
        if completed < size or time.monotonic() > deadline:
            break


def _draw_payoffs(market: Market, step_count: int, rng: np.random.Generator) -> Array:
    if market.family == "arrow":
        probabilities = np.full(market.n_assets, 1 / market.n_assets)
        return rng.multinomial(1, probabilities, step_count).astype(float)
    return rng.lognormal(0, 0.01, (step_count, market.n_assets))
