import sys
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated
lazy from concurrent.futures import ThreadPoolExecutor

from typer import Argument, Exit, Option, confirm

from arena.cli import options
from arena.cli.console import print_note
from arena.core.errors import InputError
lazy from arena.api.research.check import (
    check_submissions,
    is_entry_directory,
    load_check_spec,
    read_entries,
    read_entry,
)
lazy from arena.api.sandboxing import select_isolation
lazy from arena.checks.diagnostics import Diagnostic
lazy from arena.checks.result import CheckResult
lazy from arena.report.renderers import print_document
lazy from arena.report.renderers.progress import ConsoleProgress
lazy from arena.report.views.check import build_check_document, build_directory_document
lazy from arena.report.views.trace_command import format_trace_command
lazy from arena.sandbox.selftest import get_isolation_error

_MAX_SECONDS = 3_600


def check(
    file: Annotated[
        str,
        Argument(
            metavar="FILE",
            help="A .py file, a directory with agent.py, or a directory of entries. "
            "FILE:k=2 sets parameters.",
        ),
    ],
    tournament: Annotated[
        str | None,
        Option(
            metavar="FILE|PRESET",
            help="Whose markets, limits and built-ins to use.",
            show_default="./tournament.toml, or else the preset default",
        ),
    ] = None,
    against: Annotated[
        list[str] | None,
        Option(
            metavar="AGENT",
            help="A built-in to compare with. Repeats.",
            show_default="the tournament's",
        ),
    ] = None,
    episodes: Annotated[
        int | None,
        Option(min=1, help="Episodes of each market.", show_default="1 to 20, by their length"),
    ] = None,
    seconds: Annotated[
        float, Option(help="Stop an entry after about this long, and give it no score.")
    ] = 60.0,
    seed: options.PublicSeed = 0,
    trust: options.Trust = False,
    in_process: options.InProcess = False,
    format: options.Format = "table",
) -> None:
    """Test a submission under the organizer's rules."""
    if not 0 < seconds <= _MAX_SECONDS:
        raise InputError(f"--seconds must be above 0 and at most {_MAX_SECONDS}, got {seconds:g}")
    isolation = select_isolation(trust, in_process)
    with ThreadPoolExecutor(1) as executor:
        # The self-test runs while the engine is imported. Its result is cached.
        executor.submit(get_isolation_error, isolation)
        spec = load_check_spec(tournament, episodes)
    reporter = ConsoleProgress(live=not in_process)
    is_directory = is_entry_directory(Path(file), spec)
    entrants = read_entries(Path(file), reporter) if is_directory else [read_entry(file)]
    with redirect_stdout(sys.stderr):
        is_terminal = sys.stdin.isatty() and sys.stderr.isatty()
        if is_terminal and isolation == "confined" and get_isolation_error(isolation):
            print_note("This machine has no sandbox, so a submission could access your files.")
            if confirm("Do you trust its code, and want to run it anyway?", err=True):
                isolation = "in-process" if sys.platform == "win32" else "trusted"
                reporter = ConsoleProgress(live=isolation != "in-process")
        results = check_submissions(
            entrants,
            spec,
            isolation,
            against=against or (),
            seconds=seconds,
            seed=seed,
            reporter=reporter,
        )
    for entrant, result in zip(entrants, results, strict=True):
        source = entrant.factory.submission
        format_command = partial(
            format_trace_command,
            str(source.origin) if is_directory and source else file,
            tournament=tournament,
            seed=seed,
            against=against,
            trust=isolation == "trusted",
            in_process=isolation == "in-process",
        )
        result.diagnostics = list(_add_trace_commands(result, format_command))
    document = (
        build_directory_document(file, results)
        if is_directory
        else build_check_document(results[0])
    )
    print_document(document, format)
    if not all(result.has_passed for result in results):
        raise Exit(1)


def _add_trace_commands(
    result: CheckResult, format_command: Callable[..., str]
) -> Iterator[Diagnostic]:
    for diagnostic in result.diagnostics:
        command = ""
        if diagnostic.episode is not None:
            market, index, edge_case = diagnostic.episode
            command = format_command(market=market, episode=index, edge_case=edge_case)
        elif diagnostic.traceback:  # The import failed.
            command = format_command()
        yield replace(diagnostic, trace_command=command)
