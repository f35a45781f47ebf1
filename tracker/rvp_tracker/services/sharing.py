"""Reading what the admin writes about shares, reservations and nodes, and what is stored of them."""

import re
import time
from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from pathlib import Path

from msgspec import Struct

from rvp_protocol.effects import Seconds
from rvp_protocol.errors import BadInput
from rvp_protocol.ids import PeerId
from rvp_protocol.rights import Level
from rvp_protocol.units import format_time, parse_duration, parse_size
from rvp_tracker.core.directory.state import Organisation, Project, Team
from rvp_tracker.core.sharing.events import Who
from rvp_tracker.core.sharing.state import Reservation
from rvp_tracker.services.applying import snapshot

NONE = "none"
WEIGHTS = 0.001, 1_000_000
MOST = 1 << 60
LONGEST_WINDOW_S = 366 * 86400
FURTHEST_S = 10 * LONGEST_WINDOW_S
MAX_REASON_CHARS = 200

_NAME = r"[\w@+][\w@+. /-]{0,99}"


class ReservationRow(Struct):
    name: str
    holder: str | None
    starts: str
    ends: str
    nodes: tuple[PeerId, ...]


def who(organisation: str | None, team: str | None, project: str | None) -> Who | None:
    given = {Level.ORGANISATION: organisation, Level.TEAM: team, Level.PROJECT: project}
    named = [(level, name) for level, name in given.items() if name is not None]
    if len(named) > 1:
        raise BadInput("Give only one of --org, --team and --project.")
    return named[0] if named else None


def _number(flag: str, text: str, decimals: int) -> Decimal:
    if not re.fullmatch(r"[0-9]{1,12}" + (rf"(\.[0-9]{{1,{decimals}}})?" if decimals else ""), text.strip()):
        what = f"a number with up to {decimals} decimals" if decimals else "a whole number"
        raise BadInput(f"'{text}' can't be the {flag}. Give {what}, or `{NONE}`.")
    return Decimal(text)


def _weight(text: str) -> float:
    if not WEIGHTS[0] <= (weight := float(_number("weight", text, 3))) <= WEIGHTS[1]:
        raise BadInput(
            f"A weight must be between {WEIGHTS[0]} and {WEIGHTS[1]:,}. To stop all work, allow 0 tasks."
        )
    return weight


def quota_changes(**given: str | None) -> dict[str, float | None]:
    readers: dict[str, tuple[str, Callable[[str], float]]] = {
        "weight": ("weight", _weight),
        "cpus": ("millicpus", lambda text: int(1000 * _number("cpus", text, 3))),
        "memory": ("memory_bytes", lambda text: min(parse_size(text), MOST)),
        "gpus": ("gpus", lambda text: int(_number("gpus", text, 0))),
        "tasks": ("tasks", lambda text: int(_number("tasks", text, 0))),
    }
    return {
        readers[flag][0]: None if text.strip().lower() == NONE else readers[flag][1](text)
        for flag, text in given.items()
        if text is not None
    }


def checked_name(text: str, what: str) -> str:
    if not re.fullmatch(_NAME, text):
        raise BadInput(f"'{text}' can't be {what}. Use up to 100 letters, digits, spaces and . - _ / @ +")
    return text


def checked_reason(text: str) -> str:
    if len(text) > MAX_REASON_CHARS or not text.isprintable():
        raise BadInput(f"A reason is one line of at most {MAX_REASON_CHARS} characters.")
    return text


def labels(texts: list[str]) -> dict[str, str]:
    pairs = [text.partition("=") for text in texts]
    if wrong := [key for key, sign, _ in pairs if not sign]:
        raise BadInput(f"The label '{wrong[0]}' has no value. Write it like room=101.")
    return {
        checked_name(key, "a label's name"): checked_name(value, "a label's value") for key, _, value in pairs
    }


def checked_taint(text: str) -> str:
    if not re.fullmatch(rf"{_NAME}(={_NAME})?", text) or len(text) > 100:
        raise BadInput(f"'{text}' can't be a taint. Write a word or a pair, such as gpu or team=ml.")
    return text


def start_of(text: str) -> Seconds | None:
    """None is now."""
    if (plain := text.strip()) == "now":
        return None
    try:
        at = (
            time.time() + parse_duration(plain[1:])
            if plain[:1] == "+"
            else datetime.fromisoformat(plain).timestamp()
        )
    except (ValueError, OverflowError):
        raise BadInput(f"'{text}' is not a time. Write one such as 2030-05-01T09:00Z, +2h or now.") from None
    if abs(at - time.time()) > FURTHEST_S:
        raise BadInput(f"'{text}' is more than ten years away.")
    return at


def length_of(text: str) -> Seconds:
    if not 1 <= (length_s := parse_duration(text)) <= LONGEST_WINDOW_S:
        raise BadInput("A reservation must last between 1s and 366d.")
    return length_s


def reservations(directory: Path) -> list[ReservationRow]:
    kinds: dict[str, type[Organisation | Team | Project]] = {
        each.level: each for each in (Organisation, Team, Project)
    }
    rows = []
    with snapshot(directory) as store:
        for each in sorted(store.select(Reservation), key=lambda each: (each.starts_at, each.id)):
            level, _, id = (each.holder or "").partition("/")
            place = store.get(kinds[level], id) if id else None
            holder = f"{level} {place.name}" if place else None
            if each.ends_at > time.time():
                rows.append(
                    ReservationRow(
                        each.id, holder, format_time(each.starts_at), format_time(each.ends_at), each.nodes
                    )
                )
    return rows
