from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import Struct
from pyroaring import BitMap

from rvp_protocol import link, wire
from rvp_protocol.errors import BadInput


class Old(Struct):
    tasks: BitMap


class New(Struct):
    tasks: BitMap
    note: str


task_sets = st.builds(
    lambda points, first, length: BitMap(points) | BitMap(range(first, first + length)),
    st.sets(st.integers(0, 2**32 - 1)),
    st.integers(0, 10**6),
    st.integers(0, 10**5),
)


@settings(deadline=None)
@given(task_sets, st.text())
def test_a_message_comes_back_as_it_went_and_an_older_reader_skips_new_fields(tasks, note):
    data = wire.encode(New(tasks, note))
    assert wire.decode(data, New) == New(tasks, note)
    assert wire.decode(data, Old) == Old(tasks)


def test_a_range_of_ten_million_tasks_takes_a_few_kilobytes():
    assert len(wire.encode(Old(BitMap(range(10_000_000))))) < 4096


def test_a_union_is_told_apart_by_name():
    messages = [link.Revoke("1-eu-1"), link.TakeBack("1-eu-1")]
    assert [wire.decode_any(wire.encode(each), link.FromTracker) for each in messages] == messages
    with pytest.raises(BadInput, match="malformed"):
        wire.decode_any(wire.encode(link.Goodbye()), link.FromTracker)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "no version"),
        (b"\x02\x80", "version 2.*Upgrade"),
        (b"\x01", "malformed"),
        (wire.encode(Old(BitMap())) + b"\0", "malformed"),
        (b"\x01\x81\xa1x" + b"\x91" * 100_000, "malformed"),
        *((wire.encode({"tasks": tasks}), "malformed") for tasks in (b"", b"junk", "text", 5, None, [1])),
    ],
    ids=range(11),
)
def test_what_is_no_message_is_bad_input(data, cause):
    with pytest.raises(BadInput, match=cause):
        wire.decode(data, Old)


@settings(deadline=None, max_examples=500)
@given(task_sets, st.lists(st.tuples(st.integers(0, 80), st.integers(0, 255)), min_size=1, max_size=4))
def test_a_damaged_set_of_tasks_is_refused_or_is_still_a_set(tasks, changes):
    data = bytearray(wire.encode(Old(tasks)))
    for offset, byte in changes:
        data[offset % len(data)] = byte
    with suppress(BadInput):
        members = list((found := wire.decode(data, Old).tasks)[:200_000])
        assert members == sorted(set(members)) and len(members) == min(len(found), 200_000)
