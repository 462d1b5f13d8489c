"""One-step pipelines for the suite that every store runs."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pyarrow as pa

from headrace import Pipeline
from tests.project import counts


def pipeline(rows, mode, table="t", name="job", schedule=None, timezone="UTC", **options):
    p = Pipeline(name, schedule, timezone=timezone)
    p.python(lambda: rows, name="rows")
    p.load("rows", "target", table, mode=mode, name="load", **options)
    return p


def together(mode="replace", **tables):
    """Return a pipeline with a step for each table, and their loads in one transaction."""
    p = Pipeline("job")
    for name, rows in tables.items():
        p.python(lambda rows=rows: rows, name=name)
    with p.transaction():
        for name in tables:
            p.load(name, "target", name, mode=mode, key="id")
    return p


def load(rows, mode, start=None, **options):
    """Returns (inserted, updated, deleted)."""
    return counts(pipeline(rows, mode, **options).run(start=start), "load")


def pairs(*rows):
    return [{"id": id_, "v": value} for id_, value in rows]


def column(values, type_=None):
    """A table of ids and these values."""
    return pa.table({"id": range(len(values)), "v": pa.array(values, type_)})


def read(table="t", conn="target", **options):
    """A table's rows as Headrace reads them."""
    p = Pipeline("reader")
    p.table("read", conn, table, **options)
    return p.run(given={}).rows("read")


def race(*pipelines):
    barrier = Barrier(len(pipelines))

    def run(p):
        barrier.wait()
        return p.run()

    with ThreadPoolExecutor(len(pipelines)) as pool:
        return list(pool.map(run, pipelines))
