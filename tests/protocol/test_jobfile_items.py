import pytest

from rvp_protocol.errors import BadInput
from rvp_protocol.job import MAX_ITEM_BYTES
from rvp_protocol.jobfile import items, parse_items


@pytest.mark.parametrize(
    "text", ["a\nb é\n", "a\nb é", "\ufeffa\r\nb é\r\n", "\n\na\n \t\n\nb é\n\n", "a\rb é\r"]
)
def test_how_a_list_was_saved_makes_no_difference(text):
    assert parse_items(text.encode(), "items.txt") == ["a", "b é"]


def test_an_item_is_its_whole_line():
    lines = [" a ", "# b", "c\td\u2028e\x0cf", "x" * MAX_ITEM_BYTES]
    assert parse_items("\n".join(lines).encode(), "items.txt") == lines


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "items.txt has no items"),
        (b"\xef\xbb\xbf\r\n \r\n", "items.txt has no items"),
        (b"\xef\xbb\xbfa\r\n\r\n\xe9", "line 3: This is not UTF-8"),
        ("a\n".encode("utf-16"), "line 1: This is not UTF-8"),
        (b"a\nb\0", "line 2: .* NUL"),
        (b"a\n\n" + "é".encode() * (MAX_ITEM_BYTES // 2 + 1), "line 3: This item is over 64 KiB"),
    ],
    ids=["empty", "blank", "latin-1", "utf-16", "nul", "long"],
)
def test_a_bad_list_is_refused_with_its_line(data, message):
    with pytest.raises(BadInput, match=message):
        parse_items(data, "items.txt")


def test_too_many_items_or_bytes(monkeypatch):
    monkeypatch.setattr(items, "MAX_ITEMS", 2)
    monkeypatch.setattr(items, "MAX_ITEMS_FILE_BYTES", 10)
    assert parse_items(b"a\n\nb\n\n", "items.txt") == ["a", "b"]
    with pytest.raises(BadInput, match="line 4: There are over 2 items"):
        parse_items(b"a\n\nb\nc", "items.txt")
    with pytest.raises(BadInput, match="is over 10 B"):
        parse_items(b"a" * 11, "items.txt")
