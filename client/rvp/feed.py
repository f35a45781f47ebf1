"""A job's pages of results from the tracker, through its restarts."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from functools import partial

from rvp.tracker import Tracker
from rvp.waiting import patiently, warn
from rvp_protocol.api import MAX_WAIT_S, JobStatus, ResultPage
from rvp_protocol.ids import Id

TRACKER_PATIENCE_S = 600.0
_PAST_ALL_RESULTS = 1 << 53
WATCHED_WAIT_S = 2.0
"""What a job waits for can change without waking a request, and this bounds how late that is seen."""


class Feed:
    def __init__(self, tracker: Tracker, job: Id, on_away: Callable[[str], None] = warn) -> None:
        """`on_away` is called on the thread that asks for a page, once for each outage."""
        self._on_away = on_away
        self._outages: deque[str] = deque()
        self._tracker = tracker
        self._job = job
        self.latest: ResultPage | None = None
        self._coming: Future[ResultPage] | None = None

    def now(self) -> ResultPage:
        """The next page, without waiting for news or for the tracker."""
        return self._read(0)

    def next(self, wait_s: float = MAX_WAIT_S) -> ResultPage:
        return patiently(partial(self._read, wait_s), TRACKER_PATIENCE_S, self._on_away)

    def next_within(self, timeout_s: float) -> ResultPage | None:
        """As `next`, for a caller with other things to do. The request goes on meanwhile."""
        if self._coming is None:
            self._coming = Future()
            threading.Thread(target=self._deliver, args=(self._coming,), daemon=True).start()
        done = wait([self._coming], timeout_s).done
        while self._outages:
            self._on_away(self._outages.popleft())
        if not done:
            return None
        coming, self._coming = self._coming, None
        return coming.result()

    def _deliver(self, coming: Future[ResultPage]) -> None:
        try:
            read = partial(self._read, WATCHED_WAIT_S)
            coming.set_result(patiently(read, TRACKER_PATIENCE_S, self._outages.append))
        except Exception as error:
            coming.set_exception(error)

    def _read(self, wait_s: float) -> ResultPage:
        self.latest = self._tracker.results(self._job, self.latest.after if self.latest else 0, wait_s)
        return self.latest


def statuses(tracker: Tracker, job: Id) -> Iterator[JobStatus]:
    """The job's status now and then, and the settled one as soon as there is one. No results are read."""
    wait_s = 0.0
    while True:
        read = partial(tracker.results, job, _PAST_ALL_RESULTS, wait_s)
        yield (status := patiently(read, TRACKER_PATIENCE_S).status)
        if status.settled:
            return
        wait_s = WATCHED_WAIT_S
