"""Combine a tournament that has a roster with the participants and versions in its database."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath

from arena.api.database_path import get_default_database_path
from arena.config.spec import (
    LOCAL_FILE,
    TournamentSettings,
    TournamentSource,
    TournamentSpec,
    load_spec,
)
from arena.core.errors import InputError
from arena.core.hooks import ProgressReporter
from arena.core.participants import Action, ActionKind, Actor, Participant, Version
from arena.core.submission import ENTRY_FILE_NAME, Submission
from arena.core.text import format_count
from arena.core.validation import prefix_errors, resolve_path
from arena.participants.aliases import generate_alias
from arena.participants.roster import read_roster
from arena.participants.rules import (
    Entry,
    apply_extension,
    can_count,
    is_accepting_versions,
    resolve_entry,
)
from arena.sandbox.config import Isolation
from arena.store.repository import Repository, open_repository
lazy from arena.api.sandboxing import create_sandbox_config
lazy from arena.engine.entrants import Entrant, create_entrant, create_submission_entrant
lazy from arena.engine.validation import SubmissionValidator


@dataclass(frozen=True)
class Contest:
    """A tournament with a roster, and its open database."""

    spec: TournamentSpec
    repository: Repository

    def list_entries(self) -> list[Entry]:
        """Return the state of each participant, in the roster's order."""
        return load_entries(self.repository, self.spec.settings)

    def find_participant(self, id_or_alias: str) -> Participant:
        """Return the participant with this id, or else this alias, or raise `InputError`."""
        participants = self.repository.list_participants()
        by_key = {p.alias: p for p in participants} | {p.id: p for p in participants}
        if id_or_alias not in by_key:
            raise InputError(
                f"the roster has no id or alias '{id_or_alias}'; `arena submissions` lists them"
            )
        return by_key[id_or_alias]

    def get_entry(self, participant_id: str) -> Entry:
        """Return the state of one participant. Raises as `find_participant` does."""
        participant = self.find_participant(participant_id)
        versions = self.repository.list_versions(participant.id)
        actions = self.repository.list_actions(participant.id)
        return resolve_entry(participant, versions, actions, self.spec.settings)

    def find_version(self, participant_id: str, number: int) -> Version:
        """Return a participant's version by its number, or raise `InputError`."""
        versions = self.repository.list_versions(participant_id)
        if not 1 <= number <= len(versions):
            count = format_count(len(versions), "version")
            raise InputError(f"there is no version {number}: {participant_id} has {count}")
        return versions[number - 1]

    def create_entrant(self, version: Version, alias: str | None = None) -> Entrant:
        """Create the entrant of `version`, under its participant's alias."""
        alias = alias or self.find_participant(version.participant_id).alias
        submission = self.repository.load_version_submission(version, alias)
        return create_submission_entrant(_anonymize_entry(submission))

    def validate_versions(
        self,
        versions: Sequence[Version],
        isolation: Isolation = "confined",
        reporter: ProgressReporter | None = None,
    ) -> list[Version]:
        """Run each of `versions` briefly, store whether it is valid, and return them updated.

        Raises:
            InputError: This machine cannot provide `isolation`.
            HostError: The machine failed. The remaining versions are unchanged.
        """
        if not versions:
            return []
        settings = self.spec.settings
        config = create_sandbox_config(
            [self.create_entrant(versions[0])], isolation, [self.repository.path], self.spec
        )
        # Authors read their logs, in which an agent could print a final's markets.
        markets = () if settings.final else self.spec.markets
        results = []
        with (
            closing(SubmissionValidator(markets, settings.allow_feedback, config)) as validator,
            (reporter or ProgressReporter()).track_phase("Validating", len(versions)) as advance,
        ):
            for version in versions:
                if failure := validator.find_failure(self.create_entrant(version)):
                    result = self.repository.set_version_status(
                        version.id, "rejected", failure.reason, failure.log
                    )
                else:
                    result = self.repository.set_version_status(version.id, "valid")
                results.append(result)
                advance(1)
        return results

    def validate_pending_versions(
        self, isolation: Isolation, reporter: ProgressReporter | None = None
    ) -> None:
        """Call `validate_versions` on the pending versions of the current roster."""
        versions = [v for e in self.list_entries() for v in e.versions if v.status == "pending"]
        self.validate_versions(versions, isolation, reporter)

    def select_version(
        self, participant_id: str, number: int | None, actor: Actor, reason: str | None = None
    ) -> Entry:
        """Make a version count until `actor` selects another, or withdraws with `number` None.

        The organizer may select a late version, and has precedence over the author.

        Raises:
            InputError: The version is not valid, or the deadline forbids the author's selection.
        """
        entry = self.get_entry(participant_id)
        participant_id = entry.participant.id
        settings = apply_extension(self.spec.settings, entry.is_excused)
        if actor == "author" and not is_accepting_versions(settings, datetime.now(UTC)):
            raise InputError("the deadline has passed, so only the organizer can select a version")
        if number is not None:
            version = self.find_version(participant_id, number)
            if version.status != "valid":
                detail = f": {version.reason}" if version.reason else ""
                raise InputError(f"version {number} is {version.status}{detail}")
            if actor == "author" and not can_count(version, settings):
                raise InputError(f"version {number} is late, so only the organizer can select it")
        self.record_action("select", participant_id, number, reason, actor)
        return self.get_entry(participant_id)

    def record_decision(self, kind: ActionKind, participant_id: str, reason: str) -> Entry:
        """Disqualify, reinstate or excuse a participant. Raise `InputError` without a `reason`."""
        if not reason.strip():
            raise InputError("the reason must not be empty")
        self.record_action(kind, self.find_participant(participant_id).id, None, reason)
        return self.get_entry(participant_id)

    def record_action(
        self,
        kind: ActionKind,
        participant_id: str,
        number: int | None = None,
        reason: str | None = None,
        actor: Actor = "organizer",
    ) -> None:
        """Store an action with the current time."""
        now = datetime.now(UTC).replace(microsecond=0)
        self.repository.add_action(Action(now, actor, kind, participant_id, number, reason))


@contextmanager
def open_contest(
    source: TournamentSource | TournamentSpec | None = None, db: str | Path | None = None
) -> Iterator[Contest]:
    """Load a tournament, open or create its database, and store its roster there.

    Args:
        source: As for `load_spec`, or its result. None means ./tournament.toml.
        db: The database. None means the one that `arena tournament` uses for `source`.

    Raises:
        InputError: The tournament has no roster, or it, the roster or the database is invalid.
    """
    if source is None and not LOCAL_FILE.is_file():
        raise InputError(f"there is no {LOCAL_FILE} here; run `arena init DIR --roster FILE`")
    spec = source if isinstance(source, TournamentSpec) else load_spec(source or LOCAL_FILE)
    if spec.roster_path is None:
        raise InputError(f'{spec.label} has no roster; add roster = "roster.csv" at its top')
    participants = read_roster(spec.roster_path)
    database_path = get_default_database_path(spec.path) if db is None else Path(db)
    with open_repository(database_path, create=True) as repository:
        repository.set_roster(participants, generate_alias)
        yield Contest(spec, repository)


def load_entries(repository: Repository, settings: TournamentSettings) -> list[Entry]:
    """Return the state of each participant under `settings`, in the roster's order."""
    versions, actions = defaultdict(list), defaultdict(list)
    for version in repository.list_versions():
        versions[version.participant_id].append(version)
    for action in repository.list_actions():
        actions[action.participant_id].append(action)
    return [
        resolve_entry(p, versions[p.id], actions[p.id], settings)
        for p in repository.list_participants()
    ]


def add_grade_entrants(spec: TournamentSpec, entrants: Sequence[Entrant]) -> list[Entrant]:
    """Return `entrants`, followed by those of the two built-ins of `[grades]` that they lack."""
    result = list(entrants)
    for key in ("baseline", "target"):
        if (name := getattr(spec.settings.grades, key)) not in {e.name for e in result}:
            with prefix_errors(f"{spec.label}, grades.{key}"):
                result.append(create_entrant(name))
    return result


def load_roster_entrants(
    spec: TournamentSpec,
    db: Path | None,
    listed_entrants: Sequence[Entrant],
    isolation: Isolation | None,
) -> tuple[list[Entrant], dict[int, int], list[str]]:
    """Add the two built-ins of `[grades]` and the versions that count to `listed_entrants`.

    Args:
        spec: A tournament with a roster.
        db: As for `open_contest`.
        listed_entrants: The file's `[[agents]]`.
        isolation: How to validate pending versions first. None leaves them pending.

    Returns:
        The entrants, the id of each version by entrant index, and notes that name no participant.
    """
    entrants, version_ids, notes = add_grade_entrants(spec, listed_entrants), {}, []
    with open_contest(spec, db) as contest:
        if isolation is not None:
            contest.validate_pending_versions(isolation)
        entries = contest.list_entries()
        for entry in entries:
            if entry.version is not None:
                version_ids[len(entrants)] = entry.version.id
                entrants.append(contest.create_entrant(entry.version, entry.participant.alias))
    counts = Counter(entry.status for entry in entries if entry.version is None)
    if counts:
        notes.append(
            f"{len(version_ids)} of {format_count(len(entries), 'participant')} entered "
            f"({', '.join(f'{count} {status}' for status, count in counts.items())}). "
            "`arena submissions` says who and why."
        )
    if directory := spec.settings.submissions:
        path = resolve_path(directory, spec.base_directory)
        if any(child.stem.lower() != "readme" for child in path.glob("[!.]*")):
            notes.append(f"With a roster, files in {path} enter only by `arena import {path}`.")
    return entrants, version_ids, notes


def _anonymize_entry(submission: Submission) -> Submission:
    """Rename the entry, which is often named after its author and appears in error messages.

    The digest is unchanged. An entry that a helper may import keeps its name.
    """
    files = dict(submission.files)
    if (source := files.pop(submission.entry, None)) is None or ENTRY_FILE_NAME in files:
        return submission
    stem = PurePosixPath(submission.entry).stem
    statements = [f"{keyword}{stem}".encode() for keyword in ("import ", "from ", "from .")]
    if any(s in data for path, data in files.items() if path.endswith(".py") for s in statements):
        return submission
    return replace(submission, entry=ENTRY_FILE_NAME, files={ENTRY_FILE_NAME: source} | files)
