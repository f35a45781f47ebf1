"""What all of the provider's commands share."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from platformdirs import user_data_path

from rvp_net import control
from rvp_node import program
from rvp_node.folder import has_joined
from rvp_node.status import AskStatus, Request, Status
from rvp_protocol.errors import BadInput, RvpError, Unreachable

DEFAULT_DIR = user_data_path("rvp-node")
Dir = Annotated[Path, typer.Option("--dir", help="The node's folder.")]


def ask(directory: Path, request: Request) -> Status:
    if not has_joined(directory):
        raise BadInput(f"No node has joined in {directory}. Run `rvp-node join INVITE`, or give its --dir.")
    try:
        return control.ask(directory, request, Status)
    except control.NotRunning:
        raise Unreachable(f"No node is running in {directory}. Start it with `rvp-node run`.") from None


def running_status(directory: Path) -> Status | None:
    try:
        return control.ask(directory, AskStatus(), Status)
    except control.NotRunning:
        return None


def confirm(question: str, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise BadInput("There is no terminal to ask for your consent on. Add --yes to give it.")
    if not typer.confirm(question, err=True):
        raise RvpError("Nothing was changed.")


def get_own_cgroup() -> None:
    """It may start the whole command again, so call it before anything is read, asked or changed."""
    from rvp_sandbox import restart_if_undelegated

    restart_if_undelegated([*program.command(), *sys.argv[1:]])
