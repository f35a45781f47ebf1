"""Who is asking. Only the tracker knows, and it checks each request that is made for them again."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import msgspec
import trio

from rvp.https import Line, Request, problem
from rvp.transport import ANSWER_TIMEOUT_S
from rvp_clerk.web import busy
from rvp_net.front.server import Refusal
from rvp_protocol.access import Login
from rvp_protocol.directory import Whoami
from rvp_protocol.ids import Id
from rvp_protocol.regions.cards import Door
from rvp_protocol.rights import Right

BELIEVED_S = 2.0
"""So that a folder of many files does not cost the tracker a request for each."""
_WORD = re.compile(r"[!-~]{0,1000}")
_ASKED_AT_ONCE = 16
_CHALLENGE = ((b"WWW-Authenticate", b"Bearer"),)


class Owner(NamedTuple):
    """Of a folder, a submission or a key."""

    project: Id
    user: str


class Caller(NamedTuple):
    owner: Owner
    login: Login
    rights: frozenset[Right]

    def check(self, right: Right) -> None:
        if right not in self.rights:
            raise Refusal(403, f"This needs the right `{right}` in the project. Ask one of its owners.")


class Callers:
    def __init__(self, tracker: Door) -> None:
        self._tracker, self._line = tracker, Line(tracker.url, tracker.cert)
        self._known: dict[tuple[str, str], tuple[float, Caller]] = {}
        self._turns = trio.CapacityLimiter(_ASKED_AT_ONCE)

    async def identify(self, token: str, project: str) -> Caller:
        """`project` is as in its header."""
        if not (token and _WORD.fullmatch(token)):
            raise Refusal(401, "The request has no token. Send `Authorization: Bearer TOKEN`.", _CHALLENGE)
        if not _WORD.fullmatch(project):
            raise Refusal(400, "RVP-Project takes a project's id, or its name percent-encoded.")
        now = trio.current_time()
        self._known = {key: each for key, each in self._known.items() if each[0] > now}
        if (token, project) in self._known:
            return self._known[token, project][1]
        caller = await trio.to_thread.run_sync(partial(self._ask, token, project), limiter=self._turns)
        self._known[token, project] = now + BELIEVED_S, caller
        return caller

    def _ask(self, token: str, project: str) -> Caller:
        """Not through a `Transport`, which would sit out a rate limit that strangers have used up."""
        response = self._line.send(Request("GET", "/whoami", None, ANSWER_TIMEOUT_S, token, project))
        if response.status == 401:
            raise Refusal(401, str(problem(response, self._tracker.url)), _CHALLENGE)
        if response.status != 200:
            raise problem(response, self._tracker.url)
        me = msgspec.json.decode(response.body, type=Whoami)
        login = Login(self._tracker.url, token, self._tracker.cert)
        return Caller(Owner(me.project, me.user), login, frozenset(me.rights))


class Places:
    """For something of which only so many may be under way.

    A user's limit shrinks with the part that the others hold, so that a few users can't take them all.
    """

    def __init__(self, what: str, in_all: int, per_user: int) -> None:
        self._what, self._in_all, self._per_user = what, in_all, per_user
        self._taken = Counter[str]()

    @contextmanager
    def taken_by(self, owner: Owner) -> Iterator[None]:
        own, in_all = self._taken[owner.user], self._taken.total()
        left_by_others = self._in_all - (in_all - own)
        if own and own >= math.ceil(self._per_user * left_by_others / self._in_all):
            raise busy(f"You have {own} {self._what} under way at this gateway. Let one end.")
        if in_all >= self._in_all:
            raise busy(f"The gateway has {self._in_all} {self._what} under way. Try again.")
        self._taken[owner.user] += 1
        try:
            yield
        finally:
            self._taken -= Counter({owner.user: 1})
