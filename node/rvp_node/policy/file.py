"""Reading, writing and editing node.toml."""

import re
import tomllib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from rvp_data.home import write_private
from rvp_data.settings import check_settings, read_values, write_settings
from rvp_node.policy.keys import LISTS, PRICES, Policy, check_policy, split
from rvp_protocol.errors import BadInput

POLICY = "node.toml"

_COMMENTS = {
    "version": "A running node follows this file. `rvp-node config set KEY VALUE` edits it too.",
    "slots": "How many tasks may run at once, and what they may use together.",
    "gpus": '"all", "none", or a list of their numbers in nvidia-smi.',
    "price_per_cpu_hour": "The least that you take, in the region's currency, for what a task reserves.",
    "location": "What tenants are told of where this machine is.",
    "hours": 'When it works, such as ["mon-fri 18:00-08:00", "sat,sun"]. Empty is always.',
    "time_zone": 'Such as "Europe/Berlin". Empty is the machine\'s own.',
    "pause_at_keyboard": 'How long it must have been left alone, such as "5m", or "off".',
    "pause_above_cpus": 'Pause while your own programs use more than this, or "off".',
    "resume_after": "How long after the last reason to pause it goes on.",
    "hand_on_after": "After this long a paused task goes to another node, which frees its memory.",
    "tenants": "Whose work may run, by their projects' names.",
    "images": 'Names such as "pytorch/*", or digests.',
    "system": "Let tasks use this machine's /usr, read-only, as their image. They can read all of it.",
    "network": 'With "internet", tasks that ask for it reach the outside from your address, never your LAN.',
    "sandbox": '"bubblewrap" or "docker". This key, the Docker keys and the next three need a restart.',
    "listen": "Where peers reach this node. Behind a router it needs no open port.",
    "relay_rate": 'For carrying the connections of nodes behind routers, or "off".',
    "cache": "For tenants' data, beside `disk`. The least recently used goes first, never what is pinned.",
    "upload_rate": "For tenants' data, such as 2MiB/s or 20Mbit/s.",
    "allowed_addresses": 'Private networks that URL inputs may come from, such as "192.168.1.0/24".',
}


def _line_of(text: str, message: str) -> int | None:
    """Where the first key that an error names is set."""
    key = re.search(r"`\$\.(\w+)", message) or re.search(r"`([^`]+)", message)
    *above, name = key[1].split(".") if key else [""]
    table = re.search(r"\[mounts\.([^]]+)\]", message)
    lines = text.split("\n")
    start = 0
    if mount := table[1] if table else ".".join(above[1:]):
        heading = re.compile(rf"""\s*(\[\s*mounts\.["']?{re.escape(mount)}["']?\s*\]|mounts\s*=)""")
        start = next((at for at, line in enumerate(lines) if heading.match(line)), 0)
    setting = re.compile(rf"""\s*\[*["']?{re.escape(name)}["']?\s*[=.\]]""")
    found = (at + 1 for at, line in enumerate(lines) if at >= start and setting.match(line))
    return next(found, start + 1 if mount else None)


def policy_path(directory: Path) -> Path:
    if not (directory / POLICY).exists():
        raise BadInput(f"No node has joined in {directory}. Run `rvp-node join INVITE`, or give its --dir.")
    return directory / POLICY


def load_policy(directory: Path) -> Policy:
    values = read_values(path := policy_path(directory))
    try:
        return check_policy(values, str(path))
    except BadInput as error:
        rest, line = str(error).removeprefix(str(path)), None
        with suppress(OSError):  # An editor is saving it again.
            line = _line_of(path.read_text(encoding="utf-8-sig", errors="replace"), rest)
        raise BadInput(f"{path}, line {line}{rest}" if line else str(error)) from None


def save_policy(directory: Path, policy: Policy) -> None:
    write_settings(directory / POLICY, policy, _COMMENTS)


def values_of(policy: Policy) -> dict[str, object]:
    """Money is a decimal string, also where the file has a number."""
    values: dict[str, object] = msgspec.to_builtins(policy)
    return values | {key: policy.price_text(key) for key in PRICES}


def value_of(policy: Policy, key: str) -> object:
    """`key` may have dots, as in mounts.nas.path."""
    values = values_of(policy)
    value: object = values
    if (first := key.partition(".")[0]) not in values:
        check_settings({first: ""}, Policy, "rvp-node config")
    for name in key.split("."):
        if not (isinstance(value, dict) and name in value):
            raise BadInput(f"`{key}` is not set.")
        value = value[name]
    return value


def meanings(key: str, text: str) -> list[object]:
    """What a value from the command line may stand for, the likeliest first."""
    if re.search("[\ud800-\udfff]", key + text):
        raise BadInput("The key or the value is not valid Unicode. Write it in UTF-8.")
    literal: list[object] = []
    with suppress(ValueError, RecursionError):
        literal = list(tomllib.loads(f"value = {text}").values())[:1]
    if key in PRICES:
        return [*(each for each in literal if isinstance(each, str)), text]
    if key not in LISTS and not key.endswith(".projects") and not (key == "gpus" and text[:1].isdigit()):
        return [*literal, text]
    return [*(each for each in literal if isinstance(each, list)), split(key, text)]


def edit_policy(directory: Path, key: str, choices: Callable[[object], list[object]]) -> Policy:
    """Give the key the first of `choices(its value)` that is valid. Comments and all other lines stay."""
    import tomlkit

    read_values(path := policy_path(directory))
    document = tomlkit.parse(path.read_text(encoding="utf-8-sig"))
    *tables, name = key.split(".")
    table = document
    for each in tables:
        if not isinstance(table := table.setdefault(each, tomlkit.table()), dict):
            raise BadInput(f"`{key}` is not a key: `{each}` has no parts.")
    errors = []
    for value in choices(table.unwrap().get(name)):
        table[name] = value
        try:
            policy = check_policy(document.unwrap(), f"{path} is unchanged")
        except BadInput as error:
            errors.append(error)
        else:
            write_private(path, document.as_string().encode())
            return policy
    raise errors[-1]
