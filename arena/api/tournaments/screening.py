"""Screen a tournament's submissions on its workers, and cache the results in the repository."""

from collections.abc import Sequence
from dataclasses import replace

from arena.api.tournaments.copy_detection import record_similarities
from arena.api.tournaments.preparation import Tournament
from arena.config import registry
from arena.core.seeds import Seed
from arena.engine.compilation import create_compile_tasks
from arena.engine.context import Task
from arena.engine.entrants import Entrant, create_entrant
from arena.engine.factories import InstalledFactory
from arena.engine.hashing import compute_digest
from arena.engine.keys import compute_entrant_key, compute_market_key
from arena.engine.scheduler import Scheduler
from arena.engine.screening import ScreeningResult, ScreeningTask, validate_feedback
from arena.engine.similarity import STARTER_AGENTS
from arena.store.repository import Repository

_MAX_MARKETS = 8
_MAX_ASSETS_FOR_ABSENT_BUILTINS = 100  # With more, some built-ins take seconds per step.


class TournamentScreening:
    """The screening phase of one run.

    Attributes:
        agents: The entrants, then the built-ins and starter agents that run only to detect copies.
    """

    def __init__(self, tournament: Tournament, seed: Seed, detect_copies: bool) -> None:
        self._tournament, self._seed = tournament, seed
        entrants, markets = tournament.entrants, tournament.spec.markets
        self._submission_indices = [i for i, e in enumerate(entrants) if e.factory.is_untrusted]
        self._detect_copies = detect_copies = detect_copies and bool(self._submission_indices)
        self._results: dict[int, ScreeningResult] = {}
        builtins = create_absent_builtins(entrants) if detect_copies else []
        market_indices = tuple(range(len(markets)))[: _MAX_MARKETS if detect_copies else 0]
        small_market_indices = tuple(
            index
            for index in market_indices
            if markets[index].total_asset_count <= _MAX_ASSETS_FOR_ABSENT_BUILTINS
        )
        self.agents = [*entrants, *builtins, *(_create_starter_entrants() if detect_copies else ())]
        self._tasks = [
            ScreeningTask(index, small_market_indices if agent in builtins else market_indices)
            for index, agent in enumerate(self.agents)
            if agent.factory.is_untrusted
            or (detect_copies and agent.factory.is_installed and not agent.factory.is_oracle)
        ]

    def screen_entrants(self, repository: Repository, scheduler: Scheduler) -> list[Entrant]:
        """Return the entrants, each submission with its capabilities or its failure."""
        self._results = results = self._load_or_compute_results(repository, scheduler)
        entrants = list(self._tournament.entrants)
        allowed_feedback = self._tournament.spec.settings.allow_feedback
        for index in self._submission_indices:
            capabilities, failure = results[index].capabilities, results[index].failure
            entrant = replace(entrants[index], capabilities=capabilities, failure=failure)
            entrants[index] = validate_feedback(entrant, allowed_feedback, entrants)
        return entrants

    def record_copies(self, repository: Repository, run_id: int) -> None:
        """Compare the submissions with all other agents, once the run's episodes are stored."""
        if not self._detect_copies:
            return
        fingerprints = [
            self._results[index].fingerprints if index in self._results else {}
            for index in range(len(self.agents))
        ]
        start, stop = len(self._tournament.entrants), len(self.agents) - len(STARTER_AGENTS)
        builtins = {self.agents[index].name: fingerprints[index] for index in range(start, stop)}
        record_similarities(repository, run_id, fingerprints[:start], builtins, fingerprints[stop:])

    def _load_or_compute_results(
        self, repository: Repository, scheduler: Scheduler
    ) -> dict[int, ScreeningResult]:
        keys = self._compute_cache_keys()
        results = {
            index: ScreeningResult.from_json(value)
            for index, key in keys.items()
            if (value := repository.load_screening_result(key))
        }
        final_indices = {index for index, result in results.items() if result.is_final}
        tasks = [task for task in self._tasks if task.entrant_index not in final_indices]
        has_builtins = any(self.agents[task.entrant_index].factory.is_installed for task in tasks)
        markets = dict(enumerate(self._tournament.spec.markets if has_builtins else ()))
        references = ((index, None) for index in markets)
        queue: list[Task] = [*create_compile_tasks(markets, {}, references), *tasks]
        for index, result in filter(None, scheduler.run_tasks("Compiling and screening", queue)):
            attempt_count = results[index].attempt_count + 1 if index in results else 1
            results[index] = replace(result, attempt_count=attempt_count)
            repository.add_screening_result(keys[index], results[index].to_json())
        return results

    def _compute_cache_keys(self) -> dict[int, str]:
        markets = self._tournament.spec.markets[:_MAX_MARKETS] if self._tasks else ()
        market_keys = [compute_market_key(market, self._seed) for market in markets]
        return {
            task.entrant_index: compute_digest(
                "screening",
                compute_entrant_key(
                    self.agents[task.entrant_index], self._tournament.sandbox_config
                ),
                [(index, market_keys[index]) for index in task.market_indices],
            )
            for task in self._tasks
        }


def _create_starter_entrants() -> list[Entrant]:
    names = {starter.__name__: starter for starter in STARTER_AGENTS}
    return [Entrant(name, name, InstalledFactory(cls, name), name) for name, cls in names.items()]


def create_absent_builtins(entrants: Sequence[Entrant]) -> list[Entrant]:
    """Create an entrant for each built-in that did not enter with its default parameters."""
    entered_classes = {e.factory.agent_class for e in entrants if not e.parameters}
    names = {entrant.name for entrant in entrants}
    builtins = [
        create_entrant(entry.value)
        for entry in registry.get_agent_registry()
        if entry.plugin == registry.DISTRIBUTION_NAME and entry.value not in entered_classes
    ]
    return [replace(e, name=f"the built-in {e.name}") if e.name in names else e for e in builtins]
