"""Call a contest server's HTTP API."""

import time
from collections.abc import Iterator
from http import HTTPStatus
from pathlib import Path
from typing import Any, Self, cast

import httpx

from arena.core.errors import HostError, InputError
from arena.core.files import create_zip_archive
from arena.core.server_messages import StatusMessage, UploadMessage, VersionMessage
from arena.core.submission import MAX_SUBMISSION_MEGABYTES
from arena.report.document import Document
from arena.report.renderers.wire import decode_document
from arena.server.credentials import Credentials
lazy from arena.core.submission import read_submission

POLL_INTERVAL_SECONDS = 1.0
MAX_OUTAGE_SECONDS = 120
"""How long polling continues while the server is unreachable, as during a restart."""

_TIMEOUT_SECONDS = 60
_REFUSAL_CODES = {"deadline", "quota", "disqualified", "invalid"}


class UploadRefusedError(InputError):
    """An upload was not stored, because of its content or of the contest's rules."""


class ContestClient:
    """A connection to one server. It follows no redirect, so the token reaches no other.

    Each method raises `HostError` if the server is unreachable or fails, and `InputError` if it
    refuses the request or is not Arena's.
    """

    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials
        self._http = httpx.Client(
            base_url=credentials.server, timeout=_TIMEOUT_SECONDS, follow_redirects=False
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def download_kit(self) -> bytes:
        """Return the starter kit as a zip archive."""
        return self._send_request("GET", "kit.zip").content

    def upload_path(self, path: Path) -> UploadMessage:
        """Upload a file or a directory, and return its version. Raises `UploadRefusedError`."""
        files = {"files": _read_upload(path)}
        response = self._send_request("POST", "api/versions", True, files=files)
        return cast(UploadMessage, self._parse_json(response))

    def fetch_status(self) -> StatusMessage:
        """Return the participant's versions, each with its log and feedback."""
        return cast(StatusMessage, self._parse_json(self._send_request("GET", "api/status", True)))

    def select_version(self, version: str) -> None:
        """Make a version count. `version` is a number, or "latest"."""
        self._send_request("POST", "api/selection", True, data={"version": version})

    def poll_version(self, number: int) -> Iterator[VersionMessage]:
        """Yield a version's state repeatedly, ending with the scored or rejected one."""
        while True:
            version = self._parse_json(self._retry_request(f"api/versions/{number}", True))
            yield cast(VersionMessage, version)
            if version["status"] in ("scored", "rejected"):
                return
            time.sleep(POLL_INTERVAL_SECONDS)

    def poll_leaderboard(self) -> Iterator[Document]:
        """Yield the public leaderboard now and after each change."""
        response = self._send_request("GET", "api/leaderboard")
        while True:
            if response.status_code != HTTPStatus.NOT_MODIFIED:
                try:
                    document = decode_document(response.content)
                except ValueError:
                    raise self._create_protocol_error() from None
                yield document
            time.sleep(POLL_INTERVAL_SECONDS)
            headers = {"If-None-Match": response.headers.get("ETag", "")}
            response = self._retry_request("api/leaderboard", headers=headers)

    def _retry_request(self, path: str, with_token: bool = False, **options: Any) -> httpx.Response:
        deadline = time.monotonic() + MAX_OUTAGE_SECONDS
        while True:
            try:
                return self._send_request("GET", path, with_token, **options)
            except HostError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(POLL_INTERVAL_SECONDS)

    def _send_request(
        self, method: str, path: str, with_token: bool = False, **options: Any
    ) -> httpx.Response:
        server = self._credentials.server
        request = self._http.build_request(method, path, **options)
        if with_token:
            if self._credentials.token is None:
                raise InputError(f"there is no token for {server}; give --token")
            request.headers["Authorization"] = f"Bearer {self._credentials.token}"
        try:
            response = self._http.send(request)
        except httpx.HTTPError as error:
            raise HostError(f"no response from {server}: {error or 'timed out'}") from None
        if response.is_success or response.status_code == HTTPStatus.NOT_MODIFIED:
            return response
        if response.is_redirect:
            raise InputError(
                f"{server} redirects to {response.headers.get('Location', 'another address')}, and "
                "Arena follows no redirect; if you trust that server, give its URL"
            )
        if response.status_code == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            raise UploadRefusedError("it is larger than the server or its proxy accepts")
        if response.is_server_error:
            raise HostError(f"{server} failed with status {response.status_code}; try again")
        body = self._parse_json(response)
        if "error" not in body:
            raise self._create_protocol_error()
        is_refusal = body.get("code") in _REFUSAL_CODES
        raise (UploadRefusedError if is_refusal else InputError)(body["error"])

    def _parse_json(self, response: httpx.Response) -> dict[str, Any]:
        try:
            return dict(response.json())
        except ValueError, TypeError:
            raise self._create_protocol_error() from None

    def _create_protocol_error(self) -> InputError:
        return InputError(
            f"{self._credentials.server} does not respond like a server of this version of Arena; "
            "check the URL"
        )


def _read_upload(path: Path) -> tuple[str, bytes]:
    """Return the name and content of a file, or of an archive of a directory's submission."""
    if not path.is_dir():
        try:
            if path.stat().st_size > MAX_SUBMISSION_MEGABYTES << 20:
                raise UploadRefusedError(f"it is larger than {MAX_SUBMISSION_MEGABYTES} MB")
            return path.name, path.read_bytes()
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
    submission = read_submission(path)
    if submission.validation_error:
        raise UploadRefusedError(submission.validation_error)
    return "agent.zip", create_zip_archive(submission.files)
