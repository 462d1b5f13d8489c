"""A table with `mirror=False`: its tallies live in the ledgers, and it hands on only the ranges that differ."""

import time
from typing import TYPE_CHECKING

from headrace.loading.loader import is_current
from headrace.model.origin import Holdings, Origin
from headrace.model.sql_step import SqlStep
from headrace.model.step import Step
from headrace.model.table_step import TableStep
from headrace.rows.resting import read_rested, schema_from_text
from headrace.runtime.mirror.ledger_notes import loads_of, noted
from headrace.runtime.mirror.manifest import Manifest
from headrace.runtime.mirror.table_update import read_changes
from headrace.runtime.product import Product

if TYPE_CHECKING:
    from headrace.runtime.runner import Runner

_PATTERN = "tallies"


def unmirrored(step: TableStep, runner: "Runner") -> Product:
    started, later = time.time(), runner.graph.followers(step)
    base = _loaded(step, later, runner)
    update = read_changes(step, runner.context, base, None)
    manifest = update.apply()
    rows = (
        update.zoned(update.fresh) if update.fresh else read_rested([], schema_from_text(manifest.schema), 0)
    )
    rows = rows.select([name for name in rows.names if name not in manifest.hidden])
    note = manifest.as_json()
    held = Holdings(_PATTERN, (), "follow", note, "" if update.is_whole or not base else base.version)
    origin = Origin(manifest.version, started, holdings={step.name: held}, policies=manifest.policies)
    return Product(origin, lambda: rows)


def _loaded(source: TableStep, later: list[Step], runner: "Runner") -> Manifest | None:
    """The tallies of what was last read, if every target holds just what those rows gave."""
    from headrace.runtime.delivering import load_job
    from headrace.runtime.producing import produce

    loads, queries = loads_of(source, runner.graph), [step for step in later if isinstance(step, SqlStep)]
    if not loads or runner.context.full or any(step.facts.volatile for step in queries):
        return None
    notes = [noted(source, _PATTERN, load, runner) for load in loads]
    if not notes[0] or any(note.get("version") != notes[0]["version"] for note in notes):
        return None
    manifest, products = Manifest.from_json(notes[0]), runner.products
    try:
        # As if nothing had changed in the source: would the loads have nothing to do?
        nothing = read_rested([], schema_from_text(manifest.schema), 0)
        runner.products = {source.name.lower(): Product.of(nothing, Origin(manifest.version, time.time()))}
        for step in queries:
            runner.products[step.name.lower()] = produce(step, runner)[step.name]
        return manifest if all(is_current(load_job(load, runner)) for load in loads) else None
    finally:
        runner.products = products
