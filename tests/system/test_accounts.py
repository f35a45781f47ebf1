"""Organisations, tokens, keys, the trail and the rate limit, through the real commands."""

import json
import threading
from contextlib import closing

import pytest
import urllib3

import rvp
from rvp.cli.main import project_first
from rvp.transport import Transport
from rvp.waiting import Closed
from rvp_protocol.access import Login
from rvp_protocol.api import PREFIX, Resumption
from rvp_protocol.named_data import NewSecret
from tests.harness import Network
from tests.harness.parties import Tenant
from tests.system.by_hand import Project, request

pytestmark = pytest.mark.slow


def test_a_team_shares_a_project_with_a_viewer_and_a_script(no_nodes, tmp_path):
    tracker, project = no_nodes.tracker, ("--project", "Ærø/train")
    ada = Tenant(tmp_path / "ada", tracker.host, tracker.account("ada@example.org"))
    bob = tracker.account("bob@example.org")
    ada.run("login", ada.login)
    ada.run("org", "create", "Ærø")
    ada.run("team", "create", "Ærø/ml")
    ada.run("project", "create", "Ærø/train", "--team", "ml")
    ada.run("member", "add", "bob@example.org", "--role", "viewer", "--team", "Ærø/ml")
    assert "bob@example.org  viewer" in ada.run(*project, "member", "ls").stdout
    assert "--project is empty" in ada.run("jobs", "--project", "", exits=2).stderr
    assert "no profile 'other'" in ada.run("--profile", "other", "data", "rm-images", exits=2).stderr
    with rvp.connect(bob, project="Ærø/train") as network:
        assert list(network.jobs()) == []
        with pytest.raises(rvp.Refused, match="lacks the right `see-money`"):
            network.balance()

    ada.run("service-account", "create", "ci", *project)
    issued = json.loads(ada.run("token", "create", "--service-account", "ci", "--json", *project).stdout)
    script = ("--tracker", str(Login(tracker.url, issued["token"])))
    me = ada.json("whoami", *script)
    assert (me["user"], me["rights"]) == ("Ærø/train:ci", ["read", "run", "see-money"])
    assert issued["info"]["id"] in ada.run("token", "ls", *project).stdout
    stored = b"".join(path.read_bytes() for path in tracker.directory.glob("tracker.db*"))
    assert b"bob@example.org" in stored and issued["token"].encode() not in stored
    ada.run("service-account", "rm", "Ærø/train:ci", *project)
    assert "revoked" in ada.run("whoami", *script, exits=3).stderr

    ada.run("key", "replace", *project)
    (old,) = json.loads(ada.run("key", "ls", "--json", *project).stdout)["keys"]
    ada.run("key", "replace", *project)
    (new,) = json.loads(ada.run("key", "ls", "--json", *project).stdout)["keys"]
    assert old["key"] != new["key"] and new["holder"] == "ada@example.org"
    assert "member: bob@example.org; role: viewer" in ada.run("trail", "--org", "Ærø").stdout

    tracker.run("accounts", "disable", "bob@example.org")
    with rvp.connect(bob) as network, pytest.raises(rvp.Refused, match="revoked"):
        network.balance()
    states = {each["name"]: each["state"] for each in tracker.json("accounts", "list")["accounts"]}
    assert (states["ada@example.org"], states["bob@example.org"]) == ("enabled", "disabled")


def test_the_trail_tells_of_each_change_once_and_of_no_secret(no_nodes):
    ours, theirs = Project(no_nodes.tracker), Project(no_nodes.tracker)
    name, job = ours.session["project_name"], ours.job()
    ours.post("/secrets", NewSecret("KEY", "hunter2"))
    ours.submit(job)
    ours.submit(job)
    ours.post(f"/jobs/{job.id}/cancel")
    deeds = ours.get("/trail")["deeds"]
    actions = ["job-cancelled", "job-submitted", "secret-set", "add-key", "open-account"]
    assert [each["action"] for each in deeds] == actions
    assert deeds[1]["details"]["job"] == job.id and deeds[1]["details"]["stage main"] == "1 x 1 CPU, 512 MiB"
    assert (deeds[1]["user"], deeds[1]["address"]) == (name, "127.0.0.1")
    assert deeds[1]["token"] == ours.get("/whoami")["token"]
    assert deeds[2]["details"] == {"name": "KEY"}
    assert no_nodes.tracker.json("trail", "--project", name)["deeds"] == deeds
    ours.post(f"/jobs/{job.id}/resume", Resumption("2"))
    ours.post(f"/jobs/{job.id}/cancel")
    resumed = ours.get("/trail")["deeds"][1]
    assert (resumed["action"], resumed["details"]) == ("job-resumed", {"job": job.id, "budget": "2.000000"})
    assert job.id not in str(theirs.get("/trail")) + str(theirs.get("/trail?of=me"))
    assert theirs.call("GET", "/trail?of=region")[0] == 403

    no_nodes.tracker.invite("--owner", name)
    theirs.token = Login.parse(no_nodes.tracker.admin_login).token
    told = [each for each in theirs.get("/trail?of=region")["deeds"] if each["details"].get("owner") == name]
    assert [each["user"] for each in told] == ["(admin)"]
    assert request(ours.url, "GET", f"{PREFIX}/jobs", None, _headers(theirs.token, name))[0] == 403


def _headers(token, project=""):
    return {"Authorization": f"Bearer {token}", "RVP-Project": project}


def test_each_caller_has_a_rate_of_their_own_and_the_client_waits(tmp_path):
    rates = {"requests_per_minute": 3, "strangers_requests_per_minute": 2}
    with Network(tmp_path) as network, urllib3.PoolManager(retries=False) as pool:
        network.tracker.stop()
        network.tracker.configure(directory=rates)
        network.tracker.start()
        busy, quiet = (Login.parse(network.tracker.account(name)) for name in ("busy", "quiet"))

        def ask(token):
            return pool.request("GET", f"{busy.url}{PREFIX}/whoami", headers=_headers(token))

        assert [ask(f"wrong{number}").status for number in range(3)] == [401, 401, 429]
        assert [ask(busy.token).status for _ in range(4)] == [200, 200, 200, 429]
        asked_s = int((refused := ask(busy.token)).headers["Retry-After"])
        assert f"takes 3 requests a minute from you. Try again in {asked_s} s." in refused.json()["error"]
        assert 1 <= asked_s <= 60 and ask(quiet.token).status == 200

        class ClosedMeanwhile(threading.Event):
            def wait(self, timeout):
                assert 1 <= timeout <= asked_s
                return True

        with closing(Transport(busy)) as transport, pytest.raises(Closed):
            transport._closed = ClosedMeanwhile()
            transport.get("/whoami", dict)


@pytest.mark.parametrize(
    ("given", "parsed"),
    [
        ("jobs --project a --json", "--project a jobs --json"),
        ("data ls --project=a", "--project=a data ls"),
        ("run -- tool --project a", "run -- tool --project a"),
        ("jobs --project", "jobs --project"),
    ],
)
def test_project_may_follow_the_command_but_is_not_taken_from_a_jobs(given, parsed):
    assert project_first(given.split()) == parsed.split()
