"""`node.toml`: what the owner offers, and at what price."""

from collections.abc import Callable, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from rvp_data.settings import check_settings, read_values, write_settings
from rvp_protocol.errors import BadInput
from rvp_protocol.job import Resources
from rvp_protocol.link import MAX_SLOTS, Hardware, Terms
from rvp_protocol.peers import Port
from rvp_protocol.prices import MAX_PRICE, Prices
from rvp_protocol.units import format_money, format_size, parse_money, parse_size

POLICY = "node.toml"

_COMMENTS = {
    "version": "The node reads this file when it starts.",
    "slots": "How many tasks may run at once, and what they may use together.",
    "system": "Let tasks use this machine's /usr, read-only, as their image. They can read all of it.",
    "price_per_cpu_hour": "In the region's currency, for what a task reserves.",
    "listen": "Where peers reach this node.",
}


class Policy(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    version: Literal[1] = 1
    slots: Annotated[int, Meta(ge=1, le=MAX_SLOTS)]
    cpus: Annotated[float, Meta(ge=0.01, le=100_000)]
    memory: str
    disk: str
    system: bool = False
    price_per_cpu_hour: str | float = "0.02"
    price_per_gib_hour: str | float = "0.003"
    listen: str = "0.0.0.0"
    port: Port

    def terms(self, refusal: str | None = None) -> Terms:
        resources = Resources(round(self.cpus * 1000), self._size("memory"), self._size("disk"))
        prices = Prices(self._price("price_per_cpu_hour"), self._price("price_per_gib_hour"))
        return Terms(self.slots, resources, prices, self.system, refusal)

    def _size(self, key: str) -> int:
        return _parsed(key, getattr(self, key), parse_size, 8 << 20, 1 << 50, format_size)

    def _price(self, key: str) -> int:
        value = getattr(self, key)
        text = value if isinstance(value, str) else f"{Decimal(repr(value)):f}"
        return _parsed(key, text, parse_money, 0, MAX_PRICE, format_money)


def _parsed(
    key: str, text: str, parse: Callable[[str], int], least: int, most: int, show: Callable[[int], str]
) -> int:
    try:
        value = parse(text)
    except BadInput as error:
        raise BadInput(f"`{key}`: {error}") from None
    if not least <= value <= most:
        raise BadInput(f"`{key}` must be between {show(least)} and {show(most)}.")
    return value


def proposal(hardware: Hardware, free_disk_bytes: int) -> dict[str, object]:
    """All the cores, and half of the memory and of the free disk."""

    def half(size_bytes: int) -> str:
        return f"{size_bytes >> 31}GiB" if size_bytes >> 31 else f"{max(size_bytes >> 21, 8)}MiB"

    return {"cpus": hardware.cpus, "memory": half(hardware.memory_bytes), "disk": half(free_disk_bytes)}


def check_policy(values: Mapping[str, object], where: str) -> Policy:
    policy = check_settings(values, Policy, where)
    try:
        policy.terms()
    except BadInput as error:
        raise BadInput(f"{where}: {error}") from None
    return policy


def load_policy(directory: Path) -> Policy:
    if not (directory / POLICY).exists():
        raise BadInput(f"No node has joined in {directory}. Run `rvp-node join INVITE`, or give its --dir.")
    return check_policy(read_values(directory / POLICY), str(directory / POLICY))


def save_policy(directory: Path, policy: Policy) -> None:
    write_settings(directory / POLICY, policy, _COMMENTS)
