"""Write the files of `arena init` and `arena new`. An existing file is never overwritten."""

import json
import keyword
import re
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined
lazy import pandas as pd

from arena.core.errors import InputError
from arena.core.files import translate_write_errors, write_new_file
from arena.core.submission import MAX_SUBMISSION_MEGABYTES
from arena.core.text import escape_control_characters
from arena.report.renderers.text import escape_markdown
lazy from arena.config import registry
lazy from arena.config import spec as config
lazy from arena.core.validation import prefix_errors
lazy from arena.engine.timeouts import MAX_TIMEOUTS
lazy from arena.participants.roster import read_roster
lazy from arena.prices.datasets import read_dataset
lazy from arena.report.views.rules import describe_trading_rules
lazy from arena.scoring.side_bets import compute_min_field_size

_PRIVATE_PATTERNS = (
    "final.toml",
    "arena.db*",
    "submissions/",
    "feedback/",
    "private.html",
    "grades*.csv",
    "roster.*",
    "tokens.csv",
    "exported/",
    "*.zip",
)
_MAX_TITLE_LENGTH = 100
_LEAGUE_HISTORY_YEARS = 5
_SAMPLE_PRICE_COUNT = 1_261

_ENVIRONMENT = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    undefined=StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_ENVIRONMENT.filters["text"] = escape_markdown


class ContestFile(NamedTuple):
    """A file of a contest's directory. `is_written` is false if it was kept as it was."""

    name: str
    purpose: str
    is_written: bool


def create_contest(
    directory: Path,
    *,
    preset: str | None = None,
    roster: Path | None = None,
    deadline: datetime | None = None,
) -> tuple[list[ContestFile], list[str]]:
    """Write the files that a contest's directory lacks.

    Args:
        directory: The contest's directory, which need not exist.
        preset: The preset whose keys, markets and agents replace the template's.
        roster: A roster to copy into the directory.
        deadline: The value of the key `deadline`.

    Returns:
        The files, and the differences between the rules of the final and the published ones.

    Raises:
        InputError: If a file cannot be written, an existing tournament file or the roster is
            invalid, or an option would have to change an existing file.
    """
    title = escape_control_characters(directory.resolve().name)[:_MAX_TITLE_LENGTH] or "contest"
    practice_path, final_path = directory / config.LOCAL_FILE, directory / config.FINAL_FILE
    if practice_path.exists() and (preset or roster or deadline):
        raise InputError(
            f"{practice_path} exists, and is left unchanged; set roster, deadline or markets in it"
        )
    values = _read_preset(preset)
    roster_name = f"roster{roster.suffix.lower()}" if roster else values["keys"].get("roster")
    is_league = any(table.get("live") for table in values["keys"].get("markets", ()))
    if is_league:
        roster_name = roster_name or "roster.csv"
    if roster is not None:
        read_roster(roster)
        target = directory / roster_name
        if target.exists() and target.read_bytes() != roster.read_bytes():
            raise InputError(f"{target} exists, and differs from {roster}; move it first")
    values |= {
        "name": json.dumps(title if is_league else f"{title}-practice", ensure_ascii=False),
        "is_league": is_league,
        "roster": roster_name and json.dumps(roster_name),
        "deadline": deadline,
    }
    league_files = _prepare_league(directory, values) if is_league else []
    has_new_practice = _write_template(practice_path, "tournament.toml", final=False, **values)
    spec = config.load_spec(practice_path)
    values["roster"] = spec.settings.roster
    # Before the private files exist, so that git can never see them.
    has_new_patterns = _extend_gitignore(directory / ".gitignore", spec.settings.roster)
    # A season needs no final, because its prices are in the future.
    has_final = not spec.has_live_market
    has_new_final = has_final and _write_template(
        final_path, "tournament.toml", final=True, **values
    )
    if (roster_path := spec.roster_path) is None:
        is_written = _write_template(directory / "submissions/README.md", "submissions.md")
        entries = ContestFile("submissions/README.md", "entries go in this directory", is_written)
    else:
        is_written = write_new_file(
            roster_path, roster.read_bytes() if roster else b"id,name,alias\n"
        )
        entries = ContestFile(roster_path.name, "the participants, to keep private", is_written)
    has_new_rules = write_new_file(directory / "RULES.md", render_rules(spec).encode())
    files = [
        ContestFile("tournament.toml", "the practice tournament, to share", has_new_practice),
        ContestFile("final.toml", "the final, to keep private", has_new_final),
        ContestFile("RULES.md", "limits, packages and scoring, to share", has_new_rules),
        entries,
        ContestFile(
            ".gitignore", "keeps the final, seeds and entries out of git", has_new_patterns
        ),
    ]
    if not has_final:
        return [files[0]._replace(purpose="the league, to share"), *league_files, *files[2:]], []
    with prefix_errors(str(final_path)):
        final_settings = config.load_settings(final_path)  # Its prices may not exist yet.
    return files, config.list_rule_differences(final_path, final_settings)


def create_starter_agent(name: str) -> Path:
    """Write a starter agent, and return its path. `name` may have directories and end in ".py".

    Raises:
        InputError: If `name` cannot name a submission, or the file exists or cannot be written.
    """
    stem = re.sub(r"(?i)\.py$", "", re.split(r"[/\\]", name)[-1])
    # find_submissions skips hidden files and __init__.py.
    if not stem.strip() or stem.startswith((".", "__")) or not name.isprintable():
        raise InputError(f"{name!r} cannot name an agent; try one like my_agent")
    path = Path(name).with_name(f"{stem}.py")
    class_name = "".join(word[0].upper() + word[1:] for word in re.findall(r"[^\W_]+", stem))
    is_reserved = keyword.iskeyword(class_name) or class_name in ("Agent", "Market", "Step")
    if is_reserved or not class_name.isidentifier():
        class_name = "MyAgent"
    if not write_new_file(path, render_starter_agent(class_name).encode()):
        raise InputError(f"{path} already exists, and is left unchanged; choose another name")
    return path


def render_rules(spec: config.TournamentSpec) -> str:
    """Return the text of RULES.md for `spec`."""
    return _render_template(
        "RULES.md",
        title=spec.settings.name.removesuffix("-practice"),
        settings=spec.settings,
        markets=spec.markets,
        min_field_size=compute_min_field_size(m.survival_threshold for m in spec.markets),
        trading_rules={
            market.name: describe_trading_rules(dict(market)) for market in spec.markets
        },
        max_megabytes=MAX_SUBMISSION_MEGABYTES,
        max_timeouts=MAX_TIMEOUTS,
    )


def render_starter_agent(class_name: str) -> str:
    """Return the source of a starter agent."""
    return _render_template("starter.py", class_name=class_name)


def _prepare_league(directory: Path, values: dict[str, Any]) -> list[ContestFile]:
    """Write sample prices and the update script, and make the preset in `values` use them."""
    today = datetime.now(UTC).date()
    text = re.sub(
        r"(?m)^scored_from *=.*",
        f"scored_from = {today + timedelta(days=7 - today.weekday())}",
        values["preset_tables"],
    )
    files = []
    if match := re.search(r'(?m)^dataset *= *"(.+?)".*', text):
        line = 'file = "prices.csv"             # a sample, until update.sh replaces it'
        text, table = text.replace(match[0], line, 1), read_dataset(match[1])
        frame = pd.DataFrame(table.values, table.dates, table.assets)[-_SAMPLE_PRICE_COUNT:]
        content = frame.drop(columns=table.cash or []).to_csv(
            index_label="Date", float_format="%.6g"
        )
        is_written = write_new_file(directory / "prices.csv", content.encode())
        files.append(ContestFile("prices.csv", "sample prices, to rehearse on", is_written))
    values["preset_tables"] = text
    start = date(today.year - _LEAGUE_HISTORY_YEARS, 1, 1)
    is_written = _write_template(directory / "update.sh", "update.sh", start=start)
    return [*files, ContestFile("update.sh", "fetches prices and scores them", is_written)]


def _read_preset(preset: str | None) -> dict[str, Any]:
    """Return a preset's keys, and its text before and from its first table, with its comments."""
    if preset is None:
        return {"keys": {}, "preset_head": "", "preset_tables": ""}
    path = registry.get_preset_registry()[preset]
    text = path.read_text("utf-8-sig")
    start = match.start() if (match := re.search(r"(?m)^(#.*\n)*\[", text)) else len(text)
    # The template writes these keys itself.
    head = re.sub(r"(?m)^(name|final|roster|deadline) *=.*\n", "", text[:start])
    keys = config.read_document(path)
    return {"keys": keys, "preset_head": head.strip(), "preset_tables": text[start:].strip()}


def _render_template(template_name: str, **values: Any) -> str:
    return _ENVIRONMENT.get_template(f"{template_name}.jinja").render(values)


def _write_template(path: Path, template_name: str, **values: Any) -> bool:
    return write_new_file(path, _render_template(template_name, **values).encode())


def _extend_gitignore(path: Path, roster: str | None) -> bool:
    """Append the private patterns that the file lacks, and return whether there were any."""
    patterns = [*_PRIVATE_PATTERNS]
    if roster and not Path(roster).match("roster.*"):
        patterns.append(re.sub(r"([][*?!#\\])", r"\\\1", Path(roster).name))
    with translate_write_errors(path):
        lines = path.read_text("utf-8", "replace").splitlines() if path.exists() else []
        if missing_patterns := [pattern for pattern in patterns if pattern not in lines]:
            with path.open("a", encoding="utf-8") as file:
                heading = "# Private: the final, the seeds, the entries and their grades"
                print("\n" * bool(lines) + heading, *missing_patterns, sep="\n", file=file)
    return bool(missing_patterns)
