"""The arguments and options that several commands share."""

from collections.abc import Callable, Sequence
from inspect import Parameter, Signature
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from arena.core.files import DATABASE_FILE_NAME

DEFAULT_DB = Path(DATABASE_FILE_NAME)

Db = Annotated[Path, Option("--db", envvar="ARENA_DB", help="The database.")]
ContestDb = Annotated[
    Path | None,
    Option(
        "--db",
        envvar="ARENA_DB",
        help="The database.",
        show_default="arena.db, in the contest's directory or else here",
    ),
]
ContestFile = Annotated[
    str | None,
    Option(
        "--tournament",
        metavar="FILE",
        help="The tournament file that names the roster.",
        show_default="./tournament.toml",
    ),
]
FormatName = Literal["table", "json", "csv", "markdown", "latex"]
Format = Annotated[FormatName, Option("--format", help="The output format.")]
Run = Annotated[
    str | None, Argument(help="A run's number or name.", show_default="the latest", metavar="[RUN]")
]
Agents = Annotated[
    list[str] | None,
    Option(
        "--agent",
        help="A file, a directory, a name, or a name with values, such as eg:eta=0.1. Repeats.",
    ),
]
RankBy = Annotated[
    Literal["score", "survival", "regret", "regret-score", "sharpe"] | None,
    Option(help="The metric to rank by.", show_default="the tournament's rank_by"),
]
Details = Annotated[
    bool, Option("--details", help="Add each mode's table, intervals, grids and market settings.")
]
Private = Annotated[bool, Option("--private", help="Add copy flags, which are not for publishing.")]
Threshold = Annotated[
    float | None,
    Option(help="Re-score every market with this threshold.", show_default="each market's own"),
]
PublicSeed = Annotated[int, Option(min=0, help="Another number gives other episodes.")]
Page = Annotated[Path | None, Option(metavar="FILE", help="Also write a self-contained page.")]
Jobs = Annotated[int | None, Option(min=1, help="Cores to use.", show_default="all")]
Scheduler = Annotated[str | None, Option(help="A Dask scheduler to run on, as tcp://HOST:PORT.")]
Trust = Annotated[
    bool, Option("--trust", help="Run submissions with limits, but without the sandbox.")
]
InProcess = Annotated[
    bool, Option("--in-process", help="Run submissions unprotected in this process, to debug them.")
]


def set_parameters(command: Callable[..., None], parameters: Sequence[Parameter]) -> None:
    """Replace the signature and the annotations from which Typer builds `command`."""
    annotations = {parameter.name: parameter.annotation for parameter in parameters}
    command.__annotate__ = lambda _format, /: annotations
    vars(command)["__signature__"] = Signature(parameters)
