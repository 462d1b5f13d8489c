"""Overlaps work on batches with their producer or consumer. Arrow and I/O let other threads run."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")


def ahead(
    work: Callable[[Job], Result], jobs: Iterable[Job], workers: int = 2
) -> Iterator[tuple[Job, Result]]:
    """Work on the next jobs in other threads while the caller is busy with a result. The order is kept."""
    jobs = iter(jobs)
    for job in islice(jobs, 1):
        yield job, work(job)
    for second in jobs:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(workers) as pool:
            started = deque([(second, pool.submit(work, second))])
            while started:
                started.extend(
                    (job, pool.submit(work, job)) for job in islice(jobs, workers + 1 - len(started))
                )
                job, result = started.popleft()
                yield job, result.result()


def one_ahead(work: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
    """Map `work` over the jobs in a second thread, so that a server need not wait while Arrow works."""
    return (result for _, result in ahead(work, jobs, workers=1))


def prefetched(jobs: Iterator[Job]) -> Iterator[Job]:
    """Find the next job in another thread while the caller is busy. A short run starts none."""
    yield from islice(jobs, 1)
    for second in jobs:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(1) as pool:
            found = [second]
            while found:
                coming = pool.submit(list, islice(jobs, 1))
                yield found[0]
                found = coming.result()
