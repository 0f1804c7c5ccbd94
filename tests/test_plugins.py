"""The examples in plugins/, and discovery through the metadata that pip would write."""

import json
import os
import runpy
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

import arena
from arena.api.tournaments import screening
from arena.core.submission import find_submissions
from arena.sandbox.selftest import get_sandbox_error

from support.commands import ARENA, run_arena, write_file

PLUGINS = Path(__file__).parents[1] / "plugins"
EXAMPLE = PLUGINS / "arena-seasons"
SUBMISSIONS = ["cautious", "forgetful.py", "long_short.py", "momentum.py", "trained"]

CONFLICTING_PLUGIN = """
import arena

class Duplicate(arena.Agent):
    pass

@arena.hookimpl
def register_agents(register):
    register("almanac", Duplicate)
"""


def test_directory_contains_submissions_and_a_package():
    submissions, (note,) = find_submissions(PLUGINS)
    assert [submission.origin.name for submission in submissions] == SUBMISSIONS
    assert "arena-seasons" in note


@pytest.mark.parametrize("name", SUBMISSIONS)
def test_each_submission_passes_the_check(working_directory, name):
    isolation_options = ["--trust"] if get_sandbox_error() else []
    report = run_arena(
        "check", PLUGINS / name, "--seconds", 1, "--format", "json", *isolation_options
    ).json
    assert report["passed"]
    assert report["tournament"] == "default.toml"


def test_training_script_reproduces_committed_model():
    coefficients = runpy.run_path(PLUGINS / "trained/train.py")["train_model"]()
    expected = json.loads((PLUGINS / "trained/model.json").read_text())
    assert coefficients == pytest.approx(expected, rel=0.01)


def test_trading_examples_earn_their_edge(monkeypatch):
    monkeypatch.setattr(screening, "create_absent_builtins", lambda entrants: [])  # For speed.
    market = {"kind": "prices", "steps": 300, "spread": 0, "signals": 3, "signal_strength": 0.2}
    market |= {"momentum": 0.3, "allow_short": True, "max_leverage": 2, "delay": 1, "fee": 0.0005}
    agents = ["constant", PLUGINS / "long_short.py", PLUGINS / "trained"]
    options = {"episodes": 6, "seed": 1, "jobs": 1, "in_process": True}
    standings = arena.run({"markets": [market]}, agents=agents, **options).standings
    regrets = standings.groupby("agent").regret.mean()
    assert regrets[["long_short", "trained"]].max() < regrets["constant"]


def install_metadata(name, entry_points):
    metadata_directory = Path("site", f"{name.replace('-', '_')}-1.0.dist-info")
    write_file(
        metadata_directory / "METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n"
    )
    lines = [f"{key} = {value}" for key, value in entry_points.items()]
    write_file(metadata_directory / "entry_points.txt", "\n".join(["[arena]", *lines]))


def install_module(name, source):
    write_file(f"site/{name}.py", source)
    install_metadata(name, {name: name})


@pytest.fixture
def run_with_plugin(working_directory):
    """Return a function that runs a command with the example package on `PYTHONPATH`."""
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]
    shutil.copytree(EXAMPLE / "arena_seasons", "site/arena_seasons")
    install_metadata(project["name"], project["entry-points"]["arena"])
    environment = os.environ | {"PYTHONPATH": str(working_directory / "site")}
    return lambda line: subprocess.run(
        [*ARENA, *line.split()], env=environment, capture_output=True, text=True
    )


def parse_standings(result):
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["standings"]


def test_example_plugin_runs_identically_with_any_job_count(run_with_plugin):
    serial, parallel = (
        parse_standings(
            run_with_plugin(f"tournament seasons --seed 1 --format json --jobs {n} --db {n}.db")
        )
        for n in (1, 2)
    )
    assert serial == parallel
    assert {(row["agent"], row["survival"]) for row in serial} == {("almanac", 1), ("dirichlet", 0)}


def test_broken_plugins_are_reported_and_skipped(run_with_plugin):
    install_module("unimportable", "raise RuntimeError('import failed')")
    install_module("invalid", CONFLICTING_PLUGIN.replace("Duplicate)", "42)"))
    install_module("misspelt", CONFLICTING_PLUGIN.replace("register_agents", "register_agent"))
    result = run_with_plugin("tournament seasons --episodes 2 --jobs 1 --format json")
    assert parse_standings(result)[0]["agent"] == "almanac"
    for name in ("unimportable", "invalid", "misspelt"):
        assert result.stderr.count(f"the plugin {name} ") == 1
    assert "Traceback" not in result.stderr


def test_name_conflict_is_an_error_only_when_name_is_used(run_with_plugin):
    install_module("conflicting", CONFLICTING_PLUGIN)
    result = run_with_plugin("tournament seasons")
    assert result.returncode == 2
    assert "conflicting" in result.stderr
    assert "arena-seasons" in result.stderr
    assert not Path("arena.db").exists()
    assert run_with_plugin("agents dirichlet").returncode == 0
