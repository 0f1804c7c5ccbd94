"""Fetch and compare the stored versions of participants, and record each access."""

import difflib
import re
from collections.abc import Iterator
from pathlib import Path

from pathvalidate import sanitize_filename

from arena.api.contests.contest import Contest
from arena.core.errors import Failure, InputError
from arena.core.files import translate_write_errors
from arena.core.participants import Version
from arena.core.submission import Submission

_MAX_DIFF_BYTES = 10**6


def resolve_version(contest: Contest, reference: str, run: int | str | None = None) -> Version:
    """Return the version for "ID" or "ID:NUMBER", where an alias can replace the id.

    Without a number, it is the one that `run` scored, or else the one that counts, or the last.

    Raises:
        InputError: There is no such participant, version or run.
    """
    if match := re.fullmatch(r"(.+):(\d{1,9})", reference):
        return contest.find_version(contest.find_participant(match[1]).id, int(match[2]))
    entry = contest.get_entry(reference)
    if run is not None:
        for version in _load_scored_versions(contest, run):
            if version.participant_id == entry.participant.id:
                return version
        raise InputError(f"run {run} scored no version of {reference}")
    if not entry.versions:
        raise InputError(f"{reference} has submitted nothing")
    return entry.version or entry.versions[-1]


def export_versions(
    contest: Contest, reference: str | None, run: int | str | None, output_directory: Path | None
) -> list[tuple[Version, Path]]:
    """Write the files of one version, or of every participant's, and return where each went.

    Args:
        contest: The open contest.
        reference: As for `resolve_version`. None writes a subdirectory for each participant.
        run: As for `resolve_version`.
        output_directory: Must be new or empty. None means a directory under ./exported.

    Raises:
        InputError: As for `resolve_version`, or a directory is not empty or cannot be written.
    """
    if reference is not None:
        versions = [resolve_version(contest, reference, run)]
    elif run is not None:
        versions = _load_scored_versions(contest, run)
    else:
        versions = [entry.version for entry in contest.list_entries() if entry.version]
    parent = output_directory or Path("exported")
    targets = [
        (v, parent / sanitize_filename(f"{v.participant_id}-v{v.number}", "_")) for v in versions
    ]
    if reference and output_directory:
        targets = [(versions[0], output_directory)]
    with translate_write_errors():
        for _, directory in targets:
            if directory.exists() and any(directory.iterdir()):
                raise InputError(f"{directory} is not empty; give another --output")
        for version, directory in targets:
            submission = contest.repository.load_version_submission(version, "")
            if not submission.files:
                raise InputError(f"version {version.number} has no files: {version.reason}")
            try:
                submission.write_files(directory)
            except Failure as failure:
                raise InputError(failure.reason) from None
            contest.record_action("export", version.participant_id, version.number)
    return targets


def diff_versions(
    contest: Contest, first: str, second: str | None, run: int | str | None = None
) -> str:
    """Return the unified diff of two references for `resolve_version`.

    Without `second`, it is the change from the version before `first` to `first`.
    """
    new = resolve_version(contest, second or first, run)
    if second is None and new.number == 1:
        raise InputError(f"{first} is version 1, so give a second version to compare it with")
    old = (
        resolve_version(contest, first, run)
        if second
        else contest.find_version(new.participant_id, new.number - 1)
    )
    submissions = [
        contest.repository.load_version_submission(v, f"{v.participant_id}:{v.number}")
        for v in (old, new)
    ]
    contest.record_action("diff", new.participant_id, new.number, f"with {submissions[0].name}")
    return "".join(f"{line}\n" for line in _iter_diff_lines(*submissions))


def _load_scored_versions(contest: Contest, run: int | str) -> list[Version]:
    return list(contest.repository.load_run_versions(contest.repository.find_run(run)).values())


def _iter_diff_lines(old: Submission, new: Submission) -> Iterator[str]:
    helper_paths = (old.files.keys() - {old.entry}) | (new.files.keys() - {new.entry})
    # The entries are compared with each other, whatever they are called.
    for old_path, new_path in [(old.entry, new.entry), *((p, p) for p in sorted(helper_paths))]:
        contents = old.files.get(old_path, b""), new.files.get(new_path, b"")
        labels = f"{old.name}/{old_path}", f"{new.name}/{new_path}"
        if contents[0] == contents[1]:
            continue
        if any(b"\0" in content or len(content) > _MAX_DIFF_BYTES for content in contents):
            yield f"Files {labels[0]} and {labels[1]} differ"
            continue
        old_lines, new_lines = (c.decode(errors="replace").splitlines() for c in contents)
        yield from difflib.unified_diff(old_lines, new_lines, *labels, lineterm="")
