"""Write files and zip archives, and name the default database."""

import io
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
lazy import secrets
lazy import zipfile

from arena.core.errors import InputError

DATABASE_FILE_NAME = "arena.db"


@contextmanager
def translate_write_errors(path: Path | None = None) -> Iterator[None]:
    """Convert an `OSError` in the block to an `InputError` that names `path`, or else its file."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path or error.filename}: {error.strerror}") from None


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary file that replaces `path`, keeping its mode, if the block succeeds.

    Raises:
        InputError: The file cannot be written. `path` is then unchanged.
    """
    with translate_write_errors(path):
        target = Path(os.path.realpath(path))
        temporary_path = target.with_name(f".arena-{secrets.token_hex(6)}.tmp")
        temporary_path.touch()
        try:
            yield temporary_path
            if target.exists():
                temporary_path.chmod(target.stat().st_mode)
            temporary_path.replace(target)
        finally:
            temporary_path.unlink(missing_ok=True)


def write_new_file(path: Path, content: bytes) -> bool:
    """Create `path` and its directories. Return False, and write nothing, if it exists.

    Raises:
        InputError: The file cannot be written.
    """
    with translate_write_errors(path):
        if path.exists(follow_symlinks=False):
            return False
        if not path.parent.exists():
            path.parent.mkdir(parents=True)
        with path.open("xb") as file:
            file.write(content)
    return True


def create_zip_archive(files: Mapping[str, str | bytes]) -> bytes:
    """Return a compressed archive of `files`, which maps each member's path to its content."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()
