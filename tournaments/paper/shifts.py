"""Section 7: Bayes and its robust version, when the distribution shifts."""

from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from arena.agent import Array
from arena.api.tournaments.preparation import Tournament
from arena.core.errors import InputError
from arena.markets.arrow import ArrowShifting
from arena.markets.distributions import normalize_rows
from arena.report.document import Chart, Line
from arena_tournaments.paper.experiment import Experiment, ExperimentData
from arena_tournaments.paper.market_data import MarketData, compute_divergence
from arena_tournaments.paper.results import ClaimResults
from arena_tournaments.paper.verdicts import (
    Measurement,
    bootstrap_statistic,
    estimate_mean,
    evaluate_claim,
    fit_slope,
    predict_above,
    predict_at_most,
    predict_near,
)

_LINEAR = predict_near(1, tolerance=0.05)
_PAPER_LOWER_BOUND = 1 / 23


def measure_shift_claims(data: ExperimentData) -> ClaimResults:
    """Measure regret against T and the number of shifts (Proposition 7.1, Theorem 7.2)."""
    markets = data.markets.values()
    regime_markets = sorted(
        (e for e in markets if _get_kind(e).regimes), key=lambda e: e.kind.steps
    )
    shift_markets = [e for e in markets if not _get_kind(e).regimes]
    shift_markets.sort(key=lambda e: _get_kind(e).shifts)
    steps = np.array([e.kind.steps for e in regime_markets])
    shift_counts = np.array([_get_kind(e).shifts for e in shift_markets])
    log_steps = np.log([e.kind.steps for e in shift_markets])
    exponent = float(regime_markets[0].get_parameter("robust-bayes", "exponent", np.array(2.0)))

    per_step = estimate_mean(regime_markets[-1].get_final_regrets("bayes") / steps[-1])
    step_exponent = _estimate_regret_statistic(
        regime_markets, "bayes", lambda y: fit_slope(np.log(steps), np.log(y))
    )
    log_slope = _estimate_regret_statistic(
        regime_markets, "robust-bayes", lambda y: fit_slope(np.log(steps), y)
    )
    shift_exponent = _estimate_regret_statistic(
        shift_markets,
        "robust-bayes",
        lambda y: fit_slope(np.log(shift_counts), np.log(y / log_steps)),
    )
    per_shift = _estimate_regret_statistic(
        shift_markets, "robust-bayes", lambda y: fit_slope(shift_counts * log_steps, y)
    )
    claims = [
        evaluate_claim("Prop 7.1", "bayes: power of T in regret", _LINEAR, step_exponent),
        evaluate_claim(
            "Prop 7.1", "bayes: per step, over 1/23", predict_above(_PAPER_LOWER_BOUND), per_step
        ),
        evaluate_claim(
            "Prop 7.1",
            "bayes: per step, exactly",
            predict_near(_predict_bayes_regret_rate(regime_markets[-1])),
            per_step,
            "arena",
        ),
        evaluate_claim(
            "Thm 7.2", "robust-bayes: regret per ln T", predict_near(exponent), log_slope
        ),
        evaluate_claim("Thm 7.2", "its power of the shifts, n", _LINEAR, shift_exponent),
        evaluate_claim("Thm 7.2", "its regret per n ln T", predict_at_most(exponent), per_shift),
    ]
    charts = [
        _build_regret_chart(
            "Section 7: mean regret with one shift", regime_markets, steps, "steps"
        ),
        _build_regret_chart(
            "Section 7: mean regret against the number of shifts",
            shift_markets,
            shift_counts,
            "shifts",
        ),
    ]
    return ClaimResults(claims, charts)


def _get_kind(market: MarketData) -> ArrowShifting:
    return cast(ArrowShifting, market.kind)


def _predict_bayes_regret_rate(market: MarketData) -> float:
    """Return the regret per step until the old evidence is cancelled, or the episode ends."""
    first, second = _get_kind(market).regimes or []
    old, new = normalize_rows(first.probabilities), normalize_rows(second.probabilities)
    total_regret = min(
        first.steps * compute_divergence(old, new), second.steps * compute_divergence(new, old)
    )
    return float(total_regret / market.kind.steps)


def _estimate_regret_statistic(
    markets: Sequence[MarketData], agent: str, statistic: Callable[[Array], float]
) -> Measurement:
    """Estimate `statistic` of the agent's mean regret in each of `markets`."""
    return bootstrap_statistic(
        lambda *y: statistic(np.array(y)), *(e.get_final_regrets(agent) for e in markets)
    )


def _build_regret_chart(title: str, markets: Sequence[MarketData], x: Array, label: str) -> Chart:
    agents = markets[0].regrets
    lines = [Line(a, np.array([e.get_final_regrets(a).mean() for e in markets])) for a in agents]
    return Chart(title, x, lines, label, log_x=label == "steps", log_y=True)


def _validate_market_series(tournament: Tournament) -> None:
    markets = cast(Sequence[ArrowShifting], tournament.spec.markets)
    for i, market in enumerate(markets):
        is_fixed = [isinstance(regime.probabilities, list) for regime in market.regimes or ()]
        if market.regimes and is_fixed != [True, True]:
            raise InputError(f"markets[{i}] needs exactly two regimes, with fixed probabilities")
    lengths = {market.steps for market in markets if market.regimes}
    shift_counts = {market.shifts for market in markets if not market.regimes}
    if len(lengths) < 2 or len(shift_counts) < 2 or 0 in shift_counts:
        raise InputError(
            "the fits need markets with regimes of two lengths or more, "
            "and markets with two or more different numbers of shifts, from 1"
        )


SHIFTS = Experiment(
    measure_shift_claims,
    ("bayes", "robust-bayes"),
    is_shifting=True,
    validate_extra=_validate_market_series,
)
