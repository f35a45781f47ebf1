import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import Struct
from msgspec.structs import replace

from rvp_protocol import wire
from rvp_protocol.errors import Refused
from rvp_protocol.signing import Identity, Signed

ALICE, BOB = Identity(b"a" * 32), Identity(b"b" * 32)


class Order(Struct):
    text: str


class Refund(Struct):
    text: str


@given(st.text())
def test_a_signed_message_survives_the_wire(text):
    signed = wire.decode(wire.encode(ALICE.sign(Order(text))), Signed[Order])
    assert signed.verify(Order, ALICE.id) == Order(text)


@pytest.mark.parametrize("field", ["body", "signature"])
def test_any_changed_bit_is_refused_before_the_body_is_parsed(field):
    signed = ALICE.sign(Order("ten"))
    data = getattr(signed, field)
    for bit in range(8 * len(data)):
        changed = (int.from_bytes(data) ^ 1 << bit).to_bytes(len(data))
        with pytest.raises(Refused, match="forged or altered"):
            replace(signed, **{field: changed}).verify(Order, ALICE.id)


def test_a_signature_is_for_one_kind_and_one_signer():
    signed = ALICE.sign(Order("ten"))
    assert signed.body == ALICE.sign(Refund("ten")).body
    for attempt, kind, signer in [
        (signed, Refund, ALICE.id),
        (signed, Order, BOB.id),
        (replace(signed, signer=BOB.id), Order, BOB.id),
    ]:
        with pytest.raises(Refused):
            attempt.verify(kind, signer)


@pytest.mark.parametrize("key", ["00" * 32, "01" + "00" * 31, "ff" * 32])
def test_a_degenerate_key_signs_nothing(key):
    with pytest.raises(Refused):
        Signed(key, wire.encode(Order("ten")), bytes.fromhex(key) + bytes(32)).verify(Order, key)
