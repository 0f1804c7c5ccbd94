"""Format the `arena trace` command that reproduces a failure."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from arena.core.files import DATABASE_FILE_NAME
from arena.core.records import FailureRecord, RunResults

_MAX_COMMANDS = 5


def format_trace_command(agent: str, **options: str | int | Sequence[str] | None) -> str:
    """Return a shell command. An option that is None or False is omitted, and a list repeats."""
    arguments = []
    for name, value in options.items():
        flag = f"--{name.replace('_', '-')}"
        if value is True:
            arguments.append(flag)
        elif value is not None and value is not False:
            for item in [value] if isinstance(value, str | int) else value:
                arguments += [flag, str(item)]
    arguments = [*arguments, "--", agent] if agent.startswith("-") else [agent, *arguments]
    return shlex.join(["arena", "trace", *arguments])


def format_stored_trace_command(results: RunResults, agent: str, record: FailureRecord) -> str:
    """Return the command for a stored failure. Only the holder of the database can run it."""
    run, path = results.run, results.database_path
    is_default_path = path is None or path == Path(DATABASE_FILE_NAME).resolve()
    isolation = run.definition.get("isolation")
    return format_trace_command(
        agent,
        run=run.id,
        market=record.market,
        episode=record.episode,
        mode=record.opponent and record.mode,
        vs=record.opponent,
        private=run.definition.get("seed") is not None and run.role != "unofficial",
        trust=results.submission_count > 0 and isolation == "trusted",
        db=None if is_default_path else str(path),
    )


def list_trace_notes(
    results: RunResults, failures: Mapping[str, Sequence[FailureRecord]]
) -> list[str]:
    """Return a heading and the command for the first failure of a few agents, or nothing."""
    commands = [
        f"  {format_stored_trace_command(results, agent, record)}"
        for agent, records in failures.items()
        if (record := next((r for r in records if not r.failure.is_skip), None))
    ]
    return ["To reproduce a failure:", *commands[:_MAX_COMMANDS]] if commands else []
