"""A final runs on its committed seed or is refused, and no other run passes for it."""

import hashlib
import io
import shutil
import sys
from pathlib import Path

import pytest

import arena
from arena.api.tournaments import screening
from arena.store.repository import open_repository

from support.commands import COIN, COUNTER, run_arena, write_file

PRACTICE = 'submissions = "entries"\npackages = ["pandas", "scikit-learn"]\n' + COIN
FINAL = PRACTICE.replace('"cup"', '"final"')  # Without the key `final`, as format 1 wrote it.


class TerminalInput(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def skip_absent_builtins(monkeypatch):
    """They run only for copy flags, and would take most of the time."""
    monkeypatch.setattr(screening, "create_absent_builtins", lambda entrants: [])


@pytest.fixture
def committed_hash(working_directory, monkeypatch):
    """Create the contest `cup`, commit to its seed from inside it, and change to it."""
    write_file("cup/tournament.toml", PRACTICE)
    write_file("cup/final.toml", FINAL)
    write_file("cup/entries/ada.py", COUNTER)
    monkeypatch.chdir("cup")
    return run_arena("seed", "final").out.strip()


def run_tournament(*arguments):
    return run_arena("tournament", *arguments, "--in-process", "--jobs", 1, "--format", "json")


def list_runs():
    with open_repository(Path("arena.db")) as repository:
        return [(run.name, run.role) for run in repository.list_runs()]


def find_run(name):
    return run_arena("leaderboard", name, "--format", "json").json["run"]


def assert_refused(result, message):
    assert (result.status, result.out) == (2, "")
    assert message in result.err


@pytest.mark.parametrize("has_commitments_file", [True, False])
def test_final_uses_committed_seed_from_any_directory(
    committed_hash, monkeypatch, has_commitments_file
):
    if not has_commitments_file:
        Path("commitments.toml").unlink()
    monkeypatch.chdir("..")
    result = run_tournament("cup/final.toml")
    assert result.json["seed_hash"] == committed_hash
    assert "cup/arena.db" in result.err
    assert not Path("arena.db").exists()
    assert committed_hash in Path("cup/commitments.toml").read_text()


@pytest.mark.parametrize(
    "command",
    [
        ("tournament", "final.toml", "--in-process"),
        ("seed", "final"),
        ("seed", "final", "--reveal"),
    ],
)
def test_lost_database_is_not_replaced_by_new_seed(committed_hash, command):
    Path("arena.db").unlink()
    assert run_arena(*command).status == 2
    assert not Path("arena.db").exists()
    assert run_tournament().status == 0  # Practice creates a new database.
    assert_refused(run_arena(*command), committed_hash)


def test_practice_run_records_commitment_of_format_1_contest(committed_hash):
    Path("commitments.toml").unlink()
    run_tournament()
    Path("arena.db").unlink()
    assert_refused(run_arena("seed", "final"), committed_hash)


@pytest.mark.parametrize("has_commitments_file", [True, False])
def test_other_seed_of_same_name_is_refused(committed_hash, monkeypatch, has_commitments_file):
    if not has_commitments_file:
        Path("commitments.toml").unlink()
    monkeypatch.chdir("..")
    assert run_arena("seed", "final").out.strip() != committed_hash
    assert_refused(run_tournament("cup/final.toml", "--db", "arena.db"), "holds another seed")


@pytest.mark.parametrize(
    ("file_name", "text"),
    [
        ("final.toml", COIN),
        ("last.toml", COIN.replace("cup", "final")),
        ("a.toml", "final = true" + COIN),
    ],
)
def test_final_without_commitment_is_refused(file_name, text):
    write_file(file_name, text)
    assert_refused(run_tournament(file_name), "only on a committed seed")
    assert not Path("arena.db").exists()
    with pytest.raises(arena.InputError, match="give db, or a number"):
        arena.run(file_name)


def test_commitment_follows_database_outside_contest_directory(monkeypatch, working_directory):
    write_file("cup/final.toml", FINAL.replace('submissions = "entries"', ""))
    monkeypatch.chdir("cup")
    seed_hash = run_arena("seed", "final", "--db", "../secret.db").out.strip()
    assert_refused(run_tournament("final.toml"), seed_hash)
    monkeypatch.setenv("ARENA_DB", str(working_directory / "secret.db"))
    assert run_tournament("final.toml").json["seed_hash"] == seed_hash


def test_file_outside_contest_uses_database_of_working_directory():
    write_file("files/cup.toml", COIN)
    run_tournament("files/cup.toml")
    assert list_runs() == [("cup", "ordinary")]


def test_lost_seed_is_replaced_under_new_name(committed_hash):
    Path("arena.db").unlink()
    new_hash = run_arena("seed", "rematch").out.strip()
    assert run_tournament("final.toml", "--seed", "rematch").json["seed_hash"] == new_hash
    assert list_runs() == [("final-rematch", "final")]


def test_only_run_on_secret_committed_seed_is_final(committed_hash):
    run_tournament("final.toml")
    run_tournament("final.toml", "--seed", 7)
    run_tournament("final.toml", "--seed", "fnial")
    seed = run_arena("seed", "final", "--reveal").out.strip()
    run_tournament("final.toml", "--episodes", 1)
    write_file("entries/ada.py", COUNTER + "# knows the episodes\n")
    result = run_tournament("final.toml", "--seed", seed)
    assert result.json["name"] == "final-unofficial"
    assert "unofficial" in run_arena("verify", "--in-process").out
    assert list_runs() == [("final", "final")] + [("final-unofficial", "unofficial")] * 4
    assert find_run("final") == 1
    assert run_tournament("--seed", seed, "--db", "new.db").json["name"] == "cup-unofficial"


def test_restored_database_does_not_make_revealed_seed_secret(committed_hash):
    shutil.copy("arena.db", "backup.db")
    run_tournament("final.toml")
    run_arena("seed", "final", "--reveal")
    shutil.copy("backup.db", "arena.db")
    assert_refused(run_tournament("final.toml"), "has been revealed")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"pandas", ', "", 'packages is ["numpy", "scikit-learn"] instead of'),
        ("episodes = 4", "limits.step_seconds = 0.5", "limits.step_seconds is 0.5 instead of 1.0"),
        ("episodes = 4", 'allow_feedback = ["bandit"]', "allow_feedback is"),
        ("episodes = 4", 'scoring = "share"', 'scoring is "share"'),
        ("episodes = 4", 'rank_by = "regret"', 'rank_by is "regret"'),
        ("episodes = 4", 'modes = ["round-robin"]', 'modes[0] is "round-robin"'),
    ],
)
def test_final_with_unpublished_rules_is_refused(committed_hash, old, new, message):
    write_file("final.toml", FINAL.replace(old, new))
    assert_refused(run_tournament("final.toml"), message)


def test_final_may_spell_same_rules_differently(committed_hash):
    text = FINAL.replace('"pandas", "scikit-learn"', '"Scikit_Learn", "numpy", "pandas"')
    write_file("final.toml", text.replace("steps = 200", "steps = 50"))
    assert run_tournament("final.toml").status == 0


@pytest.mark.parametrize("text", ["[final]\nhash = 'abc'", "final = 1", "[final"])
def test_damaged_commitments_file_is_not_ignored(committed_hash, text):
    write_file("commitments.toml", text)
    assert_refused(run_tournament("final.toml"), "commitments.toml")


def test_commitments_file_holds_any_seed_name(committed_hash):
    name = 'é "a".b\\ 🏆'
    assert run_arena("seed", name).out == run_arena("seed", name).out
    Path("arena.db").unlink()
    assert_refused(run_arena("seed", name), "is committed")


def test_no_output_carries_seed_until_it_is_revealed(committed_hash):
    result = run_tournament("final.toml")
    outputs = [result, run_arena("show", "ada"), run_arena("verify", "--in-process")]
    outputs += [run_arena(name, "--format", "json") for name in ("leaderboard", "export", "runs")]
    outputs.append(run_arena("report", "-o", "page.html"))
    assert {output.status for output in outputs} == {0}

    seed = run_arena("seed", "final", "--reveal", "--format", "json").json["seed"]
    assert hashlib.sha256(seed.encode()).hexdigest() == committed_hash
    assert int(seed) > 2**100
    files = [Path(name).read_text(encoding="utf-8") for name in ("page.html", "commitments.toml")]
    assert seed not in repr([outputs, files])
    rerun = run_tournament("final.toml", "--seed", seed, "--db", "other.db")
    expected_rows = [row | {"role": "unofficial"} for row in result.json["standings"]]
    assert rerun.json["standings"] == expected_rows


def test_revealed_seed_scores_new_submission_only_as_number(committed_hash):
    run_tournament()
    seed = run_arena("seed", "cup", "--reveal").out.strip()
    assert run_tournament("--agent", "eg").status == 0
    write_file("entries/ada.py", COUNTER + "# knows the episodes\n")
    for _ in range(2):  # A run with the number must not make the entry acceptable for the name.
        assert_refused(run_tournament(), "revealed, and ada is new or changed")
        assert run_tournament("--seed", seed).status == 0


@pytest.mark.parametrize("change", ["prior = 0.1", 'name = "selected"'])
def test_revealed_seed_rejects_new_parameters_or_name(committed_hash, change):
    text = COIN + '[[agents]]\nuse = "entries/ada.py"\n'
    write_file("tournament.toml", text)
    run_tournament()
    run_arena("seed", "cup", "--reveal")
    assert run_tournament().status == 0
    write_file("tournament.toml", text + change)
    assert_refused(run_tournament(), "is new or changed since")


@pytest.mark.parametrize(
    ("arguments", "message"), [(["7"], "that number"), (["fnal", "--reveal"], "mean 'final'")]
)
def test_number_or_misspelled_name_is_refused(committed_hash, arguments, message):
    assert_refused(run_arena("seed", *arguments), message)


def test_only_new_seed_is_announced():
    first, second = run_arena("seed", "final"), run_arena("seed", "final")
    assert (first.out, second.err) == (second.out, "")
    assert "is new" in first.err


def test_terminal_must_confirm_revealing_unused_seed(committed_hash, monkeypatch):
    monkeypatch.setattr(sys, "stdin", TerminalInput("\n"))
    result = run_arena("seed", "final", "--reveal")
    assert (result.status, result.out.strip()) == (2, "")
    run_tournament("final.toml")
    assert run_arena("seed", "final", "--reveal").out.strip().isdigit()
