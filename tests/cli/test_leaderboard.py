from arena.api.stored_runs import loading
from arena.core.records import EpisodeResult, ResultKey
from arena.store.repository import open_repository

from support.commands import run_arena
from support.contests import WAITING, create_market, create_run, store_run


def test_watch_follows_a_run_to_its_end(tmp_path, monkeypatch):
    unfinished_run = create_run(create_market([[-5], [WAITING]]), finished=False)
    path = store_run(tmp_path / "arena.db", unfinished_run)
    with open_repository(path) as repository:
        last_result = EpisodeResult(f"0 {ResultKey(1)}", 0, 5.0, b"")
        writes = [
            lambda: repository.add_episode_results([last_result]),
            lambda: repository.finish_run(1),
        ]
        monkeypatch.setattr(loading, "WATCH_IDLE_FACTOR", 0)
        monkeypatch.setattr("time.sleep", lambda seconds: seconds and writes.pop(0)())
        result = run_arena("leaderboard", "--watch", "--format", "json", "--db", path)
    assert "50% of the results" in result.err
    assert result.json["finished"]
    assert result.json["standings"][0]["agent"] == "a0001"
