"""Reads from Amazon Redshift and loads into it."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

import pyarrow as pa

from headrace.model.errors import DataError, HeadraceError, TransientError
from headrace.model.results import Counts
from headrace.model.sql_tokens import standard_literal
from headrace.rows.rows import Rows
from headrace.stores.base import Capabilities, in_lock_order
from headrace.stores.declared_keys import REMEDY, REPEATED, may_repeat
from headrace.stores.postgres.pooling import borrow
from headrace.stores.redshift import catalog, types
from headrace.stores.redshift.altering import lock_when_free
from headrace.stores.redshift.settings import redshift_parameters
from headrace.stores.redshift.writes import Writes
from headrace.stores.shapes import Column, Match, SchemaChange, Selection, Staged, Table, TableName, Write

_LOCK_TABLE = "_headrace_lock"
_NEW_COLUMN = "_headrace_new"
_QUOTED_OR_COMMENT = re.compile(r"""--.*|(?s:/\*.*?\*/)|"[^"]*"|'(?s:\{\{[^{}]*\}\}|\\.|[^'\\])*'""")


class RedshiftStore(Writes):
    capabilities = Capabilities(
        "Redshift",
        "a stand-in on PostgreSQL, never Redshift itself",
        bulk_read="streamed query",
        bulk_write="COPY of Parquet from S3",
        enforces_keys=False,
    )
    longest_name = 127

    @contextmanager
    def connect(self, write: bool) -> Iterator[None]:
        parameters = redshift_parameters(self.connection, self.context)
        with borrow(self.connection.name, parameters, self.context.pool) as self.session:
            # Parquet's times are in UTC, and a load runs none of the user's SQL.
            timezone = self.literal("UTC" if write else self.context.timezone)
            settings = [f"timezone TO {timezone}", "datestyle TO 'ISO, MDY'", "extra_float_digits TO 2"]
            # READ ONLY would fail the queries that Redshift plans with temporary tables. Reads never commit.
            self.session.is_loading = write
            self.session.opening = "; SET ".join(["BEGIN", *settings])
            if not self.session.schemas:
                self.learn_schemas()
            yield

    def about(self) -> str:
        [(version, database)] = self.fetch("SELECT version(), current_database()")
        release = version.rpartition(", ")[2].strip("\0 ")
        return f"{release}, database {database}"

    def literal(self, value: object) -> str:
        return standard_literal(value, backslash_escapes=True)

    def bind(self, text: str) -> str:
        """Fill in run values, after normalising the backslash escapes that would mislead the standard tokenizer."""

        def normalised(part: re.Match[str]) -> str:
            plain = {r"\'": "''", r"\{": "{"}
            return re.sub(r"\\.", lambda e: plain.get(e[0], e[0]), part[0]) if part[0][0] == "'" else part[0]

        return super().bind(_QUOTED_OR_COMMENT.sub(normalised, text))

    # Reading

    def tables(self, schema: str) -> list[TableName]:
        return catalog.tables(self, self.spelled_schema(schema))

    def describe(self, name: TableName) -> Table | None:
        table = catalog.describe(self, name._replace(schema=self.spelled_schema(name.schema)))
        if table is None or table.columns:
            return table
        # A late-binding view has no columns until it is queried.
        names, pg_types = catalog.result_columns(self, self.select(Selection(table.name)))
        columns = (
            Column(name, type_.arrow, native=type_.sql) for name, type_ in zip(names, pg_types, strict=True)
        )
        return replace(table, columns=tuple(columns))

    def stream(self, sql: str) -> Iterator[pa.RecordBatch]:
        from headrace.stores.postgres.decode import Decoder
        from headrace.stores.postgres.reading import read_texts

        names, pg_types = catalog.result_columns(self, sql)
        if any(type_.kind == "float4" for type_ in pg_types):  # Redshift writes one digit too few of a REAL.
            aliases = [f"c{index}" for index in range(len(pg_types))]
            columns = [
                f"{c}::float8" if t.kind == "float4" else c for c, t in zip(aliases, pg_types, strict=True)
            ]
            sql = f"SELECT {', '.join(columns)} FROM ({sql}\n) AS q ({', '.join(aliases)})"
        return read_texts(self.session, sql, Decoder(self.session.where, names, pg_types))

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        try:
            yield
        finally:
            self.session.rollback()

    def row_checksum(self, table: Table) -> str:
        return types.checksum(table.columns)

    # Tables

    def storable(self, type_: pa.DataType) -> pa.DataType:
        return types.storable(type_)

    def native_type(self, column: Column, in_key: bool) -> str:
        return types.native_type(column)

    def create_schema(self, schema: str) -> None:
        if not self.has_schema(schema):
            self.execute(f"CREATE SCHEMA IF NOT EXISTS {self.quote(schema)}")

    def alter(self, change: SchemaChange) -> None:
        if change and not change.create:
            lock_when_free(self, change.table.name)
        super().alter(change)

    def change_type(self, table: Table, column: Column, only_nulls: bool) -> None:
        """Replace the column with a new one. ALTER COLUMN only lengthens text, and not in a transaction."""
        name, native, target = self.quote(column.name), types.native_type(column), self.qualified(table.name)
        if not column.nullable:
            raise DataError(
                f'{table.name}, column "{column.name}": its values need the type {native}, and Redshift cannot '
                "change the type of a key or of a NOT NULL column.",
                "Cast the column in SQL, or drop the table so that the load makes it again.",
            )
        self.execute(f"ALTER TABLE {target} ADD COLUMN {_NEW_COLUMN} {native}")
        if not only_nulls:
            self.execute(f"UPDATE {target} SET {_NEW_COLUMN} = CAST({name} AS {native})")
        self.execute(f"ALTER TABLE {target} DROP COLUMN {name}")
        self.execute(f"ALTER TABLE {target} RENAME COLUMN {_NEW_COLUMN} TO {name}")

    # Loading

    @contextmanager
    def lock(self, ledgers: Mapping[TableName, TableName]) -> Iterator[None]:
        """Lock an empty table beside each ledger. Locking a target itself would block its readers."""
        locks = in_lock_order(
            TableName(self.spelled_schema(one.schema), _LOCK_TABLE) for one in ledgers.values()
        )
        for lock in locks:
            if not self.describe(lock):
                self._create_lock(Table(lock, (Column("unused", pa.bool_()),)))
        self.session.rollback()  # A transaction sees the data as of its first query, so that must come after.
        try:
            self.execute(f"LOCK {', '.join(map(self.qualified, locks))}")
            for ledger in in_lock_order(ledgers.values()):
                self.create_ledger(ledger)
            yield
        finally:
            self.session.rollback()

    def _create_lock(self, lock: Table) -> None:
        try:
            self.alter(SchemaChange(lock, create=True))
            self.execute("END")
        except HeadraceError:
            self.session.rollback()
            self.learn_schemas()
            if not self.describe(lock.name):  # Or another run was first.
                raise

    @contextmanager
    def stage(
        self, change: SchemaChange, rows: Rows, match: Match, compare: bool, number: int = 0
    ) -> Iterator[Staged]:
        from headrace.stores.redshift.staging import parsed, uploaded

        self.refuse_long_names(change)
        raw, typed = f"_headrace_copied_{number}", f"_headrace_parsed_{number}"
        columns = [change.table[name] for name in rows.names]
        copied = [Column(c.name, pa.string()) if parsed(c) else replace(c, nullable=True) for c in columns]
        # Those of an earlier load on this connection: Redshift has no ON COMMIT DROP.
        self.session.later(f"DROP TABLE IF EXISTS {raw}, {typed}")
        self.execute(
            f"CREATE TEMP TABLE {raw} ({', '.join(self.definition(c, change.table) for c in copied)})"
        )
        if rows.count:
            with uploaded(self.connection, self.context, change.table, rows) as folder:
                self._copy(raw, folder, rows.count)
        if any(map(parsed, columns)):
            values = ", ".join(f"{parsed(c) or self.quote(c.name)} AS {self.quote(c.name)}" for c in columns)
            self.execute(f"CREATE TEMP TABLE {typed} AS SELECT {values} FROM {raw}")
        yield Staged(change.table, rows, typed if any(map(parsed, columns)) else raw)

    def _copy(self, into: str, folder: str, count: int) -> None:
        role = str(self.connection.extra.get("iam_role") or "default")
        self.execute(
            f"COPY {into} FROM {self.literal(folder)} "
            f"IAM_ROLE {role if role == 'default' else self.literal(role)} FORMAT AS PARQUET"
        )
        [(copied,)] = self.fetch(f"SELECT count(*) FROM {into}")
        if copied != count:
            raise TransientError(f"Redshift read {copied:,} of the {count:,} rows in {folder}.", "Run again.")

    def add_rows(self, write: Write, staged: Staged, deleted: int) -> Counts:
        counts, table = super().add_rows(write, staged, deleted), staged.table
        if may_repeat(table, write.rows, write.match) and self.has_repeats(table, table.key):
            raise DataError(f"{table.name} {REPEATED}.", REMEDY)
        return counts
