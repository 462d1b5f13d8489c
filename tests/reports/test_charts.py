"""What a chart draws: the order of a line, negative shares, and dates in any reader's time zone."""

import random
import re

import pytest

from headrace import DataError, Pipeline
from tests.reports.test_pages_in_a_browser import card, drawn
from tests.reports.test_report_rules import cards

pytestmark = pytest.mark.xdist_group("pages")


def report_of(rows):
    p = Pipeline("shop")
    p.python(lambda: rows, name="t")
    return p, p.report("daily", url="page.html")


@pytest.mark.parametrize(
    "labels",
    [
        ["2025-12", "2026-07", "2026-08"],
        ["2026-9", "2026-10", None],
        ["W2", "W9", "W10"],
        ["Q4 2025", "Q1 2026", "Q2 2026"],
        ["12/2025", "01/2026", "02/2026"],
        ["Jan", "Feb", "Apr", "Sept"],
        ["December 2025", "January 2026", "February 2026"],
        ["Fri 30 Jan", "Mon 2 Feb", "Fri 6 Feb", "Mon 9 Feb"],
        ["Mon", "Tue", "Fri"],
        ["-1", "0.25", "0.5", "10"],
        ["market", "north", "south"],
    ],
)
def test_a_line_over_text_is_in_the_order_of_its_labels(project, labels):
    rows = [{"x": x, "n": n, "shop": shop} for n, x in enumerate(labels) for shop in "ab"]
    random.Random(0).shuffle(rows)
    p, report = report_of(rows)
    report.filter("shop").line("t", "x", "sum(n)")
    p.run()
    assert [record["x"] for record in cards(project)[0]["records"]] == [x or "(none)" for x in labels] * 3


def test_a_line_over_dates_as_text_that_read_two_ways_is_refused(project):
    p, report = report_of([{"x": "01/02/2026", "n": 1}, {"x": "02/01/2026", "n": 2}])
    report.line("t", "x", "n")
    with pytest.raises(DataError, match="the day or the month"):
        p.run()


def test_growth_rises_and_a_loss_lies_left_of_zero(project, tab):
    rows = [{"month": f"2026-0{n}", "sales": n, "profit": n * 400 - 3100} for n in (7, 8, 9)]
    p, report = report_of(rows)
    report.line("t", "month", "sales", title="Line").pie("t", "profit", by="month", title="Pie")
    p.run()
    tab.goto((project.path / "page.html").as_uri())

    def boxes(title, marks):
        drawn(tab, title)
        return [mark.bounding_box() for mark in card(tab, title).locator(f".role-mark.{marks} path").all()]

    heights = [-box["y"] for box in sorted(boxes("Line", "mark-symbol"), key=lambda box: box["x"])]
    assert len(heights) == 3 and heights == sorted(heights)
    gain, _, loss = boxes("Pie", "mark-rect")
    assert loss["x"] + loss["width"] == pytest.approx(gain["x"], abs=1)
    assert loss["width"] / gain["width"] == pytest.approx(300 / 500, abs=0.01)


def points(x, *transform):
    return {"mark": "point", "transform": list(transform), "encoding": {"x": x}}


DAY = {"field": "day", "type": "temporal"}
BOTH = ["Jul 01, 2026", "Aug 01, 2026"]
# Each chart, and the values of its points.
CHARTS = {
    "date": (points(DAY), BOTH),
    "utc scale": (points(DAY | {"scale": {"type": "utc"}}), BOTH),
    "time unit": (points({"field": "day", "type": "ordinal", "timeUnit": "month"}), ["Jul", "Aug"]),
    "utc unit": (points({"field": "day", "type": "ordinal", "timeUnit": "utcmonth"}), ["Jul", "Aug"]),
    "text": (points(DAY | {"field": "month"}), BOTH),
    "timestamp": (points(DAY | {"field": "at"}), BOTH),
    "dotted name": (points(DAY | {"field": "a\\.b"}), BOTH),
    "label": (points({"field": "day", "type": "nominal"}), ["2026-07-01", "2026-08-01"]),
    "filter": (points(DAY, {"filter": {"field": "day", "gte": "2026-08-01"}}), BOTH[1:]),
    "expression": (points(DAY, {"filter": "datum.day <= toDate('2026-07-01')"}), BOTH[:1]),
    "calculated": (
        points({"field": "m", "type": "nominal"}, {"calculate": "month(datum.day)", "as": "m"}),
        ["6", "7"],
    ),
    "aggregated": (
        points(DAY | {"field": "last"}, {"aggregate": [{"op": "max", "field": "day", "as": "last"}]}),
        BOTH[1:],
    ),
    "domain": (points(DAY | {"scale": {"domain": ["2026-07-01", "2026-08-01"]}}), BOTH),
    "layer": ({"layer": [points(DAY)]}, BOTH),
}


@pytest.mark.parametrize("zone", ["America/Los_Angeles", "Asia/Tokyo"])
def test_a_custom_chart_shows_the_rows_dates_in_any_zone(project, chromium, zone):
    p = Pipeline("shop")
    p.sql(
        "t",
        """select day, day as "a.b", strftime(day, '%Y-%m') as month, day::timestamp as "at"
        from (values (date '2026-07-01'), (date '2026-08-01')) as days(day)""",
    )
    report = p.report("daily", url="page.html")
    for title, (chart, _) in CHARTS.items():
        report.chart("t", chart, title=title)
    p.run()
    with chromium.new_page(locale="en-US", timezone_id=zone) as tab:
        tab.goto((project.path / "page.html").as_uri())
        seen = {title: [re.sub("^.*?: ", "", mark) for mark in drawn(tab, title)] for title in CHARTS}
        for title in ("time unit", "utc unit"):  # Vega-Lite describes these points by their raw field.
            seen[title] = card(tab, title).locator(".role-axis-label text").all_text_contents()
    assert seen == {title: values for title, (_, values) in CHARTS.items()}
