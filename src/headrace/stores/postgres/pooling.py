"""Keeps a run's connection open for a moment, since its next step would take six round trips to log in."""

from collections.abc import Iterator
from contextlib import contextmanager

from headrace.model.pool import ConnectionPool
from headrace.stores.postgres.session import Session

_SECONDS = 2


@contextmanager
def borrow(name: str, parameters: dict[str, str], pool: ConnectionPool) -> Iterator[Session]:
    key = (name, *parameters.items())
    if (session := pool.take(key)) and not session.is_open():
        session.close()
        session = None
    session = session or Session(name, parameters)
    try:
        yield session
    except BaseException:
        session.close()
        raise
    session.rollback()
    pool.put(key, session, session.close, _SECONDS)
