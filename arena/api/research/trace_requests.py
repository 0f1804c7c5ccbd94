"""Find the episode and the group that `arena trace` names, in a stored run or for practice."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from arena.api.research.check import create_baselines, load_check_spec, read_entry
from arena.api.sandboxing import create_sandbox_config, select_isolation
from arena.api.stored_runs.restoration import restore_entrants, restore_spec
from arena.checks.episodes import create_edge_case_episodes, limit_market_size
from arena.checks.tracing import TraceRequest
from arena.config import registry
from arena.config.spec import TournamentSpec
from arena.core.errors import InputError, require_choice
from arena.core.files import DATABASE_FILE_NAME
from arena.core.records import OK, STATUSES, ResultKey, RunResults
from arena.core.seeds import Seed
from arena.engine.context import RunContext
from arena.engine.entrants import (
    AgentReference,
    Entrant,
    create_entrant,
    get_skip_reason,
    merge_entrants,
    validate_parameters,
)
from arena.markets.kind import MarketKind
from arena.report.views.scored_run import resolve_agent_name
from arena.store.database import translate_corruption_errors
from arena.store.repository import Repository, open_repository


@dataclass(frozen=True)
class TraceOptions:
    """The options of `arena trace`. See `trace_episode`."""

    market: str | None = None
    episode: int = 0
    run: int | str | None = None
    db: Path = Path(DATABASE_FILE_NAME)
    private: bool = False
    tournament: str | None = None
    seed: int | None = None
    against: Sequence[str] = ()
    edge_case: str | None = None
    vs: str | None = None
    mode: str = "free-for-all"
    steps: slice = slice(None)
    html: Path | None = None
    trust: bool = False
    in_process: bool = False

    @property
    def is_practice(self) -> bool:
        """Whether an option applies only to a practice tournament."""
        return bool(self.tournament or self.seed is not None or self.against or self.edge_case)


def prepare_trace(
    agent: AgentReference, options: TraceOptions
) -> tuple[TraceRequest, float | str | None]:
    """Return the request, and the agent's stored log wealth or status if there is one.

    Raises:
        InputError: A name is unknown, or the seed is secret and `options.private` is false.
    """
    if not _is_stored_agent(agent, options):
        return _prepare_practice_episode(agent, options), None
    with open_repository(options.db) as repository, translate_corruption_errors():
        return _prepare_stored_episode(agent, options, repository)


def _is_path(agent: AgentReference) -> bool:
    return isinstance(agent, str) and any(map(os.path.lexists, (agent, agent.partition(":")[0])))


def _is_stored_agent(agent: AgentReference, options: TraceOptions) -> bool:
    if options.run is not None:
        return True
    if options.is_practice or not isinstance(agent, str) or _is_path(agent):
        return False
    if not options.db.is_file():
        return False
    with open_repository(options.db) as repository:
        if not repository.list_runs():
            return False
        return any(r.name == agent for r in repository.load_run(repository.find_run()).agents)


def _create_entrant(agent: AgentReference) -> Entrant:
    if isinstance(agent, str) and agent.partition(":")[0] not in registry.get_agent_registry():
        return read_entry(agent)
    return create_entrant(agent)


def _prepare_practice_episode(agent: AgentReference, options: TraceOptions) -> TraceRequest:
    spec, entrant = load_check_spec(options.tournament), _create_entrant(agent)
    full_market = spec.markets[_find_market(spec, options.market, entrant)]
    baselines = create_baselines(spec, options.against)
    names = [baseline.name for baseline in baselines]
    if options.vs is not None and options.vs not in names:
        baselines.append(_create_entrant(options.vs))
    # The agent comes last, as in `arena check`, unless it is one of the baselines.
    group = merge_entrants(baselines, [entrant])
    agent_index = len(baselines) if len(group) > len(baselines) else names.index(entrant.name)
    opponent_index = None if options.vs is None else [*names, options.vs].index(options.vs)
    for member in group:
        validate_parameters(member, spec.markets)
    seed = options.seed or 0
    source, market = f"{spec.label}, seed {seed}", limit_market_size(full_market)
    request = _create_request(
        source, spec, market, Seed(seed), group, agent_index, opponent_index, options
    )
    episode = request.episode
    if (name := options.edge_case) is not None:
        require_choice("edge case", name, edge_cases := create_edge_case_episodes(episode))
        episode, request = edge_cases[name], replace(request, source=f"{request.source}, {name}")
    return replace(request, episode=episode, horizon=full_market.steps + full_market.warmup)


def _prepare_stored_episode(
    agent: AgentReference, options: TraceOptions, repository: Repository
) -> tuple[TraceRequest, float | str | None]:
    stored = repository.load_run(repository.find_run(options.run))
    run, secret = stored.run, repository.load_secret_seeds().get(stored.run.definition["seed"])
    is_secret = secret is not None and not secret.revealed_at
    if is_secret and not options.private:
        raise InputError(
            f"run {run.id} has the secret seed '{run.definition['seed']}', and a trace shows its "
            "episodes. If they are yours to see, add --private, and give the result to no "
            "contestant. For a practice episode, give the agent's file or --seed 0, without --run"
        )
    group = list(restore_entrants(repository, stored))
    if isinstance(agent, str) and (agent in (e.name for e in group) or not _is_path(agent)):
        agent_index, is_stored_version = _find_agent(stored, agent), True
    else:  # A new version takes the place of the stored one with its name, and its random numbers.
        entrant, is_stored_version = _create_entrant(agent), False
        agent_index = next((i for i, e in enumerate(group) if e.name == entrant.name), len(group))
        group[agent_index : agent_index + 1] = [entrant]
    opponent_index = None if options.vs is None else _find_agent(stored, options.vs)
    spec = restore_spec(repository, stored, options.db.parent)
    market_index = _find_market(spec, options.market, group[agent_index])
    market, episode_count = spec.markets[market_index], stored.markets[market_index].market.episodes
    if options.episode >= episode_count:
        raise InputError(
            f"episode is {options.episode:,}, but those of '{market.name}' in run {run.id} are "
            f"numbered from 0 to {episode_count - 1:,}"
        )
    source, seed = f"run {run.id} ({run.name})", repository.load_seed(run.seed_hash)
    request = _create_request(
        source, spec, market, seed, group, agent_index, opponent_index, options
    )
    rows = {entrant.name: row for row, entrant in request.context.entrants.items()}
    failures = {
        rows[name]: record.failure
        for name, records in repository.load_all_failures(stored).items()
        for record in records
        if (record.market, record.episode) == (market.name, options.episode)
        and rows.get(name, request.agent_index) != request.agent_index
        and record.mode in (None, options.mode)
        and record.opponent in (None, *rows)
    }
    stored_result = None
    if is_stored_version:
        stored_result = _get_stored_result(
            stored, market_index, agent_index, opponent_index, options
        )
    return replace(request, failures=failures, is_secret=is_secret), stored_result


def _create_request(
    source: str,
    spec: TournamentSpec,
    market: MarketKind,
    seed: Seed,
    group: Sequence[Entrant],
    agent_index: int,
    opponent_index: int | None,
    options: TraceOptions,
) -> TraceRequest:
    agent = group[agent_index]
    if opponent_index == agent_index:
        raise InputError(f"--vs names {agent.name} itself; choose another agent")
    if options.mode == "round-robin" and opponent_index is not None:
        group, agent_index, opponent_index = [agent, group[opponent_index]], 0, 1
    opponents = [entrant for entrant in group if entrant is not agent]
    private_paths = [options.db, *(s.origin for e in group if (s := e.factory.submission))]
    # --in-process is for debugging one agent, and must not run other people's code unconfined.
    agent_config, opponent_config = (
        create_sandbox_config(entrants, select_isolation(options.trust, flag), private_paths, spec)
        for entrants, flag in (([agent], options.in_process), (opponents, False))
    )
    context = RunContext({0: market}, dict(enumerate(group)), seed, opponent_config)
    episode, horizon = context.draw_episode(0, options.episode), market.steps + market.warmup
    return TraceRequest(
        source,
        context,
        episode,
        options.episode,
        horizon,
        agent_index,
        agent_config,
        opponent_index,
    )


def _find_agent(stored: RunResults, query: str) -> int:
    return [agent.name for agent in stored.agents].index(resolve_agent_name(stored, query))


def _find_market(spec: TournamentSpec, name: object, entrant: Entrant) -> int:
    names = [market.name for market in spec.markets]
    if name is None:
        supported = (
            i for i, m in enumerate(spec.markets) if not get_skip_reason(entrant, m.family)
        )
        return next(supported, 0)
    if not isinstance(name, str):
        raise InputError(f"market must be a name in the tournament, got a {type(name).__name__}")
    require_choice("market", name, names)
    return names.index(name)


def _get_stored_result(
    stored: RunResults, market_index: int, agent: int, opponent: int | None, options: TraceOptions
) -> float | str | None:
    results, episode = stored.markets[market_index], options.episode
    key = ResultKey(agent, "free-for-all")
    if options.mode == "round-robin":
        key = ResultKey(agent, "round-robin", opponent)
    statuses, log_wealths = results.get_series(key)
    if statuses[episode] != OK:
        return STATUSES[statuses[episode]] if statuses[episode] > OK else None
    # With long-lived assets, the stored log wealth has another unit than the trace's.
    return "ok" if results.market.reinvestment_rate else float(log_wealths[episode])
