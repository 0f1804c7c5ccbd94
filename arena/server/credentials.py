"""Remember a contest's server and token in a joined directory, and unpack the starter kit."""

import io
import json
import re
import zipfile
import zlib
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path

import httpx

from arena.core.errors import InputError
from arena.core.files import translate_write_errors, write_new_file

CREDENTIALS_PATH = Path(".arena/credentials.json")
KIT_FILE_NAMES = ("RULES.md", "tournament.toml", "agent.py")

_MAX_KIT_FILE_BYTES = 10**7


@dataclass(frozen=True)
class Credentials:
    """A server's URL, which ends in a slash, and the token for that server only."""

    server: str
    token: str | None = field(default=None, repr=False)

    @property
    def is_transport_secure(self) -> bool:
        """Whether requests use TLS or stay on this machine."""
        url = httpx.URL(self.server)
        try:
            return (
                url.scheme == "https" or url.host == "localhost" or ip_address(url.host).is_loopback
            )
        except ValueError:
            return False


def resolve_credentials(
    server: str | None, token: str | None, directory: Path = Path()
) -> Credentials:
    """Complete the options `--server` and `--token` with what `directory` remembers.

    The remembered token is used only for the remembered server.

    Raises:
        InputError: If there is no server, or the URL, the token or the file is invalid.
    """
    if token is not None and not re.fullmatch(r"[!-~]+", token := token.strip()):
        raise InputError("the token is empty, or has a character that no token has")
    if server is not None and token is not None:
        return Credentials(_normalize_url(server), token)
    saved = _load_credentials(directory / CREDENTIALS_PATH)
    if server is None:
        if saved is None:
            raise InputError("there is no server: run `arena join URL` here, or give --server")
        return Credentials(saved.server, token or saved.token)
    server = _normalize_url(server)
    return saved if saved and saved.server == server else Credentials(server)


def save_credentials(directory: Path, credentials: Credentials) -> None:
    """Write `credentials` under `directory`, where only this user and not git reads them."""
    path = directory / CREDENTIALS_PATH
    if path.parent.is_symlink():
        raise InputError(f"{path.parent} is a symbolic link; remove it")
    with translate_write_errors(path):
        # On Windows, only mkdir with this mode restricts access. The file inherits that.
        path.parent.mkdir(mode=0o700, exist_ok=True)
        path.parent.chmod(0o700)
        write_new_file(path.with_name(".gitignore"), b"*\n")
        path.unlink(missing_ok=True)
        path.touch(mode=0o600, exist_ok=False)
        values = {"server": credentials.server, "token": credentials.token}
        path.write_text(json.dumps(values), encoding="utf-8")


def unpack_kit(content: bytes, directory: Path) -> dict[str, str]:
    """Write the files of `KIT_FILE_NAMES` that `directory` lacks, and no other in the archive.

    Returns:
        For each file: "written", "unchanged", or "kept" if an existing one differs.

    Raises:
        InputError: If `content` is not a starter kit, or a file cannot be written.
    """
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if any(archive.getinfo(n).file_size > _MAX_KIT_FILE_BYTES for n in KIT_FILE_NAMES):
                raise InputError(f"a file of the starter kit exceeds {_MAX_KIT_FILE_BYTES:,} bytes")
            files = {name: archive.read(name) for name in KIT_FILE_NAMES}
    except zipfile.BadZipFile, zlib.error, KeyError:
        raise InputError("the server's response is not a starter kit; check the URL") from None
    outcomes = {}
    with translate_write_errors():
        directory.mkdir(parents=True, exist_ok=True)
        for name, data in files.items():
            if write_new_file(path := directory / name, data):
                outcomes[name] = "written"
            elif path.is_file() and path.read_bytes() == data:
                outcomes[name] = "unchanged"
            else:
                outcomes[name] = "kept"
    return outcomes


def _load_credentials(path: Path) -> Credentials | None:
    try:
        values = json.loads(path.read_bytes())
        return Credentials(_normalize_url(values["server"]), values["token"])
    except FileNotFoundError, NotADirectoryError:
        return None
    except OSError, ValueError, TypeError, KeyError:
        raise InputError(f"cannot read {path}; run `arena join URL --token TOKEN` again") from None


def _normalize_url(text: str) -> str:
    # The message omits the text, which may be a token given in the wrong position.
    error = InputError(
        "a server's URL looks like https://arena.example.edu, without a user name or a query"
    )
    try:
        url = httpx.URL(text.strip())
    except httpx.InvalidURL:
        raise error from None
    if url.scheme not in ("http", "https") or not url.host:
        raise error
    if url.userinfo or url.query or url.fragment:
        raise error
    return f"{str(url).rstrip('/')}/"
