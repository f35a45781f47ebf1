"""A keeper's clerk, through its gateway. Each request is a good one with some parts spoilt."""

import http.client
import json
import random
import re
import socket
import time
from collections import Counter
from urllib.parse import quote, urlencode

import psutil

from rvp_clerk.contract import PREFIX
from rvp_clerk.routes import ROUTES
from tests.console import plain
from tests.fuzz.api import ANSWERS_WITHIN_S
from tests.fuzz.lines import VALUES, keys_in, mutated_yaml
from tests.harness.clerk import Visitor

_ODD = (
    *VALUES,
    *("", ".", "..", "../..", "a/../b", "/", "a//b", "file/a", "?", "#", "%", "a\r\nb", "\0", "\udcff", " "),
    *("-1", "9" * 18, "-" + "9" * 18, "0-0-0", "9999999999-9999999999-9", "²", "a" * 256, "a" * 9000),
    *("a/" * 99 + "a", "/".join(["a" * 255] * 8), "/".join(["a" * 254] * 16), "thing@" + "9" * 30),
)
_UNESCAPED = ("%", "%ff", "%00", "%0a", "%2e%2e", "%2F", "%ed%a0%80", "..", "", "a?b", "\xff", "a b")
_ODD_JSON = (
    None,
    True,
    0,
    -1,
    1e308,
    10**400,
    float("nan"),
    [],
    {},
    [[]],
    [None],
    {"": None},
    {"a": {"b": 1}},
)
_ODD_BODIES = (
    b"",
    b"null",
    b"[]",
    b"\xff",
    b"[" * 50_000,
    b'{"kind":"job","keys":' + b'{"a":' * 5000,
    bytes(600_000),
)
_HEADERS = (
    *(
        "Authorization",
        "RVP-Project",
        "Content-Type",
        "Content-Length",
        "Transfer-Encoding",
        "Host",
        "Origin",
    ),
    *("Expect", "Connection", "Upgrade", "Range", "Cookie", "Access-Control-Request-Method"),
)
_HEADER_VALUES = (
    "chunked",
    "100-continue",
    "close",
    "upgrade",
    "websocket",
    "Bearer",
    "content-length",
    "%ff",
)
_JOB_FILE = "name: thing\nworkdir: .\narray: 1-2\ncpus: 0.1\ninputs: {a: file}\nenv: {A: b}\nrun: echo {}\n"
_KEYS = (*keys_in([_JOB_FILE]), "each_line", "image", "requirements", "stages", "replicas", "port", "timeout")
_RUN = 'echo {} | tee "$RVP_OUT/file"; echo \'{"loss": 1}\' >> "$RVP_METRICS"'
_FIELDS = {
    "path": ("file", "1/file"),
    "stage": ("main",),
    "task": ("1",),
    "tasks": ("1,2",),
    "cursor": ("0", "0-1-0"),
    "stream": ("stdout", "stderr"),
    "best": ("loss", "max:loss"),
    "top": ("1",),
    "follow": ("true", "false"),
    "checkpoint": ("true", "false"),
}
_NO_ANSWER = re.compile(rb"clerk did not answer|gateway failed|stopped before it knew")
"""How the gateway tells of a clerk that has crashed, and the clerk of an errand."""
_WAITING_S = 0.2


def _bytes(text):
    return text.encode(errors="surrogatepass")


class _Caller:
    def __init__(self, port, chance, me, tokens):
        self._port, self._chance, self._me, self._tokens = port, chance, me, tokens
        self._folders, self._submissions = [me.stage({"file": "text", "job.yaml": _JOB_FILE})], ["unheard-of"]
        me.submit("data", name="thing", folder=self._folders[0])
        self._job = me.submit(keys={"array": "1-2", "cpus": 0.1, "run": _RUN})["job"]
        assert list(me.logs(self._job, follow="true"))[-1] == {"end": True}
        self._odd_share = 0
        self.statuses, self.served = Counter(), set()

    def _is_odd(self, weight=1):
        return self._chance.random() < self._odd_share * weight

    def _either(self, usual, odd=_ODD, weight=1):
        return self._chance.choice(odd if self._is_odd(weight) else usual)

    def _path(self, route):
        fresh = f"{self._chance.getrandbits(64):016x}"
        submissions = [fresh] if route.method == "PUT" else self._submissions[-3:]
        folders = self._folders[-1:] if route.method == "DELETE" else self._folders[-3:]
        usual = {"id": folders if "folders" in route.path else submissions, "name": ("thing", "thing@1")}
        usual |= {"job": [self._job], "other": [self._job], "path": ("file", "a/b", "a", ".gitignore")}

        def name(found):
            escaped = quote(_bytes(self._either(usual[found[1]])), safe="/" if found[1] == "path" else "")
            return self._either([escaped], _UNESCAPED, 0.3)

        return PREFIX + re.sub(r"\{(\w+)\}", name, route.path) + self._either([""], _UNESCAPED, 0.1)

    def _order(self):
        chance, folder = self._chance, self._me.stage({"file": "text", "job.yaml": _JOB_FILE})
        work = chance.choice(({"file": "job.yaml"}, {"text": _JOB_FILE}, {"keys": {"run": "true"}}))
        if self._is_odd():
            work = {"text": mutated_yaml(chance, _JOB_FILE.encode(), _KEYS).decode()}
        if self._is_odd():
            work["keys"] = {chance.choice(_KEYS): chance.choice(chance.choice((_ODD, _ODD_JSON)))}
        kinds = {
            "job": work,
            "service": {**work, "name": "thing"},
            "schedule": {**work, "name": "thing", "cron": "@yearly", "zone": "UTC", "missed": "once"},
            "rental": {"duration": "1m", "keys": work.get("keys", {})},
            "data": {"name": "other", "path": "."},
            "rerun": {"job": self._job, "failed": False},
            "resume-schedule": {"name": "thing"},
        }
        order = {"kind": (kind := chance.choice(sorted(kinds))), "folder": folder, **kinds[kind]}
        odd = chance.choice((_ODD, _ODD, _ODD_JSON))
        return json.dumps({key: self._either([each], odd, 0.4) for key, each in order.items()}).encode()

    def _request(self, route):
        chance, token = self._chance, self._chance.choice(self._tokens)
        token = self._either([token], (token[:-1], token + "a", token.swapcase(), chance.choice(_ODD)), 0.2)
        names = (name for name in _FIELDS if chance.random() < (0.9 if name in ("path", "tasks") else 0.3))
        fields = {name: _bytes(self._either(_FIELDS[name], weight=0.7)) for name in names}
        target, body, headers = (
            self._path(route),
            b"",
            {"Host": "gateway", "Authorization": f"Bearer {token}"},
        )
        if route.takes_form:
            del headers["Authorization"]
            body = urlencode({"ticket": _bytes(token), **fields}).encode()
        elif route.method == "GET":
            target += f"?{urlencode(fields)}"
        elif "files" in route.path:
            body = chance.randbytes(chance.choice((0, 10, 100_000)))
        elif route.method == "PUT" or route.path == "/quotes":
            body = self._order()
        body = self._either([body], (*_ODD_BODIES, body[: len(body) // 2]), 0.2)
        if chance.random() < 0.2:
            headers["Transfer-Encoding"] = "chunked"
            body = (b"%x\r\n%s\r\n" % (len(body), body) if body else b"") + b"0\r\n\r\n"
        else:
            headers["Content-Length"] = str(len(body))
        spoilt = chance.choice(_HEADERS) if self._is_odd(0.5) else None
        if spoilt:
            headers[spoilt] = chance.choice(chance.choice((_ODD, _HEADER_VALUES)))
        method = self._either([route.method], ("GET", "HEAD", "PUT", "POST", "OPTIONS", "CONNECT", "a"), 0.1)
        lines = (
            f"{method} {target} HTTP/{self._either(['1.1'], ('1.0', '2.0'), 0.1)}",
            *map(": ".join, headers.items()),
        )
        may_be_unfinished = spoilt in ("Content-Length", "Transfer-Encoding")
        return method, target, _bytes("\r\n".join(lines)) + b"\r\n\r\n" + body, may_be_unfinished

    def step(self):
        self._odd_share = self._chance.choice((0, 0.3, 0.3, 0.6, 1))
        method, target, request, may_be_unfinished = self._request(route := self._chance.choice(ROUTES))
        told = ascii(request[:3000])
        with socket.create_connection(("127.0.0.1", self._port), ANSWERS_WITHIN_S) as connection:
            if self._is_odd(0.05):
                return connection.sendall(request[: self._chance.randrange(min(len(request), 20_000))])
            try:
                connection.sendall(request)
                connection.settimeout(_WAITING_S if may_be_unfinished else ANSWERS_WITHIN_S)
                with http.client.HTTPResponse(connection, method=method) as reply:
                    reply.begin()
                    body = reply.read()
            except (OSError, http.client.HTTPException) as error:
                assert may_be_unfinished and isinstance(error, TimeoutError), f"{error!r} for {told}"
                return None
        self.statuses[reply.status] += 1
        # 501 is HTTP's answer to an unknown Transfer-Encoding, and 503 says to try again.
        assert reply.status < 500 or reply.status in (501, 503), f"{reply.status} for {told}"
        assert not _NO_ANSWER.search(body), f"{body[:2000]} for {told}"
        if reply.status == 200 and method == route.method:
            self.served.add(route)
            if route.path == "/folders":
                self._folders.append(json.loads(body)["id"])
            elif (method, route.path) == ("PUT", "/submissions/{id}"):
                self._submissions.append(target.rpartition("/")[2])
        return None


def _clerks(keeper):
    return [each.pid for each in psutil.Process(keeper.pid).children() if "rvp_clerk" in each.cmdline()]


def fuzz(network, seconds, seed):
    gateway = f"http://127.0.0.1:{(port := network.new_host().free_port())}"
    keeper, login = network.add_keeper(gateway_url=gateway), network.tracker.account("ann", "1000")
    ticket = plain.Visitor(login).post("/ticket").json()["ticket"]
    me = Visitor(gateway, login)
    caller = _Caller(port, random.Random(seed), me, (me.token, ticket))
    (clerk,), deadline = _clerks(keeper), time.monotonic() + seconds
    while time.monotonic() < deadline:
        caller.step()
    assert _clerks(keeper) == [clerk], "the clerk has ended"
    assert not _NO_ANSWER.search(found := me.request("GET", "/submissions").data), found
    me.stage({"file": "It still serves this login."})
    statuses = ", ".join(f"{count} of {status}" for status, count in sorted(caller.statuses.items()))
    served = f"{len(caller.served)} of {len(ROUTES)} routes gave a 200"
    yield f"{caller.statuses.total():,} answers ({statuses}); {served}"
