"""Route HTTP requests to a `ContestService`.

A path under api/ takes a bearer token and ignores cookies, so no other site can call it for a
participant. A page takes the token from a cookie, and its forms only from the same origin.
"""

import asyncio
import json
import logging
from collections import Counter
from datetime import UTC, datetime
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from arena.api.serving.requests import ContestService, RefusalError
from arena.core.errors import ArenaError
from arena.core.server_messages import UploadMessage
from arena.core.submission import MAX_SUBMISSION_MEGABYTES
from arena.server import pages
from arena.server.cache import ResponseCache
from arena.server.security import add_security_headers, require_same_origin

MAX_UPLOAD_BYTES = (MAX_SUBMISSION_MEGABYTES + 1) << 20
"""The limit on an upload's body, which includes the multipart headers."""
MAX_FORM_BYTES = 4_096
MAX_UPLOAD_FILES = 100
MAX_UPLOADS_PER_PARTICIPANT = 3
"""Uploads in progress at once, each of which can fill a temporary file."""
UPLOAD_TIMEOUT_SECONDS = 900

_COOKIE_NAME = "arena_token"
_MAX_CONCURRENT_INTAKES = 4
_REFUSAL_STATUS_CODES = {"quota": 429, "invalid": 422, "not-found": 404}

_logger = logging.getLogger(__name__)


class _AsciiJSONResponse(JSONResponse):
    """An entry's output can contain lone surrogates, which UTF-8 cannot encode."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content, allow_nan=False).encode()


def create_app(service: ContestService, cache: ResponseCache) -> ASGIApp:
    """Return the ASGI application."""
    handlers = _Handlers(service, cache)
    upload_options: dict[str, Any] = {"methods": ["POST"], "max_body_size": MAX_UPLOAD_BYTES}
    form_options: dict[str, Any] = {"methods": ["POST"], "max_body_size": MAX_FORM_BYTES}
    routes = [
        Route("/api/status", handlers.get_status),
        Route("/api/versions", handlers.post_version, **upload_options),
        Route("/api/versions/{number:int}", handlers.get_version),
        Route("/api/selection", handlers.post_selection, **form_options),
        Route("/upload", handlers.get_upload_page),
        Route("/upload", handlers.post_upload_form, **upload_options),
        Route("/versions", handlers.get_versions_page),
        Route("/selection", handlers.post_selection, **form_options),
        Route("/sign-in", handlers.sign_in, **form_options),
        Route("/sign-out", handlers.sign_out, **form_options),
        Route("/{path:path}", handlers.get_public_response),
    ]
    error_types = (HTTPException, ArenaError, ClientDisconnect)
    exception_handlers: dict[Any, Any] = dict.fromkeys(error_types, handlers.handle_error)
    return add_security_headers(Starlette(routes=routes, exception_handlers=exception_handlers))


class _Handlers:
    """The endpoints. Starlette runs those that are not coroutines in a thread."""

    def __init__(self, service: ContestService, cache: ResponseCache) -> None:
        self._service, self._cache = service, cache
        self._upload_counts = Counter[str]()
        self._intake_slots = asyncio.Semaphore(_MAX_CONCURRENT_INTAKES)

    async def get_public_response(self, request: Request) -> Response:
        if cached := self._cache.responses.get(request.path_params["path"]):
            return cached.create_response(request)
        raise HTTPException(404, "there is no such page")

    def get_status(self, request: Request) -> Response:
        return _AsciiJSONResponse(self._service.get_status(self._authenticate(request)))

    def get_version(self, request: Request) -> Response:
        number = request.path_params["number"]
        return _AsciiJSONResponse(self._service.get_version(self._authenticate(request), number))

    def get_upload_page(self, request: Request) -> Response:
        status = self._service.get_status(self._authenticate(request))
        return HTMLResponse(pages.render_upload_page(self._service, status))

    def get_versions_page(self, request: Request) -> Response:
        status = self._service.get_status(self._authenticate(request))
        return HTMLResponse(pages.render_versions_page(self._service, status))

    async def post_version(self, request: Request) -> Response:
        participant_id = await run_in_threadpool(self._authenticate, request)
        return _AsciiJSONResponse(await self._receive_upload(request, participant_id), 201)

    async def post_upload_form(self, request: Request) -> Response:
        participant_id = await run_in_threadpool(self._authenticate, request)
        try:
            await self._receive_upload(request, participant_id)
        except RefusalError as error:
            status = await run_in_threadpool(self._service.get_status, participant_id)
            page = pages.render_upload_page(self._service, status, str(error))
            return HTMLResponse(page, _REFUSAL_STATUS_CODES.get(error.code, 403))
        return RedirectResponse("versions", 303)

    async def post_selection(self, request: Request) -> Response:
        participant_id = await run_in_threadpool(self._authenticate, request)
        text = str((await request.form(max_files=0)).get("version"))
        if text != "latest" and not (text.isdecimal() and len(text) < 10):
            raise HTTPException(400, "select a version by its number, or 'latest'")
        number = None if text == "latest" else int(text)
        await run_in_threadpool(self._service.select_version, participant_id, number)
        return Response(None, 204) if _is_api(request) else RedirectResponse("versions", 303)

    async def sign_in(self, request: Request) -> Response:
        require_same_origin(request)
        form = await request.form(max_files=0)
        token = str(form.get("token", "")).strip()
        page = "upload" if form.get("page") == "upload" else "versions"
        if await run_in_threadpool(self._service.find_participant, token) is None:
            return self._create_sign_in_response(page, "That token is not valid.")
        response = RedirectResponse(page, 303)
        is_secure = request.headers.get("origin", "").startswith("https:")
        # Without a path, a browser limits the cookie to the directory that a proxy serves.
        response.set_cookie(
            _COOKIE_NAME, token, path=None, secure=is_secure, httponly=True, samesite="strict"
        )
        return response

    async def sign_out(self, request: Request) -> Response:
        require_same_origin(request)
        response = RedirectResponse("versions", 303)
        response.set_cookie(_COOKIE_NAME, "", max_age=0, path=None)
        return response

    def handle_error(self, request: Request, error: Exception) -> Response:
        code: str | None = None
        match error:
            case HTTPException():
                status_code, message = error.status_code, error.detail
            case RefusalError():
                code, message = error.code, str(error)
                status_code = _REFUSAL_STATUS_CODES.get(code, 403)
            case ClientDisconnect():
                status_code, message = 400, "the upload was interrupted"
            case _:  # The message may name the organizer's files.
                _logger.error("A request failed: %s", error)
                status_code, message = 503, "the server has a fault, and stored nothing; try again"
        if _is_api(request):
            return _AsciiJSONResponse({"error": message, "code": code}, status_code)
        if status_code == 401:
            page = "upload" if request.scope["path"] == "/upload" else "versions"
            is_post = request.method == "POST"
            return self._create_sign_in_response(page, "Sign in, and try again." * is_post)
        root = "../" * (request.scope["path"].count("/") - 1)
        page = pages.render_page(self._service, "error", message=message, root=root)
        return HTMLResponse(page, status_code)

    def _create_sign_in_response(self, page: str, error: str) -> Response:
        content = pages.render_page(self._service, "sign_in", page=page, error=error)
        return HTMLResponse(content, 401 if error else 200)

    def _authenticate(self, request: Request) -> str:
        """Return the id of the participant who sent `request`, before its body is read."""
        if _is_api(request):
            token = request.headers.get("authorization", "").removeprefix("Bearer ")
        else:
            if request.method == "POST":
                require_same_origin(request)
            token = request.cookies.get(_COOKIE_NAME, "")
        if (participant_id := self._service.find_participant(token)) is None:
            raise HTTPException(401, "the token is not valid; the organizer can issue a new one")
        return participant_id

    async def _receive_upload(self, request: Request, participant_id: str) -> UploadMessage:
        if self._upload_counts[participant_id] >= MAX_UPLOADS_PER_PARTICIPANT:
            message = f"you have {MAX_UPLOADS_PER_PARTICIPANT} uploads in progress; wait for them"
            raise RefusalError("quota", message)
        self._upload_counts[participant_id] += 1
        try:
            async with asyncio.timeout(UPLOAD_TIMEOUT_SECONDS):
                form = await request.form(max_files=MAX_UPLOAD_FILES, max_fields=1)
            # The last byte sets the time, so that a slow upload cannot extend the deadline.
            received_at = datetime.now(UTC)
            async with self._intake_slots:  # This bounds the memory for unpacked archives.
                uploads = [item for item in form.getlist("files") if isinstance(item, UploadFile)]
                files = {item.filename: await item.read() for item in uploads if item.filename}
                return await run_in_threadpool(
                    self._service.accept_upload, participant_id, files, received_at
                )
        except TimeoutError:
            raise HTTPException(408, f"the upload took over {UPLOAD_TIMEOUT_SECONDS} s") from None
        finally:
            self._upload_counts[participant_id] -= 1
            await request.close()


def _is_api(request: Request) -> bool:
    return str(request.scope["path"]).startswith("/api/")
