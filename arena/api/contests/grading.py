"""Compute the grades of a stored run, for `arena grades`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from arena.api.contests.contest import load_entries
from arena.config.spec import PARTICIPANT_KEYS, GradeSettings, TournamentSettings
from arena.core.errors import InputError
from arena.core.participants import Version
from arena.core.records import RunRecord, RunResults
from arena.core.validation import resolve_path, validate_model
from arena.participants.aliases import generate_alias
from arena.participants.grades import Grade, GradeScale
from arena.participants.roster import read_roster
from arena.participants.rules import Entry, count_late_days
from arena.scoring.standings import compute_standings
from arena.store.repository import open_repository

_MIN_SCALE_WIDTH = 5.0
"""The difference in `regret_score` between the two built-ins below which grades get a note."""


@dataclass(frozen=True)
class RunGrades:
    """The grades of one run, with a row for each participant of the current roster."""

    run: RunRecord
    roster_path: Path
    scale: GradeScale
    markets: list[str]
    grades: list[Grade]
    notes: list[str]


def grade_run(database_path: Path, run: int | str | None = None) -> RunGrades:
    """Grade a run under the settings that it ran with, and the disqualifications up to now.

    Args:
        database_path: The contest's database.
        run: A run's number or name. None means the latest final, or else the latest run.

    Raises:
        InputError: The run is unfinished, had no roster, or defines no scale that is independent
            of the participants.
    """
    with open_repository(database_path) as repository:
        finals = [summary.id for summary in repository.list_runs() if summary.role == "final"]
        run_id = repository.find_run(finals[-1] if run is None and finals else run)
        results = repository.load_run(run_id)
        definition = results.run.definition
        values = {key: definition[key] for key in PARTICIPANT_KEYS if key in definition}
        settings = validate_model(TournamentSettings, values)
        if settings.roster is None:
            raise InputError(f"run {run_id} had no roster; see `arena leaderboard --format csv`")
        if results.run.finished_at is None:
            raise InputError(f"run {run_id} is unfinished; run its tournament again to resume it")
        roster_path = resolve_path(settings.roster, Path(definition["folders"][-1]))
        if roster_path.is_file():  # Otherwise the database has moved, and its copy is used.
            repository.set_roster(read_roster(roster_path), generate_alias)
        entries = load_entries(repository, settings)
        versions = repository.load_run_versions(run_id)
    markets, scores = _compute_independent_scores(results)
    scale, notes = create_grade_scale(settings.grades, scores)
    scored = {v.participant_id: (v, scores[results.agents[i].name]) for i, v in versions.items()}
    grades = []
    for entry in entries:
        version, score = scored.get(entry.participant.id, (None, None))
        grades.append(_grade_entry(entry, version, score, scale, settings))
    if results.run.role != "final":
        notes.append(f"Run {run_id} is not an official final.")
    stale_count = sum(
        entry.status != "disqualified" and (entry.version and entry.version.number) != grade.version
        for entry, grade in zip(entries, grades, strict=True)
    )
    if stale_count:
        notes.append(
            f"The version that counts has changed since run {run_id} for {stale_count} of the "
            "participants. Run the tournament again to grade it."
        )
    return RunGrades(results.run, roster_path, scale, markets, grades, notes)


def create_grade_scale(
    settings: GradeSettings, scores: Mapping[str, float | None]
) -> tuple[GradeScale, list[str]]:
    """Return the scale between the two built-ins of `settings`, and notes for the organizer.

    Either default built-in can lead on a price market, so that pair is ordered by `scores`.

    Raises:
        InputError: A built-in has no score, the two are tied, or another pair is in reverse order.
    """
    names, anchor_scores, notes = (settings.baseline, settings.target), [], []
    for name in names:
        if (score := scores.get(name)) is None:
            raise InputError(f"[grades] names {name}, whose results depend on the other agents")
        anchor_scores.append(score)
    defaults = GradeSettings()
    if names == (defaults.baseline, defaults.target) and anchor_scores[0] > anchor_scores[1]:
        settings = settings.model_copy(update={"baseline": names[1], "target": names[0]})
        anchor_scores.reverse()
        notes.append(f"{names[0]} has a higher regret_score than {names[1]}, so it is the target.")
    scale = GradeScale(settings, *anchor_scores)
    if (width := scale.target_score - scale.baseline_score) < _MIN_SCALE_WIDTH:
        notes.append(
            f"{settings.baseline} and {settings.target} differ by only {width:.2g} in "
            "regret_score, so noise can decide the points. Name others in [grades], or add a "
            "market in which they differ more."
        )
    return scale, notes


def _compute_independent_scores(results: RunResults) -> tuple[list[str], dict[str, float | None]]:
    """Return the graded markets, and each agent's mean regret score over them.

    The score is None for an interactive agent, whose results depend on its opponents.
    """
    standings = compute_standings(results)
    markets = [
        table["name"]
        for table in results.run.definition["markets"]
        if not (table.get("reinvestment_rate") or table.get("live"))
        and (standings.is_practice or table["name"] not in standings.practice_markets)
    ]
    if not markets and any(table.get("live") for table in results.run.definition["markets"]):
        raise InputError(
            "a run only rehearses a live market on past prices, so it gives no grades; "
            "`arena season --private --format csv` has the live results by id"
        )
    if not markets:
        raise InputError(
            "every market that counts has a reinvestment_rate, so classmates move each other's "
            "regret; add a market without one"
        )
    tables = [standings.tables[results.run.modes[0], market].by_agent for market in markets]
    return markets, {
        agent.name: None
        if agent.feedback == "market"
        else fmean(table[agent.name].regret_score or 0.0 for table in tables)
        for agent in results.agents
    }


def _grade_entry(
    entry: Entry,
    version: Version | None,
    score: float | None,
    scale: GradeScale,
    settings: TournamentSettings,
) -> Grade:
    late_days = count_late_days(version, settings) if version else entry.late_days
    points: float | None = 0.0
    notes = []
    if entry.status == "disqualified" or (version is None and entry.version is None):
        notes.append(f"{entry.status}: {entry.reason}")
    elif version is None:
        points = None  # A gradebook has no notes, and would show 0 for a valid version.
    elif score is None:
        points = None
        notes.append('with "market" feedback, its results depend on its classmates')
    else:
        penalty = 0 if entry.is_excused else (settings.late_penalty or 0) * late_days
        points = scale.compute_points(score, penalty)
        if penalty:
            notes.append(f"late penalty of {min(penalty, 1):.0%}")
    if entry.version is not None and entry.version != version:
        notes.append(f"version {entry.version.number} counts now, and this run did not score it")
    number = version.number if version else None
    return Grade(entry.participant, number, late_days, score, points, "; ".join(notes) or None)
