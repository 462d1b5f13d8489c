"""The `export` step writes a step's rows as a file, or as a file for each partition."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from headrace.filesystems.documents import read_replaceable, write_document
from headrace.filesystems.locate import Location, lake, locate
from headrace.model.context import Context
from headrace.model.digest import digest
from headrace.model.errors import DataError, listed
from headrace.model.export_step import ExportStep
from headrace.model.fingerprint import Fingerprint
from headrace.model.results import Counts
from headrace.model.row_security import check_policies
from headrace.model.sql_tokens import WINDOW_TEMPLATE
from headrace.nodes import Sink
from headrace.rows.rows import Rows
from headrace.sinks.gaps import warn_of_gaps
from headrace.state import migrations
from headrace.state.dataset import Inputs
from headrace.state.lake_receipts import read_receipt, recorded_version, write_receipt
from headrace.state.periods import merged
from headrace.state.receipts import FORMAT, Decision, Offer, Receipt, decide


class ExportTarget:
    """An export's files, and their receipt in the lake. Without a lake, the files are just written again."""

    def __init__(
        self, step: ExportStep, location: Location, records: Location | None, windowed: bool, context: Context
    ) -> None:
        self.location, self.records, self._context = location, records, context
        self.folder = "".join(location.path.rpartition("/")[:2])
        # Each window has partitions of its own, while a single file belongs to the newest window.
        window = (context.values.period[1] if windowed else 0) if step.partition_by else None
        self._record = records and records / f"{digest(location.url, window)}.json"
        self._migrate = partial(migrations.export_receipt, folder=self.folder)
        self.receipt = read_receipt(self._record, self._migrate, context) if self._record else None

    def other_receipts(self) -> Iterator[Receipt]:
        """Yield the receipts that other pipelines have for the same files, such as this one under an old name."""
        if not self._record:
            return
        files, (every, _, name) = self._record.files, self._record.path.rsplit("/", 2)
        for info in files.walk(every):
            is_twin = info.path.endswith(f"/{name}")
            if is_twin and (
                receipt := read_receipt(Location(files, info.path), self._migrate, self._context)
            ):
                yield receipt

    @property
    def written(self) -> dict[str, str]:
        """Return the versions of the files on the receipt, by name below the folder, which may have been moved."""
        return dict(self.receipt.target["files"]) if self.receipt else {}

    def is_intact(self) -> bool:
        return self._versions(self.written) == self.written

    def exists(self, name: str) -> bool:
        return self.location.files.stat(self.folder + name) is not None

    def url(self, name: str) -> str:
        return self.location.files.url(self.folder + name)

    def record(self, offer: Offer, names: Collection[str]) -> None:
        if self._record:
            write_receipt(
                self._record, offer.receipt(self.receipt, files=self._versions(names)), self._context
            )

    def _versions(self, names: Collection[str]) -> dict[str, str | None]:
        infos = self.location.files.each(lambda name: self.location.files.stat(self.folder + name), names)
        return dict(zip(names, map(recorded_version, infos), strict=True))


@contextmanager
def open_export(step: ExportStep, windowed: bool, context: Context) -> Iterator[ExportTarget]:
    with ExitStack() as stack:
        location = stack.enter_context(locate(context.render(step.url), step.conn, context))
        records = (
            stack.enter_context(lake(context)) / f"_headrace/exports/{step.pipeline}"
            if context.find_connection("lake")
            else None
        )
        yield ExportTarget(step, location, records, windowed, context)


class ExportSink(Sink[ExportStep]):
    _written: Collection[str] = ()
    _removed: Collection[str] = ()

    def receipts(self) -> dict[str, Receipt]:
        with open_export(self.step, self.graph.follows_window(self.step), self.context) as target:
            return {self.step.name: target.receipt or Receipt()}

    def inspect(self, inputs: Inputs) -> bool:
        with self._open(inputs.fingerprints[0]) as target:
            self.result.target = target.location.url
            return self._decide(target) is not None

    def prepare(self, inputs: Inputs) -> None:
        """Write all the files locally, so that a value that a format refuses leaves every target as it was."""
        from headrace.formats.writing import write_file

        step, rows, folder = self.step, inputs.first_rows(), self.context.scratch()
        self._fingerprint, self._count = inputs.fingerprints[0], rows.count
        self._ready: dict[str, Path] = {}
        with locate(self.context.render(step.url), step.conn, self.context) as location:
            base, _, file = location.path.rpartition("/")
            for name, part in self._parts(rows, file):
                self._ready[name] = path = folder / str(len(self._ready))
                write_file(
                    part,
                    path,
                    name=location.files.url(f"{base}/{name}"),
                    format=step.format,
                    options=self._options,
                )

    def commit(self) -> None:
        with self._open(self._fingerprint) as target:
            if not (decision := self._decide(target)):
                return
            gone = self._refuse_loss(target, decision)
            removed = gone if self.step.old_partitions == "remove" else []
            owners = self._unclaimed(target) if self._offer.window and self.step.partition_by else []
            self._written, self._removed = list(map(target.url, self._ready)), list(map(target.url, removed))
            if not self.context.dry:
                start, end = self.context.values.period
                for owner in owners:
                    write_document(owner, FORMAT, {"start": start, "end": end}, self.context)
                files = target.location.files
                files.each(lambda name: files.put(self._ready[name], target.folder + name), self._ready)
                for name in removed:
                    files.remove(target.folder + name)
                target.record(self._offer, self._ready)
            self.result.record(Counts(self._count, self._count))
            self._track_windows(target)

    def planned_files(self) -> dict[str, list[str]]:
        return {"written": list(self._written), "removed": list(self._removed)}

    @property
    def _options(self) -> dict[str, Any]:
        return dict(self.context.render(dict(self.step.options)))

    @contextmanager
    def _open(self, fingerprint: Fingerprint) -> Iterator[ExportTarget]:
        step, windowed = self.step, fingerprint.windowed or self.graph.follows_window(self.step)
        version = digest(fingerprint.version, step.format, step.partition_by, self._options)
        with open_export(step, windowed, self.context) as target:
            self._offer = Offer.of(step.name, version, fingerprint, windowed, self.context)
            yield target

    def _decide(self, target: ExportTarget) -> Decision | None:
        """Return the decision, or None if there is nothing to write."""
        decision = decide(target.receipt, self._offer, target.is_intact)
        if decision == "skip" or (decision == "stale" and target.is_intact()):
            self.result.record(Counts(), "unchanged" if decision == "skip" else "stale")
            self._track_windows(target)
            return None
        return decision

    def _parts(self, rows: Rows, file: str) -> Iterator[tuple[str, Rows]]:
        if not self.step.partition_by:
            return iter([(file, rows)])

        from headrace.sinks.partitions import partitions

        return ((f"{folder}/{file}", part) for folder, part in partitions(self.step, rows, self.context))

    def _refuse_loss(self, target: ExportTarget, decision: Decision) -> list[str]:
        """Raise if the files would lose rows unasked. Return the partitions that have none now."""
        step, fingerprint, last = self.step, self._fingerprint, target.receipt or Receipt()
        check_policies(step, target.location.url, last.policies, fingerprint.policies, self.context)
        if decision == "refuse" and any(map(target.exists, target.written)):
            raise fingerprint.retention_error(last.inventories, step.label, target.location.url)
        keeps = any(one.deletes == "keep" for one in fingerprint.inventories.values())
        if keeps and not target.receipt and any(map(target.exists, self._ready)):
            for other in target.other_receipts():
                if fingerprint.lost_since(other.inventories):
                    raise fingerprint.retention_error(other.inventories, step.label, target.location.url)
        gone = [name for name in target.written if name not in self._ready and target.exists(name)]
        if gone and step.old_partitions is None:
            raise DataError(
                f'{step.label}: "{step.step}" no longer has rows for {listed(map(target.url, gone))}.',
                'Say old_partitions="remove" to delete such files, or "keep" to leave them.',
            )
        return gone

    def _unclaimed(self, target: ExportTarget) -> list[Location]:
        """Return where each partition's window is recorded. Raises if one holds another window's rows."""
        if not target.records:
            return []
        start, end = self.context.values.period
        owners = {name: target.records / f"{digest(target.url(name))}.window.json" for name in self._ready}
        for name, location in owners.items():
            owner = read_replaceable(location, FORMAT, self.context)
            if owner and not start <= owner["start"] < owner["end"] <= end and target.exists(name):
                raise DataError(
                    f"{self.step.label}: {target.url(name)} holds rows of another window, which would be lost.",
                    "Put the window in the file's name, as in part-{{ ts_nodash }}.parquet.",
                )
        return list(owners.values())

    def _track_windows(self, target: ExportTarget) -> None:
        """Where each window has its own files and receipt, keep the periods of all of them in one place."""
        step, offer = self.step, self._offer
        if not (target.records and offer.window and (step.partition_by or WINDOW_TEMPLATE.search(step.url))):
            return
        location = target.records / f"{step.name}.periods.json"
        before = (read_replaceable(location, FORMAT, self.context) or {}).get("periods", [])
        if (periods := merged([*before, *offer.periods])) != before and not self.context.dry:
            write_document(location, FORMAT, {"periods": periods}, self.context)
        warn_of_gaps(step, self.graph.pipeline, periods)
