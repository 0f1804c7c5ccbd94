"""Create each `Entrant` from a name, a path or a class, and validate its parameters."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from annotated_types import Interval
from pydantic import Strict
from pydantic_core import to_jsonable_python

from arena.agent import Agent
from arena.config import registry
from arena.core import sizes
from arena.core.errors import Failure, InputError
from arena.core.parameters import parse_parameters, validate_signature
from arena.core.submission import Submission, read_submission
from arena.core.validation import Name, Settings, prefix_errors, validate_model
from arena.engine.factories import (
    AgentFactory,
    AgentRequest,
    ClassFactory,
    InstalledFactory,
    SubmissionFactory,
)
from arena.markets.episode import Episode
from arena.markets.kind import MarketKind
from arena.markets.stream import Stream
from arena.sandbox.loader import AgentCapabilities
lazy from arena.config.spec import TournamentSpec

AgentReference = str | Path | type[Agent] | Mapping[str, Any]
"""The text of `--agent`, a path, a class, or a dict like an `[[agents]]` table."""


@dataclass(frozen=True, eq=False)
class Entrant:
    """An agent with its name and parameters in one tournament.

    Attributes:
        name: The display name, which is unique after `merge_entrants`.
        use: The registered name, or the name of the submission or class.
        seed_key: The key of its random numbers: the name without a suffix from `merge_entrants`.
        capabilities: What the agent declares. None for a submission before `screen_entrants`.
        failure: Why it cannot run in any market.
        initial_wealth: Its wealth at the first scored step, relative to the other agents'.
    """

    name: str
    use: str
    factory: AgentFactory
    seed_key: str
    parameters: dict[str, Any] = field(default_factory=dict)
    capabilities: AgentCapabilities | None = None
    failure: Failure | None = None
    initial_wealth: float = 1.0

    @property
    def is_interactive(self) -> bool:
        """Whether it has "market" feedback, and so is simulated once for each of its groups."""
        return (
            self.failure is None
            and self.capabilities is not None
            and self.capabilities.feedback == "market"
        )


class _EntrantSettings(Settings):
    name: Name = ""
    initial_wealth: Annotated[float, Strict(), Interval(ge=1e-12, le=1e12)] = 1.0


def create_entrant(reference: AgentReference, base_directory: Path = Path()) -> Entrant:
    """Create the entrant for `reference`. A path given as text is relative to `base_directory`.

    Raises:
        InputError: The agent is unknown, or its name or parameters are invalid.
    """
    if isinstance(reference, Mapping):
        parameters = dict(reference)
        use, name = parameters.pop("use", None), parameters.pop("name", None)
        if use is None or use == "":
            raise InputError("the key 'use' is missing; it names the agent")
        if isinstance(use, str) and use not in registry.get_agent_registry():
            use = _resolve_agent_path(use, base_directory) or use
        return _create_named_entrant(use, name, parameters)
    if not isinstance(reference, str):
        return _create_named_entrant(reference, None, {})
    if path := _resolve_agent_path(reference, base_directory):
        return _create_named_entrant(path, None, {})
    use, colon, parameter_text = reference.partition(":")
    with prefix_errors(f"--agent {reference}"):
        return _create_named_entrant(
            _resolve_agent_path(use, base_directory) or use,
            reference if colon else None,
            parse_parameters(parameter_text),
        )


def create_listed_entrants(spec: TournamentSpec) -> list[Entrant]:
    """Create the entrant of each `[[agents]]` table, or raise `InputError` with its location."""
    entrants = []
    for index, table in enumerate(spec.settings.agents):
        with prefix_errors(f"{spec.label}, agents[{index}]"):
            entrants.append(create_entrant(table, spec.base_directory))
    return entrants


def create_submission_entrant(submission: Submission) -> Entrant:
    """Create the entrant for `submission`, under the submission's name."""
    return Entrant(submission.name, submission.name, SubmissionFactory(submission), submission.name)


def merge_parameters(entrant: Entrant, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Return the parameters of `entrant` plus `parameters`. Raises `InputError` if invalid."""
    factory, merged = entrant.factory, {**entrant.parameters, **parameters}
    if factory.agent_class is not None:
        validate_signature(factory.agent_class, merged, check_types=factory.is_installed)
    return merged


def list_submissions(entrants: Iterable[Entrant]) -> list[Submission]:
    """Return the submissions among `entrants`, in order."""
    return [source for entrant in entrants if (source := entrant.factory.submission) is not None]


def merge_entrants(listed: Iterable[Entrant], added: Iterable[Entrant] = ()) -> tuple[Entrant, ...]:
    """Append the entrants of `added` that are not in `listed`, and add suffixes to equal names.

    Raises:
        InputError: There are too many entrants.
    """
    entrants = list(listed)
    for entrant in added:
        if not any(_is_same_entrant(entrant, other) for other in entrants):
            entrants.append(entrant)
    sizes.AGENTS.check_size(len(entrants))
    requested_names = {entrant.name for entrant in entrants}
    assigned_names: set[str] = set()
    # Submissions go last, so that none takes the name of one of the organizer's agents.
    for index, entrant in sorted(enumerate(entrants), key=lambda e: e[1].factory.is_untrusted):
        name = entrant.name
        if name in assigned_names:
            candidates = (f"{entrant.name}-{number}" for number in count(2))
            name = next(c for c in candidates if c not in assigned_names | requested_names)
        assigned_names.add(name)
        entrants[index] = replace(entrant, name=name)
    return tuple(entrants)


def to_jsonable(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Convert `parameters` to JSON values: an array to a list, and an unknown type to its repr."""
    converted: dict[str, Any] = to_jsonable_python(
        parameters,
        fallback=lambda value: value.tolist() if hasattr(value, "tolist") else repr(value),
    )
    return converted


def get_skip_reason(entrant: Entrant, family: str) -> Failure | None:
    """Return why `entrant` runs no episode of a market of `family`, if that is known in advance."""
    if entrant.failure or not entrant.capabilities or family in entrant.capabilities.families:
        return entrant.failure
    return Failure("sat-out", f"it does not play {family} markets", code="skipped")


def validate_parameters(entrant: Entrant, markets: Sequence[MarketKind]) -> list[str]:
    """Return a note for each market that an installed agent skips because of its parameters.

    Raises:
        InputError: The parameters fit none of the markets that the agent supports.
    """
    supported = [market for market in markets if not get_skip_reason(entrant, market.family)]
    errors = {}
    for kind in supported:
        episode = create_sample_episode(kind)
        market = episode.create_market(np.random.default_rng(0))
        market = replace(market, steps=kind.steps + kind.warmup)
        request = AgentRequest(market, episode.stream, entrant.parameters, 0)
        if error := entrant.factory.find_parameter_error(request):
            errors[kind.name] = error
    if errors and len(errors) == len(supported):
        name, error = next(iter(errors.items()))
        raise InputError(f"{entrant.name} on the market '{name}': {error}")
    return [f"{entrant.name} sits out the market '{name}': {e}" for name, e in errors.items()]


def create_sample_episode(market: MarketKind) -> Episode:
    """Create a two-step episode with the shape and rules of `market`, without drawing from it."""
    asset_count = market.total_asset_count
    values = np.arange(2) if market.family == "arrow" else np.ones((2, asset_count))
    has_cash, names = market.needs_cash or getattr(market, "cash", False), market.feature_names
    stream = Stream(
        values,
        asset_count,
        probabilities=np.full((1, asset_count), 1 / asset_count),
        cash=asset_count - 1 if has_cash else None,
        features=np.zeros((2, asset_count, len(names))) if names else None,
        feature_names=names,
    )
    return market.create_episode(stream)


def _is_same_entrant(first: Entrant, second: Entrant) -> bool:
    return (
        first.name == second.name
        and first.factory == second.factory
        and first.initial_wealth == second.initial_wealth
        and to_jsonable(first.parameters) == to_jsonable(second.parameters)
    )


def _resolve_agent_path(text: str, base_directory: Path) -> Path | None:
    path = base_directory / text
    try:
        return path if text and (path.exists() or path.suffix == ".py") else None
    except OSError, ValueError:  # A list of models can exceed the maximum length of a file name.
        return None


def _create_named_entrant(use: Any, name: Any, parameters: dict[str, Any]) -> Entrant:
    keys = {"name": name, "initial_wealth": parameters.pop("initial_wealth", None)}
    settings = validate_model(_EntrantSettings, {k: v for k, v in keys.items() if v is not None})
    if isinstance(use, Path):
        entrant = create_submission_entrant(read_submission(use))
        entrant = replace(entrant, parameters=to_jsonable(parameters))
    elif isinstance(use, str):
        factory = InstalledFactory(registry.get_agent_registry()[use], use)
        entrant = _create_class_entrant(factory, use, to_jsonable(parameters))
    elif inspect.isclass(use) and issubclass(use, Agent):
        agents = registry.get_agent_registry()
        if registered_name := next((entry.name for entry in agents if entry.value is use), None):
            factory = InstalledFactory(use, registered_name)
            entrant = _create_class_entrant(factory, registered_name, to_jsonable(parameters))
        else:
            entrant = _create_class_entrant(ClassFactory(use), use.__name__, parameters)
    else:
        raise InputError(
            f"an agent is a name, a path or a subclass of arena.Agent, not {use!r:.60}"
            + ("; pass the class itself" if isinstance(use, Agent) else "")
        )
    name = settings.name or entrant.name
    return replace(entrant, name=name, seed_key=name, initial_wealth=settings.initial_wealth)


def _create_class_entrant(factory: ClassFactory, use: str, parameters: dict[str, Any]) -> Entrant:
    try:
        capabilities = factory.get_capabilities()
    except Failure as failure:
        raise InputError(f"{use}: {failure.reason}") from None
    if parameters:
        validate_signature(factory.agent_class, parameters, check_types=factory.is_installed)
    return Entrant(use, use, factory, use, parameters, capabilities)
