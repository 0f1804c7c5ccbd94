"""Rebuild the tournament of a stored run from the database alone."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from arena.config.spec import TournamentSpec, load_spec
from arena.core.errors import InputError
from arena.core.records import AgentRecord, RunResults
from arena.core.submission import Submission
from arena.core.validation import prefix_errors
from arena.engine.entrants import Entrant, create_entrant, create_submission_entrant
from arena.store.repository import Repository

_RUN_KEYS = {"agents", "folders", "isolation", "seed"}
"""The keys of `runs.definition` that a tournament file does not have in that form."""


def restore_entrants(repository: Repository, stored: RunResults) -> tuple[Entrant, ...]:
    """Return the entrants of a run. Raise `InputError` if the database lacks one's code."""
    entries = zip(stored.agents, stored.run.definition["agents"], strict=True)
    return tuple(_restore_entrant(repository, agent, entry) for agent, entry in entries)


def restore_spec(
    repository: Repository, stored: RunResults, database_directory: Path
) -> TournamentSpec:
    """Return the settings and markets of a run. Raise `InputError` if a market lacks its data."""
    definition = stored.run.definition
    document: dict[str, Any] = {"scoring": "share", "rank_by": "score"}  # Format 1 had neither key.
    document |= {key: value for key, value in definition.items() if key not in _RUN_KEYS}
    if len(document["markets"]) != len(stored.markets):
        raise ValueError("the run's markets are not those of its definition")
    load = partial(load_spec, document, stored_data=repository.load_market_data(stored.run.id))
    # Format 1 stored no returns, but the price files' directory: relative first, then absolute.
    *relative_directories, directory = (database_directory / name for name in definition["folders"])
    for relative_directory in relative_directories:
        try:
            return load(base_directory=relative_directory)
        except InputError:
            continue  # The database has moved without the price files.
    with prefix_errors(f"run {stored.run.id} cannot be recomputed"):
        return load(base_directory=directory)


def _restore_entrant(repository: Repository, agent: AgentRecord, entry: dict[str, Any]) -> Entrant:
    if agent.is_user_class:
        raise InputError(
            f"{agent.name} was a class passed to arena.run, so the database does not hold its "
            "code; enter it as a file to make a run that can be verified"
        )
    if agent.is_submission:
        source = repository.load_submission(agent)
        submission = Submission(source.name, source.entry, source.files, None, entry["defect"])
        entrant = replace(create_submission_entrant(submission), parameters=agent.parameters)
    else:
        entrant = create_entrant({"use": agent.use, **agent.parameters})
    wealth = agent.initial_wealth
    return replace(entrant, name=agent.name, seed_key=entry["luck"], initial_wealth=wealth)
