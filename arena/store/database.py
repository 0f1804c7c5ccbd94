"""Open, migrate and lock a database that other processes may be using."""

import logging
import os
import sqlite3
import stat
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import quote

from sqlite_utils import Database

from arena.core.errors import ArenaError, HostError, InputError
from arena.store.schema import APPLICATION_ID, FORMAT, apply_migrations

LOCK_TIMEOUT_SECONDS = 120

_logger = logging.getLogger(__name__)


@contextmanager
def connect_database(path: Path | None, *, create: bool = False) -> Iterator[Database]:
    """Open a database and migrate it to the current format.

    Args:
        path: The file, or None for an empty database in memory.
        create: Whether to initialize a file that is missing or empty.

    Raises:
        InputError: If the file is missing, is not Arena's, or has a newer format.
        HostError: If the disk is full or fails, or the lock is not released in time.
    """
    if path is not None:
        _ensure_file(path, create)
    uri = ":memory:" if path is None else _build_uri(path)
    try:
        with closing(sqlite3.connect(uri, timeout=LOCK_TIMEOUT_SECONDS, uri=True)) as connection:
            database = Database(connection, execute_plugins=False)
            format_version = _read_format_version(database, path, create)
            if path is not None and not format_version:
                _restrict_permissions(path)
            if format_version < FORMAT:
                _logger.debug("Migrating %s from format %d to %d", uri, format_version, FORMAT)
                if format_version and path is not None and not _is_writable(path):
                    database = _copy_to_memory(connection)
                _enable_wal(database)
                with open_write_transaction(database):
                    apply_migrations(database)
                if database.conn is not connection:
                    database.execute("pragma query_only = on")
            database.execute("pragma foreign_keys = on")
            with closing(database.conn):
                yield database
    except sqlite3.DatabaseError as error:
        raise _convert_error(error, path) from error


@contextmanager
def open_write_transaction(database: Database, *, durable: bool = False) -> Iterator[None]:
    """Open a transaction that takes the write lock first, or join the one that is open.

    SQLite does not wait for the lock in a transaction that has already read.

    Args:
        database: The open database.
        durable: Whether the commit waits for the disk. Otherwise a power failure can undo it.
    """
    if database.conn.in_transaction:
        yield
        return
    database.execute(f"pragma synchronous = {'full' if durable else 'normal'}")
    database.execute("begin immediate")
    with database.conn:
        yield


@contextmanager
def translate_corruption_errors() -> Iterator[None]:
    """Convert the exceptions that a damaged or edited row causes to an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except (ValueError, TypeError, LookupError) as error:
        raise InputError(
            f"the database is damaged, or was edited ({type(error).__name__}: {error}); "
            "restore a copy, or give another --db"
        ) from error


def _ensure_file(path: Path, create: bool) -> None:
    try:
        if path.is_dir():
            raise InputError(f"{path} is a directory, not a database")
        if path.is_file():
            return
        if path.exists():
            raise InputError(f"{path} is not a database; give another --db")
        if not create:
            raise InputError(f"there is no database {path}: run `arena tournament`, or give --db")
        path.touch(mode=0o600)
    except OSError as error:
        raise InputError(f"cannot create the database {path}: {error.strerror}") from None


def _restrict_permissions(path: Path) -> None:
    """Make a new database private before it holds a seed. SQLite gives its WAL the same mode."""
    real_path = os.path.realpath(path)
    for file in (Path(real_path + suffix) for suffix in ("", "-wal", "-shm")):
        try:
            if (mode := stat.S_IMODE(file.stat().st_mode)) & 0o077:
                file.chmod(mode & 0o700)
        except FileNotFoundError:
            continue
        except OSError as error:
            raise InputError(
                f"cannot make {path} private ({error.strerror}), and it would hold secret seeds; "
                "give another --db"
            ) from None


def _is_writable(path: Path) -> bool:
    real_path = Path(os.path.realpath(path))
    return os.access(real_path, os.W_OK) and os.access(real_path.parent, os.W_OK)


def _copy_to_memory(connection: sqlite3.Connection) -> Database:
    """Copy a read-only database, so that the copy can be migrated."""
    copy = sqlite3.connect(":memory:")
    connection.backup(copy)
    return Database(copy, execute_plugins=False)


def _build_uri(path: Path) -> str:
    """Return a URI, so that SQLite gives no special meaning to a file name such as ":memory:"."""
    real_path = Path(os.path.realpath(path))
    # In WAL mode even a reader creates files in the directory. If none exist, there is no writer.
    is_immutable = not (os.access(real_path.parent, os.W_OK) or Path(f"{real_path}-wal").exists())
    return f"file:{quote(os.fsencode(real_path))}{'?mode=ro&immutable=1' if is_immutable else ''}"


def _read_format_version(database: Database, path: Path | None, create: bool) -> int:
    application_id, version, object_count = database.execute(
        "select application_id, user_version, (select count(*) from sqlite_master)"
        " from pragma_application_id, pragma_user_version"
    ).fetchone()
    if application_id != APPLICATION_ID and (application_id or version or object_count):
        raise InputError(f"{path} is a SQLite database, but not Arena's; give another --db")
    if version > FORMAT:
        raise InputError(
            f"{path} was written by a newer Arena (format {version}, and this one reads up to "
            f"{FORMAT}); upgrade Arena to open it"
        )
    # SQLite treats any file of one byte as an empty database.
    if not version and path is not None and path.stat().st_size == 1:
        raise InputError(f"{path} is not a database; give another --db")
    if not version and not create:
        raise InputError(f"{path} holds no runs yet: run `arena tournament` first")
    return int(version)


def _enable_wal(database: Database) -> None:
    # SQLite does not wait for the lock here, and two processes can create one database together.
    deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
    while True:
        try:
            return database.enable_wal()
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)


def _convert_error(error: sqlite3.DatabaseError, path: Path | None) -> ArenaError:
    match getattr(error, "sqlite_errorcode", 0) & 0xFF:
        case sqlite3.SQLITE_NOTADB:
            return InputError(f"{path} is not a database; give another --db")
        case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
            return HostError(
                f"cannot write to {path}: {error}. What was stored is safe; "
                "free some disk space and run the same command to resume"
            )
        case sqlite3.SQLITE_BUSY:
            return HostError(f"another process has locked {path}; run the same command again")
        case _:
            return InputError(f"cannot use the database {path}: {error}")
