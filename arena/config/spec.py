"""Find a tournament file and parse it into a `TournamentSpec`."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Self

from annotated_types import Ge, Gt, Le, MinLen
from pydantic import BeforeValidator, SkipValidation, StrictBool, model_validator

from arena.agent import Feedback
from arena.config import registry
from arena.core import sizes
from arena.core.errors import InputError, suggest_choice
from arena.core.records import Mode, RankBy, Scoring
from arena.core.text import normalize_package_name
from arena.core.validation import (
    Count,
    Integer,
    Name,
    PathText,
    Settings,
    parse_toml,
    prefix_errors,
    resolve_path,
    validate_model,
)
from arena.markets.kind import MarketKind
from arena.sandbox.config import ResourceLimits

LOCAL_FILE = Path("tournament.toml")
FINAL_FILE = Path("final.toml")
FINAL_NAME = FINAL_FILE.stem
PARTICIPANT_KEYS = ("roster", "deadline", "submissions_per_day", "late_penalty", "grades")

Seconds = Annotated[float, Gt(0), Le(10**6)]
TournamentSource = str | Path | Mapping[str, Any]


class LimitSettings(Settings):
    """The `[limits]` table."""

    import_seconds: Seconds = ResourceLimits.import_seconds
    step_seconds: Seconds = ResourceLimits.step_seconds
    episode_seconds: Seconds = ResourceLimits.episode_seconds
    memory_mb: Annotated[Integer, Ge(1), Le(10**7)] = ResourceLimits.memory_mb


class GradeSettings(Settings):
    """The `[grades]` table: two built-ins, and the points for equalling their `regret_score`."""

    baseline: Name = "constant"
    target: Name = "ensemble"
    baseline_points: Annotated[float, Ge(0)] = 0
    target_points: float = 100

    @model_validator(mode="after")
    def _validate_order(self) -> Self:
        if self.baseline == self.target:
            raise ValueError(f"baseline and target must differ, got '{self.target}' for both")
        if self.target_points <= self.baseline_points:
            raise ValueError(
                f"target_points must be > baseline_points, got {self.target_points:g} and "
                f"{self.baseline_points:g}"
            )
        return self


def parse_time(value: object) -> datetime:
    """Parse a datetime or its ISO 8601 text. Raise `InputError` unless it has a UTC offset."""
    try:
        time = value if isinstance(value, datetime) else datetime.fromisoformat(str(value))
        if time.tzinfo is not None and 1970 <= time.year < 9999:
            return time
    except ValueError:
        pass
    raise InputError(
        "should be a date and time with a UTC offset, such as 2027-03-01T23:59:00+01:00, "
        f"not {value!s:.60}"
    )


class TournamentSettings(Settings):
    """The top level of a tournament file. Its markets and agents are validated separately."""

    name: Name = "tournament"
    description: str = ""
    final: StrictBool = False
    episodes: Count = 100
    modes: Annotated[list[Mode], MinLen(1)] = ["free-for-all", "round-robin"]  # noqa: RUF012
    scoring: Scoring = "survival-regret"
    rank_by: RankBy | None = None
    submissions: PathText | None = None
    roster: PathText | None = None
    deadline: Annotated[datetime, BeforeValidator(parse_time)] | None = None
    submissions_per_day: Count | None = None
    late_penalty: Annotated[float, Ge(0), Le(1)] | None = None
    grades: GradeSettings = GradeSettings()
    allow_feedback: list[Feedback] = ["bandit", "full"]  # noqa: RUF012
    packages: list[str] | None = None
    limits: LimitSettings = LimitSettings()
    markets: list[SkipValidation[Any]] = []  # noqa: RUF012
    agents: list[SkipValidation[Any]] = []  # noqa: RUF012


@dataclass(frozen=True)
class TournamentSpec:
    """A validated tournament file.

    Attributes:
        markets: The markets, each with `episodes` set.
        base_directory: The directory against which relative paths are resolved.
        path: The file, or None for a dict.
        label: The name of the source in error messages.
    """

    settings: TournamentSettings
    markets: tuple[MarketKind, ...]
    base_directory: Path
    path: Path | None
    label: str

    @property
    def contest_directory(self) -> Path:
        """The directory of the user's file, or the working directory for a preset or a dict."""
        return Path() if self.path is None or is_preset_file(self.path) else self.path.parent

    @property
    def roster_path(self) -> Path | None:
        roster = self.settings.roster
        return None if roster is None else resolve_path(roster, self.base_directory)

    @property
    def input_paths(self) -> list[Path]:
        """The tournament file, the roster and the markets' files."""
        market_paths = (path for market in self.markets for path in market.input_paths)
        return [path for path in (self.path, self.roster_path, *market_paths) if path]

    @property
    def has_live_market(self) -> bool:
        return any(getattr(market, "live", False) for market in self.markets)

    @property
    def modes(self) -> tuple[Mode, ...]:
        return tuple(dict.fromkeys(self.settings.modes))

    @property
    def limits(self) -> ResourceLimits:
        return ResourceLimits(**self.settings.limits.model_dump())


def get_default_source() -> Path | str:
    """Return ./tournament.toml if it exists, or else the name of the default preset."""
    return LOCAL_FILE if LOCAL_FILE.is_file() else "default"


def load_spec(
    source: TournamentSource,
    *,
    episodes: int | None = None,
    markets: Sequence[MarketKind | Mapping[str, Any]] = (),
    base_directory: Path | None = None,
    stored_data: Mapping[int, bytes] | None = None,
) -> TournamentSpec:
    """Load and validate a tournament.

    Args:
        source: A file, a directory with a tournament.toml, a preset's name, or a dict of keys.
        episodes: Overrides the number of episodes of every market.
        markets: Markets to add to those of `source`.
        base_directory: Overrides the file's directory as the base of relative paths.
        stored_data: By market index, a result of `MarketKind.export_data`, which the market
            reads instead of its files.

    Raises:
        InputError: If the source is missing or invalid. The message gives the location.
    """
    if isinstance(source, Mapping):
        path, label = None, "the tournament"
        with prefix_errors(label):
            settings = validate_model(TournamentSettings, dict(source))
    else:
        path = find_tournament_file(source)
        label = path.name if is_preset_file(path) else str(path)
        with prefix_errors(label):
            settings = load_settings(path)
    base_directory = base_directory or (path.parent if path else Path())
    if episodes is not None:
        settings.episodes = validate_model(TournamentSettings, {"episodes": episodes}).episodes
    tables = [*settings.markets, *markets]
    with prefix_errors(label):
        if not tables:
            raise InputError("there are no markets; add a [[markets]] table")
        sizes.MARKETS.check_size(len(tables))
    markets_by_name: dict[str, MarketKind] = {}
    for index, table in enumerate(tables):
        context: dict[str, Any] = {"base_directory": base_directory}
        if stored_data and index in stored_data:
            context["stored_data"] = stored_data[index]
        with prefix_errors(f"{label}, markets[{index}]"):
            market = _create_market(table, context)
            if market.name in markets_by_name:
                raise InputError(f"another market is named '{market.name}'; give each its own name")
            episode_count = (market.episodes if episodes is None else None) or settings.episodes
            sizes.EPISODES.check_size(episode_count)
            markets_by_name[market.name] = market.model_copy(update={"episodes": episode_count})
    if settings.rank_by == "sharpe" and all(m.family != "prices" for m in markets_by_name.values()):
        raise InputError(f"{label}: rank_by is 'sharpe', but no market is of the family 'prices'")
    return TournamentSpec(settings, tuple(markets_by_name.values()), base_directory, path, label)


def load_settings(path: Path) -> TournamentSettings:
    """Validate the top level of a file, without loading its markets' data.

    `name` defaults to the file's stem, and `final` to whether either of those is "final". A final
    inherits the `PARTICIPANT_KEYS` that it does not set from the tournament.toml beside it.
    """
    document = {"name": path.stem} | read_document(path)
    is_final = FINAL_NAME in (path.stem, document["name"])
    defaults: dict[str, Any] = {"final": is_final}
    if document.get("final", is_final) and (published := path.with_name(LOCAL_FILE.name)).is_file():
        with prefix_errors(str(published)):
            defaults |= {k: v for k, v in read_document(published).items() if k in PARTICIPANT_KEYS}
    return validate_model(TournamentSettings, defaults | document)


def list_rule_differences(path: Path, settings: TournamentSettings) -> list[str]:
    """Compare the rules of the final at `path` with those of the tournament.toml beside it.

    Returns:
        A description of each key that differs. Empty if there is no tournament.toml.
    """
    published_path = path.with_name(LOCAL_FILE.name)
    if not published_path.is_file():
        return []
    with prefix_errors(str(published_path)):
        published_rules = _get_rules(load_settings(published_path))
    return [
        f"{key} is {json.dumps(value)} instead of {json.dumps(published_rules[key])}"
        for key, value in _get_rules(settings).items()
        if value != published_rules[key]
    ]


def find_tournament_file(source: str | Path) -> Path:
    """Return the file that a path or a preset's name refers to, or raise `InputError`."""
    path, name = Path(source), str(source)
    try:
        for candidate in (path, path / LOCAL_FILE):
            if candidate.is_file():
                return candidate
        if name in (presets := registry.get_preset_registry()):
            return presets[name]
        if path.is_dir():
            raise InputError(f"the directory {name} has no {LOCAL_FILE}")
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from None
    choices = [*presets.list_names(), *map(str, Path().glob("*.toml"))]
    raise InputError(f"there is no file or preset '{name}'; {suggest_choice(name, choices)}")


def is_preset_file(path: Path) -> bool:
    """Return whether `path` is the registered path of a preset."""
    return any(preset.value == path for preset in registry.get_preset_registry())


def read_document(path: Path) -> dict[str, Any]:
    """Parse a TOML file, which must be UTF-8 with or without a byte order mark.

    Raises:
        InputError: If the file is unreadable, too large, in another encoding or not valid TOML.
    """
    try:
        sizes.FILE_BYTES.check_size(path.stat().st_size)
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}") from None
    try:
        text = content.decode().removeprefix("\ufeff")
        invalid_offset = content.find(b"\0")  # UTF-16 without a byte order mark can decode.
    except UnicodeDecodeError as error:
        invalid_offset = error.start
    if invalid_offset >= 0:
        line_number = content.count(b"\n", 0, invalid_offset) + 1
        raise InputError(
            f"a TOML file must be UTF-8 text, but line {line_number} has the byte "
            f"0x{content[invalid_offset]:02x}; save it as UTF-8"
        )
    return parse_toml(text)


def _get_rules(settings: TournamentSettings) -> dict[str, Any]:
    """Return the settings that RULES.md publishes, in a form that ignores order and spelling."""
    packages: list[str] | str = "unrestricted"
    if settings.packages is not None:
        names = map(normalize_package_name, settings.packages)
        packages = sorted({"numpy", *names})  # numpy is always allowed.
    return {
        "allow_feedback": sorted(set(settings.allow_feedback)),
        "packages": packages,
        "modes[0]": settings.modes[0],
        "scoring": settings.scoring,
        "rank_by": settings.rank_by or "unset",
    } | {f"limits.{key}": value for key, value in settings.limits}


def _create_market(table: Any, context: dict[str, Any]) -> MarketKind:
    if isinstance(table, MarketKind):
        return table
    if not isinstance(table, Mapping):
        raise InputError(f"should be a table of keys, or an instance of a kind, not {table!r:.60}")
    kinds = registry.get_market_registry()
    if not isinstance(table.get("kind"), str):
        raise InputError(f"the key 'kind' is missing; choose from {', '.join(kinds.list_names())}")
    return validate_model(kinds[table["kind"]], dict(table), context)
