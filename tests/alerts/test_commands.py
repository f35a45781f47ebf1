"""`rvp alert`, with a real tracker, node, mail server and webhook."""

import json

import pytest

from rvp_data.settings import read_values
from rvp_protocol.errors import BadInput
from rvp_tracker.config import check_config
from tests.alerts.receiver import is_genuine
from tests.harness import eventually
from tests.harness.gpus import Card, GpuMachine
from tests.harness.hosts import Host
from tests.harness.parties import Tenant
from tests.system.by_hand import Project

ADA = "ada@example.org"


@pytest.fixture(scope="module")
def ada(network, register):
    tenant = Tenant(network.directory / "ada", Host(), register(ADA))
    tenant.run("login", tenant.login)
    return tenant


def add(tenant, *arguments):
    return json.loads(tenant.run("alert", "add", *arguments, "--json").stdout)


@pytest.mark.slow
def test_a_tenant_and_provider_hears_of_a_job_a_hot_gpu_and_a_dead_node(network, ada, mail, receiver):
    with GpuMachine(network.directory / "pc", [Card(temperature_c=60)]) as machine:
        (node,) = network.add_nodes(1, "--owner", "lab", host=machine)
        network.tracker.run("provider", "link", "lab", ADA)
        mailed = add(ada, "job-failed")["alert"]["id"]
        add(ada, "gpu-temperature", "55", "--lasting", "0s", "--webhook", f"{receiver.url}/hot")
        add(ada, "node-offline", "--lasting", "1s", "--webhook", f"{receiver.url}/gone")

        job = ada.submit("--name", "<b>=?utf-8?q?a=0Ab?= 日本", "--", "false")
        letter = mail.next_for(ADA)
        assert letter["Subject"].startswith(f"Job {job} (<b>= ?utf-8?q?a=0Ab?= 日本) failed")
        assert (
            "1 of 1 task failed" in letter.get_content() and f"rvp alert rm {mailed}" in letter.get_content()
        )

        ((hot,),) = (each["news"] for each in receiver.notices("/hot"))
        assert (hot["change"], hot["subject"], hot["value"]) == ("raised", node.id, "60")
        node.kill()
        assert receiver.notices("/gone")[0]["text"] == f"Node {node.id[:8]} of lab is offline."
    ada.run("alert", "rm", mailed)
    listed = ada.run("alert", "ls").stdout
    assert mailed not in listed and "a GPU reaches 55 °C, among your machines" in listed


def test_a_notice_outlasts_a_failing_server_and_a_killed_tracker(network, receiver):
    path, project = "/T0PSECRET", Project(network.tracker, credit="1")
    receiver.answers[path] = 503
    added = project.post(
        "/alerts", json.dumps({"when": "balance", "threshold": "2", "webhook": receiver.url + path})
    )

    def notices():
        return [(each["state"], each["problem"]) for each in project.get("/alerts")["alerts"][0]["notices"]]

    eventually(lambda: notices() == [("waiting", "The webhook answered 503.")])
    network.tracker.kill()
    del receiver.answers[path]
    network.tracker.start()
    eventually(lambda: notices() == [("delivered", None)])
    first, *others = receiver.notices(path, 2)
    assert first["news"][0]["value"] == "1.000000" and all(each == first for each in others)
    assert all(is_genuine(added["secret"], *post[1:]) for post in receiver.posts if post[0] == path)

    shown = json.dumps([project.get("/alerts"), project.get("/trail")]) + network.tracker.log(whole=True)
    stored = b"".join(each.read_bytes() for each in network.tracker.directory.glob("tracker.db*"))
    assert "add-alert" in shown and path not in shown and added["secret"] not in shown
    assert path.encode() not in stored


def test_a_test_says_what_became_of_it(ada, mail, receiver):
    hook = add(ada, "queue", "100", "--webhook", f"{receiver.url}/moved")["alert"]["id"]
    receiver.answers["/moved"] = 302
    assert "Redirects are not followed" in ada.run("alert", "test", hook, exits=1).stderr
    ada.run("alert", "test", add(ada, "budget")["alert"]["id"])
    assert "80% of a budget is used" in mail.next_for(ADA)["Subject"]


def test_what_is_refused(network, receiver):
    owner, stranger = Project(network.tracker), Project(network.tracker)
    wanted = {"when": "job-ended", "webhook": f"{receiver.url}/own"}
    id = owner.post("/alerts", json.dumps(wanted))["alert"]["id"]
    assert stranger.get("/alerts") == {"alerts": []}
    assert (
        stranger.call("POST", f"/alerts/{id}/test")[0] == stranger.call("DELETE", f"/alerts/{id}")[0] == 404
    )
    for change, status, cause in [
        ({"job": owner.submit(owner.job())}, 404, "No job's id"),
        ({"job": ""}, 400, "$.job"),
        ({"webhook": None}, 403, "no e-mail address"),
        ({"email": ADA}, 400, "unknown field"),
        ({"when": "node-offline", "region": True}, 403, "for its admins"),
    ]:
        answer = stranger.call("POST", "/alerts", json.dumps(wanted | change))
        assert answer[0] == status and cause in answer[1]["error"]
    assert [owner.call("POST", f"/alerts/{id}/test")[0] for _ in range(11)] == [200] * 10 + [429]


@pytest.mark.parametrize(
    "alerts", [{"look_every": "0s"}, {"notice_every": "5"}, {"allowed_addresses": ["lan"]}]
)
def test_a_bad_setting_is_named(network, alerts):
    values = read_values(network.tracker.directory / "tracker.toml")
    with pytest.raises(BadInput, match=f"alerts.{next(iter(alerts))}"):
        check_config({**values, "alerts": alerts}, "tracker.toml")
