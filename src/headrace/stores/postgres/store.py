"""Reads from PostgreSQL and loads into it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from functools import partial

import pyarrow as pa
import xxhash

from headrace.model.log import log
from headrace.rows.rows import Rows
from headrace.rows.types import JSON
from headrace.stores.base import LEDGER_TABLE, TOO_LARGE, Capabilities, blaming, in_lock_order
from headrace.stores.foreign_keys import ForeignKeyStore
from headrace.stores.postgres import constraints, row_security, types
from headrace.stores.postgres.altering import alter_when_free, lacks_replica_identity
from headrace.stores.postgres.catalog import Catalog, PgColumn, is_plain, is_stored, pg_type
from headrace.stores.postgres.pooling import borrow
from headrace.stores.postgres.settings import is_redshift, postgres_parameters
from headrace.stores.postgres.wire_store import WireStore
from headrace.stores.shapes import Column, ForeignKey, Match, Region, SchemaChange, Staged, Table, TableName

# How values are written as text must not hang on the server's or the user's settings.
_SETTINGS = (
    "standard_conforming_strings = on",
    "DateStyle = 'ISO, MDY'",
    "IntervalStyle = postgres",
    "extra_float_digits = 3",
    "bytea_output = hex",
)
_DEFAULT_LOCK_TIMEOUT = (
    "SELECT set_config('lock_timeout', '1h', true) WHERE current_setting('lock_timeout') = '0'"
)
_LOAD_SETTINGS = (
    "SELECT set_config(name, wanted, true) FROM (VALUES ('jit', 'off'), ('default_statistics_target', '10'), "
    # So that the server lets go of the lock when this machine vanishes.
    "('tcp_keepalives_idle', '60'), ('tcp_keepalives_interval', '10'), ('tcp_keepalives_count', '6'), "
    "('work_mem', greatest(pg_size_bytes(current_setting('work_mem')) / 1024, 131072)::text)) AS s (name, wanted)"
)
_LAYOUT = (
    "SELECT left(md5(string_agg(attnum || ' ' || quote_ident(attname), ',' ORDER BY attnum)), 16) "
    "FROM pg_catalog.pg_attribute WHERE attrelid = to_regclass({}) AND attnum > 0 AND NOT attisdropped"
)


class PostgresStore(WireStore, ForeignKeyStore):
    capabilities = Capabilities("PostgreSQL", "PostgreSQL 15", bulk_read="COPY TO", bulk_write="binary COPY")
    longest_name = 63

    @contextmanager
    def connect(self, write: bool) -> Iterator[None]:
        parameters = postgres_parameters(self.connection, self.context)
        if write and "," in parameters.get("host", ""):  # After a failover the first may be a standby.
            parameters.setdefault("target_session_attrs", "read-write")
        with borrow(self.connection.name, parameters, self.context.pool) as self.session:
            if self.session.version < 12_00_00:
                raise is_redshift(self.connection.name)
            self._write, self._catalog = write, Catalog(self.session)
            self.ledgers, self.session.is_loading = self.session.ledgers, write
            self._created: set[TableName] = set()
            self._copied: dict[TableName, int] = {}
            """How many rows the open transaction has copied into each table that it created."""
            self._begin_with("READ COMMITTED")
            if not self.session.schemas:
                self.learn_schemas()
            yield

    def _begin_with(self, isolation: str) -> None:
        # A load keeps the server's zone, for the sake of defaults such as now().
        zone = [] if self._write else [f"TimeZone = {self.literal(self.context.timezone)}"]
        begin = f"BEGIN ISOLATION LEVEL {isolation}{'' if self._write else ' READ ONLY'}"
        self.session.opening = "; SET LOCAL ".join([begin, *_SETTINGS, *zone]) + f"; {_DEFAULT_LOCK_TIMEOUT}"

    def about(self) -> str:
        [(version, database)] = self.fetch("SELECT current_setting('server_version'), current_database()")
        return f"PostgreSQL {version.split()[0]}, database {database}"

    # Reading

    def tables(self, schema: str) -> list[TableName]:
        return self._catalog.tables(self.spelled_schema(schema))

    def describe(self, name: TableName) -> Table | None:
        return self._catalog.describe(name._replace(schema=self.spelled_schema(name.schema)))

    def describe_all(self, schema: str, names: Sequence[str]) -> list[Table]:
        return self._catalog.describe_all(self.spelled_schema(schema), names)

    def stream(self, sql: str) -> Iterator[pa.RecordBatch]:
        from headrace.stores.postgres.reading import read_query

        return read_query(self.session, self._catalog, sql)

    def applied_policies(self) -> dict[str, str]:
        return row_security.applied_policies(self.session)

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        self.session.rollback()
        self._begin_with("REPEATABLE READ")
        try:
            self.execute("SELECT 1")  # The moment is that of the first query.
            yield
        finally:
            self.session.rollback()
            self._begin_with("READ COMMITTED")

    def table_checksum(self, table: Table, limit: int) -> str:
        """Sum the ids of the transactions that wrote the rows, which shows a change without reading any value.

        Dropping, adding or renaming a column rewrites no row, so the columns' numbers and names are hashed too.
        """
        if not is_stored(table):
            return super().table_checksum(table, limit)
        if table.name in self._copied:
            writers = f"SELECT txid_current() % {2**32} AS writer, {self._copied[table.name]} AS n"
        else:
            some = f"SELECT xmin AS writer FROM {self.qualified(table.name)} LIMIT {limit + 1}"
            writers = f"SELECT writer::text::bigint, count(*) AS n FROM ({some}) AS t GROUP BY t.writer"
        layout = _LAYOUT.format(self.literal(self.qualified(table.name)))
        sums = "coalesce(sum(n), 0), coalesce(sum(writer::numeric * n), 0)"
        [(count, total, columns)] = self.fetch(f"SELECT {sums}, ({layout}) FROM ({writers}) AS q")
        return TOO_LARGE if count > limit else f"{count}:{total}:{columns}"

    # Tables

    def foreign_keys(self, table: Table) -> list[ForeignKey]:
        return constraints.foreign_keys(self.session, self.qualified(table.name))

    def has_unique_index(self, table: Table) -> bool:
        return constraints.has_unique_index(self.session, self.qualified(table.name))

    def storable(self, type_: pa.DataType) -> pa.DataType:
        return types.storable(type_)

    def native_type(self, column: Column, in_key: bool) -> str:
        return types.made_for(column.type).sql

    def create_schema(self, schema: str) -> None:
        if not self.has_schema(schema):
            self._wait_for(f"schema {schema}")
            self.execute(f"CREATE SCHEMA IF NOT EXISTS {self.quote(schema)}")

    def create_table(self, table: Table) -> None:
        """Create the table without its key, which `filled` adds later. A ledger gets its key at once."""
        super().create_table(table if table.name.name == LEDGER_TABLE else replace(table, key=()))

    def filled(self, change: SchemaChange) -> None:
        table = change.table
        if table.key:
            self.session.later(
                f"ALTER TABLE {self.qualified(table.name)} ADD PRIMARY KEY ({self.listed(table.key)})"
            )

    def change_type(self, table: Table, column: Column, only_nulls: bool) -> None:
        if column.type == JSON and not only_nulls:
            name = self.quote(column.name)
            self.execute(
                f"ALTER TABLE {self.qualified(table.name)} ALTER {name} TYPE jsonb USING to_jsonb({name})"
            )
        else:
            super().change_type(table, column, only_nulls)

    def alter(self, change: SchemaChange) -> None:
        table = change.table
        if change.create:
            self._created.add(table.name)
            with self.deferred():
                super().alter(change)
                if not table.key:
                    self._identify_by_row(table)
            return
        if change:
            alter_when_free(self, table.name, partial(super().alter, change))
        if change.may_alter and not table.key and lacks_replica_identity(self, table.name):
            alter_when_free(self, table.name, partial(self._identify_by_row, table))
            log.info("%s is published and has no key, so it now has REPLICA IDENTITY FULL.", table.name)

    def _identify_by_row(self, table: Table) -> None:
        """Let logical replication find a keyless table's rows, or a publication would forbid deleting them."""
        self.execute(f"ALTER TABLE {self.qualified(table.name)} REPLICA IDENTITY FULL")

    # Loading

    def _wait_for(self, name: str) -> None:
        key = xxhash.xxh64_intdigest(f"headrace {name.lower()}".encode()) >> 1
        self.session.later(f"SELECT pg_advisory_xact_lock({key})")

    @contextmanager
    def lock(self, ledgers: Mapping[TableName, TableName]) -> Iterator[None]:
        for name, ledger in ledgers.items():
            with blaming(name):
                self._commit_ledger(ledger)
        self.session.later(_LOAD_SETTINGS)
        for name in in_lock_order(ledgers):
            self._wait_for(str(name))
        try:
            yield
        finally:
            self._created, self._copied = set(), {}
            self.session.rollback()

    def _commit_ledger(self, ledger: TableName) -> None:
        """Create a missing ledger in its own transaction, so that loads of other tables need not wait for ours."""
        if not self._has_ledger(ledger):
            self._wait_for(str(ledger))
            self.create_ledger(ledger)
            self.execute("END")
            if not self.has_schema(ledger.schema):
                self.session.schemas.append(ledger.schema)

    @contextmanager
    def stage(
        self, change: SchemaChange, rows: Rows, match: Match, compare: bool, number: int = 0
    ) -> Iterator[Staged]:
        from headrace.stores.postgres.writing import needs_cast, stage_rows

        self.refuse_long_names(change)
        table = change.table
        if not compare and is_plain(table) and not any(needs_cast(table[name]) for name in rows.names):
            yield Staged(table, rows)
            return
        staging = f"pg_temp._headrace_staged_{number}"
        stage_rows(self.session, staging, table, rows)
        if match.key:
            self.session.later(f"ANALYZE {staging} ({self.listed(match.key)})")
        yield Staged(table, rows, staging)

    def insert(self, staged: Staged) -> int:
        from headrace.stores.postgres.writing import copy_into

        if staged.name:
            return super().insert(staged)
        table, is_new = staged.table, staged.table.name in self._created
        # Frozen rows need no later vacuum. But an older snapshot sees them, without the other tables' new rows.
        options = ", FREEZE" if is_new and not self.has_several_writes else ""
        count = copy_into(self.session, self.qualified(table.name), table, staged.rows, options)
        if is_new:
            self._copied[table.name] = count
        return count

    def insert_select(self, staged: Staged) -> str:
        names = staged.rows.names
        return (
            f"INSERT INTO {self.qualified(staged.table.name)} ({self.listed(names)}) OVERRIDING SYSTEM VALUE "
            f"SELECT {self.listed(names, 's.')} FROM {staged.name} AS s"
        )

    def merge(self, staged: Staged, match: Match) -> tuple[int, int]:
        names, values = staged.rows.names, self.value_columns(staged, match)
        if self.session.version < 15_00_00 or not is_plain(staged.table) or not values:
            return super().merge(staged, match)
        # One join in place of two. MERGE reports only a total, so a sequence counts the new rows.
        counter = f"{staged.name}_inserted"
        self.session.later(
            f"CREATE TEMP SEQUENCE {counter} CACHE 1 OWNED BY {staged.name}.{self.quote(names[0])}"
        )
        assignments = ", ".join(f"{name} = s.{name}" for name in map(self.quote, values))
        changed = self.execute(
            f"MERGE INTO {self.target(staged)} USING {staged.name} AS s ON {self.paired(staged, match.key)} "
            f"WHEN MATCHED AND {self.needs_update(staged, match)} THEN UPDATE SET {assignments} "
            f"WHEN NOT MATCHED AND nextval('{counter}') > 0 THEN INSERT ({self.listed(names)}) "
            f"OVERRIDING SYSTEM VALUE VALUES ({self.listed(names, 's.')})"
        )
        [(inserted,)] = self.fetch(f"SELECT least(nextval('{counter}') - 1, {changed})")
        return inserted, changed - inserted

    def delete(self, staged: Staged, region: Region, match: Match) -> int:
        with self._hashing(match.key):
            return super().delete(staged, region, match)

    def close_versions(self, staged: Staged, match: Match, at: datetime) -> int:
        with self._hashing(match.key):
            return super().close_versions(staged, match, at)

    @contextmanager
    def _hashing(self, key: Sequence[str]) -> Iterator[None]:
        """Turn nested loops off. Staged rows have no index, so the planner might scan them for each target row."""
        if key:
            self.session.later("SET LOCAL enable_nestloop = off")
        yield
        self.session.later("SET LOCAL enable_nestloop = DEFAULT")

    # Comparing

    def differs(self, column: Column, old: str, new: str) -> str:
        type_ = pg_type(column)
        if type_.plainly_equal and not _folds(column):
            return super().differs(column, old, new)
        as_text = super().differs(column, f'{old}::text COLLATE "C"', f"{new}::text")
        if type_.kind in ("float4", "float8"):
            return f"CASE WHEN {old} = 0 THEN {as_text} ELSE {super().differs(column, old, new)} END"
        return as_text

    def paired(self, staged: Staged, names: Iterable[str]) -> str:
        """Pair rows on exactly equal keys.

        Those that only a collation equates are left for the constraint to refuse.
        """
        tests = []
        for name in names:
            column, quoted = staged.table[name], self.quote(name)
            tests.append(super().paired(staged, [name]))
            if _folds(column) or pg_type(column).bare.endswith("citext"):
                tests.append(f't.{quoted}::text COLLATE "C" = s.{quoted}::text')
        return " AND ".join(tests)


def _folds(column: Column) -> bool:
    return isinstance(column, PgColumn) and column.folds
