from typing import Annotated, Any

from typer import Argument, Option

from arena.cli import options
from arena.cli.console import open_progress, print_note
from arena.cli.market_options import add_market_options
lazy from arena.api.research.replay import run_replay
lazy from arena.api.sandboxing import select_isolation
lazy from arena.report.renderers import print_document
lazy from arena.report.renderers.console import create_console
lazy from arena.report.views.replay import build_replay_document, format_failure_details


@add_market_options
def replay(
    prices: Annotated[
        list[str],
        Argument(metavar="PRICES...", help="One or more files, or a data set such as ecb."),
    ],
    agent: options.Agents = None,
    seed: Annotated[str, Option(help="A number, or the name of a secret seed in --db.")] = "0",
    episodes: Annotated[
        int | None,
        Option(min=1, help="The number of seeds for a randomised learner.", show_default="51"),
    ] = None,
    html: options.Page = None,
    *,
    market_keys: dict[str, Any],
    trust: options.Trust = False,
    in_process: options.InProcess = False,
    db: options.Db = options.DEFAULT_DB,
    format: options.Format = "table",
) -> None:
    """Run learners over one price history, and compare them with the best asset."""
    with open_progress(in_process) as progress:
        result = run_replay(
            prices,
            market_keys,
            agents=agent or (),
            seed=seed,
            seed_count=episodes,
            db_path=db,
            page_path=html,
            isolation=select_isolation(trust, in_process),
            reporter=progress,
        )
    for text in format_failure_details(result):
        print_note(text)
    print_document(build_replay_document(result, create_console().width), format)
    if html is not None:
        print_note(f"Wrote {html}.")
