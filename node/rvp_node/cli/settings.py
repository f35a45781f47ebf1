"""Changing node.toml by command: `config` and `ban`."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from rvp_cli.output import JsonFlag, print_json, print_table, printable, say
from rvp_net import control
from rvp_node.cli.options import DEFAULT_DIR, Dir
from rvp_node.policy import load_policy
from rvp_node.policy.file import edit_policy, meanings, value_of, values_of
from rvp_node.policy.keys import split
from rvp_node.status import Reload, Status
from rvp_protocol.errors import BadInput

config = typer.Typer(help="Read or change node.toml. A running node follows at once.", no_args_is_help=True)


def _shown(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _edit(directory: Path, key: str, choices: Callable[[object], list[object]]) -> None:
    say(f"{key} is now {_shown(value_of(edit_policy(directory, key, choices), key))}")
    with suppress(control.NotRunning):
        for problem in control.ask(directory, Reload(), Status).problems:
            say(problem)


@config.command()
def get(
    key: Annotated[str | None, typer.Argument(help="Without one, all of them.")] = None,
    directory: Dir = DEFAULT_DIR,
    json: JsonFlag = False,
) -> None:
    """Print a key's value."""
    policy = load_policy(directory)
    value = values_of(policy) if key is None else value_of(policy, key)
    if json:
        print_json(value)
    elif isinstance(value, dict):
        print_table((), [(name, _shown(each)) for name, each in value.items() if each is not None])
    else:
        print(printable(_shown(value)))


@config.command("set", context_settings={"ignore_unknown_options": True})
def set_key(
    key: str,
    value: Annotated[str, typer.Argument(help="Put commas in a list, but semicolons between `hours`.")],
    directory: Dir = DEFAULT_DIR,
) -> None:
    """Change a key. A wrong value changes nothing."""
    _edit(directory, key, lambda old: meanings(key, value))


def ban(
    tenant: Annotated[str | None, typer.Option(help="As `rvp-node history` shows it.")] = None,
    image: Annotated[str | None, typer.Option(help="A name, with * if you like, or a digest.")] = None,
    lift: Annotated[bool, typer.Option("--lift", help="End the ban.")] = False,
    directory: Dir = DEFAULT_DIR,
) -> None:
    """Stop a tenant's work here, or work in an image, and take no more of it."""
    if not (name := tenant or image) or (tenant and image):
        raise BadInput("Give either --tenant or --image.")

    key = "banned_tenants" if tenant else "banned_images"

    def changed(old: object) -> list[object]:
        names = old if isinstance(old, list) else split(key, str(old or ""))
        if lift and name not in names:
            raise BadInput(f"{name} is not banned here.")
        return [[each for each in names if each != name] + ([] if lift else [name])]

    _edit(directory, key, changed)
