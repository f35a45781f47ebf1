"""What stays out of a job's workdir."""

import os
from collections.abc import Sequence
from pathlib import Path

from pathspec import GitIgnoreSpec
from pathspec.patterns.gitignore import GitIgnorePatternError

from rvp_data.paths import parent, shown
from rvp_protocol.errors import BadInput

IGNORE_FILES = (".gitignore", ".rvpignore")
"""Later ones win, so `!name` in .rvpignore brings back what git ignores."""


class Ignored:
    """A `Skip` that follows git: the rules of the nearest folder that has a say decide."""

    def __init__(self, root: Path, leave_out: Sequence[Path]) -> None:
        self._root = root
        real_root = os.path.realpath(root)
        self._left_out = {
            os.path.relpath(place, real_root)
            for path in leave_out
            for place in (os.path.realpath(path), os.path.join(os.path.realpath(path.parent), path.name))
        }
        self._rules: dict[str, GitIgnoreSpec | None] = {}

    def __call__(self, path: str, is_folder: bool) -> bool:
        if path in self._left_out or path.rpartition("/")[2] == ".git":
            return True
        folder = path
        while folder:
            folder = parent(folder)
            if folder not in self._rules:
                self._rules[folder] = _read_rules(self._root / folder)
            if rules := self._rules[folder]:
                relative = path[len(folder) :].lstrip("/") + ("/" if is_folder else "")
                if (ignored := rules.check_file(relative).include) is not None:
                    return ignored
        return False


def _read_rules(folder: Path) -> GitIgnoreSpec | None:
    lines = []
    for name in IGNORE_FILES:
        if (folder / name).is_file():
            lines += (folder / name).read_text("utf-8-sig", "surrogateescape").split("\n")
    try:
        return GitIgnoreSpec.from_lines(lines) if lines else None
    except GitIgnorePatternError as error:
        raise BadInput(f"An ignore file in {shown(folder)} has a bad line. {error}. Remove it.") from None
