"""Helpers for the tests of a plugin or a submission."""

import numpy as np

from arena.sandbox.selftest import get_sandbox_error
lazy from arena.api.research.episode_samples import MarketSource, load_market
lazy from arena.checks.checklist import AgentUnderTest, run_checklist
lazy from arena.checks.diagnostics import Diagnostic, diagnose_failure
lazy from arena.core.errors import InputError
lazy from arena.engine.entrants import AgentReference, create_entrant
lazy from arena.engine.screening import screen_entrants
lazy from arena.sandbox.config import SandboxConfig
lazy from arena.sandbox.runner import SubmissionRunner

__all__ = ["Diagnostic", "check_agent", "get_sandbox_error"]


def check_agent(agent: AgentReference, market: MarketSource, *, seed: int = 0) -> list[Diagnostic]:
    """Run the checklist of `arena check`, in this process and without a sandbox.

    Args:
        agent: A subclass of `arena.Agent`, or any other value that `arena.run` takes as an agent.
        market: The name or an instance of a kind, or a dict like a `[[markets]]` table.
        seed: The seed of the episode and of the agent's random generators.

    Returns:
        A diagnostic for each failed check. The list is empty if the agent passes.

    Raises:
        InputError: An argument is invalid, or the agent sits out `market`, so nothing is checked.
    """
    kind = load_market(market)
    episode = kind.draw_episode(np.random.default_rng(seed))
    with SubmissionRunner(SandboxConfig("in-process")) as runner:
        (entrant,) = screen_entrants([create_entrant(agent)], runner)
        if entrant.failure is not None:
            return [diagnose_failure(entrant.failure)]
        agent_under_test = AgentUnderTest(entrant, runner, seed)
        reference = agent_under_test.simulate_episode(episode)
        if (failure := reference.failure) is not None and failure.status == "sat-out":
            raise InputError(f"{entrant.name} sits out the market '{kind.name}': {failure.reason}")
        return list(run_checklist(agent_under_test, episode, kind.name, reference))
