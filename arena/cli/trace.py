import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from arena.cli import options
from arena.cli.console import open_progress, print_note
from arena.core.errors import Failure, InputError
lazy from arena.api.research.trace import run_trace
lazy from arena.api.research.trace_requests import TraceOptions
lazy from arena.report.renderers import print_document
lazy from arena.report.views.trace import build_trace_document


def trace(
    agent: Annotated[
        str,
        Argument(
            metavar="AGENT", help="A file, for a practice episode, or a name in a stored run."
        ),
    ],
    market: Annotated[str | None, Option(help="Its name.", show_default="the first")] = None,
    episode: Annotated[int, Option(min=0, help="The episode's index.")] = 0,
    steps: Annotated[
        str, Option(metavar="START:STOP", help="Only these steps.", show_default="all")
    ] = ":",
    vs: Annotated[
        str | None, Option(help="The opponent to show beside it.", show_default="the wealthiest")
    ] = None,
    mode: Annotated[
        str, Option(help="free-for-all, or round-robin for a group of it and --vs.")
    ] = "free-for-all",
    html: Annotated[Path | None, Option(help="Write a page that steps through it.")] = None,
    run: Annotated[
        str | None, Option(help="A run's number or name.", show_default="for a name, the latest")
    ] = None,
    private: Annotated[
        bool, Option("--private", help="Allow a secret seed. The output is not for contestants.")
    ] = False,
    tournament: Annotated[
        str | None,
        Option(metavar="FILE|PRESET", help="For practice, as in check."),
    ] = None,
    seed: Annotated[
        int | None, Option(min=0, help="For practice, as in check.", show_default="0")
    ] = None,
    against: Annotated[
        list[str] | None,
        Option(metavar="AGENT", help="For practice, as in check."),
    ] = None,
    edge_case: Annotated[str | None, Option(help="For practice, an edge case of check.")] = None,
    trust: options.Trust = False,
    in_process: Annotated[
        bool,
        Option("--in-process", help="Run AGENT unprotected here, and debug it where it fails."),
    ] = False,
    db: options.Db = options.DEFAULT_DB,
    format: options.Format = "table",
) -> None:
    """Show one episode step by step: weights, trades, costs, share and printed output."""
    trace_options = TraceOptions(
        market=market,
        episode=episode,
        run=run,
        db=db,
        private=private,
        tournament=tournament,
        seed=seed,
        against=against or (),
        edge_case=edge_case,
        vs=vs,
        mode=mode,
        steps=_parse_steps(steps),
        html=html,
        trust=trust,
        in_process=in_process,
    )
    with open_progress(in_process) as progress:
        on_failure = _announce_debugger if in_process else None
        result = run_trace(agent, trace_options, progress, on_failure)
    print_document(build_trace_document(result), format)
    if html is not None:
        print_note(f"Wrote {html}")


def _parse_steps(text: str) -> slice:
    if not (match := re.fullmatch(r"([0-9]{0,12}):([0-9]{0,12})", text)):
        raise InputError(f"--steps must be START:STOP, as in 280:300, 280: or :20, got '{text}'")
    return slice(*(int(bound) if bound else None for bound in match.groups()))


def _announce_debugger(failure: Failure) -> None:
    print_note(f"{failure}\nStopped at the failure. `p NAME` prints a variable, and `c` continues.")
