from arena.cli import options
lazy from arena.api.stored_runs.loading import load_results
lazy from arena.report.renderers import print_document
lazy from arena.report.views.export import build_export_document


def export(
    run: options.Run = None,
    db: options.Db = options.DEFAULT_DB,
    format: options.Format = "csv",
) -> None:
    """Print a row for each market, episode and agent."""
    print_document(build_export_document(load_results(db, run)), format)
