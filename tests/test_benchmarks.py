"""The benchmark's harness, on a few rows and without peers. Nothing here asserts a time."""

import sys
from dataclasses import replace

import duckdb
import pytest

from benchmarks import report
from benchmarks.data import Files
from benchmarks.lab import Lab
from benchmarks.race import differences, race, ready
from benchmarks.timing import Command, FailedError
from benchmarks.tools import TOOLS
from benchmarks.workloads import PARTS, WORKLOADS
from tests.project import real_input

pytestmark = pytest.mark.xdist_group("benchmarks")


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(Files(tmp_path_factory.mktemp("benchmarks") / "data")) as started:
        yield started


@pytest.mark.parametrize("name", [one.name for one in PARTS["core"] if one.target != "mongodb"])
def test_headrace_leaves_the_expected_rows(lab, name):
    if name == "county-cases":
        real_input("county_cases")
    result = race(replace(WORKLOADS[name], rows=100, rounds=1), ["headrace"], lab)["headrace"]
    assert (result.error, result.wrong, len(result.seconds)) == ("", [], 1)


def test_the_checksum_names_what_differs(lab, tmp_path):
    job = ready(replace(WORKLOADS["csv-duckdb"], rows=100), "native", lab, tmp_path)
    TOOLS["native"].command(job).run(tmp_path)
    assert differences(job) == []
    with duckdb.connect(job.target.url) as db:
        db.execute("""
            update orders set price = price + 0.001 where id = 3;
            update orders set created_at = date_trunc('millisecond', created_at);
            update orders set email = (select email from orders o where o.id = 1 - orders.id) where id < 2;
            update orders set note = '' where note is null;
            alter table orders drop column paid;
        """)
    assert differences(job) == ["price", "paid", "created_at", "email", "note"]
    with duckdb.connect(job.target.url) as db:
        db.execute("insert into orders from orders limit 1")
    assert differences(job) == ["101 rows for 100"]


def test_the_memory_cap_counts_children_together(tmp_path):
    hold = f"{sys.executable} -c 'import time; held = b\"x\" * 60_000_000; time.sleep(60)'"
    with pytest.raises(FailedError, match="allowed 100"):
        Command(["sh", "-c", f"{hold} & {hold}"]).run(tmp_path, cap_mb=100)


@pytest.mark.parametrize("page", report.PAGES, ids=lambda page: page.name)
def test_the_docs_hold_the_saved_figures(page):
    text = page.read_text(encoding="utf-8")
    assert report.filled(text) == text
