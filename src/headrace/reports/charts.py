"""Build Vega-Lite specs, and render them with vl-convert: as a script for pages, and as PNG for mail."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from headrace.model.errors import PipelineError, sensitive
from headrace.reports.content import Column

VERSIONS = {"line": 2, "pie": 2, "chart": 2}
"""Raise one when a fix changes what that kind of part shows, so that the pages that have one are rebuilt."""
_COLOURS = "#2a6fdb #f0703c #1fa187 #8e5bd8 #e8b130 #d6487e #58b5e1 #7d8a3a #8c6248 #7b8794"
_LABELS = {"labelColor": "#5b6676", "labelFontSize": 12, "titleColor": "#5b6676"}
_THEME = {
    "font": "Inter, system-ui, sans-serif",
    "view": {"stroke": None},
    "range": {"category": _COLOURS.split()},
    "mark": {"color": _COLOURS.split()[0]},
    "axis": {"gridColor": "#e9edf2", "domain": False, "ticks": False, "labelPadding": 8, **_LABELS},
    "legend": {"orient": "top", "symbolType": "circle", **_LABELS},
}
_FRAME = {"width": "container", "autosize": {"type": "fit-x", "contains": "padding"}}
_PICTURE_WIDTH = 600


def can_draw() -> bool:
    """Return whether vl-convert is installed."""
    return find_spec("vl_convert") is not None


def axis_value(value: Any, kind: str) -> Any:
    """Convert a value for a continuous axis. Wall-clock times are passed as UTC, so no reader's zone moves them."""
    if value is None or kind == "date":
        return value
    return float(value) if kind == "number" else f"{value.replace(' ', 'T')}Z"


def spec(
    mark: str, x_kind: str, columns: Sequence[Column], series: Sequence[str], format: str | None
) -> dict[str, Any]:
    """Return a spec for records of `name`, `x`, `series`, `value` and `text`. Users' names are never fields."""
    # Vega-Lite pastes a tooltip's title into an expression.
    tips = [{"field": column.key, "title": re.sub(r'[\s\\"]', " ", column.label)} for column in columns]
    axis = {"tickCount": 5} | ({"format": format} if format else {})
    value = {"field": "value", "type": "quantitative", "title": None, "axis": axis}
    x: dict[str, Any] = {"field": "x", "type": "ordinal", "title": None, "sort": None}
    x["axis"] = {"labelAngle": 0, "labelOverlap": "greedy", "labelSeparation": 18, "grid": False}
    encoding: dict[str, Any] = {"tooltip": tips}
    if series:  # A fixed domain keeps each colour in its place when a filter removes another.
        legend = {"title": None, "columns": 4}
        encoding["color"] = {"field": "series", "type": "nominal", "legend": legend}
        encoding["color"]["scale"] = {"domain": list(series)}
    shape: dict[str, Any] = {"type": mark}
    height: Any = 220
    if mark == "pie":
        shape = {"type": "arc", "innerRadius": 62, "stroke": "white", "strokeWidth": 2}
        encoding["theta"] = {"field": "value", "type": "quantitative"}
    elif mark == "line":
        shape |= {"strokeWidth": 2, "strokeJoin": "round", "point": {"size": 22}}
        if x_kind != "text":
            x = {"field": "x", "title": None, "type": "quantitative", "scale": {"zero": False}}
            x["axis"] = {"grid": False, "tickCount": 5, "labelSeparation": 12}
        if x_kind in ("date", "time"):
            x |= {"type": "temporal", "scale": {"type": "utc"}}
            x["axis"] |= {"tickMinStep": 86_400_000 if x_kind == "date" else 1000}
        encoding |= {"x": x, "y": value | {"scale": {"zero": False}}}
    elif x_kind == "text":
        height = {"step": 30}
        encoding |= {"y": x | {"axis": {"labelLimit": 170}, "scale": {"paddingInner": 0.3}}, "x": value}
    else:
        encoding |= {"x": x | {"scale": {"paddingInner": 0.2}}, "y": value}
    if mark == "bar" and series:
        encoding["order"] = {"field": "color_series_sort_index"}
        encoding["color"]["sort"] = list(series)
    return {**_FRAME, "height": height, "config": _THEME, "mark": shape, "encoding": encoding}


def custom_spec(chart: Any, where: str) -> dict[str, Any]:
    """Return the spec of a user's chart, to be drawn with the step's rows as its data."""
    try:
        chart = chart() if callable(chart) else chart
        given: dict[str, Any] = json.loads(
            json.dumps(chart if isinstance(chart, Mapping) else chart.to_dict())
        )
    except Exception as error:
        raise PipelineError(
            f"{where}: {type(error).__name__}: {sensitive(error)}",
            'Give a chart without data, whose fields name their types: alt.Chart().mark_area().encode(x="day:T").',
        ) from None
    frame = _FRAME if {"mark", "layer"} & set(given) else {}
    return frame | given | {"config": _THEME | given.get("config", {})}


def render_png(spec: Mapping[str, Any], records: list[Any], where: str) -> bytes:
    """Draw the chart as a PNG."""
    import vl_convert

    sized = {**spec, "data": {**spec.get("data", {}), "values": records}}
    sized |= {"width": _PICTURE_WIDTH} if spec.get("width") == "container" else {}
    try:
        return vl_convert.vegalite_to_png(sized, scale=2, allowed_base_urls=[])
    except ValueError as error:
        cause = " ".join(str(error).splitlines()[:2])
        raise PipelineError(f"{where}: it cannot be drawn. {sensitive(cause)}", "Fix the chart.") from None


@cache
def vega_script() -> str:
    """Return Vega, Vega-Lite and vega-embed as one script. Bundling takes seconds, so it is cached on disk."""
    if not can_draw():
        return ""
    from importlib.metadata import version

    folder = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "headrace"
    kept = folder / f"vega-{version('vl-convert-python')}.js"
    with suppress(OSError):
        return kept.read_text(encoding="utf-8")

    import vl_convert

    script = vl_convert.javascript_bundle()  # type: ignore[call-arg,unused-ignore]
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        (part := kept.with_suffix(f".{os.urandom(4).hex()}")).write_text(script, encoding="utf-8")
        part.replace(kept)
    return script
