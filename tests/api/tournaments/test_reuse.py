"""A result is computed once, and is never reused after one of its inputs changes."""

import re

import pytest

from arena.api.tournaments import screening
from arena.engine.hashing import get_engine_versions

from support.commands import COIN, COUNTER, run_arena, write_file

TOML = 'submissions = "entries"\n' + COIN + '[[markets]]\nkind = "historical"\nfile = "p.csv"\n'
PRICES = "date,A,B\n2020-01-01,10,20\n2020-01-02,15,19\n2020-01-03,12,25\n"
RESULT_COUNT = 2 * 4 * 3  # markets, episodes, agents


@pytest.fixture(autouse=True)
def first_run(working_directory, monkeypatch):
    monkeypatch.setattr(screening, "create_absent_builtins", lambda entrants: [])  # for speed
    write_file("tournament.toml", TOML)
    write_file("p.csv", PRICES)
    write_file("entries/entry/agent.py", COUNTER)
    write_file("entries/entry/data.txt", "1")
    assert count_reused_results() == 0


def count_reused_results(*options):
    result = run_arena("tournament", "--in-process", "--format", "json", *options)
    assert result.status == 0, result.err
    match = re.search(r"Reused (\d+)", result.err)
    return int(match[1]) if match else 0


def test_only_missing_results_are_computed():
    assert count_reused_results() == RESULT_COUNT
    assert count_reused_results("--agent", "eg") == RESULT_COUNT
    assert count_reused_results("--episodes", 6) == RESULT_COUNT
    assert count_reused_results("--episodes", 2) == RESULT_COUNT / 2
    edited = TOML.replace("steps = 200", "steps = 200\nsurvival_threshold = 0.2")
    write_file("tournament.toml", edited)
    assert count_reused_results() == RESULT_COUNT


@pytest.mark.parametrize(
    ("path", "text", "stale_count"),
    [
        ("entries/entry/agent.py", COUNTER.replace("3.0", "4.0"), 8),
        ("entries/entry/data.txt", "2", 8),
        ("p.csv", PRICES.replace("25", "26"), 12),
        ("tournament.toml", TOML.replace("steps = 200", "steps = 201"), 12),
        ("tournament.toml", TOML + "fee = 0.01", 12),
        ("tournament.toml", TOML.replace('"exp3"', '"exp3"\ngamma = 0.3'), 8),
        ("tournament.toml", "limits.step_seconds = 2\n" + TOML, 8),
        ("tournament.toml", "packages = []\n" + TOML, 8),
        ("tournament.toml", 'allow_feedback = ["bandit"]\n' + TOML, 8),
    ],
    ids=["code", "data", "prices", "steps", "fee", "parameters", "limits", "packages", "feedback"],
)
def test_change_invalidates_exactly_the_dependent_results(path, text, stale_count):
    write_file(path, text)
    assert count_reused_results("--seed", "cup") == RESULT_COUNT - stale_count


def test_other_seed_or_engine_version_reuses_nothing(monkeypatch):
    assert count_reused_results("--seed", "other") == 0
    monkeypatch.setitem(get_engine_versions(), "code", "edited")
    assert count_reused_results() == 0


def test_new_entrant_invalidates_free_for_all_of_an_interactive_agent():
    count_reused_results("--agent", "imitator")
    agent_options, pairing_count = ("--agent", "imitator", "--agent", "eg"), 2 * 4 * 3
    assert count_reused_results(*agent_options) == RESULT_COUNT + pairing_count
    incremental = run_arena("export", "--format", "json").json
    seed = run_arena("seed", "cup", "--reveal").out.strip()
    count_reused_results(*agent_options, "--seed", seed, "--db", "fresh.db")
    recomputed = run_arena("export", "--format", "json", "--db", "fresh.db").json
    assert recomputed == [row | {"role": "unofficial"} for row in incremental]
