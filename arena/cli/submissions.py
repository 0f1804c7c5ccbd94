import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from inspect import signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option, Typer

from arena.cli import options
from arena.core.errors import InputError
lazy from arena.api.contests.contest import Contest, open_contest
lazy from arena.api.contests.versions import diff_versions, export_versions
lazy from arena.api.sandboxing import select_isolation
lazy from arena.report.document import TEXT, Document, Preformatted, Table, Verbatim
lazy from arena.report.renderers import print_document
lazy from arena.report.renderers.progress import ConsoleProgress
lazy from arena.report.views import participants as views

submissions = Typer()

# Typer evaluates the annotations of a command. These aliases keep `arena --help` from importing.
type _Contest = Contest
type _Document = Document

_Id = Annotated[str, Argument(metavar="ID", help="An id or alias.")]
_Reason = Annotated[str, Option(help="Why, for the record.")]
_Run = Annotated[
    str | None,
    Option(help="Take the version that this run scored.", show_default="the one that counts"),
]
_Format = Annotated[
    options.FormatName | None, Option("--format", help="The output format.", show_default="table")
]


@submissions.callback(invoke_without_command=True)
def list_entries(
    context: Context,
    tournament: options.ContestFile = None,
    db: options.ContestDb = None,
    format: _Format = None,
) -> None:
    """List the version that counts for each participant, and settle disputes."""
    context.obj = tournament, db, format
    if context.invoked_subcommand is None:
        with open_contest(tournament, db) as contest:
            print_document(views.build_entries_document(contest.list_entries()), format or "table")


def _register_command(name: str) -> Callable[[Callable[..., Document]], None]:
    """Register a function of the open `Contest` and its own options that returns a `Document`.

    It also accepts the options of `list_entries`, so those may come before or after `name`.
    """

    def register_function(function: Callable[..., Document]) -> None:
        def run_command(
            context: Context,
            tournament: str | None,
            db: Path | None,
            format: str | None,
            **arguments: Any,
        ) -> None:
            group_tournament, group_db, group_format = context.obj
            if (
                source := context.get_parameter_source("db")
            ) is None or source.name != "COMMANDLINE":
                db = group_db  # A --db before `name` has precedence over ARENA_DB.
            with (
                redirect_stdout(sys.stderr),
                open_contest(tournament or group_tournament, db) as contest,
            ):
                document = function(contest, **arguments)
            print_document(document, format or group_format or "table")

        context_parameter, *shared_parameters = signature(list_entries).parameters.values()
        _, *parameters = signature(function).parameters.values()
        options.set_parameters(run_command, [context_parameter, *parameters, *shared_parameters])
        submissions.command(name, help=function.__doc__)(run_command)

    return register_function


@_register_command("show")
def show_versions(contest: _Contest, participant: _Id) -> _Document:
    """List a participant's versions, with the log of each rejected one."""
    return views.build_versions_document(contest.get_entry(participant))


@_register_command("export")
def export_sources(
    contest: _Contest,
    participant: Annotated[
        str | None, Argument(metavar="[ID[:VERSION]]", help="Whose.", show_default="everyone's")
    ] = None,
    run: _Run = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="A new directory.", show_default="under ./exported"),
    ] = None,
) -> _Document:
    """Write the exact files of a version."""
    records = [
        {"id": version.participant_id, "version": version.number, "path": str(directory)}
        for version, directory in export_versions(contest, participant, run, output)
    ]
    if not records:
        raise InputError("there is no version to export")
    return Document(blocks=[Table.from_records(records)], records=records)


@_register_command("diff")
def diff_sources(
    contest: _Contest,
    first: Annotated[str, Argument(metavar="ID[:VERSION]")],
    second: Annotated[
        str | None, Argument(metavar="[ID[:VERSION]]", show_default="the version before the first")
    ] = None,
    run: _Run = None,
) -> _Document:
    """Compare two versions, of one participant or of two."""
    text = diff_versions(contest, first, second, run)
    blocks = [Verbatim(text or "No line differs.\n"), Preformatted(text, media=TEXT)]
    return Document.from_record({"first": first, "second": second, "diff": text}, blocks)


@_register_command("select")
def select_version(
    contest: _Contest,
    participant: _Id,
    version: Annotated[
        str, Argument(metavar="VERSION", help="A number, or `auto` to withdraw the selection.")
    ],
    reason: _Reason = "",
) -> _Document:
    """Make a valid version count, even a late one."""
    if version != "auto" and not (version.isdecimal() and len(version) < 10):
        raise InputError(f"VERSION must be a number or auto, got {version!r}")
    number = None if version == "auto" else int(version)
    entry = contest.select_version(participant, number, "organizer", reason or None)
    return views.build_entries_document([entry])


@_register_command("disqualify")
def disqualify_participant(
    contest: _Contest,
    participant: _Id,
    reason: _Reason,
    undo: Annotated[bool, Option("--undo", help="Reinstate the participant.")] = False,
) -> _Document:
    """Exclude a participant from later runs, and give them 0 points."""
    entry = contest.record_decision("reinstate" if undo else "disqualify", participant, reason)
    return views.build_entries_document([entry])


@_register_command("excuse")
def excuse_lateness(contest: _Contest, participant: _Id, reason: _Reason) -> _Document:
    """Grant an extension: the participant's late versions count, without a penalty."""
    entry = contest.record_decision("excuse", participant, reason)
    return views.build_entries_document([entry])


@_register_command("recheck")
def recheck_versions(contest: _Contest, trust: options.Trust = False) -> _Document:
    """Validate the rejected versions again, as after allowing a package or raising a limit."""
    versions = [v for e in contest.list_entries() for v in e.versions if v.status != "valid"]
    isolation = select_isolation(trust, in_process=False)
    for version in contest.validate_versions(versions, isolation, ConsoleProgress()):
        if version.status == "valid":
            contest.record_action("recheck", version.participant_id, version.number)
    return views.build_entries_document(contest.list_entries())


@_register_command("actions")
def list_actions(contest: _Contest) -> _Document:
    """List the recorded actions of the organizer and the authors."""
    return views.build_actions_document(contest.repository.list_actions())
