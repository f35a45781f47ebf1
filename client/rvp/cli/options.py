"""The arguments that most commands share."""

import shlex
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from rvp.connection import Connection

JobArgument = Annotated[
    str, typer.Argument(metavar="JOB", help="An id, a unique prefix of one, or `last`.", show_default=False)
]
ProfileOption = Annotated[
    str | None, typer.Option("--profile", metavar="NAME", help="Use this stored login, not the current one.")
]
TrackerOption = Annotated[
    str | None, typer.Option("--tracker", metavar="URL", help="Use this tracker: a URL or a login string.")
]
CursorOption = Annotated[
    str | None, typer.Option("--cursor", metavar="NEXT", help="Go on from the `next` of an earlier page.")
]


@contextmanager
def connected(tracker: str | None, profile: str | None) -> Iterator["Connection"]:
    from rvp.connection import Connection
    from rvp.profiles import find_login

    with closing(Connection(find_login(tracker, None, profile))) as connection:
        yield connection


def repeated(tracker: str | None, profile: str | None) -> str:
    """The options that a suggested command needs in order to reach the same network. No token is shown."""
    if tracker:
        return f" --tracker {shlex.quote(tracker.partition('#')[0])}"
    return f" --profile {shlex.quote(profile)}" if profile else ""
