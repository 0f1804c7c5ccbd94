import httpx
import psutil

from arena.api.contests.tokens import issue_tokens

from support.browser import DESKTOP, PHONE, chromium  # noqa: F401
from support.commands import run_arena, write_file
from support.polling import wait_until
from support.server import create_source, start_server, write_contest


def list_versions():
    return run_arena("status", "--format", "json").json["versions"]


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_restart_after_sigkill_finishes_every_upload(working_directory):
    directory = working_directory / "contest"
    token = issue_tokens(write_contest(directory), directory / "arena.db")["ada"]
    slow_source = create_source(1).replace("self.paid = ", "time.sleep(0.4)\n        self.paid = ")
    with start_server(directory) as (process, url):
        assert run_arena("join", url, "--token", token, "--format", "json").json["alias"] == "heron"
        second = run_arena("serve", directory / "tournament.toml", "--port", 0)
        assert second.status == 2 and "another `arena serve`" in second.err
        assert run_arena("submit", write_file("slow.py", f"import time{slow_source}")).status == 0
        wait_until(lambda: "Scoring" in list_versions()[0]["log"][-1]["text"], 120)
        assert run_arena("submit", ".", "--format", "json").json["version"] == 2
        descendants = psutil.Process(process.pid).children(recursive=True)
        process.kill()
    wait_until(lambda: all(map(has_ended, descendants)), 30)
    assert run_arena("status").status == 2

    with start_server(directory, httpx.URL(url).port):
        broken = run_arena("submit", write_file("broken.py", "import absent"), "--wait")
        assert broken.status == 1 and "absent" in broken.out
        versions = list_versions()
        assert [(v["status"], v["failed"]) for v in versions[:2]] == [("scored", 0)] * 2
        assert "restarted" in run_arena("status", 1).out
        wait_until(lambda: "heron" in run_arena("leaderboard").out, 120)
        assert "heron" in run_arena("leaderboard", "--server", url, "--format", "csv").out
        assert run_arena("status", "--select", 1, "--format", "json").json["version"] == 1
    assert token not in (directory / "server.log").read_text()


def test_pages_in_a_browser(tmp_path, chromium):  # noqa: F811
    token = issue_tokens(write_contest(tmp_path), tmp_path / "arena.db")["bob"]
    errors = []
    with start_server(tmp_path) as (_, url), chromium.new_context() as context:
        context.set_default_timeout(120_000)
        context.on(
            "console", lambda message: message.type == "error" and errors.append(message.text)
        )
        context.on("weberror", lambda error: errors.append(error.error))
        page, board = context.new_page(), context.new_page()
        board.goto(f"{url}/leaderboard")
        page.goto(url)
        assert f"arena join {url}\n" in page.inner_text("main")
        page.get_by_role("link", name="Upload", exact=True).click()
        page.get_by_label("Your token").fill(token)
        page.get_by_role("button", name="Sign in").click()
        page.locator("#files").set_input_files(write_file(tmp_path / "bob.py", create_source(1)))
        page.get_by_role("button", name="Upload").click()
        page.get_by_role("cell", name="scored (counts)").wait_for()  # Without a reload.
        board.get_by_role("cell", name="<i>otter</i>").wait_for()
        for width in (PHONE, DESKTOP):
            page.set_viewport_size({"width": width, "height": 800})
            for path in ("", "leaderboard", "upload", "versions"):
                page.goto(f"{url}/{path}")
                assert page.evaluate("document.documentElement.scrollWidth") <= width
        page.get_by_role("button", name="Sign out").click()
        page.get_by_label("Your token").wait_for()
    assert errors == []
