from pathlib import Path
from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import Struct

from rvp_data.settings import read_settings, write_settings
from rvp_protocol.errors import BadInput


class Settings(Struct, forbid_unknown_fields=True, kw_only=True):
    version: Literal[1] = 1
    slots: int
    note: str | None = None


@settings(deadline=None, max_examples=50)
@given(slots=st.integers(-(2**63), 2**63 - 1), note=st.none() | st.text() | st.just('\x1b"\\\n'))
def test_settings_come_back_as_they_were_written(tmp_path_factory, slots, note):
    path = tmp_path_factory.getbasetemp() / "settings.toml"
    write_settings(path, Settings(slots=slots, note=note), {"slots": "How many."})
    assert read_settings(path, Settings) == Settings(slots=slots, note=note)
    assert "# How many.\nslots" in path.read_text()


@pytest.mark.parametrize("slots", ["2\r\n\r\n", "2\r", '"2"\n', "2.0\n"])
def test_a_file_is_read_however_an_editor_saved_it(tmp_path, slots):
    (tmp_path / "a.toml").write_bytes(f"slots = {slots}note = 'café'".encode("utf-8-sig"))
    assert read_settings(tmp_path / "a.toml", Settings) == Settings(slots=2, note="café")


MISTAKES = {
    "misspelt": (b"slot = 2", "`slot` is not a key. Did you mean `slots`?"),
    "capitals": (b"SLOTS = 2", "Did you mean `slots`?"),
    "unknown": (b"colour = 2", "The keys are: version, slots, note."),
    "missing": (b"", "`slots` is missing"),
    "wrong-type": (b"slots = 'two'", "`slots` can't be 'two'"),
    "newer": (b"version = 2\nnew_key = 1", "Upgrade RVP"),
    "no-quotes": (b"slots = 2\nnote = 4GiB", "line 2"),
    "unseen-space": ("slots =\xa02".encode(), r"reads 'slots =\xa02'"),
    "long-number": (b"slots = " + b"9" * 5000, "not valid TOML"),
    "deep": (b"slots = " + b"[" * 5000, "not valid TOML"),
    "utf-16": ("slots = 2".encode("utf-16"), "Save it as UTF-8"),
    "large": (b"#" * 70_000, "larger than 64 KiB"),
}


@pytest.mark.parametrize(("data", "cause"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_named_with_its_file(tmp_path, data, cause):
    (tmp_path / "a.toml").write_bytes(data)
    with pytest.raises(BadInput, match=r"a\.toml") as refusal:
        read_settings(tmp_path / "a.toml", Settings)
    assert cause in str(refusal.value)


def test_what_is_no_file_is_refused(tmp_path):
    for path, cause in (tmp_path, "directory"), (tmp_path / "a", "No such"), (Path("/dev/zero"), "larger"):
        with pytest.raises(BadInput, match=cause):
            read_settings(path, Settings)
