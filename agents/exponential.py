"""Exponential weights over a set of models, with bandit and with full feedback."""

import math
from typing import Annotated, NamedTuple

import numpy as np
from annotated_types import Gt, Interval

from arena.agent import Array, Market, Step
from arena.compiled import Learner, kernel, vectors
from arena.compiled.accounting import compute_reward
from arena_agents.common.models import (
    ArmFloor,
    Arms,
    Models,
    compute_arm_reward,
    compute_model_growth,
    create_arms,
    mix_models,
    pull_arm,
)
from arena_agents.common.sampling import RngState, create_rng_state, draw_index
from arena_agents.common.simplex import MIN_LOG_WEIGHT, create_uniform_weights, set_softmax

_RESCALE_THRESHOLD = 50.0


class Exp3State(NamedTuple):
    weights: Array
    arms: Arms
    probabilities: Array
    scores: Array
    odds: Array
    """exp(scores). A step changes only one of them."""
    gamma: float
    rng_state: RngState


@kernel(forceinline=True)
def update_exp3(state: Exp3State, step: Step) -> None:
    weights, arms, probabilities, scores, odds, gamma, rng_state = state
    arm, min_probability = arms.current_arm[0], gamma / len(odds)
    scores[arm] += min_probability * compute_arm_reward(arms, step) / probabilities[arm]
    maximum = scores[arm]
    if maximum > _RESCALE_THRESHOLD:
        for k in range(len(odds)):
            scores[k] -= maximum
            odds[k] = math.exp(max(scores[k], MIN_LOG_WEIGHT))
    odds[arm] = math.exp(max(scores[arm], MIN_LOG_WEIGHT))
    total = 0.0
    for k in range(len(odds)):
        total += odds[k]
    scale = (1 - gamma) / total
    for k in range(len(odds)):
        probabilities[k] = scale * odds[k] + min_probability
    pull_arm(arms, draw_index(rng_state, probabilities), weights)


class Exp3(Learner):
    """Draw a model from exponential weights on estimated rewards, assuming nothing of the market.

    **Rule.** Of K models, draw each with probability p = (1 − gamma) · w / Σw + gamma/K. Multiply
    the w of the one that was held by exp(gamma · reward / (Kp)).

    **Parameters.**

    - `gamma`: the exploration rate. By default min(1, √(K ln K / ((e − 1)T))), for T steps.
    - `models`, `floor`: as for `ucb1`.

    **Source.** Auer, Cesa-Bianchi, Freund and Schapire, "The Nonstochastic Multiarmed Bandit
    Problem" (2002).

    **Regret.** At most 2.63 √(KT ln K) in expectation, in rewards, against its best arm on any
    sequence.

    **Fails** against any learner with logarithmic regret. On `prices` its draws stay close to
    uniform.
    """

    name = "exp3"
    feedback = "bandit"
    update = update_exp3

    def __init__(
        self,
        market: Market,
        gamma: Annotated[float, Interval(gt=0, le=1)] | None = None,
        models: Models = None,
        floor: ArmFloor = 0.0,
    ) -> None:
        weights, arms = create_arms(market, models, floor, is_random_start=True)
        arm_count = len(arms.model_set.base)
        if gamma is None:
            gamma = min(
                1, math.sqrt(arm_count * math.log(arm_count) / ((math.e - 1) * market.steps))
            )
        scores, odds, rng_state = np.zeros(arm_count), np.ones(arm_count), create_rng_state(market)
        state = Exp3State(
            weights, arms, create_uniform_weights(arm_count), scores, odds, float(gamma), rng_state
        )
        super().__init__(market, state)


class Exp3PlusPlusState(NamedTuple):
    weights: Array
    arms: Arms
    probabilities: Array
    scores: Array
    """Each arm's estimated total loss, negated."""
    exploration: Array
    log_arm_count: float
    c: float
    rng_state: RngState


@kernel(forceinline=True)
def update_exp3_plus_plus(state: Exp3PlusPlusState, step: Step) -> None:
    weights, arms, probabilities, scores, exploration, log_arm_count, c, rng_state = state
    arm, arm_count, t = arms.current_arm[0], len(scores), step.t + 2.0
    scores[arm] -= (1 - compute_arm_reward(arms, step)) / probabilities[arm]
    rate = math.sqrt(log_arm_count / (t * arm_count)) / 2
    set_softmax(scores, probabilities, rate)
    maximum = -math.inf
    for k in range(arm_count):
        maximum = max(maximum, scores[k])
    max_exploration = min(0.5 / arm_count, rate)
    exploration_scale = c * math.log(t) ** 2 / t
    inverse_step_count = 1 / (t - 1)
    total_exploration = 0.0
    for k in range(arm_count):
        gap = min(1.0, (maximum - scores[k]) * inverse_step_count)
        exploration[k] = (
            exploration_scale / (gap * gap)
            if exploration_scale < max_exploration * gap * gap
            else max_exploration
        )
        total_exploration += exploration[k]
    for k in range(arm_count):
        probabilities[k] = (1 - total_exploration) * probabilities[k] + exploration[k]
    pull_arm(arms, draw_index(rng_state, probabilities), weights)


class Exp3PlusPlus(Learner):
    """EXP3 whose exploration of each model shrinks as the model proves worse.

    **Rule.** At step t, counted from 1, let β = ½ √(ln K / (tK)). Each model has an
    importance-weighted total L of losses, 1 − reward, and a gap Δ = min(1, (L − min L)/(t − 1)).
    Explore it with probability min(1/(2K), β, c ln²t / (tΔ²)). Otherwise draw in proportion to
    exp(−βL).

    **Parameters.**

    - `c`: the exploration rate of models with a positive gap. The stochastic bound needs 18 or
      more.
    - `models`, `floor`: as for `ucb1`.

    **Source.** Seldin and Slivkins, "One Practical Algorithm for Both Stochastic and Adversarial
    Bandits" (2014).

    **Regret.** At most 4√(KT ln K) in expectation, in rewards, on any sequence, and O(ln³ T) in a
    stationary market.

    **Fails** over short episodes and small gaps, where it is no better than `exp3`.
    """

    name = "exp3++"
    feedback = "bandit"
    update = update_exp3_plus_plus

    def __init__(
        self,
        market: Market,
        c: Annotated[float, Gt(0)] = 18.0,
        models: Models = None,
        floor: ArmFloor = 0.0,
    ) -> None:
        weights, arms = create_arms(market, models, floor, is_random_start=True)
        arm_count = len(arms.model_set.base)
        arrays = create_uniform_weights(arm_count), np.zeros(arm_count), np.empty(arm_count)
        rng_state = create_rng_state(market)
        state = Exp3PlusPlusState(weights, arms, *arrays, math.log(arm_count), float(c), rng_state)
        super().__init__(market, state)


class HedgeState(NamedTuple):
    weights: Array
    arms: Arms
    scores: Array
    probabilities: Array
    eta: float
    draws_arm: bool
    rng_state: RngState


@kernel(forceinline=True)
def update_hedge(state: HedgeState, step: Step) -> None:
    arms = state.arms
    probabilities = state.probabilities
    payoff_sum = vectors.compute_sum(step.payoffs)
    for k in range(len(probabilities)):
        growth = compute_model_growth(arms.model_set, k, step.payoffs, payoff_sum)
        probabilities[k] = math.log(growth)
    for k in range(len(probabilities)):  # Without a call of log, this loop is vectorized.
        state.scores[k] += compute_reward(probabilities[k], arms.low, arms.high)
    set_softmax(state.scores, probabilities, state.eta)
    if state.draws_arm:
        pull_arm(arms, draw_index(state.rng_state, probabilities), state.weights)
    else:
        mix_models(arms.model_set, probabilities, state.weights)


class Hedge(Learner):
    """Exponential weights on the bandits' rewards, seeing those of every model.

    **Rule.** Weight each model by exp(eta · its total reward), and hold the models in those
    proportions.

    **Parameters.**

    - `eta`: the learning rate. By default √(8 ln K / T), for K models and T steps.
    - `draw`: hold one model, drawn with those weights, as a bandit must. The mixture always has at
      least the same expected log growth.
    - `models`, `floor`: as for `ucb1`.

    **Source.** Freund and Schapire, "A Decision-Theoretic Generalization of On-Line Learning and
    an Application to Boosting" (1997).

    **Regret.** At most √(T ln K / 2), in rewards, against its best model on any sequence.

    **Fails** against a Bayesian, whose learning rate does not shrink with T,
    and after a shift. It cannot distinguish returns outside the reward range.
    """

    name = "hedge"
    update = update_hedge

    def __init__(
        self,
        market: Market,
        eta: Annotated[float, Interval(gt=0, le=1e6)] | None = None,
        draw: bool = False,
        models: Models = None,
        floor: ArmFloor = 0.0,
    ) -> None:
        weights, arms = create_arms(market, models, floor, is_random_start=draw)
        arm_count = len(arms.model_set.base)
        if eta is None:
            eta = math.sqrt(8 * math.log(arm_count) / market.steps)
        probabilities = create_uniform_weights(arm_count)
        if not draw:
            mix_models(arms.model_set, probabilities, weights)
        rng_state = create_rng_state(market) if draw else np.zeros(1, np.uint64)
        state = HedgeState(
            weights, arms, np.zeros(arm_count), probabilities, float(eta), bool(draw), rng_state
        )
        super().__init__(market, state)
