"""The fields of what one version writes and another reads: rows, messages, settings and users' files.

A field is named by the way to it, so a class may be renamed unless its name is stored, as a message's is.
"""

import pkgutil
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from enum import Enum
from importlib import import_module
from typing import Any, get_args, get_type_hints

import msgspec
from msgspec import inspect

import rvp_protocol
from rvp_node import store as node_store
from rvp_node.policy import Policy
from rvp_protocol.jobfile.keys import _READERS
from rvp_protocol.signing import Signed
from rvp_protocol.wire import Message
from rvp_sim import policy
from rvp_sim.scenarios.keys import Scenario
from rvp_sim.scenarios.policy_files import FUNCTIONS
from rvp_tracker.config import Config
from rvp_tracker.store import schema as tracker_schema


def _messages(base: type) -> Iterator[type]:
    for each in base.__subclasses__():
        if each.__module__.startswith("rvp_protocol."):
            yield from (each, *_messages(each))


class _Reader:
    def __init__(self) -> None:
        for module in pkgutil.walk_packages(rvp_protocol.__path__, "rvp_protocol."):
            import_module(module.name)
        self.named: list[type] = list(_messages(Message))
        """Messages and signed bodies. It grows as the fields are read."""

    def facts(self, path: str, kind: Any, within: tuple[type, ...] = ()) -> Iterator[str]:
        match kind:
            case inspect.Metadata():
                yield from self.facts(path, kind.type, within)
            case inspect.UnionType():
                for each in kind.types:
                    yield from self.facts(path, each, within)
            case inspect.StructType() if getattr(kind.cls, "__origin__", None) is Signed:
                [body] = get_args(kind.cls)
                self.named += [body] * (body not in self.named)
                yield f"{path}: is a signed {body.__name__}"
            case inspect.StructType() if kind.cls in within:
                yield f"{path}: is like what holds it"
            case inspect.StructType() if kind.cls in self.named and (within or "[" in path):
                yield f"{path}: is a {kind.cls.__name__}"
            case inspect.StructType():
                yield from self._fields(f"{path}<{kind.tag}>" if kind.tag and within else path, kind, within)
            case inspect.CollectionType():
                yield from self.facts(f"{path}[]", kind.item_type, within)
            case inspect.TupleType():
                for index, each in enumerate(kind.item_types):
                    yield from self.facts(f"{path}[{index}]", each, within)
            case inspect.DictType():
                yield from self.facts(f"{path}{{}}", kind.value_type, within)
            case inspect.EnumType():
                yield from (f"{path}: is {each.value!r}" for each in kind.cls)
            case inspect.LiteralType():
                yield from (f"{path}: is {each!r}" for each in kind.values)
            case _:
                name = kind.cls.__name__ if hasattr(kind, "cls") else type(kind).__name__.removesuffix("Type")
                yield f"{path}: is {name.lower()}"

    def _fields(self, path: str, kind: Any, within: tuple[type, ...]) -> Iterator[str]:
        yield f"{path}: is {'an array' if kind.array_like else 'a map'}"
        for index, field in enumerate(kind.fields):
            name = f"{index}={field.encode_name}" if kind.array_like else field.encode_name
            yield from self.facts(f"{path}.{name}", field.type, (*within, kind.cls))
            if field.required:
                yield f"{path}: needs {name}"
            elif kind.cls.__struct_config__.omit_defaults and isinstance(
                field.default, str | float | int | Enum
            ):
                yield f"{path}.{name}: is {msgspec.to_builtins(field.default)!r} when it is left out"


def _scenario_keys(path: str, section: Any) -> Iterator[str]:
    """A field with metadata is a key, and its type is a section's if it has such fields in turn."""
    hints = get_type_hints(section)
    for key in fields(section):
        if key.metadata or (section, key.name) == (Scenario, "regions"):
            yield f"{path}: takes {key.name}"
            for kind in filter(is_dataclass, (hints[key.name], *get_args(hints[key.name]))):
                yield from _scenario_keys(f"{path}.{key.name}", kind)


def _policy_names() -> Iterator[str]:
    yield from (f"policy file: may define {name}" for name in FUNCTIONS)
    for name in policy.__all__:
        yield from (f"rvp_sim.policy.{name}: has {each.name}" for each in fields(getattr(policy, name)))


def facts() -> Iterator[str]:
    yield from (f"job file: takes {key}" for key in _READERS)
    yield from _scenario_keys("scenario", Scenario)
    yield from _policy_names()
    reader = _Reader()
    for file, settings in ("tracker.toml", Config), ("node.toml", Policy):
        yield from reader.facts(file, inspect.type_info(settings))
    for file, schema in ("tracker.db", tracker_schema.SCHEMA), ("node.db", node_store.SCHEMA):
        for record, table in schema.tables.items():
            yield from reader.facts(f"{file} {table.name}", inspect.type_info(record))
    for each in reader.named:
        yield from reader.facts(f"message {each.__name__}", inspect.type_info(each))
