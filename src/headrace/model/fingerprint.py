"""Defines fingerprints, which identify a step's rows without holding them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from headrace.model.digest import digest
from headrace.model.errors import DataError, listed

RecordedInventories = Mapping[str, Any]
"""Holds the inventories that a receipt holds, by source name. Each has a "pattern", "parts" and a "note"."""


@dataclass(frozen=True)
class Inventory:
    """Lists the parts, such as files, that a source holds now.

    A sink compares them with its receipt to notice a loss.
    """

    pattern: str
    """Holds what was looked for. Parts that another pattern matched do not count as lost."""
    parts: tuple[str, ...]
    deletes: str | None
    note: Mapping[str, Any] = field(default_factory=dict)
    """Holds the source's position, which it reads back from the receipt in its next run."""
    changes_since: str = ""
    """If set, says that the rows are only those that changed since the note with this version."""
    loss: str = ""
    """If set, says what an error calls the lost parts, in place of their names."""


@dataclass(frozen=True)
class Fingerprint:
    """Holds what a sink needs to know about rows to decide whether to ask for them."""

    version: str
    """Identifies the rows: equal versions mean equal rows."""
    read_at: float
    """Says when the earliest of its sources was read, in seconds since 1970."""
    windowed: bool = False
    """Says whether a Python step upstream looked at the run's window."""
    inventories: Mapping[str, Inventory] = field(default_factory=dict)
    """Holds each source's inventory, by source name."""
    rejected: Sequence[str] = ()
    """Holds the checks upstream that rejected rows."""
    policies: Mapping[str, str] = field(default_factory=dict)
    """Maps each source table to a digest of the row-level security that it was read through."""
    revisions: Mapping[str, int] = field(default_factory=dict)
    """Maps each sink's name to the revision that its receipt had before any of these rows were read."""

    @classmethod
    def derived(
        cls, version: str, now: float, inputs: Iterable["Fingerprint"], windowed: bool = False
    ) -> "Fingerprint":
        """Return the fingerprint of rows that were computed from `inputs`."""
        upstream = list(inputs)
        # Which old rows a load keeps depends on what was rejected, even where the step's own rows do not.
        if rejecting := [one.version for one in upstream if one.rejected]:
            version = digest(version, rejecting)
        revisions = sorted((item for one in upstream for item in one.revisions.items()), reverse=True)
        return cls(
            version,
            min([now, *(one.read_at for one in upstream)]),
            windowed or any(one.windowed for one in upstream),
            {name: inventory for one in upstream for name, inventory in one.inventories.items()},
            tuple(dict.fromkeys(name for one in upstream for name in one.rejected)),
            {table: policy for one in upstream for table, policy in one.policies.items()},
            dict(revisions),  # The lowest of each wins.
        )

    def inventories_after(self, recorded: RecordedInventories) -> dict[str, Any]:
        """Return the inventories for the next receipt. Lost parts stay listed, as a later run may suffer for them."""
        lost = self.lost_since(recorded)
        return {
            source: {
                "pattern": now.pattern,
                "parts": [*now.parts, *lost.get(source, ())],
                "note": _note(source, now, self._recorded(recorded, source)),
            }
            for source, now in self.inventories.items()
        }

    def lost_since(self, recorded: RecordedInventories) -> dict[str, list[str]]:
        """Return, by source, the recorded parts that it no longer has. A source that follows deletes loses none."""
        lost = {
            source: sorted(set(self._recorded(recorded, source).get("parts", ())) - set(now.parts))
            for source, now in self.inventories.items()
            if now.deletes != "follow"
        }
        return {source: parts for source, parts in lost.items() if parts}

    def retention_error(self, recorded: RecordedInventories, where: str, target: str) -> DataError:
        source, parts = next(iter(self.lost_since(recorded).items()))
        lost = self.inventories[source].loss or listed(parts)
        return DataError(
            f'{where}: "{source}" no longer has {lost}, and {target} stands to lose or change rows for it.',
            'If the source or the pipeline has a new name, give it renamed_from="<its old name>". The lake has lost '
            'its copy otherwise: restore it, or say deletes="follow" on the source to go on without.'
            if self.inventories[source].deletes == "keep"
            else 'Say deletes="follow" on the source to let those rows go, or deletes="keep" to hold on to '
            "them (a file must be put back for that).",
        )

    def _recorded(self, recorded: RecordedInventories, source: str) -> Mapping[str, Any]:
        others = {
            name: one for name, one in recorded.items() if name == source or name not in self.inventories
        }
        return find_inventory(others, source, self.inventories[source].pattern)


def find_inventory(recorded: RecordedInventories, source: str, pattern: str) -> Mapping[str, Any]:
    """Return a source's recorded inventory. The pattern identifies it, so its step may have been renamed."""
    candidates = [recorded.get(source, {}), *recorded.values()]
    return next((one for one in candidates if one.get("pattern") == pattern), {})


def _note(source: str, now: Inventory, before: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the position to record. Changes bring a target up to date only if it had what came before them."""
    if now.changes_since and not before:
        raise DataError(f'A target of "{source}" was emptied while only its changes were read.', "Run again.")
    follows = not now.changes_since or before.get("note", {}).get("version") == now.changes_since
    return now.note if follows else {}
