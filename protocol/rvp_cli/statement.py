"""What `rvp audit` and `rvp-node audit` share: the statement as a file, the last head, and the verdict."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import NoReturn

import msgspec
import typer

from rvp_cli.output import print_json, printable
from rvp_data.home import write_private
from rvp_protocol.errors import BadInput
from rvp_protocol.heads import MAX_CONFLICTS
from rvp_protocol.statements import Checker, Findings, Line, Preface, Seen
from rvp_protocol.units import counted
from rvp_protocol.versions import unless_newer_json

VERSION = Seen().version
"""Of what is kept between audits, and of an exported statement."""


def read_seen(path: Path) -> Seen:
    try:
        return msgspec.json.decode(unless_newer_json(path, path.read_bytes(), VERSION), type=Seen)
    except FileNotFoundError:
        return Seen()
    except ValueError as error:
        raise BadInput(f"{path} is damaged ({error}). Move it away to audit from the start.") from None


def audit(preface: Preface, lines: Iterable[Line], seen_at: Path, export: Path | None) -> Findings:
    """The head that was seen moves on only when all is sound, so a fault shows again until it is mended."""
    checker, count = Checker(preface), 0
    if checker.conflicts != preface.seen.conflicts:  # At once, as the tracker may not answer again.
        kept = msgspec.structs.replace(preface.seen, conflicts=checker.conflicts[-MAX_CONFLICTS:])
        write_private(seen_at, msgspec.json.encode(kept))
    # Aside until it is whole: the file that is there may be the only proof of what the tracker once signed.
    with tempfile.TemporaryFile() if export else nullcontext() as file:
        for value in chain([preface], lines):
            if file:
                file.write(msgspec.json.encode(value) + b"\n")
            if isinstance(value, Line):
                checker.check(value)
                count += 1
        if export and file:
            file.write(b"%d\n" % count)
            file.seek(0)
            with export.open("wb") as target:
                shutil.copyfileobj(file, target)
    findings = checker.finish()
    if findings.sound:
        write_private(seen_at, msgspec.json.encode(Seen(head=checker.growth.new, entries=findings.entries)))
    return findings


def _rows(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from filter(None, (row.removeprefix(b"\xef\xbb\xbf").strip() for row in file))


def check_file(path: Path) -> Findings:
    """A preface, a line for each entry, and their count, each as a line of JSON."""
    rows, count, stated = _rows(path), 0, None
    try:
        preface = unless_newer_json(path, next(rows, b""), VERSION)
        checker = Checker(msgspec.json.decode(preface, type=Preface))
        for value in map(msgspec.json.Decoder(Line | int).decode, rows):
            if isinstance(value, int):
                stated = value
            else:
                checker.check(value)
                count += 1
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not a statement ({error}). Write one with `audit --export`.") from None
    if stated != count:
        raise BadInput(f"{path} is incomplete. Write it again with `audit --export`.")
    return checker.finish()


def conclude(findings: Findings, as_json: bool) -> NoReturn:
    if as_json:
        print_json(findings)
        raise typer.Exit(0 if findings.sound else 1)
    for sentence in (*findings.restores, *findings.faults):
        print(printable(sentence))
    print("The statement is sound." if findings.sound else "The statement is NOT sound.")
    entries = "1 entry" if findings.entries == 1 else f"{findings.entries:,} entries"
    print(f"Checked {entries} and {counted(findings.receipts, 'receipt')}.")
    if findings.pruned:
        print(
            f"The tracker has pruned the receipts of {findings.pruned:,} old charges, "
            f"of which {findings.never_checked:,} were never checked here."
        )
    if findings.grew_from is None:
        print("No earlier head was kept. The next audit will show that the ledger only grew from this one.")
    elif findings.sound:
        subject = "Apart from that restore, the" if findings.restores else "The"
        print(f"{subject} ledger only grew, from {findings.grew_from:,} entries to {findings.size:,}.")
    print(f"Of:      {printable(findings.of)}")
    print(f"Head:    {findings.root} (generation {findings.generation}, {findings.size:,} entries)")
    print(f"Tracker: {findings.tracker}")
    raise typer.Exit(0 if findings.sound else 1)
