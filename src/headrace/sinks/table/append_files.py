"""A keyless append by file adds the rows of new files, and those that known files have gained."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import cast

import pyarrow as pa

from headrace.engines.steps import SqlNode
from headrace.model.check_step import CheckStep
from headrace.model.digest import digest
from headrace.model.errors import DataError
from headrace.model.file_step import FileStep
from headrace.model.fixed_time import with_fixed_time
from headrace.model.results import Counts, RunResult
from headrace.model.sql_step import SqlStep
from headrace.model.sql_tokens import StandardDialect, bind, tokens
from headrace.model.step import Step
from headrace.rows.picking import numbered, only, positions_in, without
from headrace.rows.rows import Rows
from headrace.rows.zones import in_zone
from headrace.sinks.table.commit import Prepared
from headrace.sinks.table.comparison import TableRows, takeover_advice
from headrace.sinks.table.load import Load
from headrace.sinks.table.prepare import prepare
from headrace.sinks.table.target import TargetState
from headrace.sources.files import FileSource
from headrace.sources.loaded_files import LoadedFiles
from headrace.state.dataset import Inputs, visible_rows
from headrace.state.load_receipts import LoadReceipt
from headrace.stores.registry import open_store

_NO_ROWS = Rows(pa.schema([]), 0, lambda _: ())
_AFRESH = "Only if the source still has all that the table should hold, empty the table to load it afresh."


def _rejecting_steps(load: Load) -> list[Step]:
    """Return the file source and its checks, if they rejected rows. Such checks are on the source itself."""
    source, *rest = load.graph.trunk(load.step)
    checks = [step for step in rest if step.name in load.fingerprint.rejected]
    return [source, *checks] if checks else []


class FileAppend:
    """Parses only the files with news, and runs the row-wise SQL on the way over just their new rows."""

    def __init__(self, target: TargetState, inputs: Inputs, run: RunResult) -> None:
        self._target, self._load, self._inputs, self._run = target, target.load, inputs, run
        source, *self._readers = self._load.graph.trunk(self._load.step)
        self._step = cast(FileStep, source)
        self._source = cast(FileSource, inputs[source.name].files)
        self._recipes = self._recipe_digests()

    def prepared(self, refill: bool) -> Prepared:
        """Return the rows to add, with the fields of the receipt to commit with them.

        With `refill`, rows that were appended before and are missing from the table count as new.
        """
        target, rejected, last = self._target, self._rejected_by_file(), self._target.last
        files = LoadedFiles(self._source, last)
        alike = [one for one in target.others.values() if one.files and not self._is_edited(one)]
        files.adopt(alike)
        fresh = files.fresh(rejected)
        rows = new = self._computed(files.take(rejected))
        # Those of loads with the same recipe are adopted. Any other's may be in the table in another form.
        suspects = [one for one in target.predecessors.values() if files.meets(fresh, one)]
        is_edited = last is not None and (self._is_edited(last) or target.has_new_rules)
        until = target.record.unrecorded_until
        is_unrecorded = (
            any((file.info.modified or until) < until for file in fresh)
            if last
            else bool(until or not target.record.loads or self._has_other_methods())
        )
        counts = [one.appended for one in (last, *(one for one in alike if files.holds_all(one))) if one]
        self._appended = None if None in counts else max(filter(None, counts), default=0)
        self._is_mixed = bool(last and last.is_mixed) or (is_edited and self._load.takes_over)
        if (
            target.filled
            and (refill or is_edited or suspects or is_unrecorded)
            and not self._load.step.takeover
        ):
            rows = self._reconciled(rows, files, rejected, suspects, is_edited, refill)
        self._require_checked()
        appended = None if self._appended is None else self._appended + rows.count
        return Prepared(
            prepare(self._load.step, rows, self._load.context),
            receipt_fields=files.fields()
            | self._recipes
            | {"appended": appended, "is_mixed": self._is_mixed},
            refilled=max(rows.count - new.count, 0),
        )

    def _is_edited(self, receipt: LoadReceipt) -> bool:
        return receipt.recipe not in ("", self._recipes["recipe"])

    def _has_other_methods(self) -> bool:
        return any(one.method != self._load.method for one in self._target.predecessors.values())

    def _reconciled(
        self,
        new: Rows,
        files: LoadedFiles,
        rejected: Mapping[str, Sequence[int]],
        suspects: list[LoadReceipt],
        is_edited: bool,
        refill: bool,
    ) -> Rows:
        """Return the rows to add, by comparing what all the files give now with what the table holds."""
        target, load, table = self._target, self._load, self._target.table
        assert table
        every = LoadedFiles(self._source, LoadReceipt(schema=files.schema))
        rebuilt = prepare(load.step, self._computed(every.take(rejected)), load.context)
        files.update(every)
        with open_store(load.step.conn, load.context) as store:
            held = TableRows(load, store, table, rebuilt.schema)
            found = held.find(rebuilt)
            lacking = without(rebuilt, found)
            lacks_only_new = len(held.find_among(lacking, new)) == lacking.count
            holds_some_new = bool(held.find(new))
        # Rows of another recipe would not be recognised, unless it differs only in its filter.
        is_comparable = all(one.unfiltered_recipe == self._recipes["unfiltered_recipe"] for one in suspects)
        if lacks_only_new and not refill and (is_edited or (is_comparable and lacking.count == new.count)):
            return new
        known = [one for one in (target.last, *suspects) if one]
        is_whole = all(map(files.holds_all, known)) and (
            not known or held.count in [one.appended for one in known]
        )
        # The table has all that it was given and nothing else, so what it lacks makes it equal to a rebuild.
        if is_whole and len(found) == held.count and all(map(table.column, rebuilt.names)):
            self._appended, self._is_mixed = held.count, False
            return lacking
        is_edited |= self._is_mixed  # What the table lacks, it may hold as an earlier recipe made it.
        if not is_edited and is_comparable and (refill or load.context.full):
            self._appended = len(found)
            return lacking
        if load.takes_over and (is_edited or not holds_some_new):
            return new
        if is_edited:
            raise self._edit_error()
        raise self._doubling_error(lacking if is_comparable else None, holds_some_new)

    def _edit_error(self) -> DataError:
        return DataError(
            f"{self._load.step.label}: its SQL or its source's options have changed, and files that it appended "
            f"before now give other rows than {self._target.name} holds.",
            "Run once with --takeover to leave the table's rows as they are, and apply the change to new rows "
            f"only. {_AFRESH}",
        )

    def _doubling_error(self, lacking: Rows | None, holds_some: bool) -> DataError:
        missing = ""
        if lacking is not None:
            missing = (
                f"To add only the {lacking.count:,} rows that it lacks, run with --full. "
                if lacking.count
                else "It has all of their rows: to put that on record, run with --full. "
            )
        return DataError(
            f"{self._load.step.label}: {self._target.name} may have had some of these files under another name.",
            f"{self._target.rename_advice()}{missing}{takeover_advice(holds_some)}",
        )

    def _computed(self, rows: Rows | None) -> Rows:
        """Run the queries between the source and the load over just these of the source's rows."""
        if rows is None:
            return _NO_ROWS
        graph, context, provider = self._load.graph, self._load.context, cast(Step, self._step)
        rows = in_zone(rows, self._step.timezone, provider.label)
        for reader in (step for step in self._readers if not isinstance(step, CheckStep)):
            self._run.of(provider).record(Counts(read=rows.count))
            rows = visible_rows(reader, provider, rows, graph)
            if isinstance(reader, SqlStep):
                rows = _engine(reader)(reader, graph, context, self._run).compute_over({provider.name: rows})
            provider = reader
        return rows

    def _require_checked(self) -> None:
        """Files that change while they are read are listed again, and the checks have not seen those."""
        is_checked = any(isinstance(step, CheckStep) for step in self._readers)
        if (
            is_checked
            and self._source.fingerprint.version != self._inputs[self._step.name].fingerprint.version
        ):
            raise DataError(
                f"{self._step.label}: its files have changed since they were checked.", "Run again."
            )

    def _rejected_by_file(self) -> Mapping[str, Sequence[int]]:
        """Return, by file, the positions of its rejected rows."""
        if not (steps := _rejecting_steps(self._load)):
            return {}
        files = self._inputs.rows_of(self._step.name).select(["_file"])
        rest, gone = numbered(files), list[int]()
        for check in steps[1:]:
            positions = self._inputs[check.name].rejected
            gone += positions_in(only(rest, positions))
            rest = without(rest, positions)
        starts: dict[str, int] = {}
        start = 0
        for batch in files.batches():
            for run in batch.column(0).value_counts().to_pylist():
                starts.setdefault(run["values"], start)
                start += run["counts"]
        gone.sort()
        names = (name for batch in only(files, gone).batches() for name in batch.column(0).to_pylist())
        by_file = groupby(zip(names, gone, strict=True), key=lambda pair: pair[0])
        return {name: [position - starts[name] for _, position in pairs] for name, pairs in by_file}

    def _recipe_digests(self) -> dict[str, str]:
        """Return digests of all that could make other rows of the same files."""
        source, context = self._step, with_fixed_time(self._load.context)
        queries = [
            bind(step.sql, StandardDialect(), context) for step in self._readers if isinstance(step, SqlStep)
        ]
        words = [
            [token.word or token.text for token in tokens(query) if token.kind != "space"]
            for query in queries
        ]
        reading = (source.format, source.columns, source.timezone, context.render(dict(source.options)))
        return {
            "recipe": digest(reading, [word for query in words for word in query], context.timezone),
            "unfiltered_recipe": digest(
                reading, [list(_unfiltered(query)) for query in words], context.timezone
            ),
        }


def _engine(step: SqlStep) -> type[SqlNode]:
    if not step.is_on_spark:
        return SqlNode

    from headrace.engines.spark.steps import SparkSqlNode

    return SparkSqlNode


def _unfiltered(words: list[str]) -> Iterator[str]:
    """Yield the words of a row-wise query without its WHERE clauses."""
    depth, cut_at = 0, None
    for word in words:
        depth += (word == "(") - (word == ")")
        if cut_at is None and word == "where":
            cut_at = depth
        elif cut_at is None or depth < cut_at:
            cut_at = None
            yield word
