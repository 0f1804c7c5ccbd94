"""Read a roster as people save it, and as Canvas, Moodle, Gradescope and GitHub export it."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

lazy from python_calamine import CalamineError, CalamineWorkbook

from arena.core import sizes
from arena.core.errors import InputError
from arena.core.participants import Participant
from arena.core.text import decode_text, is_workbook, normalize_header, truncate_text
from arena.core.validation import MAX_NAME_LENGTH, prefix_errors

MAX_ROSTER_BYTES = 10**7

ID_HEADERS = (
    *("id", "studentid", "sid", "idnumber", "studentnumber", "studentno", "identifier"),
    *("rosteridentifier", "sisuserid", "userid", "username", "login", "sisloginid"),
    *("email", "emailaddress", "githubusername"),
)
"""The results of `normalize_header` that can hold the id, in order of preference."""

_NAME_HEADERS = ("name", "fullname", "student", "studentname")
_FIRST_NAME_HEADERS = ("firstname", "givenname")
_LAST_NAME_HEADERS = ("lastname", "surname", "familyname")
_ALIAS_HEADERS = ("alias",)
_STAFF_ROLES = {"instructor", "ta", "reader", "teacher"}
_CANVAS_PLACEHOLDERS = {"points possible", "student, test", "test student"}
_MAX_HEADER_ROW = 20

type _Rows = list[tuple[int, list[str]]]
"""The line number and the cells of each row."""


def read_roster(path: Path) -> list[Participant]:
    """Read a CSV file or workbook. Every value stays text.

    Raises:
        InputError: The file is unreadable or has no id column, or an id or alias is missing,
            repeated or damaged by a spreadsheet.
    """
    with prefix_errors(f"the roster {path}"):
        try:
            if path.stat().st_size > MAX_ROSTER_BYTES:
                raise InputError(f"it is larger than {MAX_ROSTER_BYTES:,} bytes")
            content = path.read_bytes()
        except OSError as error:
            raise InputError(f"cannot read it: {error.strerror}") from None
        tables = [
            (rows[index][1], rows[index + 1 :])
            for rows in _iter_tables(content)
            if (index := _find_header(rows)) is not None
        ]
        if not tables:
            raise InputError(
                "it has no column headed id, Student ID, SID, ID number, Identifier or Email; "
                "start it with the line id,name"
            )
        return _create_participants(*max(tables, key=lambda table: _score_header(table[0])))


def _iter_tables(content: bytes) -> Iterator[_Rows]:
    """Yield each sheet of a workbook, or the text as split by each delimiter."""
    if is_workbook(content):
        try:
            workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
            for name in workbook.sheet_names:
                sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
                rows = sheet.to_python(skip_empty_area=False)
                yield [(n, list(map(_clean_cell, row))) for n, row in enumerate(rows, 1)]
        except CalamineError as error:
            raise InputError(f"cannot read the workbook ({error}); save it as CSV") from None
        return
    if (text := decode_text(content)) is None:
        raise InputError("it is not text in UTF-8, UTF-16 or Windows-1252; save it as CSV UTF-8")
    if text.count('"') % 2:  # An open quote would merge all later rows into one cell.
        line = next(n for n, row in enumerate(text.splitlines(), 1) if row.count('"') % 2)
        raise InputError(f"line {line}: a quotation mark is not closed")
    for delimiter in ",;\t|":
        stream = io.StringIO(text, newline=None)
        reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True)
        try:
            yield [(reader.line_num, list(map(_clean_cell, row))) for row in reader]
        except csv.Error as error:
            raise InputError(f"line {reader.line_num}: {error}") from None


def _clean_cell(cell: object) -> str:
    text = str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
    text = " ".join(re.sub("[\u200b\ufeff]", "", unicodedata.normalize("NFC", text)).split())
    # The two ways to keep leading zeros in a spreadsheet.
    return re.sub(r"""^(?:="(.*)"|'(\d+))$""", r"\1\2", text)


def _find_header(rows: _Rows) -> int | None:
    scores = [_score_header(cells) for _, cells in islice(rows, _MAX_HEADER_ROW)]
    return scores.index(max(scores)) if any(scores) else None


def _score_header(cells: Sequence[str]) -> int:
    keys = set(map(normalize_header, cells))
    known_keys = {*ID_HEADERS, *_NAME_HEADERS, *_FIRST_NAME_HEADERS, *_LAST_NAME_HEADERS, "alias"}
    return 0 if keys.isdisjoint(ID_HEADERS) else len(keys & known_keys)


def _create_participants(headers: list[str], rows: _Rows) -> list[Participant]:
    keys = list(map(normalize_header, headers))

    def find_columns(candidates: Sequence[str]) -> list[int]:
        return [keys.index(key) for key in candidates if key in keys]

    if repeated := [key for key in ("id", "name", "alias") if keys.count(key) > 1]:
        raise InputError(f"two columns are headed '{repeated[0]}'; rename one")
    id_columns, alias_columns = find_columns(ID_HEADERS), find_columns(_ALIAS_HEADERS)
    name_columns = find_columns(_NAME_HEADERS)[:1] or [
        *find_columns(_FIRST_NAME_HEADERS)[:1],
        *find_columns(_LAST_NAME_HEADERS)[:1],
    ]
    other_columns = [
        index
        for index, key in enumerate(keys)
        if headers[index] and key not in ("id", "name", "alias")
    ]
    participants: list[Participant] = []
    lines_by_value: dict[tuple[str, str], int] = {}
    for line, cells in rows:
        cells = cells + [""] * (len(headers) - len(cells))
        if not _is_participant_row(keys, cells):
            continue
        with prefix_errors(f"line {line}"):
            if any(cells[len(headers) :]):
                raise InputError(
                    f"it has more cells than the header's {len(headers)}; quote a name with a comma"
                )
            participant = Participant(
                next(filter(None, (cells[index] for index in id_columns)), ""),
                " ".join(filter(None, (cells[index] for index in name_columns))),
                "".join(cells[index] for index in alias_columns),
                {headers[index]: cells[index] for index in other_columns},
            )
            _validate_participant(participant, line, lines_by_value)
        participants.append(participant)
        sizes.AGENTS.check_size(len(participants))
    return participants


def _is_participant_row(keys: list[str], cells: list[str]) -> bool:
    values = dict(zip(keys, map(str.lower, cells), strict=False))
    if (
        not normalize_header("".join(cells))
        or list(map(normalize_header, cells[: len(keys)])) == keys
    ):
        return False
    # Canvas adds rows for the points possible and the posting policy, and a test student.
    if keys[0] in ("student", "lastname") and {"id", "section"} <= values.keys():
        name = ", ".join(filter(None, cells[: keys.index("id")])).lower()
        return bool(name or values["id"]) and name not in _CANVAS_PLACEHOLDERS
    return values.get("role") not in _STAFF_ROLES


def _validate_participant(
    participant: Participant, line: int, lines_by_value: dict[tuple[str, str], int]
) -> None:
    if not participant.id:
        raise InputError(f"'{truncate_text(participant.name)}' has no id")
    if re.fullmatch(r"\d[.,]\d+E\+\d+", participant.id, re.IGNORECASE):
        raise InputError(
            f"a spreadsheet has rounded the id to {participant.id}; export the roster again"
        )
    for column, value in (("id", participant.id), ("alias", participant.alias)):
        if len(value) > MAX_NAME_LENGTH:
            raise InputError(f"the {column} has more than {MAX_NAME_LENGTH} characters")
        if value and (first := lines_by_value.setdefault((column, value.casefold()), line)) != line:
            raise InputError(f"the {column} '{truncate_text(value)}' is also on line {first}")
