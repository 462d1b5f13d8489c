"""Locks collections with leases that their holder renews. MongoDB has no lock that ends with a connection."""

import fcntl
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from pymongo import ReturnDocument
from pymongo.client_session import ClientSession
from pymongo.collection import Collection
from pymongo.errors import PyMongoError

from headrace.model.errors import TransientError
from headrace.stores.mongodb.extended_json import Document

LEASE_SECONDS = 5.0
_RENEWALS_A_LEASE = 5


class Lease:
    """Locks one collection. The holder is named by its session, so whoever takes over can end that session.

    That frees what a killed load's transaction still holds, and keeps a stalled load from committing.
    """

    def __init__(self, locks: Collection[Document], name: str, session: ClientSession) -> None:
        self._locks, self._name, self._holder = locks, name, dict(session.session_id)
        self._lock = {"_id": {"lock": name.lower()}}
        self._mine = self._lock | {"holder": self._holder}
        self._renewed = 0.0

    @contextmanager
    def acquired(self) -> Iterator[None]:
        """Wait for the lease, and renew it while the block lasts."""
        self._acquire()
        done = threading.Event()
        threading.Thread(target=self._keep, args=(done,), daemon=True).start()
        try:
            yield
        except BaseException:
            with suppress(PyMongoError):  # A rollback may never have reached the server.
                self._end_session(self._holder)
            raise
        finally:
            done.set()
            with suppress(PyMongoError):  # Then it runs out.
                self._locks.delete_one(self._mine)

    def confirm(self) -> None:
        """Raise if another load may have taken over."""
        if time.monotonic() - self._renewed > LEASE_SECONDS / 2 and not self._renew():
            raise TransientError(
                f"This run stalled, and another took over loading {self._name}.", "Run again."
            )

    def _acquire(self) -> None:
        # By the server's clock: those of the machines that load may differ.
        free = {"$lt": [{"$ifNull": ["$renewed", None]}, {"$subtract": ["$$NOW", LEASE_SECONDS * 1000]}]}
        taken = {"_id": "$_id", "holder": self._holder, "renewed": "$$NOW", "before": "$holder"}
        take = [{"$replaceWith": {"$cond": [free, taken, "$$ROOT"]}}]
        pause = 0.02
        while True:
            self._renewed = time.monotonic()
            lock = self._locks.find_one_and_update(
                self._lock, take, upsert=True, return_document=ReturnDocument.AFTER
            )
            if lock and lock["holder"] == self._holder:
                break
            if lock and _died_here(lock["holder"]):
                self._locks.update_many({"holder": lock["holder"]}, {"$unset": {"renewed": ""}})
            time.sleep(pause := min(2 * pause, 0.25))
        if "before" in lock:
            self._end_session(lock["before"])

    def _end_session(self, session_id: Document) -> None:
        self._locks.database.client.admin.command("killSessions", [session_id])

    def _keep(self, done: threading.Event) -> None:
        while not done.wait(LEASE_SECONDS / _RENEWALS_A_LEASE):
            with suppress(PyMongoError):  # `confirm` finds out.
                self._renew()

    def _renew(self) -> bool:
        asked = time.monotonic()
        if found := self._locks.update_one(self._mine, {"$currentDate": {"renewed": True}}).matched_count:
            self._renewed = asked
        return bool(found)


@contextmanager
def leased(
    tables: Sequence[tuple[Collection[Document], str]], session: ClientSession
) -> Iterator[list[Lease]]:
    """Take a lease on each table in order. Each is given as the collection of its database's locks, and its name."""
    path, leases = _liveness_file(dict(session.session_id)), [Lease(*table, session) for table in tables]
    with path.open("xb") as file, ExitStack() as stack:
        fcntl.flock(file, fcntl.LOCK_EX)
        stack.callback(path.unlink, missing_ok=True)
        for lease in leases:
            stack.enter_context(lease.acquired())
        yield leases


def _liveness_file(holder: Document) -> Path:
    """Return the path of a file that the holder keeps locked, so that a load on the same machine sees it die."""
    return Path(tempfile.gettempdir()) / f"headrace-lease-{holder['id'].hex()}"


def _died_here(holder: Document) -> bool:
    path = _liveness_file(holder)
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            path.unlink()
    except OSError:  # It is alive, or elsewhere.
        return False
    return True
