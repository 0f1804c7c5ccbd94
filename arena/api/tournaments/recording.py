"""Convert a `Tournament` to the records from which its run is reported and recomputed."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from arena.api.tournaments.preparation import Tournament
from arena.config.spec import TournamentSpec
from arena.core.records import (
    AgentRecord,
    BuyAndHoldPath,
    MarketRecord,
    RankBy,
    ResultKey,
    RunRecord,
)
from arena.core.seeds import Seed
from arena.core.trading import TradingRules
from arena.engine.entrants import Entrant, list_submissions, to_jsonable
from arena.engine.hashing import get_engine_versions
from arena.engine.simulation import SampleSteps
from arena.engine.tasks import compute_sample_steps
from arena.markets.historical import Historical
from arena.markets.kind import MarketKind
from arena.markets.replay import select_held_assets
from arena.scoring.side_bets import is_small_field
from arena.store.repository import Repository
lazy from arena.scoring.metrics import compute_asset_leaders

_RULE_KEYS = {*TradingRules.model_fields, "warmup", "scored_from", "private"}


def record_run(
    repository: Repository,
    tournament: Tournament,
    seed: Seed,
    entrants: Sequence[Entrant],
    series_keys: Sequence[Mapping[ResultKey, str]],
) -> int:
    """Begin or resume a run in `repository`, and return its id.

    Args:
        repository: The open database.
        tournament: The tournament to record.
        seed: The seed of the run.
        entrants: The tournament's entrants after screening.
        series_keys: For each market, the key of each series.
    """
    spec = tournament.spec
    rank_by = spec.settings.rank_by or _select_default_rank_by(spec, entrants)
    run = RunRecord(
        name=tournament.run_name,
        seed_hash=seed.hash,
        modes=spec.modes,
        definition=_build_definition(tournament) | {"rank_by": rank_by},
        versions=get_engine_versions(),
        scoring=spec.settings.scoring,
        rank_by=rank_by,
        role=tournament.role,
    )
    return repository.begin_run(
        run,
        seed,
        [_create_market_record(market, seed) for market in spec.markets],
        [_create_agent_record(entrant) for entrant in entrants],
        series_keys,
        list_submissions(entrants),
        [market.export_data() for market in spec.markets],
    )


def _select_default_rank_by(spec: TournamentSpec, entrants: Sequence[Entrant]) -> RankBy:
    """Return "regret-score" if a submission could win by a side bet, and otherwise "score"."""
    runnable = [entrant for entrant in entrants if entrant.failure is None]
    is_exposed = (
        spec.settings.scoring == "survival-regret"
        and any(entrant.factory.submission for entrant in runnable)
        and is_small_field(len(runnable), (market.survival_threshold for market in spec.markets))
    )
    return "regret-score" if is_exposed else "score"


def _build_definition(tournament: Tournament) -> dict[str, Any]:
    """Return `runs.definition`. Its keys are part of the database format."""
    spec = tournament.spec
    settings = spec.settings.model_dump(mode="json", exclude={"markets", "agents", "submissions"})
    return settings | {
        "markets": [
            market.model_dump(mode="json", exclude_none=True, fallback=repr)
            for market in spec.markets
        ],
        "agents": [
            {
                "use": entrant.use,
                "name": entrant.name,
                "luck": entrant.seed_key,
                "initial_wealth": entrant.initial_wealth,
                "defect": (source := entrant.factory.submission) and source.validation_error,
            }
            for entrant in tournament.entrants
        ],
        "folders": [str(spec.base_directory.resolve())],
        "isolation": tournament.sandbox_config.isolation,
        "seed": tournament.seed_name,
    }


def _create_market_record(market: MarketKind, seed: Seed) -> MarketRecord:
    sample_steps = compute_sample_steps(market.steps, market.sample_step_count)
    rules = {}
    if market.family == "prices":
        rules = market.model_dump(mode="json", include=_RULE_KEYS, exclude_none=True)
    return MarketRecord(
        name=market.name,
        kind=market.kind,
        family=market.family,
        steps=market.steps,
        n_assets=market.total_asset_count,
        episodes=market.episodes or 0,
        independent_window_count=market.independent_window_count,
        benchmark=market.benchmark,
        survival_threshold=market.survival_threshold,
        fee=market.fee,
        sample_steps=tuple(sample_steps.tolist()),
        notes=market.notes,
        data_hash=market.data_hash,
        is_public=market.is_public,
        reinvestment_rate=market.reinvestment_rate,
        periods_per_year=market.observed_periods_per_year,
        rules=rules,
        buy_and_hold=_compute_buy_and_hold(market, seed, sample_steps),
    )


def _compute_buy_and_hold(
    market: MarketKind, seed: Seed, sample_steps: SampleSteps
) -> BuyAndHoldPath | None:
    if not isinstance(market, Historical):
        return None
    stream = market.draw_episode(seed.create_episode_generator(market.name, 0)).stream
    is_held = select_held_assets(stream, market)
    leaders = compute_asset_leaders(stream.values[stream.warmup :], is_held)
    log_wealth = leaders.buy_and_hold_log_wealth
    dates = []
    if stream.dates is not None:
        history = market.scored_history
        start = np.asarray(history.dates).searchsorted(stream.dates[stream.warmup])
        dates = history.period_bounds[start + np.append(0, sample_steps)].astype(str).tolist()
    return BuyAndHoldPath((0.0, *log_wealth[sample_steps - 1].round(6).tolist()), tuple(dates))


def _create_agent_record(entrant: Entrant) -> AgentRecord:
    feedback = entrant.capabilities.feedback if entrant.capabilities else "full"
    submission = entrant.factory.submission
    return AgentRecord(
        name=entrant.name,
        use=entrant.use,
        parameters=to_jsonable(entrant.parameters),
        origin=entrant.factory.origin,
        # An agent that failed screening has solo results, whatever it declared.
        feedback="full" if feedback == "market" and not entrant.is_interactive else feedback,
        oracle=entrant.factory.is_oracle,
        source=submission.digest if submission else None,
        initial_wealth=entrant.initial_wealth,
    )
