"""A tenant at home in eu, who reaches it through us, and publishes on a voucher while it is down."""

import itertools
import json
from decimal import Decimal
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

import rvp
from rvp.detour import Detour
from rvp.https import Line, Request
from rvp_protocol import wire
from rvp_protocol.access import Login
from rvp_protocol.errors import BadInput, Refused, Unreachable
from rvp_protocol.regions.forwarding import Answer, Call, Envelope, Knock, Sealed
from rvp_protocol.regions.trackers import home_of
from tests.console.plain import Visitor
from tests.harness import peered_regions, wait_until_linked
from tests.harness.parties import Tenant

pytestmark = pytest.mark.slow

_numbers = itertools.count()


@pytest.fixture(scope="module")
def regions(tmp_path_factory):
    with peered_regions(tmp_path_factory.mktemp("anywhere")) as (eu, us):
        eu.add_nodes(1)
        us.add_nodes(1)
        yield SimpleNamespace(eu=eu, us=us)
        assert not eu.tracebacks() + us.tracebacks()


@pytest.fixture
def tenant(regions, tmp_path, monkeypatch):
    eu, name = regions.eu, f"tenant-{next(_numbers)}"
    tenant = Tenant(tmp_path / "tenant", eu.new_host(), eu.tracker.account(name, "100"))
    monkeypatch.setenv("RVP_HOME", tenant.env["RVP_HOME"])
    rvp.login(tenant.login)
    return tenant


def ways_taken(network):
    return [type(way) for way in network._connection.tracker.http.ways._open.values()]


def test_a_tenant_publishes_follows_and_cancels_through_another_region(regions, tenant):
    via, token = regions.us.tracker.url, Login.parse(tenant.login).token
    with rvp.connect(via, token=token) as network:
        job = network.submit("echo begun; sleep 600", region="eu")
        assert next(job.logs(follow=True)).data == b"begun\n"
        job.cancel()
        assert job.wait().state == "cancelled"
        assert ways_taken(network) == [Detour]
    assert job.id.endswith("-eu-1")


def test_the_client_fails_over_by_itself_both_ways(regions, tenant):
    closed_port = f"http://127.0.0.1:{regions.eu.tracker.host.free_port()}"
    cut_off = str(replace(Login.parse(tenant.login), url=closed_port))
    with rvp.connect(cut_off) as network:
        assert network.balance().available == "100.000000"
    with rvp.connect() as network:  # The detour that worked now goes first.
        network.balance()
        assert ways_taken(network) == [Detour]
    with rvp.connect(regions.us.tracker.url) as network:
        assert network.balance().available == "100.000000"
        regions.us.tracker.kill()
        assert network.balance().available == "100.000000"
    with rvp.connect(cut_off) as network, pytest.raises(Unreachable, match="through the other tracker"):
        network.balance()
    regions.us.tracker.start()
    wait_until_linked(regions.eu, regions.us)


def test_a_tracker_in_between_can_neither_read_change_nor_repeat_a_request(regions, tenant):
    token = Login.parse(tenant.login).token
    home, line = home_of(token), Line(regions.us.tracker.url, None)

    def post(sealed, to=home):
        return line.exchange(Request("POST", f"/forward/{to}", wire.encode(sealed), 10), {})

    envelope = Envelope.to(home)
    ticket = envelope.open_reply(wire.decode(post(envelope.seal(Knock())).body, Sealed)).ticket
    envelope = Envelope.to(home)
    sealed = envelope.seal(Call("GET", "/session", token=token, ticket=ticket))
    altered = post(replace(sealed, box=sealed.box[:-1] + bytes([sealed.box[-1] ^ 1])))
    first, again = post(sealed), post(sealed)
    answer = envelope.open_reply(wire.decode(first.body, Sealed))
    assert isinstance(answer, Answer) and b"project_name" in answer.body
    assert token.encode() not in sealed.box and b"project_name" not in first.body
    assert (altered.status, again.status, post(sealed, to="0" * 64).status) == (403, 403, 403)
    assert b"altered" in altered.body and b"served before" in again.body
    line.close()
    stranger = rvp.connect(regions.us.tracker.url, token=token.replace("rvp_", "rvp_00"))
    with stranger, pytest.raises(Refused, match="does not know this token"):
        stranger.balance()


def test_with_home_down_a_vouchers_job_runs_in_the_other_region(regions, tenant):
    eu, us = regions.eu, regions.us
    (tenant.directory / "items").write_text("a\nb\nc\n")
    with rvp.connect() as network:
        voucher = network.vouchers.create("us", "5", "1d").id
        assert network.balance().held == "5.000000"
        session = network._connection.tracker.session()
    eu.tracker.kill()

    script = 'echo "$1" > "$RVP_OUT/$1"; echo "did $1"; sleep 0.1'
    done = tenant.run("run", "--each-line", "items", "--output", "out", "--", "sh", "-c", script, "-", "{}")
    assert done.stdout == "did a\ndid b\ndid c\n"
    assert f"goes to us on voucher {voucher}" in done.stderr
    assert sorted(path.name for path in (tenant.directory / "out").rglob("[abc]")) == ["a", "b", "c"]
    with rvp.connect() as network:
        first = network.job("last")
        assert [each.items for each in first.results()] == [["a"], ["b"], ["c"]]
        assert {each.node for task in first.tasks() for each in task.attempts} == {us.nodes[0].id}
        endless = network.rentals.start("10m")
        assert [each.id for each in network.rentals.ls()] == [endless.id]
        admin = Visitor(us.tracker.admin_login)
        assert f"A guest from eu, paid by its voucher {voucher}" in admin.get("/admin/queues").text
        assert admin.dead_links("/admin/queues") + admin.dead_links("/admin/trail") == []
        network.job(endless.id[:8]).cancel()
        cost = sum(Decimal(each.wait().cost) for each in (first, endless))
        assert voucher in network.quote("true").warnings[0]
        with pytest.raises(Unreachable, match="`region` leaves out us"):
            network.submit("true", region="eu")
        [shown] = network.vouchers.ls()
        assert (shown.id, shown.state, shown.amount) == (voucher, "open", "5.000000")
        assert Decimal(shown.spent) == cost
    listed = tenant.run("jobs", "--json")
    page = json.loads(listed.stdout)
    assert [each["id"] for each in page["jobs"]] == [endless.id, first.id]
    assert page["partial"] and "home tracker is away" in listed.stderr
    with rvp.connect(project=voucher) as network:
        assert Decimal(network.balance().available) == 5 - cost
        with pytest.raises(Refused, match="Only its home"):
            network.vouchers.close(voucher)
        network._connection.tracker.wallet.refresh(replace(session, passes=()))  # As if the host said so.
    assert voucher in tenant.run("voucher", "ls").stdout

    eu.tracker.start()
    wait_until_linked(eu, us)
    assert endless.id in tenant.run("rent", "ls").stdout
    closed = json.loads(tenant.run("voucher", "close", voucher, "--json").stdout)
    assert (closed["state"], Decimal(closed["spent"])) == ("closed", cost) and cost > 0
    with rvp.connect() as network:
        assert (Decimal(network.balance().available), network.balance().held) == (100 - cost, "0.000000")
    assert Decimal(tenant.json("usage")["total"]["cost"]) == cost
    assert us.tracker.standing_with("eu").owed_to_us == cost * 10**6
    visitor = Visitor(tenant.login)
    assert [link for path in ("/", "/jobs", "/spending") for link in visitor.dead_links(path)] == []
    assert all(each in visitor.get(f"/jobs/{first.id}").text for each in (voucher, "3 of 3 succeeded"))

    elsewhere = Tenant(eu.directory / "elsewhere", tenant.host, tenant.login)
    assert elsewhere.run("logs", first.id[:8], "--tracker", tenant.login).stdout.count("did ") == 3
    with rvp.connect() as network:
        assert [(each.id, each.state) for each in network.jobs()] == [
            (endless.id, "cancelled"),
            (first.id, "succeeded"),
        ]
        assert [each.items for each in network.job(first.id).results()] == [["a"], ["b"], ["c"]]
        assert network.job("last").cancel().state == "cancelled"
        for again in (network.job("last").resume, network.job("last").rerun):
            with pytest.raises(Refused, match="is closed"):
                again()
    with (
        rvp.connect(eu.tracker.account("stranger")) as stranger,
        pytest.raises(BadInput, match="No job's id"),
    ):
        stranger.job(first.id)
