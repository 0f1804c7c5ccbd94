"""Configure the sandbox of a job, with its private files hidden."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from arena.core.errors import InputError
from arena.sandbox.config import Isolation, SandboxConfig
from arena.sandbox.selftest import get_isolation_error
lazy from arena.config.spec import TournamentSpec
lazy from arena.engine.entrants import Entrant, list_submissions
lazy from arena.prices import list_dataset_files


def select_isolation(trust: bool, in_process: bool) -> Isolation:
    """Return the isolation for the options `--trust` and `--in-process`."""
    return "in-process" if in_process else "trusted" if trust else "confined"


def create_sandbox_config(
    entrants: Sequence[Entrant],
    isolation: Isolation,
    private_paths: Iterable[Path | None] = (),
    spec: TournamentSpec | None = None,
    *,
    remote: bool = False,
) -> SandboxConfig:
    """Return the configuration under which the submissions among `entrants` run.

    Args:
        entrants: The agents, of any origin.
        isolation: The requested isolation.
        private_paths: Paths to hide, besides the tournament's files and the submissions.
        spec: The source of the limits and the allowed packages. None selects the defaults.
        remote: Whether submissions run on other machines.

    Raises:
        InputError: If this machine cannot provide `isolation`, or a private file is inside a
            submission's directory.
    """
    if not (submissions := list_submissions(entrants)):
        return SandboxConfig("in-process")
    if not remote and (reason := get_isolation_error(isolation)):
        raise InputError(reason)
    config, paths = SandboxConfig(isolation), [*private_paths]
    if spec is not None:
        paths += spec.input_paths
        packages = None if spec.settings.packages is None else tuple(spec.settings.packages)
        config = SandboxConfig(isolation, spec.limits, packages)
    hidden_paths = [Path(os.path.realpath(path)) for path in paths if path]
    names_by_path = {Path(os.path.realpath(s.origin)): s.name for s in submissions if s.origin}
    if isolation == "confined":
        _reject_exposed_files(hidden_paths, names_by_path)
    hidden_paths += [*list_dataset_files(), *names_by_path]
    return replace(config, hidden=tuple(dict.fromkeys(hidden_paths)))


def _reject_exposed_files(private_paths: Sequence[Path], names_by_path: Mapping[Path, str]) -> None:
    """A submission is a copy of its whole directory, so the sandbox cannot hide a file in it."""
    for path in private_paths:
        for directory in path.parents:
            if directory in names_by_path and path.is_file():
                raise InputError(
                    f"{path} is in the directory of the submission {names_by_path[directory]}, "
                    "which could read future payoffs from it; move one of them"
                )
