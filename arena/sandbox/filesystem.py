"""Compute the paths that a submission may read, and manage its scratch directory."""

import itertools
import os
import site
import stat
import sys
import sysconfig
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from arena.sandbox.config import MAX_SCRATCH_BYTES, MAX_SCRATCH_FILES
from arena.sandbox.host import RESOURCE_ERRNOS

_SYSTEM_PATHS = """
    /lib /lib64 /usr/lib /usr/lib64 /usr/local/lib /etc/ld.so.cache /etc/localtime /etc/mime.types
    /usr/share/zoneinfo /dev/urandom /proc/cpuinfo /proc/meminfo /sys/devices/system/cpu
"""


class FilesystemPolicy(NamedTuple):
    """The paths that a sandboxed process may read, and the directories that it may only list."""

    readable: tuple[str, ...] = ()
    listable: tuple[str, ...] = ()


def compute_filesystem_policy(hidden: Iterable[Path]) -> FilesystemPolicy:
    """Allow Python, its packages and the system libraries, except `hidden` and the user's files.

    Landlock has no deny rules, so the ancestors of a hidden path are allowed child by child.
    """
    package_directories = find_package_directories("arena", "arena_agents").values()
    python_paths = _resolve_paths([*list_import_directories(), *package_directories])
    library_paths = _list_library_paths()
    other_site_directories = [  # The packages of another Python may contain the same data sets.
        directory
        for library_path in library_paths
        for directory in library_path.glob("python*/*-packages")
        if directory.resolve() not in python_paths
    ]
    denied = _resolve_paths([*hidden, *find_package_directories("arena_tournaments").values()])
    journals = [f"{path}-{suffix}" for path in denied for suffix in ("wal", "shm", "journal")]
    user_paths: list[str | Path] = [Path.cwd(), tempfile.gettempdir(), _get_home_directory()]
    private_paths = _resolve_paths([*other_site_directories, *journals, *user_paths])
    denied |= private_paths - python_paths - library_paths
    denied_ancestors = {directory for path in denied for directory in path.parents}
    readable, listable = set(), set()
    pending = list(python_paths | library_paths)
    while pending:
        path = pending.pop()
        if path in denied_ancestors:
            with suppress(OSError):
                pending += [child for child in path.iterdir() if not child.is_symlink()]
            if path in python_paths:
                listable.add(str(path))
        elif path not in denied:
            readable.add(str(path))
    return FilesystemPolicy(tuple(sorted(readable)), tuple(sorted(listable)))


def find_package_directories(*packages: str) -> dict[str, Path]:
    """Return the directory of each of `packages` that is installed, without importing it."""
    specs = filter(None, map(find_spec, packages))
    return {spec.name: Path(spec.origin).parent for spec in specs if spec.origin}


def list_import_directories() -> list[Path]:
    """Return the entries of `sys.path` that hold installed packages, not the user's own files."""
    stdlib = _resolve_paths([sysconfig.get_path("stdlib"), Path(os.__file__).parent])
    standard = stdlib | {directory / "lib-dynload" for directory in stdlib}
    standard |= _resolve_paths([*site.getsitepackages(), site.getusersitepackages()])
    standard |= _resolve_paths([sysconfig.get_config_var("DESTSHARED")])
    user_directories = {Path.cwd(), *Path.cwd().parents, *_resolve_paths([_get_home_directory()])}
    return [
        directory
        for directory in dict.fromkeys(Path(os.path.realpath(entry)) for entry in sys.path)
        if directory in standard
        or (directory not in user_directories and any(directory.glob("*.dist-info")))
    ]


def is_scratch_over_limit(scratch_directory: Path, deleted_bytes: int = 0) -> bool:
    """Return whether a scratch directory exceeds its limits, or cannot be measured."""
    pending, file_count, total_bytes = [str(scratch_directory)], 0, deleted_bytes
    while pending:
        try:
            with os.scandir(pending.pop()) as entries:
                for entry in entries:
                    with suppress(FileNotFoundError):
                        status = entry.stat(follow_symlinks=False)
                        file_count += not stat.S_ISLNK(status.st_mode)
                        total_bytes += status.st_size * stat.S_ISREG(status.st_mode)
                        if stat.S_ISDIR(status.st_mode):
                            pending.append(entry.path)
                    if file_count > MAX_SCRATCH_FILES:
                        return True
        except FileNotFoundError, NotADirectoryError:
            continue
        except OSError as error:
            if error.errno in RESOURCE_ERRNOS:
                raise
            return True
    return total_bytes > MAX_SCRATCH_BYTES


def reset_scratch_directory(scratch_directory: Path, source_directory: Path) -> None:
    """Empty a scratch directory, and link the submission's data files into it."""
    _empty_directory(scratch_directory)
    for path in source_directory.iterdir():
        if path.suffix != ".py":
            (scratch_directory / path.name).symlink_to(path)
    os.utime(scratch_directory, (0, 0))


def is_scratch_modified(scratch_directory: Path) -> bool:
    """Return whether a sandboxed process may have created a file since the last reset.

    That sets the directory's modification time, which the process cannot set back.
    """
    with suppress(OSError):
        return scratch_directory.stat().st_mtime_ns != 0
    return True


def remove_directory(directory: Path) -> None:
    """Remove a tree as far as possible, whatever its depth and permissions."""
    with suppress(OSError):
        _empty_directory(directory)
        directory.rmdir()


def _empty_directory(directory: Path) -> None:
    # Subdirectories are moved to the top level, so that no path exceeds PATH_MAX.
    unused_paths = (directory / f".{os.urandom(8).hex()}" for _ in itertools.count())
    while paths := list(directory.iterdir()):
        for path in paths:
            if not _unlock_directory(path):
                path.unlink()
                continue
            for child in path.iterdir():
                if _unlock_directory(child):
                    child.rename(next(unused_paths))
                else:
                    child.unlink()
            path.rmdir()


def _unlock_directory(path: Path) -> bool:
    """Make `path` writable if it is a directory, and return whether it is one."""
    if is_directory := stat.S_ISDIR(path.lstat().st_mode):
        path.chmod(0o700)
    return is_directory


def _list_library_paths() -> set[Path]:
    prefixes = [Path(sys.prefix, "lib"), Path(sys.base_prefix, "lib")]
    time_zones = (sysconfig.get_config_var("TZPATH") or "").split(os.pathsep)
    linker_paths = _resolve_paths(os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep))
    return _resolve_paths([*_SYSTEM_PATHS.split(), *prefixes, *time_zones]) | {
        directory for directory in linker_paths if directory.name in ("lib", "lib64")
    }


def _get_home_directory() -> str:
    return os.path.expanduser("~")  # noqa: PTH111 (Path.home raises for a user without a name)


def _resolve_paths(paths: Iterable[str | Path | None]) -> set[Path]:
    return {Path(os.path.realpath(path)) for path in paths if path}
