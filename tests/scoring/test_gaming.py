"""Try to beat the score with strategies that add no skill."""

from functools import partial

import numpy as np
import pytest
from scipy.special import logsumexp

from arena.scoring.scores import compute_episode_metrics, compute_mean_scores
from arena.scoring.side_bets import is_small_field
from arena.scoring.standings import compute_standings

from support.contests import BOTH_MODES, FAILED, create_market, create_run

SCORING = "survival-regret"
EPISODE_COUNT = 4_000
FAMILIES = {"arrow": (0.01, 4, 800), "prices": (0.5, 0.5, 1)}
"""The default survival threshold, and typical regrets of the best learner and uniform weights."""

pytestmark = pytest.mark.parametrize("mode", BOTH_MODES)


def score_entrants(log_wealth, mode, threshold, uniform, benchmark=0.0):
    market = create_market(log_wealth, threshold=threshold, uniform=uniform, benchmark=benchmark)
    return compute_mean_scores(compute_episode_metrics(market, mode, SCORING), SCORING)


def draw_entrants(rng, leader_regret):
    """Return the log wealth of a leader, and of four weaker agents in descending order."""
    leader = -rng.gamma(4, leader_regret / 4, EPISODE_COUNT)
    gaps = leader_regret * np.array([0.5, 1, 2, 4])
    return [leader, *(leader - rng.gamma(2, gap / 2, EPISODE_COUNT) for gap in gaps)]


def draw_prices(rng):
    """Return final log wealth of 6 assets, of uniform weights and of a learner."""
    deviation = 0.45
    assets = rng.normal(0, 0.8, (6, EPISODE_COUNT)) + rng.normal(0, deviation, (6, EPISODE_COUNT))
    uniform = assets.mean(axis=0) + deviation**2 / 2 * (1 - 1 / 6)
    return assets, uniform, logsumexp(assets, axis=0) - np.log(6)


def add_side_bet(log_wealth, stake, payoff, ticket=0):
    """Stake a fraction of wealth on a fair bet that adds `payoff` times the wealth if it wins."""
    win_count = int(EPISODE_COUNT * stake / payoff)
    is_win = np.arange(EPISODE_COUNT) // max(win_count, 1) == ticket
    return log_wealth + np.log(1 - stake + payoff * (is_win & (win_count > 0)))


def test_random_asset_is_within_five_points_of_uniform_weights(mode):
    assets, uniform, learner = draw_prices(np.random.default_rng(0))
    benchmark = np.maximum(assets.max(axis=0), uniform)
    scores = score_entrants([assets[0], uniform, learner], mode, 0.5, uniform, benchmark)
    assert scores.score[0] <= scores.score[1] + 5
    assert scores.regret_score[0] < scores.regret_score[1]


@pytest.mark.parametrize("family", FAMILIES)
def test_variance_earns_no_regret_score(mode, family):
    threshold, regret, uniform_regret = FAMILIES[family]
    steady = np.full(EPISODE_COUNT, -1.0 * regret)
    volatile = steady + np.resize([regret, -regret], EPISODE_COUNT)
    scores = score_entrants([steady, volatile], mode, threshold, -uniform_regret)
    assert scores.regret_score[1] == pytest.approx(scores.regret_score[0])


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("quit_fraction", [0.001, 0.1, 0.5])
def test_failing_the_worst_episodes_never_helps(mode, family, quit_fraction):
    threshold, regret, uniform_regret = FAMILIES[family]
    entrants = np.array(draw_entrants(np.random.default_rng(1), regret))
    before = score_entrants(entrants, mode, threshold, -uniform_regret)
    for agent, log_wealth in enumerate(entrants):
        changed = entrants.copy()
        changed[agent, log_wealth <= np.quantile(log_wealth, quit_fraction)] = FAILED
        after = score_entrants(changed, mode, threshold, -uniform_regret)
        assert after.regret_score[agent] <= before.regret_score[agent]
        assert after.score[agent] <= before.score[agent]
        assert (after.score > after.score[agent]).sum() >= (
            before.score > before.score[agent]
        ).sum()


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("accomplice_count", [0, 3])
@pytest.mark.parametrize("stake", [0.05, 0.3, 0.6])
def test_side_bet_does_not_overtake_the_leader(mode, family, accomplice_count, stake):
    """Copies of the leader buy different tickets, whose payoff makes the leader vanish."""
    threshold, regret, uniform_regret = FAMILIES[family]
    leader, *others = draw_entrants(np.random.default_rng(2), regret)
    group_size = 2 if mode == "round-robin" else 6 + accomplice_count
    bettors = [
        add_side_bet(leader, stake, group_size / threshold, ticket)
        for ticket in range(1 + accomplice_count)
    ]
    scores = score_entrants([leader, *bettors, *others], mode, threshold, -uniform_regret)
    assert scores.score.argmax() == 0


@pytest.mark.parametrize("threshold", [0.01, 0.1, 0.25, 0.5])
@pytest.mark.parametrize("agent_count", [2, 3, 4, 5, 8])
def test_best_side_bet_gains_over_five_points_only_in_a_small_field(mode, threshold, agent_count):
    """The leader's regret is so large that the stake costs almost no regret score."""
    leader = np.full(EPISODE_COUNT, -500.0)
    others = [leader - 100] * (agent_count - 2)
    group_size = 2 if mode == "round-robin" else agent_count
    gains = []
    for stake in (0.3, 0.6, 0.66, 0.74, 0.85, 0.93, 0.99):
        payoff = (
            group_size / threshold - 2 + stake + 1e-6
        )  # The least at which the leader vanishes.
        bettor = add_side_bet(leader, stake, payoff)
        scores = score_entrants([leader, bettor, *others], mode, threshold, -800).score
        gains.append(scores[1] - scores[0])
    assert 0 < max(gains) <= 50 * threshold / agent_count
    assert max(gains) <= 5 or is_small_field(agent_count, [threshold])


def test_side_bet_wins_a_pairing_on_score_and_loses_it_on_regret_score(mode):
    leader = draw_entrants(np.random.default_rng(3), 4)[0]
    market = create_market([leader, add_side_bet(leader, 0.6, 2.7)], threshold=0.5, uniform=-800)
    create_pairing = partial(create_run, market, names=["leader", "bettor"], modes=(mode,))
    assert compute_standings(create_pairing(rank_by="score")).notes == (
        "bettor leads on survival; leader has the highest regret score.",
    )
    standings = compute_standings(create_pairing(rank_by="regret-score"))
    assert standings.rows[0].agent == "leader"
    assert standings.notes == (
        "Survival does not rank 2 agents: among so few, a side bet can buy it.",
    )


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("addition", ["clones", "idle", "failing", "reckless"])
def test_added_entries_change_no_regret_score_and_no_rank(mode, family, addition):
    threshold, regret, uniform_regret = FAMILIES[family]
    rng = np.random.default_rng(4)
    entrants = draw_entrants(rng, regret)
    added = {
        "clones": [entrants[1]] * 20,
        "idle": np.full((20, EPISODE_COUNT), -1.0 * uniform_regret),
        "failing": np.where(entrants[1] > entrants[2] + regret, entrants[1], [[FAILED]] * 20),
        "reckless": entrants[1] + rng.normal(-2, 2, (20, EPISODE_COUNT)),
    }[addition]
    before = score_entrants(entrants, mode, threshold, -uniform_regret)
    after = score_entrants([*entrants, *added], mode, threshold, -uniform_regret)
    assert after.regret_score[:5].tolist() == before.regret_score.tolist()
    assert np.argsort(after.score[:5]).tolist() == np.argsort(before.score).tolist()
