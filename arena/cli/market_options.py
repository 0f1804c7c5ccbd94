"""Declare an option for each key of a historical market that a backtest takes."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import Annotated, Any, get_args

from typer import Option

from arena.cli.options import set_parameters
from arena.cli.price_options import READ_OPTIONS


def _create_option(
    value_type: Any, description: str, *names: str, default: str | bool = False, **more: Any
) -> Any:
    panel = "Trading rules"
    option = Option(*names, help=description, show_default=default, rich_help_panel=panel, **more)
    return Annotated[value_type, option]


_OPTIONS = {
    "every": _create_option(
        str | None, "Trade every day, week or month.", default="the file's own spacing"
    ),
    "fee": _create_option(
        float | None, "What a trade costs, as a fraction of its value; at most 0.1.", default="0"
    ),
    "cash": _create_option(bool, "Add a riskless asset.", "--cash"),
    "allow_short": _create_option(bool, "Allow negative weights. Adds cash.", "--allow-short"),
    "max_leverage": _create_option(
        float | None, "The limit on gross exposure. Above 1, it adds cash.", default="1"
    ),
    "impact": _create_option(
        float | None, "The coefficient of the square-root price impact.", default="0"
    ),
    "capital": _create_option(
        float | None, "The money managed. With volumes, it sets each asset's impact."
    ),
    "cash_rate": _create_option(
        float | None, "The annual interest on cash, such as 0.04.", default="0"
    ),
    "borrow_rate": _create_option(float | None, "The annual cost of short positions.", default="0"),
    "delay": _create_option(
        int | None, "The periods between a decision and its execution.", default="0"
    ),
    "warmup": _create_option(int | None, "The unscored periods at the start.", default="0"),
    "scored_from": _create_option(
        str | None, "The first scored date. Earlier prices warm up.", metavar="DATE"
    ),
    "scored_to": _create_option(str | None, "The last scored date.", metavar="DATE"),
    "features": _create_option(
        list[str] | None, "Other columns for agents to see, such as volume,high.", metavar="COLUMNS"
    ),
    "features_file": _create_option(
        str | None, "A long table of date, ticker and features.", metavar="FILE"
    ),
    **READ_OPTIONS,
}


def add_market_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the keyword-only parameter `market_keys` of `command` with all these options.

    It receives the values that are not None, by key. An absent flag is False.
    """

    @wraps(command)
    def run_command(**arguments: Any) -> None:
        keys = {key: value for key in _OPTIONS if (value := arguments.pop(key)) is not None}
        texts = keys.get("features", ())
        keys["features"] = [name.strip() for text in texts for name in text.split(",")]
        command(market_keys=keys, **arguments)

    parameters = list(signature(command).parameters.values())
    index = [parameter.name for parameter in parameters].index("market_keys")
    parameters[index : index + 1] = [
        parameters[index].replace(
            name=key, annotation=option, default=False if get_args(option)[0] is bool else None
        )
        for key, option in _OPTIONS.items()
    ]
    set_parameters(run_command, parameters)
    return run_command
