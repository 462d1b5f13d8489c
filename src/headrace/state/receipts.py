"""A receipt says what a sink last committed. `decide` says what the sink does next."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from headrace.model.context import Context
from headrace.model.fingerprint import Fingerprint, RecordedInventories
from headrace.state.periods import Period, covers, merged

FORMAT = 3
Decision = Literal["skip", "write", "stale", "refuse"]


@dataclass(frozen=True)
class Receipt:
    """One commit of a sink. A table's is kept in the ledger, and any other sink's in the lake."""

    version: str = ""
    """The `Offer.version` that was committed."""
    revision: int = 0
    """Rises with every commit to the target."""
    read_at: float = 0
    run_id: str = ""
    reached: float = 0
    """How far in time the newest committed window reaches, or 0 if the sink does not depend on the window."""
    periods: list[list[float]] = field(default_factory=list)
    """The time that all committed windows cover."""
    inventories: RecordedInventories = field(default_factory=dict)
    policies: Mapping[str, str] | None = None
    """The row-level security that the sources were read through, or None if 0.1 wrote the receipt."""
    target: Mapping[str, Any] = field(default_factory=dict)
    """What the commit left in the target, in the sink's own terms, such as the files' versions."""

    def as_json(self) -> dict[str, Any]:
        """Return the fields that do not have their defaults."""
        defaults = vars(type(self)())
        return {name: value for name, value in vars(self).items() if value != defaults[name]}


class Offer(NamedTuple):
    """What a run would have a sink commit."""

    version: str
    """A digest of the inputs and of every option that changes what is written."""
    fingerprint: Fingerprint
    window: Period | None
    """The run's window, if what is written depends on it."""
    seen_revision: int | None
    """The receipt's revision before the inputs were read, if it could be looked up."""
    full: bool
    run_id: str
    now: float

    @classmethod
    def of(cls, sink: str, version: str, inputs: Fingerprint, windowed: bool, context: Context) -> "Offer":
        values = context.values
        window = values.period if windowed else None
        return cls(version, inputs, window, inputs.revisions.get(sink), context.full, values.id, time.time())

    @property
    def reached(self) -> float:
        """Return how far in time the rows reach: a window holds only what there was when it was read."""
        if not self.window or self.fingerprint.read_at < self.window[0]:
            return 0
        return min(self.window[1], self.fingerprint.read_at)

    @property
    def periods(self) -> list[list[float]]:
        """Return the time that the rows cover."""
        return merged([(self.window[0], self.reached)]) if self.window else []

    def completes(self, receipt: Receipt) -> bool:
        """Say whether the window has ended since the receipt's inputs were read, which must go on record."""
        return bool(
            self.window and self.reached == self.window[1] and not covers(receipt.periods, self.window)
        )

    def is_before(self, receipt: Receipt | None) -> bool:
        """Say whether a later window has been committed. One from the future was a wrong clock, and does not count."""
        return bool(receipt and self.window and self.window[1] < receipt.reached <= self.now)

    def is_overtaken_by(self, receipt: Receipt | None) -> bool:
        """Say whether another run has committed newer inputs since these were read.

        A commit that was there before the read is older, whatever the clocks say. They order only runs that overlap.
        """
        if not receipt or (self.seen_revision is not None and receipt.revision <= self.seen_revision):
            return False
        is_of_earlier_window = self.window and receipt.reached <= self.window[0]
        return not is_of_earlier_window and self.fingerprint.read_at < receipt.read_at <= self.now

    def receipt(self, last: Receipt | None, **target: Any) -> Receipt:
        """Return the receipt for committing this offer after `last`."""
        last = last or Receipt()
        return Receipt(
            self.version,
            last.revision + 1,
            self.fingerprint.read_at,
            self.run_id,
            self.reached,
            merged([*last.periods, *self.periods]) if self.window else [],
            self.fingerprint.inventories_after({}),
            dict(self.fingerprint.policies),
            target,
        )


def decide(receipt: Receipt | None, offer: Offer, is_intact: Callable[[], bool]) -> Decision:
    """Decide what to do with `offer`, given the receipt for the part of the target that it would replace.

    `is_intact` says whether the target is as the receipt left it. It is a function, because looking costs.

    - skip: the target holds these rows already.
    - stale: the target holds newer ones.
    - refuse: a source has lost data, and the target must not lose rows for it.
    """
    if receipt is None:
        return "write"
    if receipt.version == offer.version and not (offer.full or offer.completes(receipt)) and is_intact():
        return "skip"
    if offer.is_overtaken_by(receipt) or (offer.is_before(receipt) and not offer.full):
        return "stale"
    return "refuse" if offer.fingerprint.lost_since(receipt.inventories) else "write"
