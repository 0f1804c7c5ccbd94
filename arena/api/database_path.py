"""Select the database of a tournament file."""

from pathlib import Path

from arena.config.spec import FINAL_FILE, find_tournament_file, is_preset_file, load_settings
from arena.core.files import DATABASE_FILE_NAME
from arena.core.validation import prefix_errors
from arena.store.commitments import COMMITMENTS_FILE_NAME


def get_default_database_path(source: str | Path | None) -> Path:
    """Return the database for a tournament file or preset when the user names none.

    A final, a file with a roster, and any file in a contest's directory use the database in that
    directory. Everything else uses the one in the working directory.
    """
    if source is not None and not is_preset_file(path := find_tournament_file(source)):
        markers = (FINAL_FILE, COMMITMENTS_FILE_NAME, DATABASE_FILE_NAME)
        with prefix_errors(str(path)):
            if any((path.parent / name).is_file() for name in markers):
                return path.parent / DATABASE_FILE_NAME
            if (settings := load_settings(path)).final or settings.roster:
                return path.parent / DATABASE_FILE_NAME
    return Path(DATABASE_FILE_NAME)
