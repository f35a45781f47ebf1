"""A tenant that speaks HTTP and signs its own jobs, so that a test can send what `rvp` never would."""

import json
import os

import msgspec
import urllib3
from msgspec.structs import replace

from rvp_protocol import api
from rvp_protocol.access import Login
from rvp_protocol.job import Job, Stage
from rvp_protocol.signing import Identity
from tests.harness import PATIENCE_S


def new_identity():
    return Identity(os.urandom(32))


def altered(signed, **fields):
    """A valid message with other fields, under the signature of the original."""
    kind = fields.pop("kind")
    return replace(signed, body=new_identity().sign(replace(signed.verified_earlier(kind), **fields)).body)


def forged(message, signer):
    """Signed by a stranger in `signer`'s name."""
    return replace(new_identity().sign(message), signer=signer)


def request(url, method, path, body=None, headers=None):
    """The status and the JSON of the answer."""
    with urllib3.PoolManager(retries=False, timeout=PATIENCE_S) as pool:
        response = pool.request(method, url + path, body=body, headers=headers)
    return response.status, json.loads(response.data)


class Project:
    def __init__(self, tracker, credit="10"):
        self.url, self.key = tracker.url, new_identity()
        self.token = Login.parse(tracker.account(os.urandom(6).hex(), credit)).token
        self.session = self.post("/keys", api.AddKey(self.key.id))

    def call(self, method, path, body=None):
        if isinstance(body, msgspec.Struct):
            body = msgspec.json.encode(body)
        return request(self.url, method, api.PREFIX + path, body, {"Authorization": f"Bearer {self.token}"})

    def get(self, path):
        status, answer = self.call("GET", path)
        assert status == 200, answer
        return answer

    def post(self, path, body=None):
        status, answer = self.call("POST", path, body)
        assert status == 200, answer
        return answer

    def job(self, **fields):
        session = self.session
        job = Job(
            id=f"{os.urandom(6).hex()}-{session['region']}-{session['generation']}",
            project=session["project"],
            tracker=session["tracker"],
            key=os.urandom(32),
            stages=(Stage("main", ("true",)),),
        )
        return replace(job, **fields)

    def submit(self, job):
        return self.post("/jobs", api.Submission(self.key.sign(job)))["id"]

    def job_ids(self):
        return [job["id"] for job in self.get("/jobs")["jobs"]]
