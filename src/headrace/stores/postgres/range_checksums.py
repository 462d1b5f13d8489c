"""Computes range checksums in PostgreSQL."""

from collections.abc import Sequence
from functools import cached_property

import pyarrow as pa

from headrace.stores.postgres.store import PostgresStore
from headrace.stores.range_checksums import RangeChecksum, RangeFilter, SqlRangeChecksums

# Views and foreign tables have no xmin, and rights by column do not cover it. No row is written when a column
# is renamed or made anew, or when an enum's label is.
_CATALOG_QUERY = """
SELECT has_table_privilege({table}, 'SELECT') AND bool_and(relkind IN ('r', 'p', 'm')), (
  SELECT string_agg(concat(attname, attnum, enumlabel), ',' ORDER BY attnum, enumsortorder)
  FROM pg_catalog.pg_attribute JOIN pg_catalog.pg_type t ON t.oid = atttypid
  LEFT JOIN pg_catalog.pg_enum ON enumtypid IN (t.oid, typelem, typbasetype)
  WHERE attrelid = {table} AND attname::text IN ({names})
)
FROM pg_catalog.pg_class WHERE oid IN (
  SELECT {table}::oid UNION SELECT relid FROM pg_partition_tree({table})
  UNION SELECT inhrelid FROM pg_catalog.pg_inherits WHERE inhparent = {table}
)"""


class StoreRangeChecksums(SqlRangeChecksums):
    store: PostgresStore

    @cached_property
    def _catalog(self) -> tuple[bool, str]:
        """Return whether the rows have an xmin, and the catalog entries that change values without a write."""
        if not self.selection.table:
            return False, ""
        name = f"{self.store.literal(self.store.qualified(self.selection.table))}::regclass"
        names = ", ".join(self.store.literal(column.name) for column in self.columns)
        [(has_xmin, layout)] = self.store.fetch(_CATALOG_QUERY.format(table=name, names=names))
        return has_xmin, layout

    def layout(self) -> object:
        return self._catalog

    def checksum(self) -> str:
        if not self._catalog[0]:
            return f"hashtext(ROW({', '.join(map(self.name, self.columns))})::text)"
        # Any write changes xmin, so the other columns need not be read: a sixth of the cost of hashing them.
        # Under a filter, rows can also come and go without being written, and ctid tells those apart.
        parts = ["xmin", self.position, *(["ctid"] if self.selection.where else [])]
        row = f"ROW({', '.join(parts)})"
        return f"hash_record({row})" if self.store.session.version >= 14_00_00 else f"hashtext({row}::text)"

    def bytewise(self, text: str) -> str:
        # Not a cast, which would drop the spaces that pad a char(n).
        assert self.table
        padded = self.table[self.cursor].native.startswith("character(")
        return f'({f"textin(bpcharout({text}))" if padded else f"{text}::text"} COLLATE "C")'

    def range_number(self, bounds: Sequence[str]) -> str:
        assert self.table
        if not bounds or self.table[self.cursor].type == pa.string():
            return super().range_number(bounds)
        type_ = self.table[self.cursor].type
        kind = "::bigint" if pa.types.is_integer(type_) else "::numeric" if pa.types.is_decimal(type_) else ""
        listed = ", ".join(bound + kind for bound in bounds)
        return f"coalesce(width_bucket({self.position}{kind}, ARRAY[{listed}]) + 1, 0)"

    def grouped(self, numbered: str) -> str:
        # Without the fence, the planner expects a group for each cursor value, and uses one process.
        return super().grouped(f"{numbered} OFFSET '0'::bigint")

    def compute(self, bounds: Sequence[object], ranges: RangeFilter | None) -> dict[int, RangeChecksum]:
        with self.store.deferred():
            self.store.execute("SET LOCAL jit = off")  # Compiling costs more than it saves here.
        return super().compute(bounds, ranges)
