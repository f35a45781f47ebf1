"""How the trail's pages show a deed's details, which are stored as the text that `rvp trail` prints."""

import re
from typing import Literal, NamedTuple

from rvp_protocol.ids import short
from rvp_protocol.units import format_duration, format_size
from rvp_tracker.core.state import Tracker

_TITLES = {"owner": "provider", "term_us": "term", "who": "for", "millicpus": "CPUs", "gpus": "GPUs"}
_TITLES |= {"memory_bytes": "memory"}
_MONEY = "amount", "credit", "budget", "total"
_FLAGS = "admin", "disabled", "keeper", "lifted", "paid", "write_off"
_IDS = "job", "id", "ids", "key", "login"
_NUMBER = r"[0-9]+(\.[0-9]+)?(e\+[0-9]{2})?"


class Detail(NamedTuple):
    name: str
    value: str
    kind: Literal["text", "money", "node", "id"] = "text"


def _limit(name: str, value: str) -> Detail:
    if not re.fullmatch(_NUMBER, value):
        return Detail(name, "not set" if value == "None" else value)
    number = float(value) / (1000 if name == "millicpus" else 1)
    return Detail(name, format_size(number) if name == "memory_bytes" else f"{number:,.10g}")


def _shown(tracker: Tracker, name: str, value: str, details: dict[str, str]) -> list[Detail]:
    """By its name, never by its look alone: a user may call a job anything."""
    if name in _MONEY and (amount := re.fullmatch(r"(-?[0-9]+\.[0-9]+)( \S+)?", value)):
        return [Detail(name, amount[1], "money")]
    if name in _FLAGS:
        return [Detail(name, {"True": "yes", "False": "no"}.get(value, value))]
    if name == "scope" and "id" in details:
        return []
    if name == "id" and (scope := details.get("scope")):
        place = tracker.projects.get(value) or tracker.directory.teams.get(value)
        return [Detail(scope, place.name if place else value)]
    match name:
        case "node":
            return [Detail(name, value, "node")]
        case "nodes":
            return [Detail(name, ", ".join(map(short, value.split())))]
        case "term_us" if value.isdecimal():
            return [Detail(name, format_duration(int(value) / 1e6))]
        case "changes":
            return [_limit(*each.partition("=")[::2]) for each in value.split()]
        case "labels":
            return [Detail(name, re.sub(r"=None(?!\S)", " (removed)", value))]
        case "taints":
            return [Detail(name, re.sub(r"=True(?!\S)", "", re.sub(r"=False(?!\S)", " (removed)", value)))]
    return [Detail(name, value, "id" if name in _IDS else "text")]


def readable(tracker: Tracker, details: dict[str, str]) -> list[Detail]:
    shown = (each for name, value in details.items() for each in _shown(tracker, name, value, details))
    return [each._replace(name=_TITLES.get(each.name) or _spaced(each.name)) for each in shown]


def _spaced(name: str) -> str:
    return name if name.startswith("stage ") else name.replace("_", " ")
