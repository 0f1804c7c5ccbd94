from typing import Annotated

from typer import Argument, Option

from arena.cli import options
lazy from arena.api.stored_runs.loading import load_scored_run
lazy from arena.report.renderers import print_document
lazy from arena.report.views.show import build_show_document


def show(
    agent: Annotated[str, Argument(metavar="AGENT", help="Its name in the standings.")],
    vs: Annotated[str | None, Option(help="Compare with this agent on the same episodes.")] = None,
    run: Annotated[
        str | None, Option(help="A run's number or name.", show_default="the latest")
    ] = None,
    mode: Annotated[
        str | None, Option(help="free-for-all or round-robin.", show_default="the official one")
    ] = None,
    market: Annotated[
        str | None, Option(help="The market to chart.", show_default="the agent's worst")
    ] = None,
    private: options.Private = False,
    db: options.Db = options.DEFAULT_DB,
    format: options.Format = "table",
) -> None:
    """Explain an agent's rank, with its results by market and its failures."""
    scored_run = load_scored_run(db, run, agent=agent)
    document = build_show_document(
        scored_run, agent, opponent=vs, mode=mode, market=market, private=private
    )
    print_document(document, format)
