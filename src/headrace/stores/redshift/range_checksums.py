"""Computes range checksums in Redshift."""

from headrace.stores.range_checksums import SqlRangeChecksums
from headrace.stores.redshift import types


class StoreRangeChecksums(SqlRangeChecksums):
    def checksum(self) -> str:
        return types.checksum(self.columns)

    def bytewise(self, text: str) -> str:
        assert self.table
        return types.cased(text) if types.is_text(self.table[self.cursor]) else text
