import numpy as np
import pytest

import arena
from arena.api.research.episode_samples import sample_episodes

from support.agents import WeightsAgent

MARKET = {"kind": "prices", "steps": 40, "warmup": 5, "n_assets": 3, "cash": True, "signals": 2}


def test_sample_matches_what_an_agent_observes_in_a_tournament():
    observed = []

    class Recorder(WeightsAgent):
        def observe(self, step):
            observed.append(step.payoffs)

    arena.run({"markets": [MARKET]}, agents=[Recorder], episodes=2, seed=7)
    sample = sample_episodes(MARKET, 2, 7)
    assert sample.features.shape == (2, 45, 4, 2)
    assert (sample.warmup, sample.cash.tolist()) == (5, [3, 3])
    assert {row.tobytes() for row in observed} == {r.tobytes() for r in np.vstack(sample.payoffs)}


def test_arrow_payoffs_are_one_hot():
    sample = sample_episodes("arrow", 2, 0)
    assert sample.features is None
    assert (np.sort(sample.payoffs) == [0, 1]).all()


@pytest.mark.parametrize(
    ("count", "seed", "message"),
    [(0, 0, "count must be"), (1, "final", "secret seeds"), (10**9, 0, "over the limit")],
)
def test_invalid_arguments_are_rejected(count, seed, message):
    with pytest.raises(arena.InputError, match=message):
        sample_episodes(MARKET, count, seed)
