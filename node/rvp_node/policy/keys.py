"""The keys of node.toml: their types, their limits, and what they mean."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal
from zoneinfo import ZoneInfo

from msgspec import Meta, Struct

from rvp_data.settings import check_settings, refuse_newer
from rvp_node.core.courtesy import Manners
from rvp_node.policy.gateway import GATEWAY_DISK, GATEWAY_KEYS, Site, read_site
from rvp_protocol.errors import BadInput
from rvp_protocol.fields import NAME_PATTERN, Name
from rvp_protocol.gpus import MAX_GPUS, Gpu
from rvp_protocol.hours import Hours, spans_of
from rvp_protocol.job import Resources
from rvp_protocol.peers import Port
from rvp_protocol.prices import MAX_PRICE, Prices
from rvp_protocol.terms import ANY, MAX_MOUNTS, MAX_NAMES, MAX_SLOTS, Line, Names, Rules, Terms
from rvp_protocol.units import (
    format_duration,
    format_money,
    format_rate,
    format_size,
    parse_duration,
    parse_money,
    parse_rate,
    parse_size,
)

if TYPE_CHECKING:
    from rvp_sandbox import DockerOptions

PRICES = ("price_per_cpu_hour", "price_per_gib_hour", "price_per_gpu_hour")
LISTS = ("hours", "tenants", "banned_tenants", "images", "banned_images", "allowed_addresses")
"""Each may also be one text, with commas."""
READ_AT_START = ("sandbox", "docker_host", "docker_runtime", "listen", "port", "relay_rate", *GATEWAY_KEYS)

UNLIMITED = "unlimited"
OFF = "off"
MIN_BYTES_PER_S = 64 << 10
MAX_BYTES_PER_S = 1 << 40
RELAY_RATE = "1MiB/s"
KEEPER_RELAY_RATE = "100MiB/s"


class Mount(Struct, frozen=True, forbid_unknown_fields=True):
    path: str
    projects: Annotated[tuple[Line, ...], Meta(min_length=1, max_length=MAX_NAMES)]


class Policy(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    version: Literal[1] = 1
    slots: Annotated[int, Meta(ge=1, le=MAX_SLOTS)]
    cpus: Annotated[float, Meta(ge=0.01, le=100_000)]
    memory: str
    disk: str
    gpus: Literal["all", "none"] | tuple[Annotated[int, Meta(ge=0, lt=MAX_GPUS)], ...] = "all"
    price_per_cpu_hour: str | float = "0.02"
    price_per_gib_hour: str | float = "0.003"
    price_per_gpu_hour: str | float = "0.30"
    location: Annotated[str, Meta(max_length=100, pattern=r"\A[^\x00-\x1f\x7f-\x9f]*\Z")] = ""
    hours: Names = ()
    time_zone: Line = ""
    pause_at_keyboard: str = OFF
    pause_above_cpus: str | float = OFF
    pause_above_gpu_percent: str | float = OFF
    pause_above_celsius: str | float = OFF
    pause_on_battery: bool = False
    resume_after: str = "30s"
    hand_on_after: str = "2m"
    tenants: Names = ANY
    banned_tenants: Names = ()
    images: Names = ANY
    banned_images: Names = ()
    system: bool = False
    network: Literal["none", "internet"] = "none"
    sandbox: Literal["bubblewrap", "docker"] = "bubblewrap"
    docker_host: Line | None = None
    docker_runtime: Line | None = None
    listen: str = "0.0.0.0"
    port: Port
    relay_rate: str = RELAY_RATE
    gateway_url: Line | None = None
    gateway_port: Port | None = None
    gateway_certificate: Line | None = None
    gateway_key: Line | None = None
    gateway_disk: str | None = None
    cache: str | None = None
    upload_rate: str = UNLIMITED
    download_rate: str = UNLIMITED
    allowed_addresses: Annotated[tuple[str, ...], Meta(max_length=256)] = ()
    mounts: Annotated[dict[Name, Mount], Meta(max_length=MAX_MOUNTS)] | None = None

    def terms(self, found: Sequence[Gpu] = ()) -> Terms:
        """As far as the owner's word goes. The machine may keep less."""
        gpus = tuple(
            gpu for gpu in found if self.gpus == "all" or (self.gpus != "none" and gpu.index in self.gpus)
        )
        internet = self.network == "internet"
        return Terms(
            self.slots,
            Resources(round(self.cpus * 1000), self._size("memory"), self._size("disk"), len(gpus)),
            Prices(*map(self._price, PRICES)),
            self.system,
            relays=bool(self.relay_bytes_per_s),
            mounts={name: mount.projects for name, mount in (self.mounts or {}).items()},
            gpus=gpus,
            rules=Rules(self.tenants, self.banned_tenants, self.images, self.banned_images, internet),
            location=self.location,
        )

    @property
    def docker(self) -> "DockerOptions | None":
        from rvp_sandbox import DockerOptions

        return DockerOptions(self.docker_host, self.docker_runtime) if self.sandbox == "docker" else None

    @property
    def gateway(self) -> Site | None:
        return read_site(self.gateway_url, self.gateway_port, self.gateway_certificate, self.gateway_key)

    @property
    def gateway_disk_bytes(self) -> int:
        return self._size("gateway_disk") if self.gateway_disk else parse_size(GATEWAY_DISK)

    @property
    def manners(self) -> Manners:
        return Manners(
            idle_s=None if self._is_off("pause_at_keyboard") else self._duration("pause_at_keyboard", 1),
            cpus=self._threshold("pause_above_cpus", 0.05, 100_000),
            gpu_percent=self._threshold("pause_above_gpu_percent", 1, 99),
            on_battery=self.pause_on_battery,
            hottest_c=self._threshold("pause_above_celsius", 30, 120),
            resume_after_s=self._duration("resume_after", 0),
            hand_on_after_s=self._duration("hand_on_after", 0),
        )

    @property
    def open_hours(self) -> Hours:
        try:
            zone = ZoneInfo(self.time_zone) if self.time_zone else None
        except (KeyError, ValueError, OSError):
            raise BadInput(
                f'`time_zone`: {self.time_zone!r} is unknown. Write it like "Europe/Berlin".'
            ) from None
        try:
            return Hours(spans_of(self.hours), zone)
        except BadInput as error:
            raise BadInput(f"`hours`: {error}") from None

    @property
    def cache_bytes(self) -> int:
        return self._size("disk") // 2 if self.cache is None else self._size("cache")

    @property
    def line_bytes_per_s(self) -> tuple[int | None, int | None]:
        """Up and down."""
        return self._rate("upload_rate", UNLIMITED), self._rate("download_rate", UNLIMITED)

    @property
    def relay_bytes_per_s(self) -> int:
        return self._rate("relay_rate", OFF) or 0

    @property
    def allowed_networks(self) -> list[IPv4Network | IPv6Network]:
        try:
            return [ip_network(each.strip(), strict=False) for each in self.allowed_addresses]
        except ValueError as error:
            raise BadInput(f'`allowed_addresses`: {error}. Write each like "192.168.1.0/24".') from None

    @property
    def mount_paths(self) -> dict[str, Path]:
        paths = {name: Path(mount.path) for name, mount in (self.mounts or {}).items()}
        for name, path in paths.items():
            if not path.is_absolute() or "\0" in str(path):
                raise BadInput(f"`mounts.{name}.path` must be a whole path, such as /mnt/nas.")
            if self.system and Path(os.path.realpath(path)).is_relative_to("/usr"):
                raise BadInput(f"`mounts.{name}.path` is under /usr, which every task can read. Move it.")
        return paths

    def _is_off(self, key: str) -> bool:
        return str(getattr(self, key)).strip().lower() == OFF

    def _duration(self, key: str, least_s: int) -> int:
        def whole_s(text: str) -> int:
            return round(min(parse_duration(text), 1e9))

        return _parsed(key, getattr(self, key), whole_s, least_s, 86400, format_duration)

    def _threshold(self, key: str, least: float, most: float) -> float | None:
        if self._is_off(key):
            return None
        text = str(getattr(self, key)).strip()
        if not (re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", text) and least <= float(text) <= most):
            raise BadInput(f'`{key}` must be a number from {least:g} to {most:g}, or "{OFF}".')
        return float(text)

    def _rate(self, key: str, word: str) -> int | None:
        if (text := getattr(self, key)).strip().lower() == word:
            return None
        return _parsed(key, text, parse_rate, MIN_BYTES_PER_S, MAX_BYTES_PER_S, format_rate)

    def _size(self, key: str) -> int:
        return _parsed(key, getattr(self, key), parse_size, 8 << 20, 1 << 50, format_size)

    def price_text(self, key: str) -> str:
        value = getattr(self, key)
        return value if isinstance(value, str) else f"{Decimal(repr(value)):f}"

    def _price(self, key: str) -> int:
        return _parsed(key, self.price_text(key), parse_money, 0, MAX_PRICE, format_money)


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


def _check_mounts(mounts: object, where: str) -> None:
    """One by one, so that an error can name the mount."""
    for name, table in mounts.items() if isinstance(mounts, dict) else ():
        if not re.fullmatch(NAME_PATTERN, name):
            raise BadInput(
                f"{where}: {name!r:.80} can't name a mount. Use letters, digits, '_', '-' and '.'."
            )
        if not isinstance(table, dict):
            raise BadInput(f"{where}: `mounts.{name}` needs a table, with `path` and `projects`.")
        if misplaced := table.keys() & Policy.__struct_fields__:
            raise BadInput(f"{where}: `{min(misplaced)}` is under [mounts.{name}]. Move it above all mounts.")
        check_settings(table, Mount, f"{where}, [mounts.{name}]")


def split(key: str, text: str) -> list[str]:
    return list(filter(None, (word.strip() for word in text.split(";" if key == "hours" else ","))))


def check_policy(values: Mapping[str, object], where: str) -> Policy:
    refuse_newer(values, Policy, where)
    _check_mounts(values.get("mounts"), where)
    lists = {key: split(key, text) for key, text in values.items() if key in LISTS and isinstance(text, str)}
    policy = check_settings({**values, **lists}, Policy, where)
    try:
        _ = policy.terms(), policy.cache_bytes, policy.line_bytes_per_s
        _ = policy.gateway, policy.gateway_disk_bytes
        _ = policy.allowed_networks, policy.mount_paths, policy.manners, policy.open_hours
        if policy.docker_runtime and policy.sandbox != "docker":
            raise BadInput('`docker_runtime` has no effect without sandbox = "docker".')
    except BadInput as error:
        raise BadInput(f"{where}: {error}") from None
    return policy
