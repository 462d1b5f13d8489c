"""Remembers the records of a list that is paged by position, so that each is read once though the list shifts."""

from typing import NamedTuple

import xxhash

from headrace.model.errors import StepError
from headrace.sources.api.page import Page


class Fingerprint(NamedTuple):
    """The digests of one record."""

    key: int | None
    """Of its `key=` fields, or else of its "id". None if it has neither."""
    content: int


class SeenRecords:
    """The records that one walk has read.

    Until the list is seen to shift, positions tell what is new, so records that are alike are all kept.
    From then on keys do, and the walk stops if they cannot.
    """

    def __init__(self, key: tuple[str, ...], where: str, advice: str) -> None:
        self._key, self._where, self._advice = key, where, advice
        self._contents: dict[int, int] = {}
        self.has_keys = True
        """Whether every record so far has had a key of its own."""
        self.shifted = False

    def fingerprints(self, page: Page | None) -> list[Fingerprint]:
        """Return the fingerprints of a page's records."""
        if page is None:
            return []
        digest = xxhash.xxh3_128_intdigest
        keys = page.record_keys(self._key or ("id",))
        return [
            Fingerprint(None if key is None else digest(key), digest(item))
            for key, item in zip(keys, page.items or [], strict=True)
        ]

    def same(self, one: Fingerprint, other: Fingerprint) -> bool:
        """Return whether two fingerprints are of one record, which may have been edited in between."""
        return one.content == other.content or (self.has_keys and one.key == other.key)

    def has(self, record: Fingerprint, unchanged: bool = False) -> bool:
        """Return whether a record has been read. With `unchanged`, an edited one does not count."""
        content = self._contents.get(record.key) if record.key is not None else None
        return content is not None and (not unchanged or content == record.content)

    def note_shift(self) -> None:
        """Go by keys from now on."""
        self.shifted = True
        if not self.has_keys:
            raise self._cannot_tell()

    def add(self, records: list[Fingerprint], overlap: int, second_pass: bool) -> list[int]:
        """Remember a page's records, and return the indices of the new ones.

        The first `overlap` of them were asked for again on purpose.
        """
        if self.shifted and len({record.key for record in records} - {None}) < len(records):
            raise self._cannot_tell()
        new = []
        for index, record in enumerate(records[overlap:], overlap):
            if self.shifted and self.has(record):
                # An "id" that was not declared as the key may be shared by two records.
                if not (self._key or second_pass or self.has(record, unchanged=True)):
                    raise self._cannot_tell()
                continue
            if record.key is None or self.has(record):
                self.has_keys = False
                self._contents.clear()
            elif self.has_keys:
                self._contents[record.key] = record.content
            new.append(index)
        return new

    def _cannot_tell(self) -> StepError:
        return StepError(
            f"{self._where} changed while its pages were read, and its records cannot be told apart.",
            f'Name the fields that identify a record, as in key="id". {self._advice}',
        )
