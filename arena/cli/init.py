import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from arena.cli import options
from arena.cli.console import print_note
from arena.core.errors import InputError
lazy from arena.api.contests.scaffolding import create_contest
lazy from arena.config.spec import LOCAL_FILE, load_settings, parse_time
lazy from arena.core.validation import prefix_errors
lazy from arena.report.document import Document
lazy from arena.report.renderers import print_document


def init(
    directory: Annotated[Path, Argument(metavar="DIR", help="Where to put the contest.")],
    roster: Annotated[
        Path | None,
        Option(help="A class list, as CSV or a workbook, to copy in."),
    ] = None,
    deadline: Annotated[
        str | None,
        Option(metavar="TIME", help="Such as 2027-03-01T23:59:00+01:00."),
    ] = None,
    preset: Annotated[
        str | None,
        Option(help="Take the markets, agents and rules of this preset."),
    ] = None,
    format: options.Format = "table",
) -> None:
    """Write a contest's directory, ready to run. Existing files are kept."""
    with prefix_errors("--deadline"):
        time = None if deadline is None else parse_time(deadline)
    files, rule_differences = create_contest(directory, preset=preset, roster=roster, deadline=time)
    if has_new_files := any(file.is_written for file in files):
        for file in files:
            print_note(f"{'Wrote' if file.is_written else 'Kept '} {file.name:<22} {file.purpose}")
    if rule_differences:
        print_note(
            "The rules in final.toml differ from tournament.toml's, so the final will be refused: "
            f"{'; '.join(rule_differences)}."
        )
    if not has_new_files:
        raise InputError(
            f"{directory.resolve()} already holds a contest, which is left unchanged; "
            "delete a file, such as RULES.md, to have it written again"
        )
    commands = ["arena tournament    # practice", "arena seed final    # publish this hash"]
    if not any(file.name == "final.toml" for file in files):
        commands[1] = "sh update.sh        # set its tickers, and run it every night"
    if load_settings(directory / LOCAL_FILE).roster:
        commands.insert(0, "arena import PATH   # the course system's export; or: arena serve")
    if directory.resolve() != Path.cwd():
        commands.insert(0, f"cd {shlex.quote(str(directory))}")
    print_note("\n  ".join(["\nNext:\n", *commands]))
    records = [{"path": str(directory / file.name), "written": file.is_written} for file in files]
    print_document(Document(records=records), format)
