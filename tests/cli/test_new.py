import shlex

import pytest

from support.commands import COIN, run_arena, write_file


@pytest.mark.parametrize(
    "name",
    [
        *["my_agent", "entry.py", "team/José's [best] bot", "2fast", "agent", "none", "numpy"],
        *["v1.2", "!!!", "代理", "x²", 'a"""b', "-x"],
    ],
)
def test_starter_passes_suggested_check(working_directory, name):
    write_file("tournament.toml", COIN + '[[markets]]\nkind = "prices"\nsteps = 20')
    result = run_arena("new", "--", name)
    assert (working_directory / f"{name.removesuffix('.py')}.py").is_file()
    _, *command = shlex.split(result.err.splitlines()[-1])
    assert run_arena(*command, "--in-process", "--format", "json").json["passed"]


def test_existing_file_is_kept():
    path = write_file("entry.py", "original")
    result = run_arena("new", "entry")
    assert (result.status, path.read_text()) == (2, "original")
    assert "already exists" in result.err


@pytest.mark.parametrize(
    "name", ["", " ", ".", "..", ".py", ".hidden", "dir/", "__init__", "a\nb", "x" * 300, "file/a"]
)
def test_invalid_name_writes_nothing(working_directory, name):
    write_file("file", "")
    assert run_arena("new", name).status == 2
    assert [path.name for path in working_directory.iterdir()] == ["file"]


def test_check_accepts_same_name_and_starter_fits_80_columns(working_directory):
    write_file("tournament.toml", COIN)
    run_arena("new", "entry")
    assert run_arena("check", "entry", "--in-process", "--format", "json").json["agent"] == "entry"
    assert max(map(len, (working_directory / "entry.py").read_text().splitlines())) < 80
