"""Reads a scenario from a file or by its built-in name, with the changes that the command line asks for."""

from collections.abc import Callable, Mapping
from functools import partial
from importlib.resources import files

from rvp_protocol.errors import BadInput
from rvp_protocol.jobfile.document import read_yaml
from rvp_protocol.jobfile.values import MAX_NESTING, Value, place, quoted
from rvp_sim.scenarios.checks import check
from rvp_sim.scenarios.keys import VERSION, Scenario
from rvp_sim.scenarios.overlays import read_scenario
from rvp_sim.scenarios.sources import read_text

MAX_FILE_BYTES = 64 << 10

_SUFFIX = ".yaml"


def built_in() -> list[str]:
    names = (each.name for each in files(__package__).iterdir())
    return sorted(name.removesuffix(_SUFFIX) for name in names if name.endswith(_SUFFIX))


def source_of(name: str) -> str:
    """A built-in name wins. `./mixed` is a file."""
    if name in built_in():
        return (files(__package__) / (name + _SUFFIX)).read_text(encoding="utf-8")
    return read_text(name, "scenario", MAX_FILE_BYTES, f"Built in: {', '.join(built_in())}.")


def _parse(text: str, place_of: Callable[[int], str]) -> Value:
    return read_yaml(text, place_of, "scenario", "Use fewer aliases.") or Value("", place_of(1))


def _changed(value: Value, path: list[str], new: Value) -> Value:
    if not path:
        return new
    keys = value.data if isinstance(value.data, dict) else {}
    if isinstance(value.data, list):  # As in `regions: [eu, us]`, whose other names must stay.
        keys = {each.data: Value("", each.place) for each in value.data if isinstance(each.data, str)}
    inner = _changed(keys.get(path[0], Value("", new.place)), path[1:], new)
    return Value(keys | {path[0]: inner}, value.place)


def load(name: str, changes: Mapping[str, str] | None = None) -> Scenario:
    """`changes` maps keys such as `jobs.tiny.tasks` to YAML."""
    document = _parse(source_of(name), partial(place, name))
    version = document.data.get("version") if isinstance(document.data, dict) else None
    if version is None:
        raise BadInput(
            f"{place(name, 1)}: A scenario has the line 'version: {VERSION}'. See `rvp-sim show mixed`."
        )
    if version.text("version").strip() != str(VERSION):
        found = quoted(version.text("version"))
        raise version.error(f"The scenario has version {found}, and this program reads version {VERSION}.")
    for key, text in (changes or {}).items():
        new = _parse(text, lambda _: "On the command line")
        document = _changed(document, key.split(".")[:MAX_NESTING], new)
    scenario = read_scenario(document)
    check(scenario, document)
    return scenario
