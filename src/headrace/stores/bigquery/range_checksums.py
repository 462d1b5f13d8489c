"""Computes range checksums in BigQuery."""

from headrace.stores.bigquery.store import BigQueryStore
from headrace.stores.range_checksums import RangeFilter, SqlRangeChecksums


class StoreRangeChecksums(SqlRangeChecksums):
    store: BigQueryStore

    def checksum(self) -> str:
        row = f"TO_JSON_STRING(STRUCT({', '.join(map(self.name, self.columns))}))"
        return f"MOD(FARM_FINGERPRINT({row}), 2147483647)"

    def count_before(self, bound: object) -> int | None:
        """Subtract the recent rows from the table's count, which reads no column and so is free."""
        name = self.selection.table
        if not name or not self.store.counts_for_free(name):
            return None
        every = f"SELECT COUNT(*) FROM {self.store.qualified(name)}"
        recent = self.within(RangeFilter([(bound, None)], nulls=True))
        return int(self.store.fetch(f"SELECT ({every}) - ({every} WHERE {recent})")[0][0])
