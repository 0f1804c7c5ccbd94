import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from arena.api.contests.tokens import issue_tokens
from arena.api.serving.requests import RefusalError
from arena.server.app import MAX_FORM_BYTES, MAX_UPLOAD_BYTES

from support.archives import create_zip
from support.commands import run_arena, write_file
from support.server import ROSTER, LocalContest, create_source, write_contest

SAME_ORIGIN = {"Sec-Fetch-Site": "same-origin"}


@pytest.fixture
def contest(tmp_path):
    return LocalContest(tmp_path, "submissions_per_day = 2")


def count_versions(contest, participant_id="ada"):
    return len(contest.service.get_status(participant_id)["versions"])


def test_tokens_are_issued_once_and_stored_hashed(contest, tmp_path):
    assert len(set(contest.tokens.values())) == 3
    assert run_arena("tokens", "--tournament", contest.config.file, "--format", "json").json == []
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("arena.db*"))
    assert not any(token.encode() in stored for token in contest.tokens.values())


def test_reset_and_removal_from_roster_revoke_a_token(contest, tmp_path):
    (row,) = run_arena(
        "tokens", "--tournament", contest.config.file, "--reset", "ada", "--format", "json"
    ).json
    assert contest.service.find_participant(row["token"]) == row["id"] == "ada"
    write_file(tmp_path / "roster.csv", ROSTER.replace("bob,", "dee,"))
    assert list(issue_tokens(contest.config.file, None)) == ["dee"]
    responses = [
        contest.http.get("/api/status", headers=contest.get_headers(k)) for k in contest.tokens
    ]
    assert [response.status_code for response in responses] == [401, 401, 200]


def test_upload_is_queued_without_running_its_code(contest, tmp_path):
    marker = tmp_path / "marker"
    response = contest.post_file("ada", f"open({str(marker)!r}, 'w')\n{create_source(1)}")
    assert response.status_code == 201
    assert [response.json()[key] for key in ("version", "status", "position")] == [1, "queued", 1]
    assert not marker.exists()
    assert (
        contest.http.get("/api/versions/1", headers=contest.get_headers("bob")).status_code == 404
    )


def test_repeated_upload_adds_no_version(contest):
    results = [contest.post_file("ada", create_source(1)).json() for _ in range(3)]
    assert [(r["version"], r["is_duplicate"]) for r in results] == [
        (1, False),
        (1, True),
        (1, True),
    ]


def test_quota_holds_under_concurrent_uploads(contest):
    def try_upload(index):
        try:
            return contest.add_upload("ada", create_source(index))["version"]
        except RefusalError as error:
            return error.code

    with ThreadPoolExecutor(8) as executor:
        results = list(executor.map(try_upload, range(8)))
    assert sorted(map(str, results)) == ["1", "2", *["quota"] * 6]
    assert contest.post_file("ada", create_source(9)).status_code == 429
    contest.add_upload("ada", create_source(9), datetime.now(UTC) + timedelta(days=1))
    assert count_versions(contest) == 3


def test_deadline_is_enforced_and_can_be_changed_while_serving(tmp_path):
    deadline = datetime(2020, 3, 1, 12, tzinfo=UTC)
    contest = LocalContest(tmp_path, f"deadline = {deadline.isoformat()}")
    assert not contest.add_upload("ada", create_source(1), deadline)["late"]
    assert contest.post_file("ada", create_source(2)).json()["code"] == "deadline"
    write_contest(tmp_path, "deadline = invalid")
    contest.cache.refresh_responses()
    assert "2020-03-01" in contest.http.get("/").text
    write_contest(tmp_path, "deadline = 2999-01-01T00:00:00Z")
    contest.cache.refresh_responses()
    assert "2999-01-01" in contest.http.get("/").text
    assert contest.post_file("ada", create_source(2)).status_code == 201


def test_excused_participant_can_upload_and_select_after_the_deadline(tmp_path):
    contest = LocalContest(tmp_path, "deadline = 2020-03-01T12:00:00Z")
    options = ("--reason", "illness", "--tournament", contest.config.file)
    assert run_arena("submissions", "excuse", "ada", *options).status == 0
    assert contest.post_file("ada", create_source(1)).status_code == 201
    contest.service.select_version("ada", None)
    assert contest.post_file("bob", create_source(1)).json()["code"] == "deadline"


def create_link_info():
    info = zipfile.ZipInfo("data.txt")
    info.external_attr = 0o120777 << 16
    return info


@pytest.mark.parametrize(
    "create_member",
    [
        lambda: ("../helper.py", b""),
        lambda: ("zeros.bin", bytes(101 << 20)),
        lambda: (create_link_info(), b"../roster.csv"),
    ],
    ids=["path", "bomb", "link"],
)
def test_unsafe_archive_is_refused(contest, create_member):
    archive = create_zip(dict([("agent.py", create_source(1)), create_member()]))
    assert contest.post_file("ada", archive, "agent.zip").status_code == 422
    assert count_versions(contest) == 0


def test_bodies_are_limited(contest):
    chunks = (b"a" * 1_024 for _ in range(MAX_FORM_BYTES // 1_024 + 1))  # No Content-Length.
    headers = SAME_ORIGIN | {"Content-Type": "application/x-www-form-urlencoded"}
    assert contest.http.post("/sign-in", content=chunks, headers=headers).status_code == 413
    headers = contest.get_headers("ada") | {"Content-Length": str(MAX_UPLOAD_BYTES + 1)}
    response = contest.http.post("/api/versions", files={"files": ("a.py", b"")}, headers=headers)
    assert response.status_code == 413


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        (SAME_ORIGIN, 303),
        ({"Origin": "http://testserver"}, 303),
        ({"Sec-Fetch-Site": "same-site", "Origin": "http://testserver"}, 403),
        ({"Origin": "http://other.invalid"}, 403),
        ({"Origin": "null"}, 403),
        ({}, 403),
    ],
)
def test_forms_need_the_same_origin(contest, headers, expected):
    token = {"token": contest.tokens["ada"]}
    cookie = contest.http.post("/sign-in", data=token, headers=SAME_ORIGIN).headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=strict" in cookie
    files = {"files": ("agent.py", create_source(1))}
    assert contest.http.post("/api/versions", files=files, headers=headers).status_code == 401
    responses = [
        contest.http.post("/upload", files=files, headers=headers),
        contest.http.post("/selection", data={"version": "latest"}, headers=headers),
        contest.http.post("/sign-in", data=token, headers=headers),
        contest.http.post("/sign-out", headers=headers),
    ]
    assert [response.status_code for response in responses] == [expected] * 4
    assert count_versions(contest) == (expected == 303)


@pytest.mark.parametrize(
    "path", ["/", "/upload", "/leaderboard", "/a/b", "/api/status", "/kit.zip"]
)
def test_every_response_has_the_security_policy(contest, path):
    policy = contest.http.get(path).headers["content-security-policy"]
    assert "default-src 'none'; script-src 'self';" in policy


def test_public_responses_need_no_database(contest):
    etag = contest.http.get("/").headers["etag"]
    contest.config.database_path.unlink()
    assert contest.http.get("/", headers={"If-None-Match": etag}).status_code == 304
    response = contest.http.get("/api/status", headers=contest.get_headers("ada"))
    assert response.status_code == 503 and "arena.db" not in response.text
