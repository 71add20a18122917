"""Altair charts as inline SVG in the page's own colours.

Colours are CSS variables, so one drawing serves light and dark. No chart needs them: shape, dash
or a label always says the same.
"""

import resource
from collections.abc import Sequence
from typing import Any

import altair as alt
import vl_convert
from markupsafe import Markup

from fairpair.report import escape
from fairpair.system.jsontext import Json
from fairpair.system.side_process import call_aside

INK, SOFT, LINE = "var(--ink)", "var(--soft)", "var(--line)"
COLOURS = tuple(f"var(--series-{number})" for number in range(6))
TOKEN_AXIS = alt.Axis(labelExpr="format(datum.value, '~s')")
_SHAPES = ("circle", "diamond", "square", "triangle-up", "cross", "triangle-down")
_DASHES = ([5, 3], [1, 0], [2, 2], [9, 3], [7, 2, 2, 2], [1, 4])
_WIDTH = 440
_LONGEST_LABEL = 28
_LEGEND_CHARACTERS = 50
_ADDRESS_SPACE = 128 * 2**30
_NOT_DRAWN = Markup('<p class="note">No chart: none can be drawn under <code>ulimit -v</code>.</p>')

_LEGEND = {
    "orient": "top",
    "title": None,
    "labelColor": INK,
    "labelFontSize": 11,
    "labelLimit": 320,
    "columnPadding": 30,
}
_CONFIG = {
    "font": "sans-serif",
    "view": {"stroke": None},
    "axis": {
        "domainColor": LINE,
        "gridColor": LINE,
        "tickColor": LINE,
        "labelColor": SOFT,
        "titleColor": SOFT,
        "labelFontSize": 11,
        "titleFontSize": 11,
        "titleFontWeight": "normal",
        "titlePadding": 8,
        "labelOverlap": True,
    },
    "axisQuantitative": {"tickCount": 5},
    "text": {"color": INK, "fontSize": 11},
}


def svg(chart: Any, height: int, width: int = _WIDTH, legend: Sequence[str] = ()) -> Markup:
    """Return a chart as inline SVG, or a note where the process may not draw one.

    `legend` holds the legend's labels, which stand in a column if they would not fit in a row.
    """
    # Vega runs in V8, which aborts the whole process if it cannot reserve its address space.
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    if limit != resource.RLIM_INFINITY and limit < _ADDRESS_SPACE:
        return _NOT_DRAWN
    in_a_row = sum(sorted(map(len, legend))[-3:]) <= _LEGEND_CHARACTERS
    # Altair's schema check costs more than the drawing, and rejects CSS variables as colours.
    spec = chart.to_dict(validate=False) | {
        "width": width,
        "height": height,
        "autosize": {"type": "fit-x", "contains": "padding"},
        "padding": {"left": 6, "right": 12 if width < _WIDTH else 24, "top": 6, "bottom": 4},
        "background": None,
        "config": _CONFIG | {"legend": _LEGEND | {"columns": 3 if in_a_row else 1}},
    }
    return Markup(call_aside(vl_convert.vegalite_to_svg, spec, allowed_base_urls=[]))


def start_vega() -> None:
    """Draw a chart that nobody sees, since a process's first takes twenty times as long."""
    svg(chart_of([{"x": 0}]).mark_point().encode(x="x:Q"), height=20)


def chart_of(rows: Sequence[Json]) -> Any:
    """Start a chart of these rows."""
    return alt.Chart({"values": list(rows)})


def labels(names: Sequence[str]) -> dict[str, str]:
    """Return a short label for each name, or whole names if cutting would make two alike."""
    whole = [escape.one_line(name) for name in names]
    cut = [n if len(n) <= _LONGEST_LABEL else f"{n[: _LONGEST_LABEL - 1]}…" for n in whole]
    return dict(zip(names, cut if len(set(cut)) == len(cut) else whole, strict=True))


def colour(modes: Sequence[str], shown: Sequence[str] | None = None, **more: Any) -> alt.Color:
    """Encode the mode as a colour. `shown` names the modes in this chart."""
    return alt.Color("mode:N", scale=_scale(COLOURS, modes, shown), **more)


def shape(modes: Sequence[str]) -> alt.Shape:
    """Encode the mode as a point's shape."""
    return alt.Shape("mode:N", scale=_scale(_SHAPES, modes, None))


def dash(modes: Sequence[str], shown: Sequence[str] | None = None, **more: Any) -> alt.StrokeDash:
    """Encode the mode as a line's dashes. `shown` names the modes in this chart."""
    return alt.StrokeDash("mode:N", scale=_scale(_DASHES, modes, shown), **more)


def _scale(styles: Sequence[Any], modes: Sequence[str], shown: Sequence[str] | None) -> alt.Scale:
    """A mode keeps its style in every chart, whichever others are drawn."""
    domain = list(shown or modes)
    return alt.Scale(domain=domain, range=[styles[modes.index(m) % len(styles)] for m in domain])
