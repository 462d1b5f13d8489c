"""Where a step's rows came from, which is all that is needed to tell whether they are new."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from headrace.model.digest import digest
from headrace.model.errors import DataError, listed

_CLOCK_SKEW_SECONDS = 300


def is_believable(read_at: float) -> bool:
    """A record from the future is a wrong clock, and must not hold back every run until then."""
    return read_at < time.time() + _CLOCK_SKEW_SECONDS


@dataclass(frozen=True)
class Holdings:
    """What a source that can lose old data (retention) holds now."""

    pattern: str
    """What was looked for. Parts that another pattern matched do not count as lost."""
    parts: tuple[str, ...]
    deletes: str | None
    note: Mapping[str, Any] = field(default_factory=dict)
    """Recorded with the parts, for the source to read back."""
    changes_since: str = ""
    """If set, the rows are only what changed since the note with this version."""


@dataclass(frozen=True)
class Origin:
    version: str
    """Equal versions mean equal rows."""
    read_at: float
    """When the earliest of its sources was read, in seconds since 1970."""
    windowed: bool = False
    """A Python step on the way looked at the run's window."""
    holdings: Mapping[str, Holdings] = field(default_factory=dict)
    """By source name."""
    rejected: Sequence[str] = ()
    """The steps on the way that set rows aside."""
    policies: Mapping[str, str] = field(default_factory=dict)
    """By source table, a hash of the row-level security that it was read through."""

    @classmethod
    def derived(
        cls, version: str, now: float, inputs: Iterable["Origin"], windowed: bool = False
    ) -> "Origin":
        earlier = list(inputs)
        # Which old rows a load keeps depends on what was rejected, even where the step's own rows do not.
        if rejecting := [origin.version for origin in earlier if origin.rejected]:
            version = digest(version, rejecting)
        return cls(
            version,
            min([now, *(origin.read_at for origin in earlier)]),
            windowed or any(origin.windowed for origin in earlier),
            {name: held for origin in earlier for name, held in origin.holdings.items()},
            tuple(dict.fromkeys(name for origin in earlier for name in origin.rejected)),
            {table: policy for origin in earlier for table, policy in origin.policies.items()},
        )

    def held_since(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """The record for a target to keep. What was lost without harm stays in it: a later run may yet suffer."""
        lost = self.lost_since(record)
        return {
            source: {
                "pattern": held.pattern,
                "parts": [*held.parts, *lost.get(source, ())],
                "note": _note(source, held, self.recorded(record, source, held.pattern)),
            }
            for source, held in self.holdings.items()
        }

    def recorded(self, record: Mapping[str, Any], source: str, pattern: str) -> Mapping[str, Any]:
        """What is on record for a source, also under a name that its step no longer has."""
        names = [source, *(name for name in record if name not in self.holdings)]
        return next((record[name] for name in names if record.get(name, {}).get("pattern") == pattern), {})

    def lost_since(self, record: Mapping[str, Any]) -> dict[str, list[str]]:
        """By source: the recorded parts that it no longer has, unless it follows deletes."""
        lost = {}
        for source, now in self.holdings.items():
            before = set(self.recorded(record, source, now.pattern).get("parts", ()))
            if now.deletes != "follow":
                lost[source] = sorted(before - set(now.parts))
        return {source: parts for source, parts in lost.items() if parts}

    def retention_error(self, record: Mapping[str, Any], where: str, target: str) -> DataError:
        source, parts = next(iter(self.lost_since(record).items()))
        return DataError(
            f'{where}: "{source}" no longer has {listed(parts)}, and {target} stands to lose or change rows for it.',
            'The lake has lost its copy. Restore it, or say deletes="follow" on the source to go on without.'
            if self.holdings[source].deletes == "keep"
            else 'Say deletes="follow" on the source to let those rows go, or deletes="keep" to hold on to '
            "them (a file must be put back for that).",
        )


def _note(source: str, held: Holdings, before: Mapping[str, Any]) -> Mapping[str, Any]:
    """Changes bring a target up to date only if it had what came before. Without a note, all is read again."""
    if held.changes_since and not before:
        raise DataError(f'A target of "{source}" was emptied while only its changes were read.', "Run again.")
    follows = not held.changes_since or before.get("note", {}).get("version") == held.changes_since
    return held.note if follows else {}
