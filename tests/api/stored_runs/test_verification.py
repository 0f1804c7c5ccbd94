import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from arena.api.tournaments import screening

from support.commands import COIN, COUNTER, run_arena, write_file

PRICES = "date,A,B\n2020-01-01,10,20\n2020-01-02,15,19\n2020-01-03,12,25\n"
TOURNAMENT = 'submissions = "entries"' + COIN + '[[markets]]\nkind = "historical"\nfile = "p.csv"\n'
SLOW_AGENT = """
import time

def allocate(history):
    deadline = time.process_time() + {seconds} * (len(history) == 0)
    while time.process_time() < deadline:
        pass
    return [0.5, 0.5]
"""


def select_series(agent):
    """Return a condition for the results of an agent in the first market."""
    position = f"(select position from agents where name = '{agent}')"
    return f"series in (select series from places where market = 0 and agent = {position})"


def select_reference(name):
    return f"series in (select series from places where market = 0 and reference = '{name}')"


def execute_sql(statement):
    with closing(sqlite3.connect("arena.db")) as connection, connection:
        assert connection.execute(statement).rowcount


def store_timeouts(agent):
    execute_sql(
        f"update results set status = 'timeout', log_wealth = null where {select_series(agent)}"
    )


def run_tournament(*options):
    assert run_arena("tournament", "--jobs", 1, *options).status == 0


def verify_run(*options):
    result = run_arena("verify", "--jobs", 1, "--format", "json", *options)
    payload = json.loads(result.out)
    assert result.status == (0 if payload["verified"] else 1)
    return payload


def list_causes(rows):
    return sorted({(row["agent"], row["cause"]) for row in rows})


@pytest.fixture(autouse=True)
def contest(working_directory, monkeypatch):
    monkeypatch.setattr(screening, "create_absent_builtins", lambda entrants: [])  # For speed.
    write_file("tournament.toml", TOURNAMENT)
    write_file("p.csv", PRICES)
    write_file("entries/ada.py", COUNTER)


def test_run_verifies_from_database_alone():
    write_file("entries/two/a.py", "")
    write_file("entries/two/b.py", "")
    write_file("entries/bayes.py", COUNTER.replace("3.0", "undefined_name"))
    run_tournament("--in-process", "--agent", "imitator", "--agent", "eg:eta=0.2")
    shutil.rmtree("entries")
    Path("p.csv").unlink()
    Path("moved").mkdir()
    database = Path("arena.db").rename("moved/arena.db")
    content = database.read_bytes()
    payload = verify_run("--db", database)
    assert (payload["verified"], payload["compared"]) == (True, 2 * 4 * (6 + 1 + 6))
    assert database.read_bytes() == content


def test_run_verifies_after_prices_are_appended():
    run_tournament("--in-process")
    write_file("p.csv", PRICES + "2020-01-04,13,24\n")
    run_tournament("--in-process")
    assert [verify_run(run, "--in-process")["verified"] for run in (1, 2)] == [True, True]


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        (
            f"update results set log_wealth = log_wealth + 1e-3 where {select_series('ada')}",
            "4 diff",
        ),
        (f"update results set log_wealth = 0 where {select_reference('benchmark')}", "best-mix"),
        (f"update results set log_wealth = 0 where {select_reference('uniform')}", "uniform"),
        ("delete from places where reference = 'uniform'", "lacks the results of uniform"),
        (f"update results set status = 'crashed' where {select_series('bayes')}", "crashed"),
        (f"delete from results where episode = 0 and {select_series('bayes')}", "missing"),
        ("update paths set growth = zeroblob(length(growth))", "wealth paths"),
        ("update sources set content = cast(content || '#' as blob)", "stored source of ada"),
        ("update agents set name = 'grace' where name = 'ada'", "grace entered as ada"),
        ("update markets set survival_threshold = 0.3", "not stored as the run defines"),
        ("update markets set is_public = not is_public", "not stored as the run defines"),
        ("update markets set data_hash = 'x' where data not null", "The prices of 'historical'"),
        ("update seeds set value = '7'", "stored seed"),
        ("update runs set modes = json_array('round-robin', 'free-for-all')", "The modes"),
        ("update runs set scoring = 'share'", "The scoring rule"),
        ("update runs set role = 'final'", "stored as a final"),
        ("update seeds set revealed_at = '2000'", "not stored as unofficial"),
    ],
)
def test_tampering_is_detected(statement, message):
    run_tournament("--in-process")
    execute_sql(statement)
    result = run_arena("verify", "--in-process", "--jobs", 1)
    assert result.status == 1
    assert message in " ".join(result.out.split())


@pytest.mark.parametrize(
    "statement",
    [
        "update seeds set value = 'x'",
        "delete from seeds",
        "delete from agents",
        "update runs set definition = '{}'",
        "update runs set modes = '['",
        "update results set status = 'won'",
    ],
)
def test_damaged_database_is_reported(statement):
    run_tournament("--in-process")
    execute_sql(statement)
    result = run_arena("verify", "--in-process")
    assert (result.status, "is damaged" in result.err) == (2, True)


def test_damaged_market_data_is_reported():
    run_tournament("--in-process")
    execute_sql("update market_data set content = substr(content, 1, 50)")
    result = run_arena("verify", "--in-process")
    assert (result.status, result.err.count("\n")) == (2, 1)


def test_unfinished_run_is_not_called_verified():
    run_tournament("--in-process")
    execute_sql("update runs set finished_at = null")
    assert "Run 1 is unfinished" in run_arena("verify", "--in-process").out


@pytest.mark.parametrize(
    ("agent", "run_options", "verify_options"),
    [
        ("bayes", ["--in-process"], ["--in-process"]),
        ("ada", ["--in-process"], ["--in-process"]),
        ("ada", ["--trust"], ["--trust"]),
        ("ada", ["--trust"], ["--in-process"]),
    ],
)
def test_timeout_well_inside_limit_is_difference(agent, run_options, verify_options):
    run_tournament(*run_options)
    store_timeouts(agent)
    payload = verify_run(*verify_options)
    assert (len(payload["differences"]), payload["timeouts"]) == (4, [])
    assert list_causes(payload["differences"]) == [(agent, "false-timeout")]


@pytest.mark.parametrize(
    ("step_seconds", "stored_result", "key", "cause"),
    [
        (0.13, "status = 'timeout', log_wealth = null", "timeouts", "machine-speed"),
        (0.4, "status = 'ok', log_wealth = 200 * -0.6931471805599453", "timeouts", "machine-speed"),
        (0.4, "status = 'ok', log_wealth = 0", "differences", "unexplained"),
        (100, "status = 'ok', log_wealth = 0", "differences", "persistent-timeout"),
    ],
)
def test_only_timeout_near_limit_is_due_to_machine(step_seconds, stored_result, key, cause):
    write_file("tournament.toml", "limits.step_seconds = 0.2" + COIN)
    write_file("slow.py", SLOW_AGENT.format(seconds=step_seconds))
    run_tournament("--trust", "--agent", "slow.py", "--episodes", 1)
    execute_sql(f"update results set {stored_result} where {select_series('slow')}")
    payload = verify_run("--trust")
    assert list_causes(payload[key]) == [("slow", cause)]
    assert payload["verified"] == (key == "timeouts")


def test_nondeterministic_entry_is_named_as_cause():
    write_file("tournament.toml", 'submissions = "entries"' + COIN)
    write_file("entries/clock.py", "import time\n" + COUNTER.replace("3.0", "1 + time.time() % 9"))
    run_tournament("--in-process", "--agent", "price-follower")
    payload = verify_run("--in-process")
    assert list_causes(payload["differences"]) == [
        ("clock", "nondeterministic"),
        ("price-follower", "nondeterministic-opponent"),
    ]
    assert payload["causes"][0].startswith("The cause is clock:")


def test_difference_names_older_engine():
    run_tournament("--in-process")
    execute_sql("update runs set versions = json_set(versions, '$.arena', '0.0.1')")
    assert verify_run("--in-process")["verified"]
    execute_sql(f"update results set log_wealth = 0 where {select_series('bayes')}")
    payload = verify_run("--in-process")
    assert list_causes(payload["differences"]) == [("bayes", "engine-version")]
    assert "arena 0.0.1 to" in payload["causes"][0]
