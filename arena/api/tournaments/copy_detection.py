"""Compare the submissions of a run with every other agent, and store the similarities."""

from collections.abc import Mapping, Sequence

from arena.agent import Array
from arena.core.records import BENCHMARK, UNIFORM, AgentRecord, ResultKey
from arena.engine.hashing import compute_digest
from arena.engine.similarity import (
    COMPARED_EPISODE_COUNT,
    Candidate,
    Fingerprint,
    MarketReferences,
    Role,
    find_similarities,
)
from arena.store.repository import Repository

type Fingerprints = Mapping[str, Fingerprint]
"""An agent's fingerprints by market index, which is a string because they are stored as JSON."""


def record_similarities(
    repository: Repository,
    run_id: int,
    entrant_fingerprints: Sequence[Fingerprints],
    builtin_fingerprints: Mapping[str, Fingerprints],
    starter_fingerprints: Sequence[Fingerprints],
) -> None:
    """Detect copies once all episodes of a run are stored.

    Args:
        repository: The database of the run.
        run_id: The run.
        entrant_fingerprints: One mapping per agent of the run, empty if it was not screened.
        builtin_fingerprints: Those of the built-ins that did not enter, by name.
        starter_fingerprints: Those of `STARTER_AGENTS`.
    """
    results = repository.load_run(run_id)
    markets, episode_keys = [], []
    agent_paths: list[dict[int, Array]] = [{} for _ in results.agents]
    earlier_paths: dict[tuple[str, str], dict[int, Array]] = {}
    for index, market_results in enumerate(results.markets):
        paths = repository.load_paths(run_id, index, COMPARED_EPISODE_COUNT)
        markets.append(MarketReferences(market_results.market, paths[UNIFORM], paths[BENCHMARK]))
        episode_keys.append(compute_digest(results.run.seed_hash, paths[BENCHMARK][0].tolist()))
        for agent, by_market in enumerate(agent_paths):
            for key in (ResultKey(agent, "free-for-all"), ResultKey(agent)):  # Solo is preferred.
                if key in paths:
                    by_market[index] = paths[key]
        for version, path in repository.load_earlier_paths(
            run_id, index, len(paths[UNIFORM])
        ).items():
            earlier_paths.setdefault(version, {})[index] = path

    candidates = []
    for record, stored, scored in zip(
        results.agents, entrant_fingerprints, agent_paths, strict=True
    ):
        fingerprints = _index_by_market(stored)
        _archive_fingerprints(
            repository, record, {episode_keys[i]: f for i, f in fingerprints.items()}
        )
        role: Role = "submission" if record.is_submission else "installed"
        candidates.append(Candidate(record.name, role, fingerprints, scored))
    for (name, source), scored in earlier_paths.items():
        archive = _load_archive(repository, source)
        fingerprints = {i: archive[key] for i, key in enumerate(episode_keys) if key in archive}
        candidates.append(Candidate(name, "earlier-version", fingerprints, scored))
    for name, stored in builtin_fingerprints.items():
        candidates.append(Candidate(name, "installed", _index_by_market(stored)))
    candidates += [Candidate("", "starter", _index_by_market(f)) for f in starter_fingerprints]
    repository.set_similarities(run_id, find_similarities(candidates, markets))


def _index_by_market(fingerprints: Fingerprints) -> dict[int, Fingerprint]:
    return {int(index): fingerprint for index, fingerprint in fingerprints.items()}


def _load_archive(repository: Repository, source: str) -> dict[str, Fingerprint]:
    return repository.load_screening_result(compute_digest("fingerprints", source)) or {}


def _archive_fingerprints(
    repository: Repository, agent: AgentRecord, fingerprints: dict[str, Fingerprint]
) -> None:
    """Store a submission's fingerprints by episode, so that a later run need not execute it."""
    if agent.source is None:
        return
    archive = _load_archive(repository, agent.source)
    if fingerprints.keys() - archive.keys():
        key = compute_digest("fingerprints", agent.source)
        repository.add_screening_result(key, archive | fingerprints)
