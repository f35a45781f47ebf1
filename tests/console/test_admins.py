"""An admin's path, in Chromium. What each form did is read back through the commands."""

import csv
import re
from decimal import Decimal

import pytest

from tests.harness import Network, eventually
from tests.harness.browser import Browser, expect

pytestmark = pytest.mark.slow

MARKUP = '<img src=x onerror="alert(1)"> & «это»'
PAGES = (
    *("", "/map", "/nodes", "/providers", "/invite", "/queues", "/quotas", "/reservations", "/accounts"),
    *("/abuse", "/peers", "/payments", "/payouts", "/ledger", "/trail"),
)


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    settings = {
        "payments": {"hold": "0s", "threshold": 0.01},
        "vetting": {"trials": False, "invite_approves": False},
    }
    with Network(tmp_path_factory.mktemp("admins"), region="eu", **settings) as network:
        yield network
        assert network.tracker.audit()["sound"]
        assert not network.tracebacks(), network.tracker.log()[-1500:]


@pytest.fixture(scope="module")
def browser():
    with Browser() as browser:
        yield browser


@pytest.fixture(scope="module")
def page(network, browser):
    """It has seen every page of the new region."""
    page = browser.open(network.tracker.admin_login)
    page.get_by_role("link", name="Admin", exact=True).click()
    expect(page.get_by_text("No node has joined yet")).to_be_visible()
    for path in PAGES:
        assert page.goto(f"/admin{path}").ok
        browser.shoot(page, f"admin-{path[1:] or 'overview'}-empty")
    return page


def send(page, button, fields=(), *, confirm=False, within=None):
    """Fill in the form that has the button, by its fields' names, and wait for the page that follows."""
    pressed = (within or page).get_by_role("button", name=button, exact=True)
    form = page.locator("form").filter(has=page.get_by_role("button", name=button, exact=True))
    for name, value in dict(fields).items():
        field = (within or form).locator(f"[name={name}]")
        is_choice = field.evaluate("field => field.tagName") == "SELECT"
        field.select_option(value) if is_choice else field.fill(value)
    with page.expect_navigation():
        pressed.click()
        if confirm:
            page.get_by_role("dialog").get_by_role("button", name=button).click()


def card(page, title):
    return page.locator(".card").filter(has=page.get_by_role("heading", name=title, exact=True))


def refusal(page):
    return page.locator("form .refusal")


@pytest.fixture(scope="module")
def node(network, page):
    """Invited and approved in the console."""
    page.goto("/admin/invite")
    send(page, "Make the invite", {"owner": "Änn Lee", "labels": "room=101"})
    invite = page.locator("#secret").inner_text().removeprefix("rvp-node join ")
    node = network.new_node()
    node.launch_join(invite, price_per_cpu_hour="360")
    node.wait_until_ready()
    page.goto("/admin")
    expect(page.locator("#concerns")).to_contain_text("wait for your approval: 1")
    page.get_by_role("link", name="Review").click()
    send(page, "Approve")
    return node


@pytest.fixture(scope="module")
def tenant(network):
    return network.add_tenant("1000")


def test_work_shows_in_the_totals_the_map_and_the_queue_and_keeps_to_its_quota(browser, page, node, tenant):
    name = tenant.directory.name
    page.goto("/admin/quotas")
    send(page, "Set the quota", {"holder": name, "weight": "2", "tasks": "0", "memory": MARKUP})
    expect(refusal(page)).to_contain_text(f"'{MARKUP}' is not a size")
    send(page, "Set the quota", {"memory": "8G"})  # The rest is as it was typed.
    expect(card(page, "In force")).to_contain_text("of 8 GiB")
    browser.shoot(page, "admin-quotas")
    job = tenant.submit("--name", "private", "--array", "1-3", "--", "sleep", "600")
    page.goto("/admin/queues")
    expect(page.locator("#queues tbody td")).to_have_text(
        [name, "1", "0", "3", "its quota of tasks", re.compile(".")]
    )
    assert "private" not in page.content()

    page.goto("/admin/quotas")
    send(page, "Remove", confirm=True)
    page.goto("/admin")
    expect(page.locator("#totals strong")).to_have_text(["1", "1", "0", "2 GiB", "1"])
    expect(page.locator("#charts figcaption").first).to_contain_text("In use 1")
    browser.shoot(page, "admin-overview")
    page.goto("/admin/queues")
    expect(page.locator("#shares")).to_contain_text("100%")
    browser.shoot(page, "admin-queues")
    page.goto("/admin/map")
    browser.shoot(page, "admin-map")
    page.locator("#map .dot.busy").click()
    expect(card(page, "Now")).to_contain_text(name)
    browser.shoot(page, "admin-node")

    page.goto("/admin/abuse")
    send(page, "Ban", {"name": name, "reason": MARKUP}, confirm=True)
    expect(page.locator("#notices")).to_contain_text("stopped 1 job")
    expect(card(page, "Bans")).to_contain_text(MARKUP)
    browser.shoot(page, "admin-abuse")
    assert MARKUP in eventually(lambda: tenant.status(job)["reason"])
    send(page, "Lift")
    expect(page.get_by_text("Nothing is banned")).to_be_visible()


def test_a_node_is_labelled_drained_and_reserved(network, browser, page, node):
    page.goto(f"/admin/nodes/{node.id}")
    send(page, "Add", {"labels": "rack=a, site=Köln"}, within=card(page, "Labels"))
    send(page, "Remove", within=card(page, "Labels").locator("li", has_text="room=101"))
    send(page, "Add", {"taints": "gpu"}, within=card(page, "Taints"))
    send(page, "Drain", {"reason": MARKUP})
    (row,) = network.tracker.json("node", "list")["nodes"]
    assert (row["labels"], row["taints"], row["drained"]) == ({"rack": "a", "site": "Köln"}, ["gpu"], True)
    page.goto("/admin/nodes?only=drained")
    send(page, "Search", {"find": "KÖLN änn"})
    expect(page.locator("#nodes tbody")).to_contain_text(MARKUP)
    browser.shoot(page, "admin-nodes")
    send(page, "Search", {"find": "bonn"})
    expect(page.get_by_text("No node matches")).to_be_visible()
    page.goto(f"/admin/nodes/{node.id}")
    send(page, "Give it work again")
    send(page, "Remove", within=card(page, "Taints"))

    page.get_by_role("link", name="Reserve", exact=True).click()
    send(page, "Reserve", {"name": "new disks", "level": "maintenance", "start": "+2h", "lasts": "1h"})
    browser.shoot(page, "admin-reservations")
    (window,) = network.tracker.json("reserve", "list")["reservations"]
    assert (window["name"], window["holder"], window["nodes"]) == ("new disks", None, [node.id])
    send(page, "End", confirm=True)
    expect(page.get_by_text("No reservations")).to_be_visible()


def test_an_account_is_opened_credited_and_disabled_under_the_admins_own_name(network, browser, page):
    page.goto("/admin/accounts")
    send(page, "Open the account", {"name": "bea", "credit": "5"})
    bea = browser.open(page.locator("#secret").inner_text())
    browser.shoot(page, "admin-secret")
    assert bea.goto("/admin/ledger").status == 403
    page.goto("/admin/accounts")
    send(page, "Open the account", {"name": "BEA"})
    expect(refusal(page)).to_contain_text("There is an account bea already")
    browser.shoot(page, "admin-accounts")
    page.get_by_role("link", name="bea", exact=True).click()
    for told in "Credited 20.00 USD", "Nothing was added":
        send(page, "Credit", {"amount": "20", "reference": MARKUP}, confirm=True)
        expect(page.locator("#notices")).to_contain_text(told)
    expect(card(page, "Projects")).to_contain_text("25.00")
    browser.shoot(page, "admin-account")
    send(page, "Make an admin", confirm=True)
    own_page = page.url

    bea.goto("/admin/accounts")
    send(bea, "Make the invite", {"email": "Cy@example.org"})
    assert "#code=" in bea.locator("#secret").inner_text()
    bea.goto("/admin/payments")
    send(bea, "Book the refund", {"payment": MARKUP, "total": "8"}, confirm=True)
    browser.shoot(bea, "admin-payments")
    bea.goto("/admin/ledger?of=bea")
    expect(bea.locator("tbody .postings")).to_contain_text(["bea available-8.0", "+20.0", "+5.0"])
    csrf = bea.locator("body").get_attribute("data-csrf")
    headers = {"Origin": network.tracker.url, "RVP-CSRF": csrf}
    assert "lock you out" in bea.request.post(own_page, form={"admin": "false"}, headers=headers).text()

    send(page, "Disable", confirm=True)
    bea.goto("/admin")
    assert "/login" in bea.url
    deeds = [(each["user"], each["action"]) for each in network.tracker.json("trail")["deeds"]]
    assert deeds[:6] == [
        ("admin", "change-account"),
        ("bea", "refund-by-hand"),
        ("bea", "invite-tenant"),
        ("admin", "change-account"),
        ("admin", "credit-by-hand"),
        ("admin", "open-account"),
    ]
    page.get_by_role("link", name="What it did").click()
    expect(page.locator("#deeds tbody tr")).to_have_count(2)
    page.goto("/admin/trail")
    expect(page.locator("#deeds")).to_contain_text(MARKUP)
    browser.shoot(page, "admin-trail")


def test_the_trail_shows_money_sizes_and_nodes_as_other_pages_do(network, browser, page, node, tenant):
    name = tenant.directory.name
    network.tracker.run("quota", "set", "--project", name, "--memory", "8G", "--cpus", "1500")
    network.tracker.run("node", "label", node.id, "shelf=1")
    tenant.run("budget", "set", "1234.5")
    page.goto("/admin/trail")
    budget, label, quota = (page.locator("#deeds tbody td:last-child").nth(row) for row in range(3))
    expect(budget).to_have_text(f"project {name} · amount 1,234.50 USD")
    expect(label.get_by_role("link")).to_have_attribute("href", f"/admin/nodes/{node.id}")
    expect(quota).to_contain_text("CPUs 1,500 · memory 8 GiB")
    assert not re.search(r"[0-9a-f]{64}|\.000000|True|False|None", page.locator("#deeds").inner_text())
    browser.shoot(page, "admin-trail-details")


def test_a_provider_is_paid_once_and_then_ruled_on(network, browser, page, node, tenant):
    tenant.run("run", "--", "sleep", "0.3")
    page.goto("/admin/providers")
    browser.shoot(page, "admin-providers")
    page.get_by_role("link", name="Änn Lee").click()
    provider_page = page.url
    send(page, "Link", {"account": tenant.directory.name})
    send(page, "Save", {"destination": "=DE02 <b>1203</b>"}, confirm=True)
    browser.shoot(page, "admin-provider")
    page.goto("/admin/payouts")
    send(page, "Hold a round now", confirm=True)
    browser.shoot(page, "admin-payouts")
    with page.expect_download() as download:
        page.get_by_role("button", name="Export as CSV").click()
    (row,) = csv.DictReader(download.value.path().read_text().splitlines())
    assert (row["owner"], row["destination"], row["state"]) == ("Änn Lee", "'=DE02 <b>1203</b>", "sent")
    expect(page.get_by_role("button", name="Export as CSV")).to_have_count(0)
    assert row["id"] in page.request.get("/admin/payouts/sent.csv").text()
    page.get_by_label("Änn Lee").check()
    send(page, "Mark", {"note": "transfer 7"}, confirm=True)
    (payout,) = network.tracker.json("payouts")["payouts"]
    assert (payout["state"], payout["note"]) == ("paid", "transfer 7")
    assert Decimal(payout["amount"]) == Decimal(row["amount"]) > 0
    page.goto("/admin/ledger")
    browser.shoot(page, "admin-ledger")

    page.goto(provider_page)
    page.get_by_text("Convict it", exact=True).click()
    send(page, "Convict", {"reason": MARKUP}, confirm=True)
    expect(card(page, "Reputation")).to_contain_text(f"Convicted: {MARKUP}")
    send(page, "Pardon", confirm=True)
    send(page, "Vouch for it", confirm=True)
    expect(card(page, "Reputation")).to_contain_text("proven")
    send(page, "Suspend", {"reason": "Too loud"}, confirm=True)
    (row,) = network.tracker.json("provider", "list")["providers"]
    assert (row["state"], row["reason"], row["account"]) == ("suspended", "Too loud", tenant.directory.name)
    send(page, "Approve")
    send(page, "Unlink", confirm=True)
    send(page, "Make a payout code", confirm=True)
    node.run("payouts", "--code", page.locator("#secret").inner_text(), "--to", "another bank")


def test_a_peer_is_added_limited_and_written_off(network, browser, page, tmp_path):
    with Network(tmp_path, region="us") as other:
        page.goto("/admin/peers")
        other.tracker.run("peer", "add", page.locator("#card").inner_text())
        send(page, "Add the peer", {"card": f"\ufeff{other.tracker.card()}\n", "limit": "10"})
        eventually(lambda: network.tracker.standing_with("us").linked)
        send(page, "Set the limit", {"limit": "12.5"})
        assert network.tracker.standing_with("us").limit == 12_500_000
        send(page, "Record it", {"amount": "1"}, confirm=True)
        expect(refusal(page)).to_contain_text("us")
        browser.shoot(page, "admin-peer")
        page.goto("/admin/peers")
        browser.shoot(page, "admin-peers", dark=True)
    page.goto("/admin/map")
    expect(page.locator("#map .peer")).to_contain_text("not linked")
    browser.shoot(page, "admin-map-peer", dark=True)
    page.locator("#map .peer").click()
    page.get_by_text("It is gone for good").click()
    send(page, "Write it off", {"sure": "yes"})
    expect(refusal(page)).to_contain_text("Nothing was done")
    send(page, "Write it off", {"sure": "us"})
    expect(page.get_by_text("No peers")).to_be_visible()
