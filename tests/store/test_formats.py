"""A database of any released format opens without loss."""

import json
import os
import runpy
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from arena.store.database import connect_database
from arena.store.repository import open_repository

from support.commands import COIN, COUNTER, run_arena, write_file

FORMATS_DIRECTORY = Path(__file__).parent / "formats"
SNAPSHOT_SCRIPT = runpy.run_path(str(FORMATS_DIRECTORY / "snapshot.py"))
DATABASE_PATH = Path("arena.db")


def execute_script(script):
    with closing(sqlite3.connect(DATABASE_PATH)) as connection:
        connection.executescript(script)


def restore_snapshot(version):
    """Create the database of a format, and return the outputs that it must give."""
    execute_script((FORMATS_DIRECTORY / f"{version}.sql").read_text(encoding="utf-8"))
    return json.loads((FORMATS_DIRECTORY / f"{version}.json").read_text(encoding="utf-8"))


def is_superset(actual, expected):
    """A later release may add keys, but not change or drop one."""
    if isinstance(expected, dict):
        return all(is_superset(actual[key], value) for key, value in expected.items())
    if isinstance(expected, list):
        return len(actual) == len(expected) and all(map(is_superset, actual, expected, strict=True))
    return actual == expected


def count_rows():
    with closing(sqlite3.connect(DATABASE_PATH)) as connection:
        query = "select name from sqlite_master where type = 'table' and name not glob '_*'"
        names = [name for (name,) in connection.execute(query)]
        return {n: connection.execute(f"select count(*) from {n}").fetchone()[0] for n in names}


def load_schema(path):
    with connect_database(path, create=True) as database:
        return database.execute("select name, sql from sqlite_master order by name").fetchall()


@pytest.mark.parametrize("version", sorted(path.stem for path in FORMATS_DIRECTORY.glob("*.sql")))
def test_snapshot_reads_unchanged_and_accepts_new_runs(version):
    expected = restore_snapshot(version)
    row_counts = count_rows()
    assert is_superset(SNAPSHOT_SCRIPT["read_outputs"](), expected)
    assert load_schema(DATABASE_PATH) == load_schema(None)
    assert is_superset(count_rows(), row_counts)
    assert "ZeroDivisionError" in run_arena("show", "crash", "--run", 1).out
    with open_repository(DATABASE_PATH) as repository:
        (counter,) = (agent for agent in repository.load_run(1).agents if agent.name == "counter")
        assert repository.load_submission(counter).files["agent.py"].decode() == COUNTER
    write_file("tournament.toml", COIN)
    assert run_arena("tournament", "--seed", 1, "--format", "json").json["run"] == 4


def test_format_1_run_keeps_share_scoring():
    restore_snapshot(1)
    with open_repository(DATABASE_PATH) as repository:
        results = repository.load_run(1)
        failure = repository.load_all_failures(results)["crash"][0].failure
    assert (results.run.scoring, results.run.rank_by) == ("share", "score")
    assert [(m.uniform, m.market.is_public) for m in results.markets] == [(None, False)] * 2
    assert (failure.code, failure.line) == ("unknown", None)


def test_format_1_run_verifies_with_its_price_file():
    restore_snapshot(1)
    prices = write_file("p.csv", SNAPSHOT_SCRIPT["PRICES"])
    assert run_arena("verify", 1, "--in-process", "--format", "json").json["verified"]
    write_file(prices, prices.read_text().replace("25", "26"))
    assert "The prices of 'historical' are not those" in run_arena("verify", 1, "--in-process").out


def test_format_1_run_on_revealed_seed_does_not_replace_final():
    restore_snapshot(1)
    execute_script("""
        update runs set name = 'final', seed_hash = (select seed_hash from runs where id = 1);
        update runs set started_at = '2028' where id = 3;""")  # Run 2 had its seed as a number.
    with open_repository(DATABASE_PATH) as repository:
        assert [run.role for run in repository.list_runs()] == ["final", "unofficial", "unofficial"]
        assert repository.find_run("final") == 1


def test_format_2_snapshot_verifies_from_the_database_alone():
    restore_snapshot(2)
    for run in ("1", "league"):
        assert run_arena("verify", run, "--format", "json").json["verified"]


def test_read_only_format_1_database_is_readable_and_unchanged(monkeypatch):
    expected = restore_snapshot(1)
    content = DATABASE_PATH.read_bytes()
    monkeypatch.setattr(os, "access", lambda _, mode: mode != os.W_OK)  # root can always write.
    assert is_superset(run_arena("export", 1, "--format", "json").json, expected["episodes"][0])
    write_file("tournament.toml", COIN)
    assert "readonly database" in run_arena("tournament", "--seed", 1).err
    assert DATABASE_PATH.read_bytes() == content


def test_failed_migration_changes_nothing():
    expected = restore_snapshot(1)
    execute_script("alter table failures add line")  # A late statement of the migration now fails.
    assert run_arena("runs").status == 2
    execute_script("alter table failures drop line")
    assert is_superset(SNAPSHOT_SCRIPT["read_outputs"](), expected)
