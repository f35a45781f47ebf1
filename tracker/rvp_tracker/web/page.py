"""One request to the console, as its route and its templates see it."""

import secrets
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any
from urllib.parse import parse_qsl, urlencode

from fastapi import Query, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from rvp_protocol.access import is_protected
from rvp_protocol.errors import Refused
from rvp_protocol.ids import Id
from rvp_protocol.rights import Right
from rvp_tracker.core.directory.rights import Bearer
from rvp_tracker.core.directory.state import Project
from rvp_tracker.services.gateways import gateways
from rvp_tracker.shell import Shell
from rvp_tracker.web import assets, cookies, navigation
from rvp_tracker.web.details import readable
from rvp_tracker.web.filters import FILTERS
from rvp_tracker.web.forms import Form
from rvp_tracker.web.guards import csrf_token

LIVE_HEADER = "RVP-Live"
ROWS = 50
"""Of a listing, on one page."""
FLASH_S = 60
MAX_FLASH_CHARS = 300
KEEP_PROJECT_S = 365 * 86400
PROJECTS_IN_MENU = 12

Cursor = Annotated[str, Query(max_length=2000)]
Before = Annotated[int | None, Query(ge=0, lt=1 << 62)]
"""The cursor of a listing that goes from the newest number down."""

templates = Environment(
    loader=PackageLoader("rvp_tracker.web"),
    extensions=[assets.Addressing],
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.filters.update(FILTERS)
templates.globals.update(navigation=navigation, readable=readable)


@dataclass(slots=True)
class Refusal:
    """A form that was refused. Its page is shown again, with the cause and all that was typed."""

    form: Form
    cause: str
    is_shown: bool = False

    def show(self) -> str:
        self.is_shown = True
        return self.cause


def local(path: str, otherwise: str = "/") -> str:
    """A path of this site. Browsers read `//host` and `/\\host` as other sites."""
    is_local = path[:1] == "/" and path[1:2] not in ("/", "\\") and path.isascii() and path.isprintable()
    return path if is_local else otherwise


class Visit:
    """By anyone."""

    is_logged_in = False

    def __init__(self, request: Request, form: Form) -> None:
        self.request, self.form = request, form
        self.shell: Shell = request.app.state.shell
        self.path: str = request.scope["path"]
        self.is_live = LIVE_HEADER in request.headers
        """A refresh of the `data-live` parts, which needs none of the rest."""
        self.refusal: Refusal | None = request.scope.get("refusal")
        self.refused: Refusal | None = None
        """The refusal, while the form that it is about is being written."""
        self._guest = cookies.read(request, "guest") or secrets.token_urlsafe(24)

    @cached_property
    def csrf(self) -> str:
        return csrf_token(self._guest)

    @cached_property
    def gateways(self) -> list[str]:
        return gateways(self.shell)

    @cached_property
    def flash(self) -> str:
        return "" if self.is_live else cookies.read(self.request, "flash")[:MAX_FLASH_CHARS]

    @cached_property
    def here(self) -> str:
        """The page's own path and query. For a POST, those of its form's page."""
        if self.request.method == "POST":
            return local(self.form["_page"])
        query = self.request.scope["query_string"].decode("latin-1")
        return local(self.request.scope["raw_path"].decode("latin-1") + (f"?{query}" if query else ""))

    def url(self, **changes: object) -> str:
        """`here`, with some of its query changed. None takes a name out."""
        path, _, query = self.here.partition("?")
        kept = {
            name: value for name, value in (dict(parse_qsl(query)) | changes).items() if value is not None
        }
        return f"{path}?{urlencode(kept)}" if kept else path

    def enter_form(self, name: str | None) -> None:
        self.refused = self.refusal if self.refusal and self.refusal.form["_form"] == name else None

    def typed(self, name: str, otherwise: object = "") -> object:
        return self.refused.form.exactly(name) if self.refused else "" if otherwise is None else otherwise

    def render(self, template: str, /, status: int = 200, **values: Any) -> Response:
        """A template has `page`, and `ui`: the macros of `ui.html`."""
        ui = templates.get_template("ui.html").make_module({"page": self})
        response = HTMLResponse(templates.get_template(template).render(values, page=self, ui=ui), status)
        if self.flash:
            cookies.write(response, self.shell.config, "flash", "")
        self._remember(response)
        return response

    def redirect(self, path: str | None = None, flash: str = "") -> Response:
        """After a POST. By default, back to the form's page."""
        response = RedirectResponse(local(path or self.here), 303)
        if flash:
            cookies.write(response, self.shell.config, "flash", flash[:MAX_FLASH_CHARS], FLASH_S)
        self._remember(response)
        return response

    def leave(self, url: str, name: str) -> Response:
        """To another site. The content policy lets no form be redirected there, so a page sends them on."""
        if not is_protected(url):
            raise Refused(f"The address of {name} is not https. Tell the region's admin.")
        return self.render("leaving.html", url=url, name=name)

    def _remember(self, response: Response) -> None:
        if self._guest != cookies.read(self.request, "guest"):
            cookies.write(response, self.shell.config, "guest", self._guest)


class Page(Visit):
    """By someone who is logged in, for one project."""

    is_logged_in = True

    def __init__(self, request: Request, form: Form, bearer: Bearer, place: Project) -> None:
        super().__init__(request, form)
        self.bearer, self.place = bearer, place
        self.project: Id = place.id
        self.rights = bearer.rights(place)

    @cached_property
    def csrf(self) -> str:
        return csrf_token(cookies.read(self.request, "login"))

    def may(self, right: str) -> bool:
        """For showing a button. The button's route has its own rule."""
        return Right(right) in self.rights

    def projects(self) -> list[Project]:
        """For the header's menu."""
        mine = (each for each in self.bearer.directory.projects.values() if self.bearer.is_member(each))
        return sorted(mine, key=lambda each: each.name)[:PROJECTS_IN_MENU]

    def _remember(self, response: Response) -> None:
        """Links name no project, so they must lead on in the one that is on the screen."""
        if not self.is_live and self.project != cookies.read(self.request, "project"):
            cookies.write(response, self.shell.config, "project", self.project, KEEP_PROJECT_S)
