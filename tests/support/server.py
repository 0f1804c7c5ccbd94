"""Set up a small contest with a roster, and serve it in this process or in another."""

import json
import subprocess
from contextlib import contextmanager
from datetime import UTC, datetime

from starlette.testclient import TestClient

from arena.api.contests.tokens import issue_tokens
from arena.api.serving.queue import open_queue_worker
from arena.api.serving.requests import ContestService
from arena.api.serving.served_files import ServiceConfig
from arena.server.app import create_app
from arena.server.cache import ResponseCache

from support.commands import ARENA, COUNTER, write_file

ROSTER = "id,name,alias\nada,Ada Lovelace,heron\nbob,Bob Noyce,<i>otter</i>\ncy,Cy Young,wren\n"
TOURNAMENT = """
name = "cup"
roster = "roster.csv"
episodes = 3
{keys}

[grades]
target = "dirichlet"

[[markets]]
name = "coin"
kind = "arrow"
steps = 100
probabilities = [0.7, 0.3]
{tables}
"""


def create_source(prior):
    return COUNTER.replace("prior=3.0", f"prior={prior}.5")


def write_contest(directory, keys="", tables=""):
    write_file(directory / "roster.csv", ROSTER)
    return write_file(directory / "tournament.toml", TOURNAMENT.format(keys=keys, tables=tables))


class LocalContest:
    """A served contest without sockets or worker processes. `score_queue` does their work."""

    def __init__(self, directory, keys="", tables=""):
        self.config = ServiceConfig(write_contest(directory, keys, tables), directory / "arena.db")
        self.tokens = issue_tokens(self.config.file, self.config.database_path)
        self.service = ContestService(self.config)
        self.cache = ResponseCache(self.service)
        self.http = TestClient(create_app(self.service, self.cache), follow_redirects=False)

    def get_headers(self, participant_id):
        return {"Authorization": f"Bearer {self.tokens[participant_id]}"}

    def post_file(self, participant_id, content, name="agent.py"):
        headers = self.get_headers(participant_id)
        return self.http.post("/api/versions", files={"files": (name, content)}, headers=headers)

    def add_upload(self, participant_id, source, received_at=None):
        files = {"agent.py": source.encode()}
        return self.service.accept_upload(participant_id, files, received_at or datetime.now(UTC))

    def score_queue(self):
        with open_queue_worker(self.config, "test") as worker:
            while worker.run_next_job():
                pass
            worker.publish_leaderboard()
        self.cache.refresh_responses()

    def get_board(self):
        standings = self.http.get("/api/leaderboard").json()["payload"]["standings"]
        return {row["agent"]: row for row in standings if row["market"] == "all"}


@contextmanager
def start_server(directory, port=0):
    """Yield the process of `arena serve` and its URL. Its stderr goes to server.log."""
    command = [*ARENA, "serve", "--port", str(port), "--jobs", "1", "--format", "json"]
    with (
        (directory / "server.log").open("a") as log,
        subprocess.Popen(command, cwd=directory, stdout=subprocess.PIPE, stderr=log) as process,
    ):
        try:
            line = process.stdout.readline()
            assert line, (directory / "server.log").read_text()
            yield process, json.loads(line)["url"]
        finally:
            process.kill()
