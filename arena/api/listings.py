"""List the installed agents, market kinds and presets."""

import inspect
import json
from pathlib import Path

from arena.config import registry
from arena.config.spec import read_document
from arena.core.errors import InputError
from arena.report.views.listings import AgentRow, MarketRow
lazy from arena.core.parameters import list_agent_parameters


def list_agent_rows() -> list[AgentRow]:
    """Return a row for each registered agent, sorted by name."""
    return [
        AgentRow(
            name=name,
            feedback=agent_class.feedback,
            families=tuple(agent_class.families),
            summary=_get_summary(agent_class),
            parameters=", ".join(map(_format_parameter, list_agent_parameters(agent_class))),
            oracle=bool(getattr(agent_class, "oracle", False)),
            plugin=plugin,
        )
        for name, agent_class, plugin in registry.get_agent_registry()
    ]


def list_kind_rows() -> list[MarketRow]:
    """Return a row for each registered market kind, sorted by name."""
    return [
        MarketRow(
            name=name,
            type="kind",
            family=getattr(kind, "family", None),
            summary=_get_summary(kind),
            keys=tuple(key for key in kind.model_fields if key not in ("kind", "name")),
            plugin=plugin,
        )
        for name, kind, plugin in registry.get_market_registry()
    ]


def list_preset_rows() -> list[MarketRow]:
    """Return a row for each preset, sorted by name."""
    return [
        MarketRow(name, "preset", None, _read_description(path), None, plugin)
        for name, path, plugin in registry.get_preset_registry()
    ]


def _get_summary(cls: type) -> str:
    """Return the first paragraph of the class's own docstring."""
    return " ".join(inspect.cleandoc(cls.__doc__ or "").partition("\n\n")[0].split())


def _read_description(path: Path) -> str:
    try:
        return str(read_document(path).get("description", ""))
    except InputError as error:
        return f"broken: {error}"


def _format_parameter(parameter: inspect.Parameter) -> str:
    if parameter.default is None or parameter.default is parameter.empty:
        return parameter.name
    return f"{parameter.name}={json.dumps(parameter.default, default=repr)}"
