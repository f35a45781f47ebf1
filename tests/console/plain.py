"""A visitor to the console with no browser, for what needs no script."""

import html
import re
from http.cookies import SimpleCookie
from urllib.parse import urlencode

import urllib3

from rvp_protocol.access import Login
from tests.harness import PATIENCE_S


class Visitor:
    def __init__(self, link, **pool):
        """`link` is a tracker's URL, or a login. `pool` are arguments of urllib3's."""
        login = Login.parse(link)
        self.url, self.token, self.cookies = login.url, login.token, {}
        self._http = urllib3.PoolManager(retries=False, timeout=PATIENCE_S, **pool)
        self.get("/login")
        if login.token:
            assert self.post("/login/link", link=link).status == 303
            self.get("/account")

    def request(self, method, path, fields=None, headers=None):
        """The reply has `text`. A header that is None is left out."""
        usual = {
            "Cookie": "; ".join(f"{name}={value}" for name, value in self.cookies.items()),
            "Origin": self.url,
            "Content-Type": "application/x-www-form-urlencoded",
        }
        sent = {name: value for name, value in (usual | (headers or {})).items() if value}
        body = fields if fields is None or isinstance(fields, bytes) else urlencode(fields, doseq=True)
        reply = self._http.request(method, self.url + path, body=body, headers=sent)
        for line in reply.headers.getlist("Set-Cookie"):
            self.cookies.update((name, each.value) for name, each in SimpleCookie(line).items())
        reply.text = html.unescape(reply.data.decode())
        if found := re.search('data-csrf="(.*?)".*data-project="(.*?)"', reply.text):
            self.csrf, self.project = found.groups()
        return reply

    def get(self, path):
        return self.request("GET", path)

    def dead_links(self, path):
        """Of that page's links within the console, those that lead to an error."""
        links = set(re.findall('<a [^>]*href="(/[^"#]*)', self.get(path).text))
        assert links
        return [link for link in sorted(links) if self.get(link).status >= 400]

    def post(self, path, /, **fields):
        return self.request("POST", path, {"_csrf": self.csrf, **fields})
