"""Decode, normalize, escape and truncate text from users."""

import re
import unicodedata
from collections.abc import Sequence

lazy from charset_normalizer import from_bytes

# Every byte sequence is valid in a single-byte encoding. Western text has no run of three
# non-ASCII characters, nor a pair with a symbol in it; GBK, Shift-JIS and Cyrillic read as
# Windows-1252 consist of them.
_MOJIBAKE = re.compile(
    r"[^\0-\x7f\xa0—–…]{3}|[^\0-\xbf×÷€–—…‘’“”„•™][¡-¨ª¬¯-³µ-º¼-¿×÷•‰‹›†‡]"
    r"|[¡-¨ª¬¯-³µ-º¼-¿×÷•‰‹›†‡‚ƒˆ˜][^\0-\x7f\xa0]"
)


def is_workbook(data: bytes) -> bool:
    """Return whether `data` starts as a zip archive (xlsx, ods) or a compound file (xls) does."""
    return data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))


def decode_text(data: bytes, encoding: str | None = None) -> str | None:
    """Decode `data`, and remove a byte order mark.

    Args:
        data: The contents of a file.
        encoding: A Python codec name. None accepts UTF-8, UTF-16 and Windows-1252.

    Returns:
        The text, or None if `data` is binary or in another encoding.
    """
    if encoding is not None or (data.isascii() and b"\0" not in data):
        try:
            text = data.decode(encoding or "ascii")
        except UnicodeError:
            return None
    else:
        codecs = ["utf_16", "utf_16_le", "utf_16_be"] if b"\0" in data else ["utf_8", "cp1252"]
        # The library's quality threshold rejects short tables, so every valid decoding is kept.
        matches = from_bytes(data, cp_isolation=codecs, threshold=1e9, preemptive_behaviour=False)
        match = min(matches, key=lambda match: match.encoding == "cp1252", default=None)
        if match is None or (match.encoding == "cp1252" and _MOJIBAKE.search(str(match))):
            return None
        text = str(match)
    return None if "\0" in text else text.lstrip("\ufeff")


def normalize_name(name: str) -> str:
    """Return `name` without case, accents and compatibility forms, for comparison only."""
    if name.isascii():
        return name.lower()
    characters = unicodedata.normalize("NFKD", name).casefold().replace("ı", "i")
    return "".join(character for character in characters if not unicodedata.combining(character))


def normalize_header(header: str) -> str:
    """Return the letters and digits of `header`, in lower case and without accents."""
    return re.sub(r"[\W_]", "", normalize_name(header))


def normalize_package_name(name: str) -> str:
    """Return the form of a distribution's name that package indexes compare (PEP 503)."""
    return re.sub(r"[-_.]+", "-", name).lower()


def escape_control_characters(text: str, keep: str = "") -> str:
    """Replace each non-printable character that is not in `keep` with its escape sequence."""
    if text.isprintable():
        return text
    return "".join(
        character if character.isprintable() or character in keep else ascii(character)[1:-1]
        for character in text
    )


def escape_surrogates(text: str) -> str:
    """Return `text` as valid Unicode, which SQLite requires and an agent's output need not be."""
    return text.encode(errors="backslashreplace").decode()


def truncate_text(text: str, max_length: int = 40) -> str:
    """Return at most `max_length` characters of `text`, with spaces for non-printable ones."""
    prefix = "".join(c if c.isprintable() else " " for c in text[: max_length + 1])
    return prefix if len(prefix) <= max_length else f"{prefix[: max_length - 1]}…"


def format_name_list(names: Sequence[str], max_count: int = 5) -> str:
    """Join the first `max_count` names, each truncated, as in 'A, B, C and 7 more'."""
    text = ", ".join(truncate_text(name) for name in names[:max_count])
    return text if len(names) <= max_count else f"{text} and {len(names) - max_count:,} more"


def format_count(count: int, noun: str) -> str:
    """Format `count` with the singular or plural of `noun`, as in '2,000 episodes'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
