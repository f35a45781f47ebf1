import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rvp_net import frames
from rvp_net.frames import Kind, Violation
from rvp_protocol.errors import BadInput, Refused, RvpError, Unreachable

quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)


def frames_of(kind, min_size, max_size):
    return st.tuples(
        st.just(kind), st.integers(0, 2**64 - 1), st.binary(min_size=min_size, max_size=max_size)
    )


any_frames = st.lists(
    frames_of(Kind.OPEN, 1, 64)
    | frames_of(Kind.DATA, 1, 300)
    | frames_of(Kind.CREDIT, 4, 4)
    | frames_of(Kind.CLOSE, 0, 100)
    | frames_of(Kind.PING, 0, 0),
    min_size=1,
    max_size=8,
)


def packed(some):
    return b"".join(frames.pack(*frame) for frame in some)


@quick
@given(any_frames)
def test_frames_come_back_as_they_were_packed(sent):
    assert list(frames.unpack(packed(sent))) == sent


@quick
@given(any_frames, st.data())
def test_a_packet_that_ends_inside_a_frame_is_a_violation(sent, data):
    cut = data.draw(st.integers(1, len(packed(sent[-1:])) - 1))
    with pytest.raises(Violation):
        list(frames.unpack(packed(sent)[:-cut]))


@quick
@given(any_frames, st.data())
def test_a_damaged_packet_is_a_violation_or_is_read_exactly(sent, data):
    packet = bytearray(packed(sent))
    packet[data.draw(st.integers(0, len(packet) - 1))] = data.draw(st.integers(0, 255))
    try:
        found = list(frames.unpack(bytes(packet)))
    except Violation:
        return
    assert packed(found) == packet


def test_the_layout_is_fixed():
    assert frames.pack(Kind.OPEN, 3, b"hi") == bytes.fromhex("01 0000000000000003 0002 6869")


@pytest.mark.parametrize("kind", [RvpError, BadInput, Refused, Unreachable])
def test_errors_keep_their_class_and_a_bounded_text(kind):
    error = frames.unpack_error(memoryview(frames.pack_error(kind("é" * 5000))))
    assert type(error) is kind
    assert str(error) == "é" * (frames.MAX_ERROR_BYTES // 2)
