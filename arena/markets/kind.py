"""Define `MarketKind`, the base class of every market kind."""

from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from annotated_types import Ge, Gt, Le, Lt
from pydantic import model_validator

from arena.agent import DEFAULT_PERIODS_PER_YEAR, Array, Family
from arena.core import sizes
from arena.core.errors import InputError
from arena.core.records import Benchmark
from arena.core.trading import TradingRules
from arena.core.validation import Count, Integer, Name
from arena.markets.distributions import Distributions, normalize_rows
from arena.markets.episode import Episode
from arena.markets.stream import Stream, validate_shape

Threshold = Annotated[float, Gt(0), Le(0.5)]

_RULE_KEYS: Any = tuple(TradingRules.model_fields)
_DEFAULT_THRESHOLDS = {"arrow": 0.01, "prices": 0.5}


class MarketKind(TradingRules):
    """A generator of episodes. Its fields are the keys of a `[[markets]]` table.

    A subclass sets `family`, adds fields of its own, and implements `draw`.
    """

    family: ClassVar[Family]

    kind: str = ""
    name: Name = ""
    steps: Count = 2_000
    n_assets: Count = 2
    episodes: Count | None = None
    models: Distributions | None = None
    benchmark: Benchmark = "best-mix"
    survival_threshold: Threshold = 0.0
    warmup: Annotated[Integer, Ge(0)] = 0
    reinvestment_rate: Annotated[float, Ge(0), Lt(1)] = 0.0

    def draw(self, rng: np.random.Generator) -> Stream:
        """Return one episode's payoffs. All randomness must come from `rng`."""
        raise NotImplementedError(f"{type(self).__name__} has no draw() method")

    def resolve_fields(self, context: dict[str, Any]) -> None:
        """Set the fields that follow from others, and raise ValueError where they disagree.

        Args:
            context: `base_directory` is what paths are relative to. `stored_data`, if present, is
                what `export_data` returned, and replaces the files.
        """
        if self.models is not None:
            self.set_asset_count(len(self.models[0]), "models")

    def set_asset_count(self, n_assets: int, key: str) -> None:
        """Set `n_assets` as `key` implies, or raise ValueError if another key disagrees."""
        if "n_assets" in self.model_fields_set and n_assets != self.n_assets:
            raise ValueError(f"{key} are for {n_assets} assets, but the market has {self.n_assets}")
        self.n_assets = n_assets

    @property
    def total_asset_count(self) -> int:
        """The number of assets that agents see, with any cash that the kind adds."""
        return self.n_assets + self.appends_cash

    @cached_property
    def appends_cash(self) -> bool:
        """Whether the rules imply cash that neither a key `cash` nor `draw` provides."""
        if not self.needs_cash or self.family != "prices" or getattr(self, "cash", False):
            return False
        sizes.PRICE_CELLS.check_size(self.steps * self.n_assets)
        try:
            return self.draw(np.random.default_rng(0)).cash is None
        except Exception:  # The first episode reports a failure of `draw`, with its line.
            return False

    @property
    def periods_per_year(self) -> float:
        return DEFAULT_PERIODS_PER_YEAR

    @property
    def observed_periods_per_year(self) -> float:
        """The number of steps in 365.25 days, which annualizes the metrics."""
        return self.periods_per_year

    @property
    def sample_step_count(self) -> int:
        """The size of the linear grid of steps at which wealth is stored."""
        return 37

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The names of the features of its streams, where they are known before one is drawn."""
        return ()

    @property
    def supports_oracle(self) -> bool:
        """Whether its streams have the `forecast` that the benchmark `oracle` needs."""
        return False

    @property
    def trading_rules(self) -> TradingRules:
        return _create_rules(*[getattr(self, key) for key in _RULE_KEYS])

    @property
    def spacing(self) -> str | None:
        """The time between prices, where they have dates."""
        return None

    @property
    def independent_window_count(self) -> int | None:
        """The number of disjoint windows in its history; None if episodes are independent."""
        return None

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences to show with the results."""
        return ()

    @property
    def data_hash(self) -> str | None:
        """A hash of what `draw` reads besides the fields, so that no stale result is reused."""
        return None

    @property
    def input_paths(self) -> tuple[Path, ...]:
        """The files that it reads, which are hidden from submissions."""
        return ()

    @property
    def is_public(self) -> bool:
        """Whether a submission could carry its payoffs, so that it counts only as practice."""
        return False

    def export_data(self) -> bytes | None:
        """Return the data that a run stores, so that it can be verified without the files."""
        return None

    @cached_property
    def model_weights(self) -> Array | None:
        if self.models is None:
            return None
        return np.pad(normalize_rows(self.models), ((0, 0), (0, int(self.appends_cash))))

    def draw_episode(self, rng: np.random.Generator) -> Episode:
        """Draw an episode, and raise InputError if its shape disagrees with the fields."""
        # A kind draws the warm-up as a part of a longer episode, so it need not know of it.
        lengths = {"steps": self.steps + self.warmup, "warmup": 0}
        kind = self.model_copy(update=lengths) if self.warmup else self
        stream = kind.draw(rng)
        if not isinstance(stream, Stream):
            raise InputError(f"draw() returned a {type(stream).__name__}, not an arena.Stream")
        if self.appends_cash and stream.family == "prices":
            stream = stream.append_cash()
        actual = stream.family, stream.steps - stream.warmup, stream.n_assets
        if actual != (expected := (self.family, kind.steps, self.total_asset_count)):
            raise InputError(
                f"draw() gave (family, steps, assets) of {actual}, not {expected}, "
                "as the market's family, steps and n_assets require"
            )
        if stream.contexts is not None:
            validate_shape("contexts", stream.contexts, (stream.steps,))
        if self.warmup:
            stream = replace(stream, warmup=stream.warmup + self.warmup, _vetted=True)
        return self.create_episode(stream)

    def create_episode(self, stream: Stream) -> Episode:
        """Return an episode of `stream` under this market's rules."""
        episode = Episode.from_stream(
            stream, self.model_weights, self.trading_rules, self.spacing, self.periods_per_year
        )
        rate = self.reinvestment_rate
        return replace(episode, reinvestment_rate=rate) if rate else episode

    @model_validator(mode="after")
    def _validate_fields(self, info: Any) -> Self:
        if getattr(type(self), "family", None) not in _DEFAULT_THRESHOLDS:
            raise ValueError(f'{type(self).__name__} must set family to "arrow" or "prices"')
        self.kind = self.kind or type(self).__name__
        self.name = self.name or self.kind
        if self.name == "all":
            raise ValueError('the name "all" is reserved for the overall table')
        self.survival_threshold = self.survival_threshold or _DEFAULT_THRESHOLDS[self.family]
        self.resolve_fields(info.context or {})
        sizes.STEPS.check_size(self.steps + self.warmup)
        if self.benchmark == "oracle" and not self.supports_oracle:
            raise ValueError(
                f"the benchmark oracle needs simulated prices, not the kind {self.kind}"
            )
        if self.capital is not None and self.kind != "historical":
            raise ValueError("capital needs the volumes of a historical market; set impact instead")
        asset_count = self.total_asset_count
        sizes.MODEL_CELLS.check_size(len(self.models or ()) * asset_count)
        if self.models is not None and len(self.models[0]) + self.appends_cash != asset_count:
            raise ValueError(
                f"models are for {len(self.models[0])} assets, but the market has {asset_count}"
            )
        if self.family == "arrow":
            self._validate_arrow_fields()
        elif self.reinvestment_rate:
            raise ValueError("only arrow markets have the key reinvestment_rate")
        else:
            sizes.ASSETS.check_size(asset_count)
            sizes.PRICE_CELLS.check_size((self.steps + self.warmup) * asset_count)
        return self

    def _validate_arrow_fields(self) -> None:
        sizes.STATES.check_size(self.n_assets)
        if self.reinvestment_rate:
            sizes.LONG_LIVED_STATES.check_size(self.n_assets)
        if self.n_assets < 2:
            raise ValueError("an arrow market needs at least 2 states")
        for key, rule in TradingRules.model_fields.items():
            if getattr(self, key) != rule.default:
                raise ValueError(f"only markets of prices have the key {key}")
        if self.model_weights is not None and self.model_weights.min() <= 0:
            raise ValueError("on arrow every entry of models must be positive, or it means ruin")
        if self.benchmark == "best-asset":
            raise ValueError("best-asset is no benchmark on arrow, where any one asset is ruined")


@lru_cache(maxsize=16, typed=True)
def _create_rules(*values: Any) -> TradingRules:
    return TradingRules.model_construct(**dict(zip(_RULE_KEYS, values, strict=True)))
