"""Build the starter kit of a served contest from what contestants may know."""

from collections.abc import Mapping
from importlib.metadata import version as get_package_version
from typing import Any

import tomli_w

from arena.api.contests.scaffolding import render_rules, render_starter_agent
from arena.config import registry
from arena.config.spec import TournamentSpec
from arena.core.files import create_zip_archive
from arena.core.trading import TradingRules
from arena.markets.kind import MarketKind
from arena.report.renderers.text import escape_markdown
from arena.store.commitments import Commitment

_PUBLIC_KEYS = {
    *("name", "description", "episodes", "modes", "scoring", "rank_by"),
    *("allow_feedback", "packages", "limits"),
}
# `capital` needs the file's volumes.
_SUBSTITUTE_KEYS = {"name", "steps", "warmup", "survival_threshold", *TradingRules.model_fields} - {
    "capital"
}


def render_served_rules(
    spec: TournamentSpec, commitments: Mapping[str, Commitment], install_source: str | None
) -> str:
    """Return the rules as Markdown, with the committed seed hashes and the install command."""
    version = get_package_version(registry.DISTRIBUTION_NAME)
    location = "" if install_source else ", in the copy of it that your organizer provides"
    sections = [
        render_rules(spec).rstrip(),
        "## Installing",
        f"The server runs Arena {version}, which needs Python 3.15. To install it{location}:",
        f'```sh\npip install "{install_source or "."}"\n```',
    ]
    if names := [escape_markdown(market.name) for market in spec.markets if market.input_paths]:
        sections.append(
            f"The starter kit has no price file. Its tournament.toml simulates {', '.join(names)} "
            "with the same size and trading rules, and without features."
        )
    if commitments:
        sections += [
            "## Seed hash",
            "The SHA-256 of each secret seed, to check once it is revealed:",
        ]
        sections += [f"- {escape_markdown(name)}: `{c.hash}`" for name, c in commitments.items()]
    return "\n\n".join(sections) + "\n"


def build_starter_kit(spec: TournamentSpec, rules: str) -> bytes:
    """Return a zip archive of `rules`, a starter agent and a tournament file for `arena check`.

    The file is written from selected keys, so it has none of the organizer's comments, paths or
    own agents. A synthetic market replaces each one that reads a file.
    """
    settings, installed_agents = spec.settings, registry.get_agent_registry()
    document = settings.model_dump(mode="json", include=_PUBLIC_KEYS, exclude_none=True)
    document["markets"] = [
        _create_substitute_market(market) if market.input_paths else table
        for market, table in zip(spec.markets, settings.markets, strict=True)
    ]
    document["agents"] = [table for table in settings.agents if _get_use(table) in installed_agents]
    files = {
        "RULES.md": rules,
        "tournament.toml": tomli_w.dumps(document),
        "agent.py": render_starter_agent("MyAgent"),
    }
    return create_zip_archive(files)


def _get_use(table: Any) -> str:
    return str(table["use"]) if isinstance(table, dict) else str(table).partition(":")[0]


def _create_substitute_market(market: MarketKind) -> dict[str, Any]:
    has_cash = bool(getattr(market, "cash", False))
    return {
        "kind": market.family,
        "n_assets": market.total_asset_count - has_cash,
        **({"cash": True} if has_cash else {}),
        **market.model_dump(mode="json", include=_SUBSTITUTE_KEYS, exclude_defaults=True),
    }
