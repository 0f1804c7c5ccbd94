"""Split the export of a course system into one item for each student."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

lazy import yaml

from arena.core.errors import InputError
from arena.core.file_tree import (
    FileEntry,
    FileTree,
    decode_name,
    get_file_entry,
    list_archive_tree,
    list_directory_tree,
)
from arena.core.validation import prefix_errors
from arena.participants.rules import Entry

Layout = Literal["Canvas", "Moodle", "Gradescope", "GitHub Classroom", "id"]

MAX_EXPORT_FILES = 200_000

_GRADESCOPE_METADATA = "submission_metadata.yml"
# Each prefix is matched first and lazily, because the student chooses the rest of the name.
_CANVAS_PATH = re.compile(
    r"(?P<label>(?P<name>[^/]*?)_(?:(?P<late>LATE|late)_)?(?P<id>\d+))_"
    r"(?:(?P<file_id>\d+)_|(?=(?:text|link)\.html$))(?P<path>.+)"
)
_MOODLE_PATH = re.compile(
    r"(?P<label>(?P<name>[^/]*?)_(?P<id>\d+))_assignsubmission_[a-z]+(?:_?/|_)(?P<path>.+)"
)
_CANVAS_COPY_SUFFIX = re.compile(r"(?:-\d{1,2})+(?=\.\w+$)")
_MAX_SEARCHED_BYTES = 10**6


@dataclass
class ExportItem:
    """What an export holds for one student.

    Attributes:
        label: Its name in the export.
        keys: The values that can identify the student in an id column of the roster.
        name: The student's name, if the export gives it.
        received_at: The time of submission, if the export gives it.
    """

    label: str
    keys: tuple[str, ...]
    name: str = ""
    files: dict[str, FileEntry] = field(default_factory=dict)
    received_at: datetime | None = None
    is_marked_late: bool = False


@dataclass(frozen=True)
class ImportResult:
    """What an import stored.

    Attributes:
        entries: The state of every participant afterwards.
        is_new: By id, whether a participant's item was stored as a new version.
        unmatched: The label of each item that matches no participant, with the reason.
    """

    layout: Layout
    entries: list[Entry]
    is_new: dict[str, bool]
    unmatched: list[tuple[str, str]]
    notes: list[str]


def read_export(path: Path, is_known: Callable[[str], bool]) -> tuple[Layout, list[ExportItem]]:
    """Detect the layout of a zip archive or directory, and list its items without reading them.

    Args:
        path: The export, or a single file or directory that is named after a participant.
        is_known: Whether a text identifies a participant.

    Raises:
        InputError: The export is unreadable, empty, or has too many files.
    """
    with prefix_errors(str(path)):
        try:
            tree = _list_export_tree(path.resolve(), is_known)
        except OSError as error:
            raise InputError(f"cannot read it: {error.strerror}") from None
        if not tree:
            raise InputError("it holds no files")
        while _is_wrapped(tree, is_known):
            tree = {name.partition("/")[2]: entry for name, entry in tree.items()}
        if _GRADESCOPE_METADATA in tree:
            return "Gradescope", _split_gradescope(tree)
    top_paths = {name.partition("/")[0]: name for name in tree}.values()
    moodle_count, canvas_count = (
        sum(bool(pattern.fullmatch(name)) for name in top_paths)
        for pattern in (_MOODLE_PATH, _CANVAS_PATH)
    )
    if 2 * max(moodle_count, canvas_count) < len(top_paths):
        return _split_by_name(tree, is_known)
    if moodle_count >= canvas_count:
        return "Moodle", _split_by_pattern(tree, _MOODLE_PATH)
    items = _split_by_pattern(tree, _CANVAS_PATH)
    for item in items:
        item.files = _restore_file_names(item.files)
    return "Canvas", items


def _list_export_tree(path: Path, is_known: Callable[[str], bool]) -> FileTree:
    name = decode_name(path.name)
    if path.is_dir():
        # A link in a cloned repository could point to a classmate's files.
        tree = list_directory_tree(path, MAX_EXPORT_FILES, allow_links=False)
        return {f"{name}/{child}": entry for child, entry in tree.items()}
    entry = get_file_entry(path)
    if entry.error or path.suffix.lower() != ".zip" or is_known(decode_name(path.stem)):
        return {name: entry}
    if len(tree := list_archive_tree(path)) > MAX_EXPORT_FILES:
        raise InputError(f"it has more than {MAX_EXPORT_FILES:,} files")
    return tree


def _is_wrapped(tree: FileTree, is_known: Callable[[str], bool]) -> bool:
    """Return whether all files are in one directory that is not a student's."""
    directory = (first_path := next(iter(tree))).partition("/")[0]
    if not all(path.startswith(f"{directory}/") for path in tree):
        return False
    children = {path.split("/")[1] for path in tree}
    if sum(is_known(child) or is_known(posixpath.splitext(child)[0]) for child in children) > 1:
        return True
    is_repository = is_known(directory.rpartition("-")[2])
    return not (is_known(directory) or is_repository or _MOODLE_PATH.fullmatch(first_path))


def _group_by_top_name(tree: FileTree) -> dict[str, dict[str, FileEntry]]:
    groups: dict[str, dict[str, FileEntry]] = {}
    for path, entry in sorted(tree.items()):
        top_name, separator, rest = path.partition("/")
        groups.setdefault(top_name + separator, {})[rest or top_name] = entry
    return groups


def _split_by_name(
    tree: FileTree, is_known: Callable[[str], bool]
) -> tuple[Layout, list[ExportItem]]:
    """Split items named ID, or repositories named ASSIGNMENT-USERNAME."""
    groups = _group_by_top_name(tree)
    stems = {
        label: label[:-1] if label.endswith("/") else posixpath.splitext(label)[0]
        for label in groups
    }
    # Assignments and usernames both contain hyphens, so take the prefix that explains most names.
    prefix_counts = Counter(
        stem[: match.end()]
        for label, stem in stems.items()
        for match in re.finditer("^|-" if label.endswith("/") else "^", stem)
        if is_known(stem[match.end() :])
    )
    prefix = max(sorted(prefix_counts, key=len), key=prefix_counts.__getitem__, default="")
    items = [
        ExportItem(label.rstrip("/"), (stems[label].removeprefix(prefix),), files=files)
        for label, files in groups.items()
        if label.endswith("/") or stems[label].lower() != "readme"
    ]
    return "GitHub Classroom" if prefix else "id", items


def _split_by_pattern(tree: FileTree, pattern: re.Pattern[str]) -> list[ExportItem]:
    items: dict[str, ExportItem] = {}
    matches = [(pattern.fullmatch(path), path) for path in sorted(tree, key=lambda p: (len(p), p))]
    for match, path in matches:
        if match is None:
            label = path.partition("/")[0]
            items.setdefault(f"/{label}", ExportItem(label, ())).files[path] = tree[path]
            continue
        item = items.setdefault(
            match["label"], ExportItem(match["label"], (match["id"],), match["name"])
        )
        item.files[match["path"]] = tree[path]
        item.is_marked_late = bool(match.groupdict().get("late"))
    return sorted(items.values(), key=lambda item: item.label)


def _restore_file_names(files: FileTree) -> dict[str, FileEntry]:
    """Undo Canvas's renaming of a file that is submitted again, as in utils-2.py."""
    if not any(map(_CANVAS_COPY_SUFFIX.search, files)):
        return dict(files)
    sources = b"".join(
        _read_if_possible(entry)
        for path, entry in files.items()
        if path.endswith((".py", ".ipynb"))
    )
    originals = {
        path: path if path.encode() in sources else _CANVAS_COPY_SUFFIX.sub("", path)
        for path in files
    }
    counts = Counter(originals.values())
    return {name if counts[name] == 1 else path: files[path] for path, name in originals.items()}


def _read_if_possible(entry: FileEntry) -> bytes:
    try:
        return b"" if entry.error or entry.size > _MAX_SEARCHED_BYTES else entry.read()
    except InputError, OSError:
        return b""  # The intake reports it.


def _split_gradescope(tree: FileTree) -> list[ExportItem]:
    groups, items = _group_by_top_name(tree), []
    del groups[_GRADESCOPE_METADATA]
    try:
        # BaseLoader constructs only strings, lists and dicts, so an id keeps its leading zeros.
        metadata = yaml.load(tree[_GRADESCOPE_METADATA].read(), yaml.BaseLoader)
        for label, record in metadata.items():
            files = groups.pop(f"{label}/", None) or groups.pop(label, {})
            time = datetime.fromisoformat(re.sub(r" (?=Z$|[+-])", "", record[":created_at"]))
            items += [
                ExportItem(
                    label,
                    tuple(filter(None, [submitter.get(":sid"), submitter.get(":email")])),
                    submitter.get(":name", ""),
                    files,
                    time if time.tzinfo else time.replace(tzinfo=UTC),
                )
                for submitter in record[":submitters"] or [{}]
            ]
    except (yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError, OSError) as error:
        raise InputError(
            f"{_GRADESCOPE_METADATA} must give :submitters and :created_at for each submission "
            f"({type(error).__name__}: {error}); export it again"
        ) from None
    return items + [ExportItem(label.rstrip("/"), (), files=f) for label, f in groups.items()]
