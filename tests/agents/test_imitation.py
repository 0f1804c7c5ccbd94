import numpy as np
import pytest

from arena.engine.aggregation import aggregate_trajectory
from arena.engine.session import AgentSession
from arena.engine.simulation import Simulation
from arena_agents.bayes import Bayes
from arena_agents.imitation import Imitator, PriceFollower

from support.simulation import create_episode, simulate_agent
from support.theory import draw_states


def simulate_against(opponent_weights, agent_class, states, **parameters):
    """Return the trajectories of the agent and of its one opponent, which has constant weights."""
    episode = create_episode(states, models=[opponent_weights])
    opponent = simulate_agent(Bayes, episode)
    market = episode.create_market(np.random.default_rng(0))
    session = AgentSession(agent_class(market, **parameters), market)
    opponents = aggregate_trajectory(opponent, 0)
    simulation = Simulation(episode.stream, [session], record_weights=True, opponents=opponents)
    return simulation.run()[0], opponent


def test_price_follower_matches_hand_calculation():
    # The first price is 0.65, which leaves it 5/13 of the wealth.
    trajectory, _ = simulate_against([0.8, 0.2], PriceFollower, [0, 0, 0])
    assert trajectory.weights[:, 0] == pytest.approx([0.5, 0.65, 5 / 13 * 0.65 + 8 / 13 * 0.8])


def test_imitator_moves_only_when_its_share_falls():
    # Winning leaves it 5/7 of the wealth, so the second price is 41/70.
    trajectory, _ = simulate_against([0.8, 0.2], Imitator, [1, 0, 1, 1], rate=0.5)
    moved = (0.5 + 41 / 70) / 2
    assert trajectory.weights[:, 0] == pytest.approx([0.5, 0.5, moved, moved])


@pytest.mark.parametrize("agent_class", [PriceFollower, Imitator])
def test_share_converges_against_opponent_with_true_weights(agent_class):
    trajectory, opponent = simulate_against([0.7, 0.3], agent_class, draw_states(20_000))
    gaps = opponent.log_wealth - trajectory.log_wealth
    assert trajectory.weights[-1] == pytest.approx([0.7, 0.3])
    assert gaps[-1] == pytest.approx(gaps[10_000], abs=1e-5)


def test_floor_holds_against_concentrated_opponent():
    trajectory, _ = simulate_against([1 - 1e-12, 1e-12], PriceFollower, [0] * 200, floor=0.01)
    assert trajectory.weights[-1, 1] == pytest.approx(0.005, rel=0.01)
