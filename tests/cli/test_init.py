import subprocess
from pathlib import Path

import numpy as np
import pytest

from arena import Agent, run
from arena.api.tournaments import screening
from arena.config.spec import load_spec

from support.commands import run_arena, write_file

QUICK_OPTIONS = ("--episodes", 2, "--jobs", 1, "--format", "json")


def read_files(directory):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", ["cup", "final", 'deep/"Café" \\ [2027] 🏆'])
def test_contest_runs_unchanged_and_final_has_own_seed(monkeypatch, name):
    assert run_arena("init", name).status == 0
    monkeypatch.chdir(name)
    published = run_arena("seed", "final").out.strip()
    practice = run_arena("tournament", *QUICK_OPTIONS).json
    final = run_arena("tournament", "final.toml", *QUICK_OPTIONS).json
    assert final["seed_hash"] == published != practice["seed_hash"]
    assert "ensemble" in {row["agent"] for row in final["standings"]}


def test_gitignore_hides_private_files_and_keeps_its_lines():
    write_file(".gitignore", "notes.txt")
    run_arena("init", ".")
    run_arena("seed", "final")
    write_file("submissions/ada.py", "")
    for private in ("notes.txt", "feedback/ada.html", "private.html", "grades.csv"):
        write_file(private, "")
    subprocess.run(["git", "init", "-q"], check=True)
    visible_files = subprocess.check_output(
        ["git", "ls-files", "-o", "--exclude-standard"], text=True
    )
    assert sorted(visible_files.split()) == [
        ".gitignore",
        "RULES.md",
        "commitments.toml",
        "tournament.toml",
    ]


def test_existing_files_are_kept():
    run_arena("init", "cup")
    write_file("cup/RULES.md", "edited")
    contents = read_files("cup")
    assert run_arena("init", "cup").status == 2
    assert read_files("cup") == contents


def test_rules_page_follows_tournament_file():
    assert "differ" not in run_arena("init", ".").err
    page, file = Path("RULES.md"), Path("tournament.toml")
    assert "| Memory | 2048 MB |" in page.read_text()
    write_file(file, file.read_text().replace("2048", "777").replace('"numba"', '"scikit-learn"'))
    page.unlink()
    assert "final.toml differ" in run_arena("init", ".").err
    assert "| Memory | 777 MB |" in page.read_text()
    assert "numpy, pandas, scipy, scikit-learn, Arena" in page.read_text()


def test_rules_page_describes_scoring_rule():
    run_arena("init", ".")
    page, file = Path("RULES.md"), Path("tournament.toml")
    assert "asinh(R)" in page.read_text(encoding="utf-8")
    market = '[[markets]]\nname = "euro"\nkind = "historical"\ndataset = "ecb"\n'
    write_file(file, file.read_text().replace('"survival-regret"', '"share"') + market)
    page.unlink()
    run_arena("init", ".")
    text = page.read_text(encoding="utf-8")
    assert "asinh" not in text
    assert "scores 100 for keeping its share" in text
    assert "euro is public history" in text


def test_contestant_needs_only_tournament_file(monkeypatch):
    monkeypatch.setattr(screening, "create_absent_builtins", lambda entrants: [])  # For speed.
    run_arena("init", "cup")
    write_file("contestant/tournament.toml", Path("cup/tournament.toml").read_text())
    monkeypatch.chdir("contestant")
    run_arena("new", "my_agent")
    result = run_arena("tournament", "--agent", "my_agent.py", "--in-process", *QUICK_OPTIONS)
    assert {row["failed"] for row in result.json["standings"] if row["agent"] == "my_agent"} == {0}
    assert run_arena("tournament").status == 2  # An organizer's missing directory is an error.


def test_rule_differences_are_reported_when_nothing_is_written():
    run_arena("init", ".")
    write_file("final.toml", Path("final.toml").read_text().replace("2048", "777"))
    assert "final.toml differ" in run_arena("init", ".").err


def test_file_at_directory_path_is_refused():
    write_file("cup", "a file")
    assert run_arena("init", "cup").status == 2


class LagInference(Agent):
    """A Bayesian mixture over the lag of the state on which the next state depends."""

    def __init__(self, market, max_lag=30):
        self.lags = np.arange(max_lag)
        self.counts = np.full((max_lag, market.n_assets, market.n_assets), 0.5)
        self.past, self.belief = np.zeros(max_lag, int), np.full(max_lag, 1 / max_lag)

    def allocate(self):
        rows = self.counts[self.lags, self.past]
        self.forecasts = rows / rows.sum(axis=1, keepdims=True)
        return self.belief @ self.forecasts

    def observe(self, step):
        state = step.payoffs.argmax()
        self.belief *= self.forecasts[:, state]
        self.belief /= self.belief.sum()
        self.counts[self.lags, self.past, state] += 1
        self.past = np.append(state, self.past[:-1])


@pytest.mark.parametrize("file", ["tournament.toml", "final.toml"])
def test_agent_that_infers_lag_beats_builtins(file):
    run_arena("init", ".")
    (echo,) = [market for market in load_spec(file).markets if market.kind == "arrow-markov"]
    agents = ["ensemble", "context-tree", LagInference]
    rows = run({}, markets=[echo], agents=agents, episodes=4, seed=1, jobs=1).standings
    rows = rows.query("mode == 'free-for-all' and market == 'echo'").set_index("agent")
    assert rows.survival.to_dict() == {"LagInference": 1, "ensemble": 0, "context-tree": 0}


@pytest.mark.parametrize("preset", ["historical", "default", "shifting"])
def test_preset_supplies_markets_and_agents(preset):
    assert run_arena("init", ".", "--preset", preset).status == 0
    expected = load_spec(preset).settings
    for file in ("tournament.toml", "final.toml"):
        settings = load_spec(file).settings
        assert (settings.markets, settings.agents) == (expected.markets, expected.agents)
    assert run_arena("init", ".", "--preset", preset).status == 2
