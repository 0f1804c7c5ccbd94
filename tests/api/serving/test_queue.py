import json
import sqlite3
from contextlib import closing

import pytest

from arena.api.contests.contest import open_contest
from arena.api.serving import queue
from arena.api.serving.queue import open_queue_worker
from arena.api.serving.served_files import ServedFiles, ServiceConfig
from arena.core.errors import HostError, InputError
from arena.store.repository import Repository, open_repository

from support.commands import run_arena, write_file
from support.polling import wait_until
from support.server import TOURNAMENT, LocalContest, create_source, write_contest

PUBLIC_COIN = "[[markets]]" + TOURNAMENT.split("[[markets]]")[1].format(tables="")
LEAKING_SOURCE = """
from arena import Agent

class Leak(Agent):
    def __init__(self, market):
        self.seen = []

    def allocate(self):
        return [0.5, 0.5]

    def observe(self, step):
        self.seen.append(f"{step.payoffs[0]:g}")
        if len(self.seen) == 60:
            print("".join(self.seen))
            raise ValueError("seen " + "".join(self.seen))
"""


@pytest.fixture
def contest(tmp_path):
    return LocalContest(tmp_path)


def run_query(contest, query):
    with closing(sqlite3.connect(contest.config.database_path)) as connection:
        return connection.execute(query).fetchall()


def list_statuses(contest, participant_id):
    return [version["status"] for version in contest.service.get_status(participant_id)["versions"]]


def test_board_equals_a_tournament_and_an_upload_costs_only_its_own_results(contest):
    contest.add_upload("ada", create_source(1))
    contest.score_queue()
    ((result_count,),) = run_query(contest, "select count(*) from results")
    contest.add_upload("bob", create_source(1))
    contest.score_queue()
    assert run_query(contest, "select count(*) from results") == [(result_count + 3,)]
    assert run_query(contest, "select count(*) from runs") == [(0,)]

    board, page = contest.get_board(), contest.http.get("/leaderboard").text
    result = run_arena("tournament", contest.config.file, "--private", "--format", "json")
    assert run_query(contest, "select count(*) from results") == [(result_count + 3,)]
    rows = [
        r for r in result.json["standings"] if (r["mode"], r["market"]) == ("free-for-all", "all")
    ]
    assert {r["agent"]: r["score"] for r in rows} == {k: r["score"] for k, r in board.items()}
    assert set(board) == {"heron", "<i>otter</i>", "constant", "dirichlet"}
    assert not any(row["resembles"] or row["similarities"] for row in board.values())
    assert "&lt;i&gt;otter" in page and "<i>otter" not in page
    assert "Lovelace" not in page + contest.http.get("/api/leaderboard").text


def test_broken_upload_selection_and_disqualification_reach_the_board(contest):
    for source in (create_source(1), create_source(900), "def allocate(:"):
        contest.add_upload("ada", source)
    contest.score_queue()
    first, second, broken = contest.service.get_status("ada")["versions"]
    assert (broken["status"], second["counts"]) == ("rejected", True)
    assert "SyntaxError" in broken["reason"]
    assert contest.get_board()["heron"]["regret_score"] == second["regret_score"]
    contest.service.select_version("ada", 1)
    contest.score_queue()
    assert contest.get_board()["heron"]["regret_score"] == first["regret_score"]
    assert first["regret_score"] > second["regret_score"]
    with open_contest(contest.config.file) as organizer:
        organizer.record_action("disqualify", "ada", reason="copied")
    contest.score_queue()
    assert "heron" not in contest.get_board()
    assert contest.post_file("ada", create_source(3)).json()["code"] == "disqualified"


def test_feedback_has_no_text_from_secret_episodes_or_price_files(tmp_path):
    prices = "".join(f"{2000 + year}-01-01,{1.25**year},{50 + year % 3}\n" for year in range(70))
    write_file(tmp_path / "prices.csv", f"date,A,B\n{prices}")
    market = '[[markets]]\nkind = "historical"\nfile = "prices.csv"\nprivate = true'
    contest = LocalContest(tmp_path, tables=market)
    contest.add_upload("ada", LEAKING_SOURCE)
    contest.score_queue()
    (version,) = contest.service.get_status("ada")["versions"]
    assert [row["causes"] for row in version["markets"]] == [{"crashed": 3}] * 2
    assert all("in observe" in failure["traceback"] for failure in version["failures"])
    outputs = {text.strip() for (text,) in run_query(contest, "select output from failures")}
    shown_outputs = {output for output in outputs if output in json.dumps(version)}
    arguments = "--seed", 0, "--episodes", 2, "--db", tmp_path / "public.db"
    run_arena(
        "tournament",
        write_file(tmp_path / "public.toml", PUBLIC_COIN),
        *arguments,
        "--agent",
        write_file(tmp_path / "leak.py", LEAKING_SOURCE),
    )
    with closing(sqlite3.connect(tmp_path / "public.db")) as connection:
        expected = {text.strip() for (text,) in connection.execute("select output from failures")}
    assert shown_outputs == expected and len(expected) == 2 and len(outputs) >= 6


def test_board_shows_the_sharpe_ratio_that_it_ranks_by(tmp_path):
    contest = LocalContest(
        tmp_path, 'rank_by = "sharpe"', '[[markets]]\nkind = "prices"\nsteps = 50'
    )
    contest.score_queue()
    sharpe, page = contest.get_board()["constant"]["sharpe"], contest.http.get("/leaderboard").text
    assert ">Sharpe</th>" in page and f"{sharpe:.2f}" in page


def test_queue_alternates_between_participants(contest):
    for index, participant_id in enumerate(["ada", "ada", "ada", "bob", "bob", "cy"]):
        contest.add_upload(participant_id, create_source(index))
    assert contest.service.get_version("cy", 1)["position"] == 3
    with open_repository(contest.config.database_path) as store:
        order = []
        while job := store.lease_job("worker"):
            order.append(job.version_id)
            store.update_job("worker", state="finished", feedback={})
    assert order == [1, 4, 6, 2, 5, 3]


def test_stale_lease_changes_nothing(contest):
    contest.add_upload("ada", create_source(1))
    with open_repository(contest.config.database_path) as store:
        store.lease_job("old")
        assert store.lease_job("new") is None
        contest.service.release_leases()
        assert store.lease_job("new").version_id == 1
        store.update_job("old", state="finished")
    assert list_statuses(contest, "ada") == ["running"]


def test_host_fault_is_retried_and_not_attributed_to_the_entry(contest, monkeypatch):
    def raise_host_error(*_):
        raise HostError("the disk at /secret is full")

    contest.add_upload("ada", create_source(1))
    with open_queue_worker(contest.config, "test") as worker:
        with monkeypatch.context() as patch:
            patch.setattr(Repository, "add_episode_results", raise_host_error)
            assert worker.run_next_job()
        version = contest.service.get_version("ada", 1)
        assert (version["status"], version["reason"]) == ("queued", None)
        assert "server had a fault" in version["log"][-1]["text"] and "secret" not in str(version)
        wait_until(worker.run_next_job, 120)
    assert list_statuses(contest, "ada") == ["scored"]


def test_slow_entry_yields_to_a_waiting_one(contest, monkeypatch):
    sleep = "import time; time.sleep(0.6)\n        self.paid = "
    contest.add_upload("ada", create_source(1).replace("self.paid = ", sleep))
    contest.add_upload("bob", create_source(2))
    monkeypatch.setattr(queue, "TIME_SLICE_SECONDS", 0)
    with open_queue_worker(contest.config, "test") as worker:
        assert worker.run_next_job() and worker.run_next_job()
        assert list_statuses(contest, "ada") + list_statuses(contest, "bob") == ["queued", "scored"]
        assert worker.run_next_job()
    assert contest.service.get_version("ada", 1)["failed"] == 0


@pytest.mark.parametrize("case", ["final", "committed", "same-name"])
def test_a_finals_seed_is_never_served(working_directory, case):
    path = write_contest(working_directory, "final = true" if case == "final" else "")
    if case == "committed":
        assert run_arena("seed", "cup").status == 0
    if case == "same-name":
        write_file("final.toml", 'name = "cup"')
    with pytest.raises(InputError, match="a final"):
        ServedFiles(ServiceConfig(path, working_directory / "arena.db"))
