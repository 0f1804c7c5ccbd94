"""`arena.reproduce`: run the paper's experiments in parallel, with the user's agents in them."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

lazy import pandas as pd

from arena.api.sandboxing import select_isolation
from arena.api.tournaments.preparation import prepare_tournament
from arena.config.spec import TournamentSource
from arena.core.errors import InputError
from arena.core.hooks import ProgressReporter
from arena.core.seeds import Seed, parse_seed
from arena.core.text import escape_control_characters
from arena.core.validation import to_sequence
from arena.engine.context import RunContext, Task, WorkerContext
from arena.engine.entrants import AgentReference
from arena.engine.executors import LocalWorkerPool
from arena.engine.scheduler import Scheduler
from arena.markets.kind import MarketKind
from arena.report.document import Chart
from arena.sandbox.config import Isolation, SandboxConfig
from arena_tournaments.paper import studies, view
from arena_tournaments.paper.experiment import Study
from arena_tournaments.paper.results import (
    ClaimResults,
    ExperimentReport,
    UserAgentResults,
    list_claim_records,
    list_standing_records,
)
lazy from arena.report.renderers.html import wrap_notebook_html, write_page
lazy from arena.report.renderers.progress import ConsoleProgress

type UserMarket = MarketKind | Mapping[str, Any]


@dataclass(frozen=True, repr=False)
class Reproduction:
    """The measured claims and the results of added agents, as DataFrames."""

    reports: Sequence[ExperimentReport]
    seed_hash: str

    @property
    def claims(self) -> pd.DataFrame:
        """A row per claim, with its prediction, measurement and verdict."""
        return pd.DataFrame(list_claim_records(self.reports))

    @property
    def standings(self) -> pd.DataFrame:
        """If agents or markets were added, a row per experiment, market and agent."""
        return pd.DataFrame(list_standing_records(self.reports))

    @property
    def figures(self) -> dict[str, pd.DataFrame]:
        """The data of each chart by its title, with a column per line."""
        charts = (chart for report in self.reports for chart in report.charts)
        return {chart.title: _convert_chart(chart) for chart in charts}

    @property
    def failures(self) -> list[str]:
        """The reasons why added agents did not finish episodes."""
        notes = (note for report in self.reports for note in report.user_results.notes)
        return list(dict.fromkeys(notes))

    def write_html(self, path: str | Path) -> None:
        """Write the tables and charts to `path` as one self-contained page."""
        write_page(view.build_claims_page(self.reports, self.seed_hash), Path(path))

    def _build_summary_frames(self) -> list[pd.DataFrame]:
        claims, standings = self.claims, self.standings
        frames = []
        if not claims.empty:
            keys = ["source", "claim", "predicted", "measured", "standard_error", "verdict"]
            frames.append(claims[keys])
        if not standings.empty:
            is_relevant = standings.added | (standings.experiment == studies.USER_MARKETS["name"])
            keys = ["experiment", "market", "steps", "episodes", "rank", "agent", "regret"]
            frames.append(standings.loc[is_relevant, [*keys, "regret_error", "survival", "failed"]])
        return frames

    def __repr__(self) -> str:
        frames = self._build_summary_frames()
        return "\n\n".join(f.to_string(index=False, float_format="{:.4g}".format) for f in frames)

    def _repr_html_(self) -> str:
        frames = self._build_summary_frames()
        tables = (f.to_html(index=False, float_format="{:.4g}".format) for f in frames)
        return wrap_notebook_html("\n".join(tables))


def reproduce(
    experiments: TournamentSource | Sequence[TournamentSource] = (),
    *,
    agents: AgentReference | Sequence[AgentReference] = (),
    markets: UserMarket | Sequence[UserMarket] = (),
    agent_steps: int | None = None,
    episodes: int | None = None,
    seed: int = 0,
    jobs: int | None = None,
    trust: bool = False,
    in_process: bool = False,
    progress: bool = False,
) -> Reproduction:
    """Measure the claims of "Markets with Heterogeneous Agents", as `arena reproduce` does.

    Args:
        experiments: Presets, edited copies or dicts of their keys. By default all the presets,
            or none if `markets` is given.
        agents: Agents to compare with the paper's. A class runs in this process.
        markets: Markets in which to run the paper's learners and `agents`.
        agent_steps: The approximate number of steps that `agents` run in each market.

    Raises:
        InputError: If an argument is invalid. No experiment has run by then.
    """
    reproduction = run_experiments(
        to_sequence(experiments),
        to_sequence(agents),
        to_sequence(markets),
        agent_steps=agent_steps,
        episodes=episodes,
        seed=seed,
        jobs=jobs,
        isolation=select_isolation(trust, in_process),
        reporter=ConsoleProgress() if progress else ProgressReporter(),
    )
    for failure in reproduction.failures:
        print(escape_control_characters(failure), file=sys.stderr)
    return reproduction


def run_experiments(
    sources: Sequence[TournamentSource],
    agents: Sequence[AgentReference],
    markets: Sequence[UserMarket] = (),
    *,
    agent_steps: int | None,
    episodes: int | None,
    seed: int,
    jobs: int | None,
    isolation: Isolation,
    reporter: ProgressReporter,
) -> Reproduction:
    """Run the experiments as `reproduce` does, with an explicit `isolation` and `reporter`."""
    parsed_seed = parse_seed(seed)
    if not isinstance(parsed_seed, Seed):
        raise InputError(f"seed should be a number, got '{parsed_seed}': experiments are public")
    prepare = partial(prepare_tournament, episodes=episodes, isolation=isolation)
    tournaments, claim_tasks, user_tasks = [], [], []
    for index, source in enumerate(sources or ([] if markets else list(studies.EXPERIMENTS))):
        if not isinstance(source, Mapping | Path):
            source = studies.resolve_preset_name(str(source))
        tournaments.append(base := prepare(source))
        claim_tasks.append(_StudyTask(index, studies.create_claim_study(base)))
        if agents:
            extended = prepare(source, agents=agents)
            study = studies.create_agent_study(base, extended, agents, agent_steps)
            user_tasks.append(_StudyTask(index, study))
    if markets:
        tournaments.append(base := prepare(studies.USER_MARKETS, markets=markets))
        extended = prepare(studies.USER_MARKETS, markets=markets, agents=agents)
        study = studies.create_market_study(base, extended, agents, agent_steps)
        user_tasks.append(_StudyTask(len(tournaments) - 1, study))
    if agents:
        step_count = sum(task.step_count for task in user_tasks)
        reporter.log_message(
            f"Each added agent runs {step_count:,} steps in all; --agent-steps changes that."
        )

    reports = [
        ExperimentReport(t.spec.settings.name, t.spec.settings.description) for t in tournaments
    ]
    context = RunContext({}, {}, parsed_seed, SandboxConfig(isolation))
    tasks = [_register_dependencies(task, context) for task in claim_tasks + user_tasks]
    tasks.sort(key=lambda task: -task.cost)
    with Scheduler(context, LocalWorkerPool(jobs), reporter) as scheduler:
        for index, result in scheduler.run_tasks("Running the experiments", tasks):
            if isinstance(result, ClaimResults):
                reports[index] = replace(reports[index], claim_results=result)
            else:
                reports[index] = replace(reports[index], user_results=result)
    return Reproduction(reports, parsed_seed.hash)


@dataclass(frozen=True)
class _StudyTask:
    """A whole study on one core, because most finish sooner than a worker pool starts."""

    report_index: int
    study: Study
    dependencies: tuple[set[int], set[int]] = (set(), set())

    @property
    def step_count(self) -> int:
        """The number of steps of each agent."""
        return sum(m.steps * (m.episodes or 0) for m in self.study.tournament.spec.markets)

    @property
    def cost(self) -> float:
        return self.step_count * sum(e.factory.step_seconds for e in self.study.tournament.entrants)

    def split(self) -> list[Task]:
        return [self]

    def run(
        self, worker: WorkerContext
    ) -> tuple[tuple[int, ClaimResults | UserAgentResults], None]:
        return (self.report_index, self.study.run(worker.run_context.seed)), None


def _register_dependencies(task: _StudyTask, context: RunContext) -> _StudyTask:
    """Add the task's markets and entrants, so that the scheduler knows if it must run locally."""
    markets = dict(enumerate(task.study.tournament.spec.markets, len(context.markets)))
    entrants = dict(enumerate(task.study.tournament.entrants, len(context.entrants)))
    context.markets.update(markets)
    context.entrants.update(entrants)
    return replace(task, dependencies=(set(markets), set(entrants)))


def _convert_chart(chart: Chart) -> pd.DataFrame:
    lines = {
        line.name: pd.Series(line.y, chart.x if line.x is None else line.x) for line in chart.lines
    }
    return pd.DataFrame(lines).rename_axis(chart.x_label or None)
