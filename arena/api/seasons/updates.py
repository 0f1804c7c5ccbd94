"""Score the new periods of a live market, and store them as one transaction."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple, cast

from arena.agent import DEFAULT_PERIODS_PER_YEAR
from arena.api.contests.contest import Contest
from arena.api.sandboxing import create_sandbox_config
from arena.config.spec import TournamentSpec, load_spec
from arena.core.errors import Failure, InputError
from arena.core.hooks import ProgressReporter
from arena.core.seasons import (
    BASELINE_PREFIX,
    PARTICIPANT_PREFIX,
    Account,
    Assignment,
    Season,
    SeasonRules,
)
from arena.core.seeds import Seed, parse_seed
from arena.core.trading import TradingRules
from arena.core.validation import prefix_errors
from arena.engine.context import RunContext
from arena.engine.entrants import Entrant, create_entrant, create_listed_entrants, to_jsonable
from arena.engine.executors import LocalWorkerPool
from arena.engine.scheduler import Scheduler
from arena.engine.seasons import AccountTask, SegmentPlan
from arena.markets.historical import Historical, LivePrices, count_periods_before
from arena.participants.schedule import find_first_period, schedule_versions
from arena.prices.extension import extend_history
from arena.prices.history import History
from arena.sandbox.config import Isolation
from arena.store.repository import Repository

MAX_SEASON_YEARS = 10

_FIXED_KEYS = {*TradingRules.model_fields, "models", "cash", "every", "features", "scored_from"}
_SANDBOX_KEYS = {"limits", "packages", "allow_feedback"}
_MIN_FREQUENCY_PERIODS = 20

type Schedule = Sequence[tuple[int, Assignment, Failure | None]]
"""The `stop`, `assignment` and `failure` of each `SegmentPlan` of an account."""


class PassOptions(NamedTuple):
    """How agents run. `jobs` is the number of processes, or None for one per core."""

    isolation: Isolation
    jobs: int | None
    reporter: ProgressReporter


def find_live_market(spec: TournamentSpec) -> Historical | None:
    """Return the market with `live = true`, if any. Raise `InputError` if there are several."""
    markets = [market for market in spec.markets if isinstance(market, Historical) and market.live]
    if len(markets) > 1:
        raise InputError(f"{spec.label}: only one market may have live = true, got {len(markets)}")
    return markets[0] if markets else None


def update_season(
    contest: Contest, market: Historical, seed: int | str | None, options: PassOptions
) -> Season | None:
    """Score the periods of `market` that the stored season lacks.

    Args:
        contest: The open contest. Its name is the season's.
        market: Its live market.
        seed: A number or the name of a secret seed. None keeps the season's, or else means the
            tournament's secret seed.
        options: How agents run.

    Returns:
        The stored season, or None while it has no period.

    Raises:
        InputError: The rules or the seed differ from the season's, or the prices cannot extend it.
        HostError: The machine failed. Nothing is stored.
    """
    repository, spec = contest.repository, contest.spec
    contest.validate_pending_versions(options.isolation, options.reporter)
    previous, now = repository.load_season(spec.settings.name), datetime.now(UTC)
    current, notes = _select_final_prices(market, now.date())
    if previous is not None:
        _require_same_rules(spec, market, previous)
        rules = previous.rules
        history, differences = extend_history(
            History.from_bytes(previous.prices), current, rules.warmup
        )
        notes += differences
    elif beginning := _begin_season(contest, market, current):
        rules, history = beginning
    else:
        return None
    if len(history.payoffs) > rules.horizon:
        raise InputError(
            f"a season lasts at most {MAX_SEASON_YEARS} years; set scored_to or a later scored_from"
        )
    season_seed = _resolve_seed(repository, spec.settings.name, seed, previous)
    settings = spec.settings.model_dump(mode="json", include=_SANDBOX_KEYS, exclude_none=True)
    settings["hidden"] = [str(path.resolve()) for path in spec.input_paths]
    season = Season(
        name=spec.settings.name,
        rules=rules,
        seed_hash=season_seed.hash,
        prices=history.to_bytes(),
        period_count=len(history.payoffs) - rules.warmup,
        settings=settings | {"private": market.private},
        accounts=previous.accounts if previous else {},
        notes=tuple(notes),
        updated_at=now.isoformat(timespec="seconds"),
    )
    if season.period_count > (scored_count := previous.period_count if previous else 0):
        period_starts = history.period_bounds[rules.warmup : -1]
        schedules = _create_schedules(contest, season, period_starts, scored_count)
        accounts = score_accounts(contest, season, season_seed, schedules, options)
        season = replace(season, accounts=accounts)
    elif previous and (previous.notes, previous.settings) == (season.notes, season.settings):
        return previous
    repository.save_season(season, season_seed, previous)
    return repository.load_season(season.name)


def score_accounts(
    contest: Contest,
    season: Season,
    seed: Seed,
    schedules: Mapping[str, Schedule],
    options: PassOptions,
) -> dict[str, Account]:
    """Extend `season.accounts` by `schedules`, from the season's own prices. Nothing is stored."""
    spec, entrants, tasks = restore_season_spec(season), list[Entrant](), []
    # Each account is simulated alone, so it has no opponents to observe.
    feedback = tuple(kind for kind in spec.settings.allow_feedback if kind != "market")
    for key, schedule in schedules.items():
        plans = []
        for stop, assignment, failure in schedule:
            index, number = len(entrants) if assignment.has_agent else None, 0
            if assignment.version_id is not None:
                version = contest.repository.get_version(assignment.version_id)
                entrants.append(contest.create_entrant(version, "agent"))
                number = version.number
            elif assignment.baseline is not None:
                entrants.append(create_entrant(json.loads(assignment.baseline)))
            agent_seed = seed.derive("season", key, number)
            plans.append(SegmentPlan(stop, assignment, index, agent_seed, failure))
        account = season.accounts.get(key, Account())
        tasks.append(AccountTask(key, account, tuple(plans), season.rules, feedback))
    hidden_paths = [contest.repository.path, *map(Path, season.settings["hidden"])]
    config = create_sandbox_config(entrants, options.isolation, hidden_paths, spec)
    context = RunContext(dict(enumerate(spec.markets)), dict(enumerate(entrants)), seed, config)
    with Scheduler(context, LocalWorkerPool(options.jobs), options.reporter) as scheduler:
        return dict(scheduler.run_tasks("Scoring the season", tasks))


def restore_season_spec(season: Season) -> TournamentSpec:
    """Return a tournament with the season's limits, and one market of all its stored periods."""
    keys = {key: value for key, value in season.rules.market.items() if value is not None}
    keys.pop("scored_from", None)
    document = {key: value for key, value in season.settings.items() if key in _SANDBOX_KEYS}
    document["markets"] = [keys | {"kind": "historical", "file": "<database>"}]
    return load_spec(document, stored_data={0: season.prices})


def _select_final_prices(market: Historical, today: date) -> tuple[History, list[str]]:
    history, notes = cast(LivePrices, market.live_prices).history, []
    stop = len(history.payoffs)
    if market.scored_to is not None and market.scored_to < date.max:
        stop = count_periods_before(history, market.scored_to + timedelta(days=1), "scored_to")
    if stop and stop == len(history.payoffs) and history.period_bounds[-1].item() == today:
        stop -= 1
        notes.append(f"The prices of {today} may not be closes yet, and wait until 00:00 UTC.")
    return history.slice_periods(0, stop), notes


def _begin_season(
    contest: Contest, market: Historical, history: History
) -> tuple[SeasonRules, History] | None:
    """Return the rules and the prices of a new season, unless no period can be scored yet."""
    if market.scored_from is not None:
        start = count_periods_before(history, market.scored_from, "scored_from")
    else:
        versions = [v for e in contest.list_entries() for v in e.versions if v.status == "valid"]
        starts = (find_first_period(history.period_bounds, v.received_at) for v in versions)
        start = min(starts, default=len(history.payoffs))
    if start >= len(history.payoffs):
        return None
    # No live date may enter these, or the results would depend on the time of the first update.
    periods_per_year = history.slice_periods(0, max(start, 1)).periods_per_year
    if history.spacing == "day" and start < _MIN_FREQUENCY_PERIODS:
        periods_per_year = DEFAULT_PERIODS_PER_YEAR
    max_warmup = cast(LivePrices, market.live_prices).warmup
    warmup = start if max_warmup is None else min(start, max_warmup)
    horizon = warmup + math.ceil(MAX_SEASON_YEARS * periods_per_year)
    rules = SeasonRules(_get_fixed_keys(market), warmup, horizon, periods_per_year)
    return rules, replace(history.slice_periods(start - warmup, len(history.payoffs)), notes=())


def _get_fixed_keys(market: Historical) -> dict[str, Any]:
    keys = market.model_dump(mode="json", include=_FIXED_KEYS)
    return keys | {"features": list(market.feature_names)}


def _require_same_rules(spec: TournamentSpec, market: Historical, season: Season) -> None:
    for key, value in _get_fixed_keys(market).items():
        if value != (stored := season.rules.market[key]):
            raise InputError(
                f"{spec.label}: the season '{season.name}' began with {key} = {json.dumps(stored)}"
                f", got {json.dumps(value)}; restore it, or change name to begin another season"
            )


def _resolve_seed(
    repository: Repository, name: str, value: int | str | None, previous: Season | None
) -> Seed:
    if previous is not None and value is None:
        return repository.load_seed(previous.seed_hash)
    choice = name if value is None else parse_seed(value)
    seed = choice if isinstance(choice, Seed) else repository.ensure_secret_seed(choice)
    if previous is not None and seed.hash != previous.seed_hash:
        raise InputError(f"the season '{name}' began with another seed; omit --seed")
    return seed


def _create_schedules(
    contest: Contest, season: Season, period_starts: Any, scored_count: int
) -> dict[str, Schedule]:
    spec = contest.spec
    changes = {key: {scored_count: Assignment(is_excluded=True)} for key in season.accounts}
    for name, table in _list_baselines(spec).items():
        changes[BASELINE_PREFIX + name] = {scored_count: Assignment(baseline=table)}
    for entry in contest.list_entries():
        actions = contest.repository.list_actions(entry.participant.id)
        changes[PARTICIPANT_PREFIX + entry.participant.id] = schedule_versions(
            entry, actions, spec.settings, period_starts, scored_count
        )
    schedules: dict[str, Schedule] = {}
    for key, assignments in changes.items():
        if key not in season.accounts:  # A newcomer has been in cash.
            assignments = {0: Assignment()} | assignments
        stops = [*list(assignments)[1:], season.period_count]
        schedules[key] = [(s, a, None) for s, a in zip(stops, assignments.values(), strict=True)]
    return schedules


def _list_baselines(spec: TournamentSpec) -> dict[str, str]:
    """Return each `[[agents]]` table as JSON, by name. Raise `InputError` if one cannot enter."""
    baselines = {}
    for index, entrant in enumerate(create_listed_entrants(spec)):
        with prefix_errors(f"{spec.label}, agents[{index}]"):
            if not entrant.factory.is_installed:
                raise InputError("a season needs a time of receipt; enter it with `arena import`")
            if entrant.is_interactive:
                raise InputError("'market' feedback needs opponents, and a season has none")
            if entrant.name in baselines:
                raise InputError(f"another agent is named '{entrant.name}'; give each its own name")
        keys = {"use": entrant.use} | to_jsonable(entrant.parameters)
        baselines[entrant.name] = json.dumps(keys, sort_keys=True)
    return baselines
