"""Keep the public responses in memory, so that readers never wait for the database."""

import gzip
import hashlib
from dataclasses import dataclass
from typing import Self

from starlette.requests import Request
from starlette.responses import Response

from arena.api.serving.requests import ContestService
from arena.report.document import Document, Paragraph
from arena.report.renderers.html import render_fragment
from arena.report.renderers.wire import encode_document
from arena.server import pages
from arena.server.security import CHART_SECURITY_POLICY

_MEDIA_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_CHART_SCRIPT_PATH = "static/charts.js"


@dataclass(frozen=True)
class CachedResponse:
    """A body in both encodings, with its entity tag."""

    media_type: str
    content: bytes
    compressed_content: bytes
    etag: str
    has_charts: bool

    @classmethod
    def from_content(cls, content: bytes, media_type: str, has_charts: bool = False) -> Self:
        etag = f'W/"{hashlib.sha256(content).hexdigest()[:32]}"'
        return cls(media_type, content, gzip.compress(content, compresslevel=4), etag, has_charts)

    def create_response(self, request: Request) -> Response:
        """Return the body, or status 304 if the client has it already."""
        headers = {"ETag": self.etag, "Cache-Control": "no-cache", "Vary": "Accept-Encoding"}
        if self.has_charts:
            headers["Content-Security-Policy"] = CHART_SECURITY_POLICY
        if request.headers.get("if-none-match") == self.etag:
            return Response(status_code=304, headers=headers)
        if "gzip" not in request.headers.get("accept-encoding", ""):
            return Response(self.content, headers=headers, media_type=self.media_type)
        headers["Content-Encoding"] = "gzip"
        return Response(self.compressed_content, headers=headers, media_type=self.media_type)


class ResponseCache:
    """The responses that need no token.

    Attributes:
        responses: By URL path, without the leading slash. `refresh_responses` replaces the dict.
    """

    def __init__(self, service: ContestService) -> None:
        self._service = service
        self._leaderboard_key = ""
        self.responses = {
            f"static/{name}": CachedResponse.from_content(content, _MEDIA_TYPES[name.split(".")[1]])
            for name, content in pages.load_assets().items()
        }
        self._add_contest_responses()
        blocks = [Paragraph("The first standings are being computed.", "note")]
        placeholder = Document(blocks=blocks, payload={"standings": []})
        self._add_leaderboard(render_fragment(placeholder), encode_document(placeholder))
        self.refresh_responses()

    def refresh_responses(self) -> None:
        """Reload the contest's files and the leaderboard, where they have changed."""
        if self._service.reload_files():
            self._add_contest_responses()
        if leaderboard := self._service.load_leaderboard(self._leaderboard_key):
            self._add_leaderboard(leaderboard.html, leaderboard.json)
            self._leaderboard_key = leaderboard.key

    def _add_leaderboard(self, fragment: str, content: bytes) -> None:
        page = pages.render_leaderboard_page(self._service, fragment)
        if (has_charts := pages.has_charts(fragment)) and _CHART_SCRIPT_PATH not in self.responses:
            script = CachedResponse.from_content(pages.load_chart_script(), _MEDIA_TYPES["js"])
            self.responses = self.responses | {_CHART_SCRIPT_PATH: script}
        self.responses = self.responses | {
            "leaderboard": CachedResponse.from_content(page.encode(), "text/html", has_charts),
            "api/leaderboard": CachedResponse.from_content(content, "application/json"),
        }

    def _add_contest_responses(self) -> None:
        kit = CachedResponse.from_content(self._service.build_kit(), "application/zip")
        rules = pages.render_rules_page(self._service).encode()
        self.responses = self.responses | {
            "kit.zip": kit,
            "": CachedResponse.from_content(rules, "text/html"),
        }
        self._leaderboard_key = ""  # Its page shows the name and the deadline.
