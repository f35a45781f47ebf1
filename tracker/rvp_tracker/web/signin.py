"""Logging in and out. A browser's login is an ordinary one, whose token is kept in a cookie."""

import secrets
from contextlib import suppress
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import APIRouter, Query, Response

from rvp_net.loop import now
from rvp_protocol import signin
from rvp_protocol.access import is_loopback
from rvp_protocol.errors import BadInput, Refused
from rvp_tracker.api.access import address_of
from rvp_tracker.core.directory.rights import UnknownToken, bearer_of
from rvp_tracker.core.signin.state import Purpose
from rvp_tracker.services.hashing import hash_secret
from rvp_tracker.services.signin.desk import CONSOLE_SSO_PATH, Desk
from rvp_tracker.services.signin.oidc import SIGN_ON_S
from rvp_tracker.services.signin.throttle import network_of
from rvp_tracker.web import cookies
from rvp_tracker.web.access import Anyone, LoggedIn
from rvp_tracker.web.page import Page, Visit, local

router = APIRouter()

Text = Annotated[str, Query(max_length=4096)]


def attempt(visit: Visit) -> tuple[Desk, str]:
    desk: Desk = visit.request.app.state.desk
    network = network_of(address_of(visit.request))
    desk.throttle.attempt(network)
    return desk, network


def new_password(visit: Visit) -> str:
    if visit.form.exactly("password") != visit.form.exactly("again"):
        raise BadInput("The two passwords differ. Type the new one twice.")
    return visit.form.exactly("password")


def _let_in(visit: Visit, token: str, then: str, flash: str = "") -> Response:
    shell, response = visit.shell, visit.redirect(local(then), flash)
    cookies.write(response, shell.config, "login", token, int(shell.state.region.directory.login_longest_s))
    cookies.write(response, shell.config, "project", "")
    return response


@router.get("/login")
async def login_page(visit: Anyone, next: Text = "/") -> Response:
    return visit.render("signin/login.html", next=local(next), settings=visit.shell.config.signin)


@router.post("/login")
async def log_in(visit: Anyone) -> Response:
    desk, network = attempt(visit)
    given = visit.form.into(signin.LogIn, password=visit.form.exactly("password"))
    return _let_in(visit, (await desk.log_in(given, network)).token, visit.form["next"])


def _is_on_own_machine(visit: Visit) -> bool:
    """A tunnel gives any tracker a loopback origin, and a proxy gives any visitor a loopback address."""
    origin = visit.request.headers["origin"]
    with suppress(ValueError):
        return is_loopback(urlsplit(origin).hostname or "") and is_loopback(visit.shell.config.address.host)
    return False


@router.post("/login/link")
async def follow_login_link(visit: Anyone) -> Response:
    """`URL/#token=…`, or its token alone. A stranger's link must not log anyone in unnoticed."""
    token = visit.form["link"].rpartition("token=")[2].partition("&")[0]
    try:
        bearer = bearer_of(visit.shell.state.directory, hash_secret(token.encode()), now())
    except UnknownToken:
        raise Refused(
            "This login link is not whole, has expired or was revoked. Ask for a new one."
        ) from None
    if not bearer.token.is_login:
        raise Refused("This is a token for scripts. The console takes a login.")
    current = visit.bearer.user if isinstance(visit, Page) else None
    is_expected = current is bearer.user if current else _is_on_own_machine(visit)
    if not (is_expected or visit.form["sure"]):
        then = local(visit.form["next"])
        return visit.render("signin/link.html", current=current, name=bearer.user.name, link=token, next=then)
    return _let_in(visit, token, visit.form["next"])


@router.post(CONSOLE_SSO_PATH)
async def start_sso(visit: Anyone) -> Response:
    (desk, _), verifier = attempt(visit), secrets.token_urlsafe(48)
    started = await desk.start_sso_in_browser(signin.challenge_of(verifier))
    response = visit.leave(started.url, "single sign-on")
    cookies.write(response, visit.shell.config, "sso", f"{verifier} {visit.form['next']}", int(SIGN_ON_S))
    return response


@router.get(CONSOLE_SSO_PATH)
async def finish_sso(visit: Anyone, state: Text = "", code: Text = "") -> Response:
    """Only the browser that started it has the verifier, so a stranger's link logs nobody in."""
    desk, network = attempt(visit)
    if not code:
        raise Refused("The provider did not sign you in. Try again.")
    verifier, _, then = cookies.read(visit.request, "sso").partition(" ")
    signed_in = await desk.finish_sso(signin.FinishSso(state, code, verifier), network)
    response = _let_in(visit, signed_in.token, then)
    cookies.write(response, visit.shell.config, "sso", "")
    return response


@router.get("/register")
async def register_page(visit: Anyone) -> Response:
    return visit.render("signin/register.html", settings=visit.shell.config.signin)


@router.get("/reset")
async def reset_page(visit: Anyone) -> Response:
    return visit.render("signin/reset.html", settings=visit.shell.config.signin)


async def _mail_code(visit: Visit, purpose: Purpose) -> Response:
    """The answer is the same for every address."""
    desk, network = attempt(visit)
    email = visit.form.into(signin.AskCode).email
    await desk.mail_code(purpose, email, network)
    unless = ", if it has an account" if purpose is Purpose.RESET else ""
    return visit.redirect("/confirm", f"A mail is on its way to {email}{unless}.")


@router.post("/register")
async def register(visit: Anyone) -> Response:
    return await _mail_code(visit, Purpose.REGISTER)


@router.post("/reset")
async def reset_password(visit: Anyone) -> Response:
    return await _mail_code(visit, Purpose.RESET)


@router.get("/confirm")
async def confirm_page(visit: Anyone) -> Response:
    return visit.render("signin/confirm.html", least=signin.MIN_PASSWORD_CHARS)


@router.post("/confirm")
async def confirm(visit: Anyone) -> Response:
    desk, network = attempt(visit)
    code = visit.form["code"].rpartition("code=")[2].partition("&")[0]  # They may paste the whole link.
    given = visit.form.into(signin.Confirm, code=code, password=new_password(visit))
    signed_in = await desk.confirm(given, network)
    return _let_in(visit, signed_in.token, "/", f"You are logged in as {signed_in.email}.")


@router.post("/logout")
async def log_out(page: LoggedIn) -> Response:
    desk: Desk = page.request.app.state.desk
    await desk.log_out(cookies.read(page.request, "login"))
    response = page.redirect("/login", "You are logged out.")
    cookies.write(response, page.shell.config, "login", "")
    return response
