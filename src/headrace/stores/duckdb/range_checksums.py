"""Computes range checksums in DuckDB."""

from headrace.stores.range_checksums import SqlRangeChecksums


class StoreRangeChecksums(SqlRangeChecksums):
    def checksum(self) -> str:
        # Hashed twice, since the hash of several values is nearly linear in theirs.
        return f"(hash(hash({', '.join(map(self.name, self.columns))})) >> 32)::BIGINT"

    def bytewise(self, text: str) -> str:
        return f'({text}::VARCHAR COLLATE "binary")'
