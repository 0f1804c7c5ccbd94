from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from arena.cli import options
from arena.cli.console import open_progress, print_note
lazy from arena.api.sandboxing import select_isolation
lazy from arena.report.renderers import print_document
lazy from arena.report.renderers.html import validate_page_path
lazy from arena_tournaments.paper.reproduce import run_experiments
lazy from arena_tournaments.paper.view import build_claims_document


def reproduce(
    experiments: Annotated[
        list[str] | None,
        Argument(
            metavar="[EXPERIMENTS]",
            help="Presets such as paper-shifts, which `arena markets` lists, or edited copies.",
            show_default="all",
        ),
    ] = None,
    agent: options.Agents = None,
    agent_steps: Annotated[
        int | None,
        Option(
            help="Steps that an --agent runs in each market, over all its episodes.",
            show_default="200000",
        ),
    ] = None,
    episodes: Annotated[
        int | None, Option(min=2, help="Episodes of each market.", show_default="the preset's")
    ] = None,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same numbers.")] = 0,
    jobs: options.Jobs = None,
    trust: options.Trust = False,
    in_process: options.InProcess = False,
    charts: Annotated[bool, Option(help="Draw the figures in the terminal.")] = True,
    html: Annotated[Path | None, Option(help="Also write a page with the figures.")] = None,
    format: options.Format = "table",
) -> None:
    """Measure the claims of "Markets with Heterogeneous Agents", and try your agent there."""
    if html is not None:
        validate_page_path(html)
    with open_progress(in_process) as progress:
        reproduction = run_experiments(
            experiments or (),
            agent or (),
            agent_steps=agent_steps,
            episodes=episodes,
            seed=seed,
            jobs=jobs,
            isolation=select_isolation(trust, in_process),
            reporter=progress,
        )
    document = build_claims_document(reproduction.reports, reproduction.seed_hash, charts=charts)
    print_document(document, format)
    for failure in reproduction.failures:
        print_note(failure)
    if html is not None:
        reproduction.write_html(html)
        print_note(f"Wrote {html}.")
