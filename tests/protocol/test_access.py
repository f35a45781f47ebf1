import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rvp_protocol.access import Invite, Login
from rvp_protocol.errors import BadInput
from rvp_protocol.peers import Address, Peer

INVITE = Invite(Peer("ab" * 32, (Address("203.0.113.7", 7401),)), bytes(range(16)))


@given(st.binary(max_size=32), st.integers(5, 80))
def test_an_invite_survives_being_wrapped(secret, width):
    invite = Invite(INVITE.tracker, secret)
    assert Invite.parse(" " + "\r\n ".join(textwrap.wrap(str(invite), width)) + "\n") == invite


def test_no_part_of_an_invite_passes_for_one():
    text = str(INVITE)
    nowhere = str(Invite(Peer(INVITE.tracker.id), INVITE.secret))
    for part in (*(text[:end] for end in range(len(text))), nowhere, "приглашение"):
        with pytest.raises(BadInput, match="whole invite"):
            Invite.parse(part)


@given(
    st.sampled_from(["https://203.0.113.7:7400", "https://example.org/rvp", "http://[::1]:7400"]),
    st.none() | st.text(min_size=1),
    st.none() | st.just("ab" * 32),
)
def test_a_login_comes_back_as_it_went_with_its_secret_after_the_hash(url, token, cert):
    login = Login(url, token, cert)
    assert Login.parse(f" {login}\n") == login
    assert str(login).partition("#")[0].rstrip("/") == url


@pytest.mark.parametrize(
    "url",
    [
        "",
        "example.org",
        "ftp://example.org",
        "https://",
        "https://example.org:0",
        "https://example.org:70000",
        "https://[::1",
        "http://example.org",
        "http://127.0.0.1.example.org",
        "http://example.org\\@127.0.0.1",
    ],
)
def test_a_wrong_or_unencrypted_url_is_refused_without_showing_the_token(url):
    with pytest.raises(BadInput) as refusal:
        Login.parse(f"{url}/#token=secret")
    assert "secret" not in str(refusal.value)
