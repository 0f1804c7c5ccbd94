"""Render the server's pages. Their links are relative, so a proxy can serve them under a path."""

from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader
from markdown_it import MarkdownIt
from markupsafe import Markup

from arena.api.serving.requests import ContestService
from arena.core.server_messages import StatusMessage
from arena.core.submission import MAX_SUBMISSION_MEGABYTES
from arena.report.formatting import format_time
from arena.report.renderers.html import get_environment, load_bokeh_scripts, render_fragment
from arena.report.views.versions import build_status_document, describe_allowance


def load_assets() -> dict[str, bytes]:
    """Return the static files by name. The style sheet extends that of Arena's reports."""
    directory = files("arena.server") / "templates"
    names = ("server.css", "server.js", "icon.svg")
    assets = {name: (directory / name).read_bytes() for name in names}
    report_css = (files("arena.report") / "templates" / "page.css").read_bytes()
    return assets | {"server.css": report_css + assets["server.css"]}


def load_chart_script() -> bytes:
    """Return Bokeh, followed by the script that draws the charts of Arena's reports."""
    script = (files("arena.report") / "templates" / "charts.js").read_text("utf-8")
    return ";\n".join([*map(str, load_bokeh_scripts()), script]).encode()


def has_charts(html: str) -> bool:
    """Return whether rendered blocks have a chart. User text cannot match, as it is escaped."""
    return "<figure" in html


def render_page(service: ContestService, template_name: str, **values: Any) -> str:
    """Render a template of this package in the site's layout."""
    settings = service.spec.settings
    return (
        _get_server_environment()
        .get_template(f"{template_name}.html")
        .render(
            contest_name=settings.name,
            deadline=settings.deadline and format_time(settings.deadline),
            **values,
        )
    )


def render_rules_page(service: ContestService) -> str:
    """Render the rules. Any HTML in their Markdown stays text."""
    rules = MarkdownIt("commonmark", {"html": False}).enable("table").render(service.render_rules())
    description = service.spec.settings.description
    return render_page(service, "rules", rules=Markup(rules), description=description)


def render_leaderboard_page(service: ContestService, fragment: str) -> str:
    """Render the leaderboard's page around a fragment from `render_fragment`."""
    return render_page(
        service, "leaderboard", fragment=Markup(fragment), has_charts=has_charts(fragment)
    )


def render_upload_page(service: ContestService, status: StatusMessage, error: str = "") -> str:
    """Render the upload form."""
    return render_page(
        service,
        "upload",
        status=status,
        allowance=describe_allowance(status),
        max_megabytes=MAX_SUBMISSION_MEGABYTES,
        error=error,
    )


def render_versions_page(service: ContestService, status: StatusMessage) -> str:
    """Render a participant's versions."""
    fragment = render_fragment(build_status_document(status))
    is_waiting = any(version["status"] in ("queued", "running") for version in status["versions"])
    return render_page(
        service, "versions", status=status, fragment=Markup(fragment), is_waiting=is_waiting
    )


@cache
def _get_server_environment() -> Environment:
    return get_environment().overlay(loader=PackageLoader("arena.server"))
