import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from arena.core.errors import InputError
from arena.server.credentials import (
    CREDENTIALS_PATH,
    KIT_FILE_NAMES,
    Credentials,
    resolve_credentials,
    save_credentials,
    unpack_kit,
)

from support.archives import create_zip
from support.commands import run_arena, write_file

SAVED = Credentials("https://a.invalid/cup/", "arena_secret")


def test_token_is_private_and_used_only_for_its_server():
    save_credentials(Path(), SAVED)
    assert CREDENTIALS_PATH.stat().st_mode & 0o077 == 0
    assert CREDENTIALS_PATH.parent.stat().st_mode & 0o077 == 0
    assert (
        resolve_credentials(None, None)
        == resolve_credentials("https://A.invalid/cup", None)
        == SAVED
    )
    for url in ("http://a.invalid/cup", "https://a.invalid/other", "https://a.invalid:8/cup"):
        assert resolve_credentials(url, None).token is None


@pytest.mark.parametrize(
    "url",
    ["arena_secret", "ftp://a.invalid", "https://u:secret@a.invalid", "http://a.invalid?secret"],
)
def test_invalid_url_is_refused_and_not_repeated(url):
    with pytest.raises(InputError, match="URL") as error:
        resolve_credentials(url, "token")
    assert "secret" not in str(error.value)


def test_kit_overwrites_nothing_and_follows_no_path(working_directory):
    kit = create_zip(dict.fromkeys((*KIT_FILE_NAMES, "../outside.py", "conftest.py"), "kit"))
    agent = write_file("joined/agent.py", "edited")
    Path("joined/RULES.md").symlink_to(working_directory / "target")
    Path("joined/.arena").symlink_to(working_directory)
    outcomes = unpack_kit(kit, Path("joined"))
    assert outcomes == {"RULES.md": "kept", "tournament.toml": "written", "agent.py": "kept"}
    with pytest.raises(InputError, match="symbolic link"):
        save_credentials(Path("joined"), SAVED)
    assert agent.read_text() == "edited" and not Path("joined/conftest.py").exists()
    assert list(Path().iterdir()) == [Path("joined")]


def test_redirect_is_not_followed():
    paths = []

    class RedirectHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path)
            self.send_response(307)
            self.send_header("Location", "/moved")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), RedirectHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        result = run_arena("join", f"http://127.0.0.1:{server.server_port}", "--token", "arena_1")
        server.shutdown()
    assert result.status == 2 and "follows no redirect" in result.err
    assert paths == ["/api/status"] and not CREDENTIALS_PATH.exists()


def test_client_needs_no_extra_and_no_unix_module():
    script = (
        "import sys\n"
        "sys.modules |= dict.fromkeys(['starlette', 'uvicorn', 'fcntl', 'resource', 'numba'])\n"
        "import arena.cli, arena.server.client, arena.report.views.versions\n"
        "from arena.core.submission import read_submission"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
