import sys
from contextlib import redirect_stdout
from typing import Annotated, Any

from typer import Argument, Exit, Option

from arena.cli import options
from arena.cli.console import print_note
from arena.cli.market_options import add_market_options
lazy from arena.api.research.sweep import run_sweep
lazy from arena.config.grid import parse_grid
lazy from arena.report.renderers import print_document
lazy from arena.report.views.sweep import build_sweep_document


@add_market_options
def sweep(
    agent: Annotated[
        str,
        Argument(
            metavar="AGENT", help="A file, a directory or a name. AGENT:k=2 fixes other parameters."
        ),
    ],
    param: Annotated[
        list[str],
        Option(
            metavar="NAME=VALUES",
            help="A list, as in window=5,10,20, or START:STOP:COUNT, as in eta=0.01:1:50. "
            "Add :log for equal ratios, and :int to round. Repeats.",
        ),
    ],
    prices: Annotated[
        list[str] | None,
        Option(
            metavar="FILE", help="A price file or a data set, instead of a tournament. Repeats."
        ),
    ] = None,
    tournament: Annotated[
        str | None,
        Option(
            metavar="FILE|PRESET",
            help="Whose markets and limits to use.",
            show_default="./tournament.toml, or else the preset default",
        ),
    ] = None,
    episodes: Annotated[
        int | None,
        Option(min=2, help="Episodes of each market.", show_default="the tournament's, up to 20"),
    ] = None,
    holdout: Annotated[
        float, Option(help="The last fraction of the dates or episodes, which selection ignores.")
    ] = 0.3,
    walk_forward: Annotated[
        bool, Option("--walk-forward", help="Also select again before each fold of held-out dates.")
    ] = False,
    folds: Annotated[
        int | None,
        Option(min=1, help="The folds of --walk-forward, which it implies.", show_default="5"),
    ] = None,
    seed: options.PublicSeed = 0,
    jobs: options.Jobs = None,
    html: options.Page = None,
    *,
    market_keys: dict[str, Any],
    trust: options.Trust = False,
    in_process: options.InProcess = False,
    format: options.Format = "table",
) -> None:
    """Try every combination of an agent's parameters, and test the best on held-out data."""
    with redirect_stdout(sys.stderr):  # Agents that run in this process may print.
        result = run_sweep(
            agent,
            parse_grid(param),
            prices=prices or None,
            tournament=tournament,
            episodes=episodes,
            holdout=holdout,
            walk_forward=walk_forward,
            folds=folds,
            seed=seed,
            jobs=jobs,
            html=html,
            trust=trust,
            in_process=in_process,
            progress=True,
            **{k: v for k, v in market_keys.items() if v is not False and v != []},
        ).result
    print_document(build_sweep_document(result), format)
    if html is not None:
        print_note(f"Wrote {html}.")
    if result.selected_index is None:
        raise Exit(1)
