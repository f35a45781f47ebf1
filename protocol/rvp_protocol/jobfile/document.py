"""Reads YAML into values, for job files and the simulator's scenarios.

It builds them from the parser's events. That keeps scalars as written, and stops at the first sign of
nesting or aliases that would grow without bound.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from rvp_protocol.errors import BadInput
from rvp_protocol.jobfile.values import MAX_NESTING, Value, decode, place, quoted
from rvp_protocol.units import format_size

MAX_JOB_FILE_BYTES = 256 << 10
MAX_EXPANDED_CHARS = 1 << 20
"""With every alias written out, and each value counted as some characters more than its text."""

_CHARS_PER_VALUE = 32  # The parser's time goes by values, not by their length.
_MERGE_KEY = "<<"
_STRING_TAG = "tag:yaml.org,2002:str"
_NO_BREAK_SPACE = re.compile(r"(?m)(^[ -]*|:)\xa0")
"""Where YAML needs a plain one. Text that was copied from a web page has them."""


def read_document(data: bytes, filename: str) -> Value:
    if len(data) > MAX_JOB_FILE_BYTES:
        raise BadInput(
            f"{filename} is over {format_size(MAX_JOB_FILE_BYTES)}, the limit for a job file. "
            "Move scripts and data into the workdir or an input."
        )
    remedy = "Put long lists in a file for each_line."
    if (document := read_yaml(decode(data, filename), partial(place, filename), "job", remedy)) is None:
        raise BadInput(f"{filename} is empty. A job needs at least a line such as 'run: echo hi'.")
    return document


def read_yaml(text: str, place_of: Callable[[int], str], what: str, if_too_large: str) -> Value | None:
    """None if it holds no document. `place_of` names a line, and `what` the thing that a document is."""
    # Slow to import, and most commands read no job file.
    from ruamel.yaml import YAML
    from ruamel.yaml.error import MarkedYAMLError
    from ruamel.yaml.reader import ReaderError

    builder = _Builder(YAML(typ="base", pure=True).parse(text), place_of, what, if_too_large)
    try:
        return builder.document()
    except ReaderError as error:
        raise BadInput(
            f"{place_of(_line_at(text, error.position))}: YAML does not allow the character "
            f"U+{error.character:04X}. Remove it, and save the file as UTF-8."
        ) from None
    except MarkedYAMLError as error:
        raise _syntax_error(error, text, place_of) from None
    except (ValueError, OverflowError, AssertionError):  # How ruamel.yaml meets \UFFFFFFFF and %YAML 1.9.
        raise BadInput(
            f"{builder.last_place}: From here on, this is not valid YAML. "
            "Check its \\ escapes and % directives."
        ) from None


def _line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def _syntax_error(error: Any, text: str, place_of: Callable[[int], str]) -> BadInput:
    mark = error.problem_mark or error.context_mark
    where = place_of(_line_at(text, mark.index))
    line_start = text.rfind("\n", 0, mark.index) + 1
    if "\t" in (text[mark.index : mark.index + 1], text[line_start:].lstrip(" ")[:1]):
        return BadInput(f"{where}: YAML does not allow a tab here. Use spaces.")
    if found := _NO_BREAK_SPACE.search(text, 0, mark.index + 2):
        where = place_of(_line_at(text, found.start()))
        return BadInput(f"{where}: YAML does not take a no-break space for a space. Use a plain one.")
    begun = error.context_mark and error.context_mark.line != mark.line
    context = f" ({error.context} from line {error.context_mark.line + 1})" if begun else ""
    return BadInput(
        f"{where}: This is not valid YAML: {' '.join(str(error.problem).split())[:200]}{context}. "
        "Check the indentation, and quote a value that holds ': ' or starts with a sign such as * or {."
    )


class _Builder:
    def __init__(
        self, events: Iterator[Any], place_of: Callable[[int], str], what: str, if_too_large: str
    ) -> None:
        self._events, self._place_of, self._what, self._if_too_large = events, place_of, what, if_too_large
        self._anchors: dict[str, tuple[Value, int]] = {}
        self._chars = 0
        self.last_place = place_of(1)

    def document(self) -> Value | None:
        next(self._events)
        if _kind(next(self._events)) == "StreamEnd":
            return None
        value = self._value(next(self._events), 0)
        next(self._events)
        for event in self._events:
            # A closing '---' opens a document that holds one empty scalar, which does no harm.
            if _kind(event) in ("MappingStart", "SequenceStart") or getattr(event, "value", None):
                raise self._error(
                    event, f"A second YAML document starts here. Put each {self._what} in its own file."
                )
        return value

    def _value(self, event: Any, depth: int) -> Value:
        self.last_place = self._place(event)
        if _kind(event) == "Alias":
            if event.anchor not in self._anchors:
                raise self._error(
                    event, f"{quoted('*' + event.anchor)} names no anchor above it. If it is text, quote it."
                )
            value, chars = self._anchors[event.anchor]
            self._count(event, chars)
            return value
        if depth > MAX_NESTING:
            raise self._error(event, f"This is nested more than {MAX_NESTING} deep. No key takes that.")
        if event.tag not in (None, _STRING_TAG):
            raise self._error(event, "A value that starts with '!' is a YAML tag. If it is text, quote it.")
        before = self._chars
        self._count(event, _CHARS_PER_VALUE + len(getattr(event, "value", "")))
        data: str | list[Value] | dict[str, Value]
        if _kind(event) == "Scalar":
            data = event.value
        elif _kind(event) == "SequenceStart":
            data = [self._value(child, depth + 1) for child in self._until("SequenceEnd")]
        else:
            data = self._mapping(depth + 1)
        value = Value(data, self._place(event))
        if event.anchor:
            self._anchors[event.anchor] = value, self._chars - before
        return value

    def _mapping(self, depth: int) -> dict[str, Value]:
        own: dict[str, Value] = {}
        lines: dict[str, int] = {}
        for event in self._until("MappingEnd"):
            key = self._value(event, depth).data
            if not isinstance(key, str):
                raise self._error(event, "A key must be text. Quote a value that starts with { or [.")
            if key in own:
                twice = f"{quoted(key)} is given twice, here and on line {lines[key]}. Remove one."
                raise self._error(event, twice)
            lines[key] = event.start_mark.line + 1
            # Errors point at the key: a block's first line, or an alias's anchor, is elsewhere.
            own[key] = Value(self._value(next(self._events), depth).data, self._place(event))
        for merged in own.pop(_MERGE_KEY).several() if _MERGE_KEY in own else ():
            own = merged.mapping(f"What {_MERGE_KEY} merges", f"{_MERGE_KEY}: *anchor") | own
        return own

    def _until(self, end: str) -> Iterator[Any]:
        while _kind(event := next(self._events)) != end:
            yield event

    def _count(self, event: Any, chars: int) -> None:
        self._chars += chars
        if self._chars > MAX_EXPANDED_CHARS:
            raise self._error(
                event,
                f"With any aliases written out, the file passes {format_size(MAX_EXPANDED_CHARS)} or "
                f"{MAX_EXPANDED_CHARS // _CHARS_PER_VALUE:,} values. {self._if_too_large}",
            )

    def _place(self, event: Any) -> str:
        return self._place_of(event.start_mark.line + 1)

    def _error(self, event: Any, message: str) -> BadInput:
        return BadInput(f"{self._place(event)}: {message}")


def _kind(event: Any) -> str:
    return type(event).__name__.removesuffix("Event")
