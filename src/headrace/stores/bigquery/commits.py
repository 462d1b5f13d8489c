"""Reads the ledger, and commits loads with their receipts in one script.

A transaction that is spread over several queries outlives a killed client, and blocks its tables for up to a day.
So loads only gather their statements, and send them whole.

BigQuery has no locks, so each target has an optimistic one: a ledger row that a load reads before it looks at anything
else, and that its script checks and then replaces. A script that starts after another's commit fails the check. Two
that overlap both delete that row, and BigQuery cancels one. Mere inserts would not conflict, so the row is made first.
"""

import re
import uuid
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from google.cloud.bigquery import ScalarQueryParameter, SchemaField

from headrace.model.digest import digest
from headrace.model.errors import HeadraceError
from headrace.stores.bigquery.errors import OVERTAKEN
from headrace.stores.bigquery.names import text_literal
from headrace.stores.bigquery.service import Service
from headrace.stores.shapes import LedgerRow, TableName

_FIELDS = [
    SchemaField(name, "INT64" if name in ("part", "format") else "STRING") for name in LedgerRow._fields
]
_COLUMNS = ", ".join(f"`{name}`" for name in LedgerRow._fields)
_MOST_BYTES_LISTED = 1 << 20
_ERROR_POSITION = re.compile(r"at \[(\d+):\d+\]")


class Statement(NamedTuple):
    sql: str
    table: TableName | None = None
    """The table whose load it belongs to."""


def _with_ids(ids: Iterable[str]) -> str:
    return f"id IN ({', '.join(map(text_literal, sorted(set(ids))))})"


class LedgerView:
    """Reads a ledger. A small ledger is listed once, which is free and takes no job. A large one is queried."""

    def __init__(self, service: Service, name: TableName, qualified: str) -> None:
        self.service, self.name, self.qualified = service, name, qualified
        table = service.table(name)
        self.exists = table is not None
        self._listed = self._list(table) if table else []

    def create(self) -> None:
        """Create the ledger if it does not exist."""
        made = not self.exists and self.service.create(self.name, _FIELDS, clustering_fields=["id"])
        if made and made.expires:  # By the dataset's default, it would go before younger tables do.
            self.service.update(made, expires=None)
        self.exists = True

    def _list(self, table: Any) -> list[LedgerRow] | None:
        if (table.num_bytes or 0) > _MOST_BYTES_LISTED:
            return None
        with self.service.errors():
            listing = self.service.client.list_rows(table, **self.service.bounds)
            page = [LedgerRow(*row.values()) for row in next(listing.pages, ())]
        return None if listing.next_page_token else page  # A second page might be from after another commit.

    def rows(self, ids: Sequence[str]) -> list[LedgerRow]:
        if self._listed is not None:
            return [row for row in self._listed if row.id in ids]
        query = f"SELECT {_COLUMNS} FROM {self.qualified} WHERE {_with_ids(ids)}"
        return [LedgerRow(*row) for row in self.service.fetch(query)]

    def replaced(self, rows: Sequence[LedgerRow]) -> None:
        if self._listed is not None:
            ids = {row.id for row in rows}
            self._listed = [*(row for row in self._listed if row.id not in ids), *rows]


class OptimisticLock:
    """Locks a target optimistically: the lock is lost when any other load of that target commits."""

    def __init__(self, ledger: LedgerView, target: str) -> None:
        # "turn" is the entry's stored name.
        self.ledger, self.id = ledger, digest("turn", target.lower())
        self.row = LedgerRow(self.id, 0, target.strip("`"), "turn", 1, "0")
        if not (found := ledger.rows([self.id])):
            parameters: list[ScalarQueryParameter] = []
            ledger.service.query(_insert(ledger, [self.row], parameters), parameters)
        # Racing first loads may each add a "0", and every later token is greater.
        self.token = max(row.state for row in found or [self.row])

    def check(self) -> str:
        """Return a statement that fails if the lock is lost."""
        test = f"IF(MAX(state) = {text_literal(self.token)}, TRUE, ERROR('{OVERTAKEN}'))"
        return f"SELECT {test} FROM {self.ledger.qualified} WHERE {_with_ids([self.id])}"


def commit_script(
    locks: Sequence[OptimisticLock],
    statements: Sequence[Statement] = (),
    entries: Mapping[TableName, Sequence[LedgerRow]] | None = None,
    then: Sequence[str] = (),
) -> None:
    """Run the statements and write the entries of each ledger in one transaction, if no lock is lost."""
    token, parameters = uuid.uuid4().hex, list[ScalarQueryParameter]()
    rows = {lock.ledger: list((entries or {}).get(lock.ledger.name, ())) for lock in locks}
    script = [Statement("BEGIN TRANSACTION")]
    for lock in locks:
        script.append(Statement(lock.check()))
        rows[lock.ledger].append(lock.row._replace(state=token))
    script += statements
    for ledger, own in rows.items():  # Last, as loads of the dataset's other tables must wait from here on.
        script.append(Statement(f"DELETE FROM {ledger.qualified} WHERE {_with_ids(row.id for row in own)}"))
        script.append(Statement(_insert(ledger, own, parameters)))
    script += map(Statement, ["COMMIT TRANSACTION", *then])
    try:
        locks[0].ledger.service.query(";\n".join(statement.sql for statement in script), parameters)
    except HeadraceError as error:
        error.table = _failed_table(script, error.problem)
        raise
    for ledger, own in rows.items():
        ledger.replaced(own)
    for lock in locks:
        lock.token = token


def _failed_table(script: Sequence[Statement], message: str) -> str:
    """Return the table of the statement at the line that an error names last, or "" if there is none."""
    tables = {n: one.table for n, one in enumerate((one for one in script for _ in one.sql.split("\n")), 1)}
    lines = _ERROR_POSITION.findall(message)
    return table.folded if lines and (table := tables.get(int(lines[-1]))) else ""


def _insert(ledger: LedgerView, rows: Sequence[LedgerRow], parameters: list[ScalarQueryParameter]) -> str:
    """Return an INSERT, and add its states to `parameters`, which do not count towards a query's megabyte."""
    values = []
    for row in rows:
        parameters.append(ScalarQueryParameter(name := f"s{len(parameters)}", "STRING", row.state))
        values.append(
            f"({text_literal(row.id)}, {row.part}, {text_literal(row.target)}, {text_literal(row.entry)}, "
            f"{row.format}, @{name})"
        )
    return f"INSERT INTO {ledger.qualified} ({_COLUMNS}) VALUES {', '.join(values)}"
