"""Find and construct a submission's agent, identically in every isolation mode."""

import inspect
import reprlib
from types import ModuleType
from typing import Any, NamedTuple, get_args

import numpy as np

from arena.agent import Agent, Family, Feedback, Market
from arena.core.errors import Failure, create_exception_failure
from arena.sandbox.function_agent import create_function_agent
from arena.sandbox.importer import SubmissionImporter, strip_private_prefixes
from arena.sandbox.seeding import seed_all_generators


class AgentCapabilities(NamedTuple):
    """The feedback level and market families that an agent declares."""

    feedback: Feedback
    families: tuple[Family, ...]

    @classmethod
    def from_declaration(cls, feedback: Any, families: Any) -> AgentCapabilities:
        """Validate untrusted values, or raise `Failure`."""
        if not (isinstance(feedback, str) and feedback in get_args(Feedback)):
            raise _create_declaration_failure(
                f"feedback is {reprlib.repr(feedback)}, not 'bandit', 'full' or 'market'"
            )
        declared = [families] if isinstance(families, str) else families
        valid: tuple[Family, ...] = get_args(Family)
        if not (
            isinstance(declared, list | tuple | set | frozenset)
            and declared
            and all(family in valid for family in declared)
        ):
            raise _create_declaration_failure(
                f"families is {reprlib.repr(families)}, not 'arrow', 'prices' or both"
            )
        return cls(feedback, tuple(family for family in valid if family in declared))  # type: ignore[arg-type]


class EpisodeSetup(NamedTuple):
    """Everything that a submission receives before the first step of an episode."""

    market: Market
    parameters: dict[str, Any]
    capabilities: AgentCapabilities
    seed: int
    needs_final_weights: bool
    is_traced: bool = False


def load_agent_class(importer: SubmissionImporter) -> tuple[Any, AgentCapabilities]:
    """Import a submission, and return its agent class with the capabilities that it declares."""
    seed_all_generators(0)
    agent_class = _find_agent_class(importer.import_entry(), importer.package)
    return agent_class, AgentCapabilities.from_declaration(
        getattr(agent_class, "feedback", Agent.feedback),
        getattr(agent_class, "families", Agent.families),
    )


def construct_agent(agent_class: Any, setup: EpisodeSetup) -> Agent:
    """Seed the generators, and create the agent of one episode."""
    # Pickling does not keep an array read-only, and in-process a view would expose its base.
    market = object.__new__(Market)  # The constructor would copy the arrays again.
    for name, value in vars(setup.market).items():
        if isinstance(value, np.ndarray):
            value = value.copy()
            value.setflags(write=False)
        vars(market)[name] = value
    seed_all_generators(setup.seed)
    agent: Agent = agent_class(market, **setup.parameters)
    return agent


def create_submission_failure(error: BaseException, importer: SubmissionImporter) -> Failure:
    """Convert a submission's exception to a `Failure` with paths relative to the submission."""
    source_path = importer.source_path
    failure = create_exception_failure(error, source_path)
    directories = source_path.parent if source_path.is_file() else source_path, importer.directory
    failure.reason = strip_private_prefixes(failure.reason, *directories)
    failure.traceback = strip_private_prefixes(failure.traceback, *directories)
    return failure


def _create_declaration_failure(reason: str) -> Failure:
    return Failure("invalid", reason, code="invalid-declaration")


def _find_agent_class(module: ModuleType, package: str) -> Any:
    if hook := getattr(module, "register_agents", None):
        registered: list[Any] = []
        hook(register=lambda name, agent: registered.append(agent))
        if not all(isinstance(value, type) for value in registered):
            raise _create_declaration_failure("register_agents() must register a class")
        return _get_single_class(registered, "register_agents() registers")
    classes = [
        value
        for value in vars(module).values()
        if isinstance(value, type)
        and value.__module__.partition(".")[0] == package
        and callable(getattr(value, "allocate", None))
        and not inspect.isabstract(value)
    ]
    agents = [cls for cls in classes if issubclass(cls, Agent)]
    agents = [cls for cls in agents if cls.allocate is not Agent.allocate] or agents
    function = getattr(module, "allocate", None)
    if not agents and callable(function):
        return create_function_agent(function, getattr(module, "families", Agent.families))
    if not agents and classes:
        reason = f"no agent found: write class {classes[0].__name__}(arena.Agent)"
        raise Failure("invalid", reason, code="agent-not-found")
    # Base classes, classes from helper modules and private classes are components of the agent.
    agents = [cls for cls in agents if not any(cls in other.__mro__[1:] for other in agents)]
    agents = [cls for cls in agents if cls.__module__ == module.__name__] or agents
    agents = [cls for cls in agents if not cls.__name__.startswith("_")] or agents
    return _get_single_class(agents, "the file defines")


def _get_single_class(candidates: list[Any], message_prefix: str) -> Any:
    classes = list(dict.fromkeys(candidates))
    if not classes:
        reason = "no agent found: define a subclass of arena.Agent, or a function allocate(history)"
        raise Failure("invalid", reason, code="agent-not-found")
    if len(classes) > 1:
        names = ", ".join(cls.__name__ for cls in classes)
        reason = f"{message_prefix} {len(classes)} agents ({names}); keep one"
        raise _create_declaration_failure(reason)
    return classes[0]


class SubmissionAgent(Agent):
    """The agent that represents a submission in one episode, in any isolation mode."""

    def get_output(self) -> str:
        """Return the last text that the submission printed."""
        raise NotImplementedError

    def get_cpu_seconds(self) -> float:
        """Return the CPU time of the episode so far, including the constructor."""
        raise NotImplementedError
