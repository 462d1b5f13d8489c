"""Computes range checksums in MySQL and MariaDB."""

import pyarrow as pa

from headrace.stores.range_checksums import SqlRangeChecksums


class StoreRangeChecksums(SqlRangeChecksums):
    def checksum(self) -> str:
        # A FLOAT's text has six digits. Each value is hashed alone, as columns may differ in collation.
        values = [self.name(column) + " + 0e0" * (column.type == pa.float32()) for column in self.columns]
        return f"CRC32(CONCAT_WS(',', {', '.join(f'IFNULL(CRC32({value}), -1)' for value in values)}))"

    def bytewise(self, text: str) -> str:
        return f"CAST(CONVERT({text} USING utf8mb4) AS BINARY)"
