"""The paper's experiments by preset name, and the studies that are created from them."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from arena.api.tournaments.preparation import Tournament
from arena.core.errors import InputError, suggest_choice
from arena.core.validation import prefix_errors
from arena.engine.entrants import AgentReference
from arena_tournaments.paper import bayesians, figures, imperfect, prices, regret, shifts
from arena_tournaments.paper.experiment import Experiment, Study
from arena_tournaments.paper.user_agents import (
    compare_user_agents,
    get_added_names,
    shorten_tournament,
)

EXPERIMENTS: dict[str, Experiment] = {
    "paper-ruin": regret.RUIN,
    "paper-regret": regret.REGRET,
    "paper-states": bayesians.STATES,
    "paper-bayes": bayesians.BAYES,
    "paper-errors": imperfect.ERRORS,
    "paper-survival-time": imperfect.SURVIVAL_TIME,
    "paper-shifts": shifts.SHIFTS,
    "paper-figure-1": figures.FIGURE_1,
    "paper-figure-2": figures.FIGURE_2,
    "paper-clearing-figure-1": figures.CLEARING_FIGURE_1,
    "paper-clearing-figure-2": figures.CLEARING_FIGURE_2,
    "paper-prices": prices.PRICES,
}

USER_MARKETS = {
    "name": "your-markets",
    "description": "The paper's learners in markets of your own",
    "modes": ["free-for-all"],
    "agents": ["bayes", "robust-bayes", "noisy-bayes", "dirichlet", "ons", "ogd", "ucb1", "exp3"],
}
"""A tournament that lacks only markets. Its learners do not need the true probabilities."""


def resolve_preset_name(text: str) -> str:
    """Return the preset that `text` names, with or without "paper-", or `text` if it is a file."""
    preset = f"paper-{text.removeprefix('paper-')}"
    if preset in EXPERIMENTS:
        return preset
    if text.endswith(".toml") or Path(text[:255]).is_file():
        return text
    names = [name.removeprefix("paper-") for name in EXPERIMENTS]
    hint = suggest_choice(text.removeprefix("paper-"), names)
    raise InputError(f"there is no experiment or file '{text}'; {hint}")


def create_claim_study(tournament: Tournament) -> Study:
    """Create the study of the preset with whose name the name of `tournament` starts."""
    name = tournament.spec.settings.name
    with prefix_errors(tournament.spec.label):
        for preset, experiment in EXPERIMENTS.items():
            if name.startswith(preset):
                experiment.validate_tournament(tournament)
                return Study(tournament, experiment.evaluate_results)
        raise InputError(
            f"its name, '{name}', does not say whose claims to measure. "
            f"Start it with one of {', '.join(EXPERIMENTS)}"
        )


def create_agent_study(
    base: Tournament, extended: Tournament, agents: Sequence[AgentReference], steps: int | None
) -> Study:
    """Create the study of `agents`, which `extended` adds to `base`, at `steps` per market."""
    added_names = get_added_names(agents, base, extended)
    return Study(shorten_tournament(extended, steps), partial(compare_user_agents, added_names))


def create_market_study(
    base: Tournament, extended: Tournament, agents: Sequence[AgentReference], steps: int | None
) -> Study:
    """Create the study of the user's markets, which are shortened only if there are `agents`."""
    added_names = get_added_names(agents, base, extended)
    tournament = shorten_tournament(extended, steps) if agents else extended
    return Study(tournament, partial(compare_user_agents, added_names, chart_all_markets=True))
