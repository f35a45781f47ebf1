"""Signing in, money and a project's settings, in Chromium."""

import csv
import re
from decimal import Decimal

import pytest
import urllib3

from rvp_protocol.access import Login
from tests.console.plain import Visitor
from tests.harness import Network, Tenant, eventually
from tests.harness.browser import NARROW, WIDE, Browser, expect
from tests.harness.mail import MailServer
from tests.harness.stripe import Stripe
from tests.signin.provider import Provider

pytestmark = pytest.mark.slow

PASSWORD, OTHER = " correct horse, ünd батарея", "another long password"
MARKUP = "=<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def region(tmp_path_factory):
    folder = tmp_path_factory.mktemp("account")
    with MailServer() as mail, Stripe() as stripe, Provider() as provider, Network(folder) as network:
        tracker = network.tracker
        tracker.stop()
        sso = provider.add_client(f"{tracker.url}/login/sso")
        tracker.configure(signin={"registration": "open", "mail": mail.settings, "sso": sso})
        stripe.serve(tracker)
        tracker.start()
        network.mail, network.stripe, network.provider = mail, stripe, provider
        yield network
        assert not network.tracebacks()


@pytest.fixture(scope="module")
def chromium():
    with Browser() as browser:
        yield browser


@pytest.fixture
def browser(chromium):
    yield chromium
    chromium.clear()


def fill(page, button, **fields):
    """In the form that has the button. Labels have _ for a space."""
    form = page.locator("form").filter(has=page.get_by_role("button", name=button, exact=True))
    for label, value in fields.items():
        form.get_by_label(label.replace("_", " "), exact=True).fill(value)
    with page.expect_navigation():
        form.get_by_role("button", name=button, exact=True).click()


def confirm(page, row, button):
    page.get_by_role("row").filter(has_text=row).get_by_role("button", name=button).click()
    with page.expect_navigation():
        page.get_by_role("dialog").get_by_role("button", name=button).click()


def logged_in(page, name):
    expect(page.locator("#account-menu summary")).to_contain_text(name)


def mailed_link(region, address):
    return re.search(r"http\S+#code=[\w-]+", region.mail.next_for(address).get_content())[0]


def test_registering_logging_in_and_passwords(region, browser):
    page, address = browser.open(region.tracker.url), {"E-mail_address": "ada@example.org"}
    browser.shoot(page, "login")
    page.get_by_role("link", name="Create an account").click()
    browser.shoot(page, "register")
    fill(page, "Mail me a code", **address)
    browser.shoot(page, "confirm")
    page.goto(mailed_link(region, "ada@example.org"), wait_until="commit")
    page.wait_for_url("/confirm")
    expect(page.get_by_label("Code")).not_to_be_empty()
    fill(page, "Save and log in", Password=PASSWORD, The_same_again=OTHER)
    expect(page.get_by_role("alert")).to_contain_text("differ")
    assert OTHER not in page.content()
    fill(page, "Save and log in", Password=PASSWORD, The_same_again=PASSWORD)
    logged_in(page, "ada@example.org")
    assert page.evaluate("document.cookie") == ""

    (token,) = (each["value"] for each in page.context.cookies() if "-login-" in each["name"])
    page.locator("#account-menu summary").click()
    fill(page, "Log out")
    whoami = f"{region.tracker.url}/api/v1/whoami"
    assert urllib3.request("GET", whoami, headers={"Authorization": f"Bearer {token}"}).status == 401

    page.goto("/account")
    fill(page, "Log in", **address, Password=OTHER)
    expect(page.get_by_role("alert")).to_contain_text("wrong")
    fill(page, "Log in", Password=PASSWORD)
    page.wait_for_url("/account")
    browser.shoot(page, "account")
    fill(page, "Change password", Present_password=PASSWORD, New_password=OTHER, The_same_again=OTHER)
    expect(page.locator("#notices")).to_contain_text("is changed")
    assert "was changed" in region.mail.next_for("ada@example.org")["Subject"]

    elsewhere = browser.open(f"{region.tracker.url}/reset")
    fill(elsewhere, "Mail me a code", **address)
    link = mailed_link(region, "ada@example.org")
    fill(elsewhere, "Save and log in", Code=link, Password=PASSWORD, The_same_again=PASSWORD)
    logged_in(elsewhere, "ada@example.org")
    page.reload()
    expect(page.get_by_role("heading", name="Log in")).to_be_visible()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_single_sign_on_ends_only_in_the_browser_that_began_it(region, browser):
    provider, url = region.provider, region.tracker.url
    provider.add_user("dee-1", "dee@example.org")

    def landing(page):
        page.route(
            f"{provider.issuer}/**", lambda route: route.fulfill(body="")
        )  # Its page calls other sites.
        page.get_by_role("button", name="Use single sign-on").click()
        page.wait_for_url(f"{provider.issuer}/**")
        return provider.sign_in(page.url, sub="dee-1")

    page, other = browser.open(f"{url}/members", also=[provider.issuer]), browser.open(url)
    other.goto(landing(page))
    expect(other.get_by_role("alert")).to_contain_text("started by someone else")
    page.goto("/members")
    page.goto(landing(page))
    logged_in(page, "dee@example.org")
    assert page.url == f"{url}/members"


def test_a_login_link_leaves_no_trace_and_asks_before_it_changes_the_account(region, browser):
    mine, theirs = region.tracker.account("bob"), region.tracker.account("eve")
    page = browser.open(mine)
    assert "token" not in page.url
    page.goto(theirs, wait_until="commit")
    expect(page.get_by_role("heading", name="Change accounts?")).to_be_visible()
    browser.shoot(page, "switch")
    page.get_by_role("link", name="Stay").click()
    logged_in(page, "bob")
    assert not any("rvp_" in request.url.partition("#")[0] for request in browser.requests)


def test_a_login_link_names_its_account_and_asks_unless_the_tracker_is_ones_own(region, browser, tmp_path):
    own = Visitor(region.tracker.url)
    proxied = {"Host": "rvp.invalid", "Origin": "http://rvp.invalid"}
    fields = {"_csrf": own.csrf, "link": region.tracker.account("mal")}
    assert "Is this your account?" in own.request("POST", "/login/link", fields, proxied).text
    assert own.get("/account").status == 303

    with Network(tmp_path, tls=True) as network:
        tracker, token = network.tracker, Login.parse(network.tracker.account("eve")).token
        tracker.stop()
        tunnel = tracker.url
        tracker.url = f"https://127.0.0.2:{tracker.port}"  # Only 127.0.0.1 counts as one's own.
        tracker.configure(url=tracker.url)
        tracker.start()
        page = browser.open(tunnel, ignore_https_errors=True)
        for answer in "Not mine", "Log in as eve":
            expect(page.get_by_role("heading", name="Log in", exact=True)).to_be_visible()
            page.goto(f"{tunnel}/#token={token}", wait_until="commit")
            expect(page.get_by_role("main")).to_contain_text("This link is for eve")
            browser.shoot(page, "link")
            page.get_by_text(answer).click()
        logged_in(page, "eve")
        page.close()


def test_topping_up_and_finding_the_charge_against_a_budget(region, browser):
    region.add_nodes(1, price_per_cpu_hour="3600")
    tenant = region.add_tenant("0")
    page = browser.open(tenant.login, also=[region.stripe.url])
    for path in "spending", "budgets", "balance":
        page.goto(f"/{path}")
        browser.shoot(page, f"{path}-empty")
    fill(page, "Pay with Stripe", Amount_in_USD="0.5")
    expect(page.get_by_role("alert")).to_contain_text("A top-up takes 5 to")
    expect(page.get_by_label("Amount in USD")).to_have_value("0.5")
    page.route(f"{region.stripe.url}/**", lambda route: route.fulfill(body=""))
    fill(page, "Pay with Stripe", Amount_in_USD="20.50")
    page.wait_for_url(f"{region.stripe.url}/**")
    checkout = page.url
    page.goto(region.stripe.sessions[checkout]["success_url"])
    page.get_by_label("Amount in USD").fill("7")
    region.stripe.pay(checkout)
    expect(page.locator("#figures")).to_contain_text("20.50")
    expect(page.locator("#top-ups")).to_contain_text("Stripe")
    expect(page.get_by_label("Amount in USD")).to_have_value("7")

    page.goto("/budgets")
    page.get_by_label("The project's budget").fill("15")
    fill(page, "Set")
    assert tenant.json("budget")["budgets"][0]["budget"] == "15.000000"
    tenant.run("run", "--name", MARKUP, "--estimate", "1s", "--", "sleep", "0.3")
    cost = tenant.json("status", "last")["cost"]
    page.goto("/spending")
    row = page.get_by_role("row").filter(has_text=MARKUP)
    expect(row.get_by_title(f"{cost} USD")).to_be_visible()
    expect(page.locator(".chart svg rect")).not_to_have_count(0)
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    (line,) = csv.DictReader(download.value.path().read_text().splitlines())
    assert (line["name"], Decimal(line["cost"])) == (f"'{MARKUP}", Decimal(cost)) and Decimal(cost) > 0
    for path in "spending", "budgets", "balance", "tokens", "trail":
        page.goto(f"/{path}")
        browser.shoot(page, path, dark=path == "spending")


def test_an_owner_sets_up_a_team_and_its_project(region, browser, tmp_path):
    page, colleague = (
        browser.open(region.tracker.account("grace")),
        browser.open(region.tracker.account("alan")),
    )
    for level, name in ("organisation", "Acme"), ("team", "ml"), ("project", "обучение"):
        page.goto(f"/projects?level={level}")
        if parent := {"team": "Acme", "project": "Acme/ml"}.get(level):
            page.get_by_label("In", exact=True).select_option(parent)
        fill(page, f"Make {level}", Name=name)
    expect(page.locator("#project-menu summary")).to_contain_text("Acme/обучение")
    browser.shoot(page, "projects")

    page.goto("/budgets")
    page.get_by_label("The team's budget").fill("100")
    page.keyboard.press("Enter")
    expect(page.locator("#all tr", has_text="team").last).to_contain_text("100.00")
    browser.shoot(page, "budgets-team")

    page.goto("/members")
    fill(page, "Add member", Account=MARKUP)
    expect(page.get_by_role("alert")).to_contain_text(f"'{MARKUP}' has no account")
    expect(page.get_by_role("textbox", name="Account")).to_have_value(MARKUP)
    fill(page, "Add member", Account="alan")
    fill(page, "Add service account", Name="ci")
    browser.shoot(page, "members")

    colleague.goto("/members")
    colleague.locator("#project-menu summary").click()
    colleague.get_by_role("link", name="Acme/обучение").click()
    colleague.get_by_role("link", name="Secrets").first.click()
    browser.shoot(colleague, "secrets-empty")
    fill(colleague, "Store", Name="HF_TOKEN", Value="hunter2\n")
    assert "hunter2" not in colleague.content()
    browser.shoot(colleague, "secrets")

    page.goto("/tokens")
    browser.shoot(page, "tokens-empty")
    page.get_by_label("Holder").select_option("Acme/обучение:ci")
    fill(page, "Make token", Name=MARKUP, Lasts="2h")
    browser.shoot(page, "token")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Copy").last.click()
    script = Tenant(tmp_path / "script", region.new_host(), None)
    script.run("login", eventually(lambda: page.evaluate("navigator.clipboard.readText()")).split("'")[1])
    assert "HF_TOKEN" in script.run("secret", "ls").stdout
    page.reload()
    assert "rvp_" not in page.content()
    browser.shoot(page, "tokens-full")
    confirm(page, MARKUP, "Revoke")
    script.run("whoami", exits=3)

    colleague.get_by_role("button", name="Remove").click()
    colleague.keyboard.press("Escape")
    colleague.reload()
    confirm(colleague, "HF_TOKEN", "Remove")
    expect(colleague.get_by_text("No secrets yet")).to_be_visible()
    page.goto("/members")
    page.get_by_label("Role of alan").select_option("viewer")
    fill(page, "Change")
    colleague.reload()
    expect(colleague.get_by_role("alert")).to_contain_text("lacks the right run")
    browser.shoot(colleague, "refused")

    page.set_viewport_size(NARROW)
    page.get_by_role("button", name="Menu").click()
    page.get_by_role("link", name="Trail").click()
    page.set_viewport_size(WIDE)
    expect(page.get_by_role("row").filter(has_text="HF_TOKEN").first).to_contain_text("alan")


def test_a_page_says_why_it_has_no_gateway_and_that_its_login_has_ended(region, browser):
    page = browser.open(region.tracker.account("kim@example.org"))
    page.goto("/balance")
    ask = "import('/static/gateway.js').then(({call}) => call('/c/v1/')).catch(e => e.message + e.link)"
    assert "no gateway online" in page.evaluate(ask)
    gateway = f"https://127.0.0.1:{region.new_host().free_port()}"
    region.add_keeper(gateway_url=gateway)
    eventually(lambda: "Load it again" in page.evaluate(ask))
    page.reload()
    assert re.search(f"does not trust its certificate.*{gateway}", page.evaluate(ask))
    region.tracker.run("accounts", "disable", "kim@example.org")
    expect(page.locator("#stale")).to_have_text("Logged out")
