from arena.cli import options
lazy from arena.api.stored_runs.loading import list_runs
lazy from arena.report.renderers import print_document
lazy from arena.report.views.listings import build_runs_document


def runs(db: options.Db = options.DEFAULT_DB, format: options.Format = "table") -> None:
    """List the stored runs."""
    print_document(build_runs_document(list_runs(db)), format)
