"""Load the files of a served contest, and load them again when they change."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from arena.api.contests.contest import open_contest
from arena.config.spec import FINAL_FILE, TournamentSpec, load_settings, load_spec
from arena.core.errors import InputError
from arena.engine.entrants import create_listed_entrants
from arena.sandbox.config import Isolation
from arena.store.commitments import COMMITMENTS_FILE_NAME, load_commitments

type FileStamp = tuple[int, int, int] | None
"""The inode, size and modification time of a file, or None if it is missing."""

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ServiceConfig:
    """The options of `arena serve`. `install_source` is an argument for `pip install`."""

    file: Path
    database_path: Path
    isolation: Isolation = "confined"
    install_source: str | None = None


class ServedFiles:
    """The last valid state of a contest's tournament file, roster, commitments and prices.

    Attributes:
        entrants: Those of the file's `[[agents]]`.
        key: A value that differs for each state of the files.

    Raises:
        InputError: If one of them is invalid at construction, or the tournament is a final.
    """

    def __init__(self, config: ServiceConfig) -> None:
        self._config = config
        self._stamps: dict[Path, FileStamp] = {}
        self._load_files()

    def reload_files(self) -> bool:
        """Load the files if one has changed, and return whether that succeeded."""
        stamps = {path: _get_stamp(path) for path in self._stamps}
        if stamps == self._stamps:
            return False
        self._stamps = stamps  # Taken before reading, so that a write in progress is seen again.
        try:
            self._load_files()
        except InputError as error:
            _logger.warning("The previous settings stay in effect: %s", error)
            return False
        except Exception:
            self._stamps = dict.fromkeys(stamps)
            raise
        return True

    def _load_files(self) -> None:
        spec = load_spec(self._config.file)
        commitments = load_commitments(spec.contest_directory)
        _reject_final(spec, spec.settings.name in commitments)
        entrants = create_listed_entrants(spec)
        with open_contest(spec, self._config.database_path):
            self.spec, self.commitments, self.entrants = spec, commitments, entrants
        paths = [*spec.input_paths, spec.contest_directory / COMMITMENTS_FILE_NAME]
        self._stamps = {p: self._stamps.get(p, _get_stamp(p)) for p in paths}
        self.key = repr(self._stamps)


def _get_stamp(path: Path) -> FileStamp:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _reject_final(spec: TournamentSpec, is_seed_committed: bool) -> None:
    """Scores and logs disclose a little of their episodes, which must never be the final's."""
    name, final_name = spec.settings.name, None
    if spec.settings.final:
        raise InputError(
            f"{spec.label} is a final, whose results must stay secret; serve the practice "
            f"tournament, and run `arena tournament {spec.label}` after the deadline"
        )
    with suppress(InputError):
        final_name = load_settings(spec.contest_directory / FINAL_FILE).name
    if is_seed_committed or name == final_name:
        raise InputError(
            f"{spec.label} would run on the seed '{name}', which is reserved for a final; give the "
            "practice tournament another name"
        )
