"""Define `Repository`, the one interface to the database."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from arena.store.database import connect_database
from arena.store.recordings import RecordingReader
from arena.store.seasons import SeasonStore
from arena.store.server import ServerStore


class Repository(SeasonStore, ServerStore, RecordingReader):
    """An open database. Each method that writes is one transaction, or joins the open one.

    Its methods are grouped by table, in one base class for each module of this package.
    """


@contextmanager
def open_repository(path: Path | None, *, create: bool = False) -> Iterator[Repository]:
    """Open the database at `path`, with the arguments and errors of `connect_database`."""
    with connect_database(path, create=create) as database:
        yield Repository(database)
