"""Draw a chart in a terminal."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rich.console import Console
from rich.text import Text

from arena.agent import Array
from arena.core.imports import hide_module
from arena.report.document import Chart
from arena.report.formatting import truncate_middle
from arena.report.renderers.console import create_escaped_text, escape_text

# With numba, uniplot compiles for seconds and loads for 0.5 s what it otherwise draws in 10 ms.
with hide_module("numba"):
    from uniplot import plot_to_string

_MARKERS = "*o+x#=@%&~^v"
_COLORS = ("cyan", "yellow", "green", "magenta", "blue", "red")
_MIN_WIDTH, _MAX_WIDTH = 30, 110
_MAX_LABEL_WIDTH = 28


def render_chart(chart: Chart, console: Console) -> Iterator[Text]:
    """Yield the title, plot and legend of `chart`, within the width of `console`."""
    ascii_only = console.options.ascii_only
    yield create_escaped_text(chart.title, "strong", ascii_only)
    series = [(line.name, *chart.get_points(line)) for line in chart.lines]
    series = [(name, x[~np.isnan(y)], y[~np.isnan(y)]) for name, x, y in series]
    series = [(name, x, y) for name, x, y in series if x.size]
    if not series:
        yield Text("There is nothing to draw.", "dim")
        return
    names, xs, ys = map(list, zip(*series, strict=True))
    has_color = console.color_system is not None and not console.no_color
    # Braille has a higher resolution than markers, but only colour distinguishes its lines.
    use_braille = not ascii_only and len(series) <= (len(_COLORS) if has_color else 1)
    plot = _draw_plot(chart, xs, ys, max(console.width, _MIN_WIDTH), use_braille, has_color)
    yield Text.from_ansi(escape_text(plot, ascii_only, keep="\n\x1b"), no_wrap=True)

    legend = Text(f"{escape_text(chart.x_label, ascii_only)}  " if chart.x_label else "", "dim")
    for index, name in enumerate(names if len(chart.lines) > 1 else ()):
        marker = "━" if use_braille else _MARKERS[index % len(_MARKERS)]
        label = escape_text(truncate_middle(name, _MAX_LABEL_WIDTH), ascii_only)
        entry = Text.assemble(
            (marker * 2, _COLORS[index % len(_COLORS)]), f" {label}  ", style="not dim"
        )
        if legend.cell_len + entry.cell_len > console.width:
            yield legend
            legend = Text()
        legend += entry
    if legend:
        legend.rstrip()
        yield legend


def _draw_plot(
    chart: Chart,
    xs: list[NDArray[Any]],
    ys: list[Array],
    width: int,
    use_braille: bool,
    has_color: bool,
) -> str:
    y_options: dict[str, Any] = {}
    if chart.percent:
        ys, y_options = [100 * y for y in ys], {"y_unit": "%"}
        if not chart.log_y:
            y_max = max(y.max() for y in ys) or 100
            y_min = min(-0.001 * y_max, *(y.min() for y in ys))
            y_options |= {"y_min": y_min, "y_max": 1.001 * y_max}
    return str(
        plot_to_string(
            ys,
            xs,
            lines=True,
            x_as_log=chart.log_x,
            y_as_log=chart.log_y,
            x_gridlines=[],
            y_gridlines=[],
            width=min(width, _MAX_WIDTH),
            line_length_hard_cap=width,
            height=chart.height,
            color=list(_COLORS) if has_color else False,
            character_set="braille" if use_braille else "ascii",
            force_ascii_characters=list(_MARKERS),
            **y_options,
        )
    )
