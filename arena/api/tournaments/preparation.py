"""Combine a tournament file with the user's options into a validated `Tournament`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from arena.api.sandboxing import create_sandbox_config
from arena.config.spec import (
    LOCAL_FILE,
    TournamentSource,
    TournamentSpec,
    get_default_source,
    list_rule_differences,
    load_spec,
)
from arena.core.errors import InputError
from arena.core.hooks import ProgressReporter
from arena.core.records import RunRole
from arena.core.seeds import Seed
from arena.core.submission import Submission, find_submissions
from arena.core.validation import prefix_errors, resolve_path
from arena.engine.context import RunContext
from arena.engine.entrants import (
    AgentReference,
    Entrant,
    create_entrant,
    create_listed_entrants,
    create_submission_entrant,
    merge_entrants,
    validate_parameters,
)
from arena.engine.planner import validate_tournament_size
from arena.markets.kind import MarketKind
from arena.sandbox.config import Isolation, SandboxConfig
from arena.sandbox.selftest import get_isolation_error
lazy from arena.api.contests.contest import load_roster_entrants

_DEFAULT_SUBMISSIONS_DIRECTORY = Path("plugins")


@dataclass(frozen=True)
class Tournament:
    """Everything that a run needs except its seed. `run_tournament` sets the last three fields.

    Attributes:
        notes: Messages to show before the run.
        version_ids: The id of each participant's version, by entrant index.
        seed_name: The name of the secret seed, or None for a number.
        role: Whether the run is a final, unofficial or neither.
        name_suffix: What distinguishes `run_name` from the tournament's name.
    """

    spec: TournamentSpec
    entrants: tuple[Entrant, ...]
    sandbox_config: SandboxConfig
    notes: tuple[str, ...] = ()
    version_ids: Mapping[int, int] = field(default_factory=dict)
    seed_name: str | None = None
    role: RunRole = "ordinary"
    name_suffix: str | None = None

    @property
    def run_name(self) -> str:
        name = self.spec.settings.name
        return f"{name}-{self.name_suffix}" if self.name_suffix else name

    def create_context(self, seed: Seed) -> RunContext:
        """Return what a worker needs to simulate any episode of the tournament."""
        markets, entrants = dict(enumerate(self.spec.markets)), dict(enumerate(self.entrants))
        return RunContext(markets, entrants, seed, self.sandbox_config)


def prepare_tournament(
    source: TournamentSource | None,
    *,
    agents: Sequence[AgentReference] = (),
    markets: Sequence[MarketKind | Mapping[str, Any]] = (),
    submissions: str | Path | None = None,
    episodes: int | None = None,
    isolation: Isolation = "confined",
    db: Path | None = None,
    remote: bool = False,
    reporter: ProgressReporter | None = None,
    validate_pending: bool = True,
) -> Tournament:
    """Load and validate a tournament.

    With a roster, each participant's version that counts enters under their alias. Without one,
    this runs no submission and writes no file.

    Args:
        source: As for `load_spec`. None means ./tournament.toml, or else the preset "default"
            with the submissions in ./plugins.
        agents: Agents to add to those of the file.
        markets: Markets to add to those of the file.
        submissions: Overrides the file's directory of submissions.
        episodes: Overrides the number of episodes of every market.
        isolation: How to run submissions.
        db: The database, which submissions must not be able to read.
        remote: Whether submissions run on other machines, so that this one needs no sandbox.
        reporter: Receives progress.
        validate_pending: Whether to validate the versions that are still pending first.

    Raises:
        InputError: If any input is invalid, or a final's rules differ from the published ones.
    """
    is_default = source is None and not LOCAL_FILE.is_file()
    source = get_default_source() if source is None else source
    spec = load_spec(source, episodes=episodes, markets=markets)
    _require_published_rules(spec)
    listed_entrants = create_listed_entrants(spec)
    added_entrants = [create_entrant(reference) for reference in agents]

    directory, discovered_submissions, notes = None, list[Submission](), list[str]()
    version_ids: dict[int, int] = {}
    if spec.roster_path is not None:
        if submissions is not None:
            raise InputError(f"{spec.label} has a roster, so run `arena import {submissions}`")
        # A contestant has the organizer's file, but not the roster.
        if agents and not spec.settings.final and not os.path.lexists(spec.roster_path):
            notes = [f"There is no roster {spec.roster_path}, so no participant is entered."]
        else:
            listed_entrants, version_ids, notes = load_roster_entrants(
                spec, db, listed_entrants, isolation if validate_pending else None
            )
    elif submissions is not None:
        directory = Path(submissions)
        discovered_submissions, notes = find_submissions(directory)
    elif spec.settings.submissions is not None:
        directory = resolve_path(spec.settings.submissions, spec.base_directory)
        # A contestant has the organizer's file, but not the organizer's directory.
        if agents and not spec.settings.final and not os.path.lexists(directory):
            notes = [f"There is no directory {directory}, so no other submission is entered."]
        else:
            discovered_submissions, notes = find_submissions(directory)
    elif is_default and _DEFAULT_SUBMISSIONS_DIRECTORY.is_dir():
        directory = _DEFAULT_SUBMISSIONS_DIRECTORY
        discovered_submissions, notes = find_submissions(directory)
        if discovered_submissions and not remote and (reason := get_isolation_error(isolation)):
            discovered_submissions = []
            notes = [f"Going on without the submissions in {directory}: {reason}"]
    listed_entrants += map(create_submission_entrant, discovered_submissions)

    entrants = merge_entrants(listed_entrants, added_entrants)
    with prefix_errors(spec.label):
        if not entrants:
            raise InputError("there are no agents; add [[agents]], submissions or --agent")
        validate_tournament_size(spec.markets, entrants, spec.modes)
        reporter = reporter or ProgressReporter()
        with reporter.track_phase("Preparing agents", len(entrants)) as advance:
            for entrant in entrants:
                notes += validate_parameters(entrant, spec.markets)  # A constructor can compile.
                advance(1)
    config = create_sandbox_config(entrants, isolation, [db, directory], spec, remote=remote)
    return Tournament(spec, entrants, config, tuple(notes), version_ids)


def _require_published_rules(spec: TournamentSpec) -> None:
    if not (spec.settings.final and spec.path):
        return
    if differences := list_rule_differences(spec.path, spec.settings):
        raise InputError(
            f"{spec.label}: a final must have the rules that were published in "
            f"{spec.path.with_name(LOCAL_FILE.name)}, but {'; '.join(differences)}. "
            "Make the two files agree"
        )
