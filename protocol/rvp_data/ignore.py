"""What stays out of a job's workdir.

pathspec translates each line, but its own matching also lets a folder's line speak for all that is below
the folder. Git asks about each entry by itself, and so do we, or `!*/` and `!keep` would go wrong.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pathspec.patterns.gitignore import GitIgnorePatternError
from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

from rvp_data.paths import parent

IGNORE_FILES = (".gitignore", ".rvpignore")
"""Later ones win, so `!name` in .rvpignore brings back what git ignores."""


class _Rule(NamedTuple):
    matches: Callable[[str], object]
    folders_only: bool
    ignores: bool


class Ignored:
    """A `Skip` that follows git: the last matching line of the nearest folder decides."""

    def __init__(self, root: Path, leave_out: Sequence[Path]) -> None:
        self._root = root
        real_root = os.path.realpath(root)
        self._left_out = {
            os.path.relpath(place, real_root)
            for path in leave_out
            for place in (os.path.realpath(path), os.path.join(os.path.realpath(path.parent), path.name))
        }
        self._rules: dict[str, list[_Rule]] = {}

    def __call__(self, path: str, is_folder: bool) -> bool:
        if path in self._left_out or path.rpartition("/")[2] == ".git":
            return True
        folder = path
        while folder:
            folder = parent(folder)
            if folder not in self._rules:
                self._rules[folder] = list(_read_rules(self._root / folder))
            relative = path[len(folder) :].lstrip("/")
            for rule in reversed(self._rules[folder]):
                if (is_folder or not rule.folders_only) and rule.matches(relative):
                    return rule.ignores
        return False


def _read_rules(folder: Path) -> Iterator[_Rule]:
    for name in IGNORE_FILES:
        if (folder / name).is_file():
            lines = (folder / name).read_text("utf-8-sig", "surrogateescape").split("\n")
            yield from filter(None, map(_rule, lines))


def _rule(line: str) -> _Rule | None:
    folders_only = line.rstrip(" ").endswith("/")
    try:
        pattern = GitIgnoreSpecPattern(line.rstrip(" ")[:-1] if folders_only else line)
    except (GitIgnorePatternError, re.error):
        return None  # Git passes over such a line too.
    if not (regex := pattern.regex):
        return None
    # A group marks where the line's own name ends. Lines such as `*` and `a/**` have none: they are open.
    return _Rule(regex.fullmatch if regex.groups else regex.search, folders_only, bool(pattern.include))
