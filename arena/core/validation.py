"""Validate user input against pydantic models, and report the location of the first error."""

import os
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, get_args

from annotated_types import Ge
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from arena.core.errors import InputError, suggest_choice
from arena.core.text import escape_surrogates

MAX_NAME_LENGTH = 200

_MAX_VALUE_LENGTH = 60


class Settings(BaseModel):
    """Base class of the tables of a tournament file. Unknown keys, inf and NaN are errors."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)


def _reject_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"should be a number, not {str(value).lower()}")
    return value


def _validate_name(name: str) -> str:
    if not name.strip() or len(name) > MAX_NAME_LENGTH:
        raise ValueError(f"a name has from 1 to {MAX_NAME_LENGTH} characters")
    return escape_surrogates(name)


def _validate_path(path: str) -> str:
    if "\0" in path:
        raise ValueError("a path cannot contain a null character")
    return path


PathText = Annotated[str, AfterValidator(_validate_path)]
Integer = Annotated[int, BeforeValidator(_reject_boolean)]
Count = Annotated[int, Ge(1), BeforeValidator(_reject_boolean)]
Name = Annotated[str, AfterValidator(_validate_name)]


@contextmanager
def prefix_errors(location: str) -> Iterator[None]:
    """Prefix the message of any InputError raised in the block with `location`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{location}: {error}") from None


def to_sequence(value: Any) -> Sequence[Any]:
    """Return a list or tuple unchanged, and wrap any other value in a list."""
    return value if isinstance(value, list | tuple) else [value]


def resolve_path(path: str, base_directory: Path) -> Path:
    """Return `path` relative to `base_directory`, with `~` expanded if it names a user."""
    return base_directory / os.path.expanduser(path)  # noqa: PTH111


def parse_toml(text: str) -> dict[str, Any]:
    """Parse a TOML document, or raise InputError with the position of the syntax error."""
    try:
        document = tomllib.loads(text)
        repr(document)  # Raises ValueError for an integer that is too long to print or store.
    except (ValueError, RecursionError) as error:
        reason = str(error).partition("; use sys")[0]
        raise InputError(f"this is not valid TOML: {reason}") from None
    return document


def validate_model[Model: BaseModel](
    model: type[Model], values: Any, context: Any = None, noun: str = "key"
) -> Model:
    """Create a `model` from user input.

    Args:
        model: The pydantic model class.
        values: A dict, or the JSON text of one.
        context: Passed to the model's validators.
        noun: What error messages call a field, such as "key" or "parameter".

    Raises:
        InputError: With the location, the expected value and the actual value of the first error.
    """
    validate = model.model_validate_json if isinstance(values, str) else model.model_validate
    try:
        return validate(values, context=context)
    except ValidationError as error:
        # A misspelled key is reported as both unknown and missing; the former is more useful.
        details = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
        raise InputError(_format_error(details, model, noun)) from None


def _format_error(error: ErrorDetails, model: type[BaseModel], noun: str) -> str:
    path, value = list(error["loc"]), error["input"]
    match error["type"]:
        case "extra_forbidden":
            key = str(path.pop())
            known_keys = _get_keys(_find_nested_model(model, path))
            message = f"unknown {noun} '{key}'; {suggest_choice(key, known_keys)}"
        case "missing":
            message = f"the {noun} '{path.pop()}' is missing"
        case "literal_error":
            choices = str(error["ctx"]["expected"]).replace(" or ", ", ").replace("'", "")
            suggestion = suggest_choice(str(value), choices.split(", "))
            message = f"cannot be {_format_value(value)}; {suggestion}"
        case "value_error":
            message = str(error["ctx"]["error"])
        case "model_type" | "dict_type":
            message = f"should be a table, not {_format_value(value)}"
        case "list_type" if isinstance(value, Mapping):
            message = f"should be a list: write [[{path[-1]}]], with two brackets"
        case _:
            rule = error["msg"].removeprefix("Input ").split(", ")[0].replace(" valid ", " ")
            rule = rule.replace("a integer", "a whole number").replace("a array", "a list")
            message = f"{rule[0].lower()}{rule[1:]}, not {_format_value(value)}"
    location = _format_location(path, model)
    if not location or message.startswith(f"{location} "):
        return message
    separator = " " if message.startswith(("should", "cannot")) else ": "
    return f"{location}{separator}{message}"


def _format_location(path: list[int | str], model: type[BaseModel]) -> str:
    nested_models = (
        nested for field in model.model_fields.values() for nested in _iter_models(field.annotation)
    )
    keys = _get_keys(model).union(*map(_get_keys, nested_models))
    # Any other string in the path is pydantic's label for one branch of a union.
    parts = [part for part in path if isinstance(part, int) or part in keys]
    location = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts)
    return location.removeprefix(".")


def _format_value(value: Any) -> str:
    text = str(value).lower() if isinstance(value, bool) else repr(value)
    return text if len(text) <= _MAX_VALUE_LENGTH else f"{text[: _MAX_VALUE_LENGTH - 3]}..."


def _iter_models(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _iter_models(argument)


def _find_nested_model(model: type[BaseModel], path: list[int | str]) -> type[BaseModel]:
    for key in path:
        if isinstance(key, str) and key in model.model_fields:
            model = next(_iter_models(model.model_fields[key].annotation), model)
    return model


def _get_keys(model: type[BaseModel]) -> set[str]:
    return {field.alias or name for name, field in model.model_fields.items()}
