"""Section 6: Bayesians with a wrong prior or a noisy update, and how long they last."""

from functools import partial

import numpy as np

from arena.agent import Array
from arena.api.tournaments.preparation import Tournament
from arena.core.errors import InputError
from arena.report.document import Chart, Line
from arena_tournaments.paper.experiment import Experiment, ExperimentData
from arena_tournaments.paper.market_data import MarketData, compute_divergence
from arena_tournaments.paper.results import ClaimResults
from arena_tournaments.paper.verdicts import (
    bootstrap_statistic,
    estimate_mean,
    evaluate_claim,
    fit_slope,
    predict_at_most,
    predict_below,
    predict_near,
)

_LINEAR = predict_near(1, tolerance=0.05)
_RERUN_EPISODE_COUNT = 10
_INACCURATE_PREFIX = "off-"
_OBSERVATIONS = [
    ("Obs 6.2", "bayes", "short", 2),
    ("Obs 6.3", "dirichlet", "short", 3),
    ("Obs 6.4", "ogd", "long", 4),
]


def measure_error_claims(data: ExperimentData) -> ClaimResults:
    """Measure a wrong prior and a noisy update (Proposition 4.1, Theorems 6.1 and 6.5)."""
    coin = data.markets["coin"]
    model, _ = coin.find_best_model("wrong-bayes")
    rate = predict_near(float(compute_divergence(coin.probabilities, model)))
    per_step = estimate_mean(coin.get_final_regrets("wrong-bayes") / coin.kind.steps)
    exponent = coin.estimate_exponent(coin.regrets["noisy-bayes"])
    pairs = [("wrong-bayes", "dirichlet"), ("noisy-bayes", "dirichlet")]
    wrong_share, noisy_share = (coin.estimate_final_share(*pair) for pair in pairs)
    distances = [
        abs(
            np.asarray(coin.record_episode(["wrong-bayes"], i)["wrong-bayes"].weights)[-1] - model
        ).max()
        for i in coin.episodes[:_RERUN_EPISODE_COUNT]
    ]
    claims = [
        evaluate_claim(
            "Prop 4.1",
            "wrong-bayes: gap to closest model",
            predict_near(0),
            estimate_mean(np.array(distances)),
        ),
        evaluate_claim("Thm 6.1", "wrong-bayes: regret per step", rate, per_step),
        evaluate_claim(
            "Thm 6.1",
            "its final share vs dirichlet",
            predict_below(coin.vanishing_share),
            wrong_share,
        ),
        evaluate_claim("Thm 6.5", "noisy-bayes: power of T", _LINEAR, exponent),
        evaluate_claim(
            "Thm 6.5",
            "its final share vs dirichlet",
            predict_below(coin.vanishing_share),
            noisy_share,
        ),
    ]
    charts = [
        coin.build_regret_chart("Theorems 6.1 and 6.5: mean regret"),
        coin.build_share_chart("Theorems 6.1 and 6.5: both lose to no regret (mean share)", pairs),
    ]
    return ClaimResults(claims, charts)


def measure_survival_time_claims(data: ExperimentData) -> ClaimResults:
    """Measure how the lead of a slightly wrong Bayesian lasts (Observations 6.2 to 6.4)."""
    claims, lines = [], []
    for source, opponent, market_name, bound in _OBSERVATIONS:
        market = data.markets[market_name]
        agents = [agent for agent in market.regrets if agent.startswith(_INACCURATE_PREFIX)]
        agents.sort(key=partial(_compute_model_error, market))
        distances = np.array([_compute_model_error(market, agent) for agent in agents])
        leads = np.stack([market.compute_lead(agent, opponent) for agent in agents], axis=1)
        exponent = bootstrap_statistic(
            partial(_fit_exponent, market.sample_steps, distances), leads
        )
        claims.append(
            evaluate_claim(
                source, f"power of 1/error, vs {opponent}", predict_at_most(bound), exponent
            )
        )
        times = np.array(
            [find_overtaking_step(market.sample_steps, lead) for lead in leads.mean(axis=0)]
        )
        lines.append(Line(f"vs {opponent}", times, x=1 / distances))
    title = "Observations 6.2 to 6.4: steps until a slightly wrong Bayesian falls behind"
    chart = Chart(title, 1 / distances, lines, "1/error", log_x=True, log_y=True)
    return ClaimResults(claims, [chart])


def find_overtaking_step(sample_steps: Array, lead: Array) -> float:
    """Return the last step at which `lead` falls to 0, or NaN if it does not end that way."""
    positive_indices = np.flatnonzero(lead > 0)
    if not len(positive_indices) or positive_indices[-1] == len(lead) - 1:
        return np.nan
    pair = slice(positive_indices[-1], positive_indices[-1] + 2)
    return float(np.interp(0, -lead[pair], sample_steps[pair]))


def _fit_exponent(sample_steps: Array, distances: Array, leads: Array) -> float:
    return fit_slope(
        -np.log(distances), np.log([find_overtaking_step(sample_steps, lead) for lead in leads])
    )


def _compute_model_error(market: MarketData, agent: str) -> float:
    """Return the paper's ε: the total variation distance of the agent's best model."""
    model, _ = market.find_best_model(agent)
    return float(abs(model - market.probabilities).sum() / 2)


def _validate_inaccurate_agents(tournament: Tournament) -> None:
    if sum(entrant.name.startswith(_INACCURATE_PREFIX) for entrant in tournament.entrants) < 2:
        raise InputError(
            f'an exponent needs two agents whose names start with "{_INACCURATE_PREFIX}"'
        )


ERRORS = Experiment(measure_error_claims, ("wrong-bayes", "noisy-bayes", "dirichlet"), ("coin",))
SURVIVAL_TIME = Experiment(
    measure_survival_time_claims,
    ("bayes", "dirichlet", "ogd"),
    ("short", "long"),
    validate_extra=_validate_inaccurate_agents,
)
