"""Test that numba functions are compiled once, not in every episode."""

import os
import subprocess
import sys

import numpy as np
import pytest

from arena.sandbox.forkserver import find_preloadable_imports
from arena_agents import Ensemble

from support.simulation import create_episode, simulate_agent
from support.submissions import (
    create_submission,
    run_submission,
)

JIT_SOURCE = """
    import numba
    episodes = []
    @numba.njit({options})
    def tilt(payoffs): return 0.25 + payoffs[0] / 4 + np.random.random() / 4
    class A(arena.Agent):
        def __init__(self, market):
            episodes.append(1)
            self.w = 0.5
            print(len(episodes), len(tilt.signatures))
        def allocate(self): return [self.w, 1 - self.w]
        def observe(self, step): self.w = tilt(step.payoffs)
"""


@pytest.mark.parametrize("options", ["", "cache=True"])
def test_function_is_compiled_once_without_side_effects(get_runner, options):
    source = JIT_SOURCE.format(options=options)
    isolated = [run_submission(get_runner(), source) for _ in range(2)]
    local = [run_submission(get_runner("in-process"), source) for _ in range(2)]
    assert [run.output for run in isolated + local] == ["1 1\n", "1 1\n", "1 0\n", "1 1\n"]
    assert all(np.array_equal(run.weights, local[0].weights) for run in isolated + local)


@pytest.mark.parametrize("isolation", ["confined", "in-process"])
def test_code_with_a_modified_global_is_not_reused(get_runner, isolation):
    source = """
        import numba
        W = 0.5
        @numba.njit
        def weight(): return W
        class A(arena.Agent):
            def __init__(self, market):
                global W
                W = 1 / market.steps
                self.w = weight()
            def allocate(self): return [self.w, 1 - self.w]
    """
    for steps in (4, 5):
        assert (
            run_submission(get_runner(isolation), source, create_episode([0] * steps)).weights[0, 0]
            == 1 / steps
        )


def test_learner_kernel_is_compiled_before_the_first_episode(confined_runner):
    source = """
        from collections import namedtuple
        import arena_agents
        from arena.compiled import Learner, kernel
        State = namedtuple("State", "weights")
        @kernel
        def follow(state, step):
            for i in range(2): state.weights[i] = 0.25 + step.payoffs[i] / 2
        class Follower(Learner):
            update = staticmethod(follow)
            def __init__(self, market):
                super().__init__(market, State(np.full(2, 0.5)))
                print(len(follow.signatures))
            def run_batch(self, *batch): raise AssertionError
    """
    result = run_submission(confined_runner, source)
    assert result.output == "1\n"
    assert result.weights[:, 0].tolist() == [0.5, 0.75, 0.25, 0.25, 0.75]


def test_kernels_created_in_an_episode_are_precompiled(confined_runner):
    source = """
        import arena_agents
        from arena.compiled.accounting import create_conditions
        from numba.core import event
        class Mine(arena.Agent):
            def __init__(self, market):
                with event.install_recorder("numba:compiler_lock") as compiling:
                    ensemble = arena_agents.Ensemble(market, ["bayes"])
                    ensemble.prepare_batch(np.eye(2), create_conditions(2, 2))
                print(len(compiling.buffer))
                self.inner = arena_agents.Ensemble(market, ["bayes"])
                self.allocate, self.observe = self.inner.allocate, self.inner.observe
            def allocate(self): ...
    """
    episode = create_episode([0, 1, 1])
    expected = simulate_agent(Ensemble, episode, members=["bayes"])
    result = run_submission(confined_runner, source, episode)
    assert result.output == "0\n"
    assert np.array_equal(result.weights, expected.weights)


def test_preloadable_imports_are_detected_in_the_source():
    source = (
        "import json\nlazy import pandas as pd\ndef f():\n    from scipy import stats, special as s"
    )
    submission = create_submission(
        source, "agent.py", helper="from arena_agents.bayes import Bayes"
    )
    assert find_preloadable_imports(submission.files) == [
        "numba",
        "pandas",
        "scipy",
        "scipy.special",
        "scipy.stats",
    ]


def test_builtin_is_loaded_from_the_parents_cache_directory(confined_runner, tmp_path):
    script = """
from arena.compiled.aggregation import add_logs
from arena.core.errors import Failure
from arena.core.submission import Submission
from arena.sandbox.config import SandboxConfig
from arena.sandbox.runner import SubmissionRunner
source = b'''
from arena.compiled.aggregation import add_logs
add_logs(0.0, 0.0)
print(len(add_logs.stats.cache_hits), len(add_logs.stats.cache_misses))
'''
add_logs(0.0, 0.0)
with SubmissionRunner(SandboxConfig()) as runner:
    try:
        runner.inspect_submission(Submission("a", "a.py", {"a.py": source}))
    except Failure as no_agent:
        print(no_agent.output, end="")
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert output == "1 0\n"
