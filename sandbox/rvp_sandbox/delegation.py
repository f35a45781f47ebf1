"""Getting a cgroup from systemd. An ordinary user's shell is seldom in one that it may divide."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress

from rvp_sandbox.cgroup_tree import lacks_delegation

_SCOPE = ("--user", "--scope", "--quiet", "--collect", "--property=Delegate=yes", "--")
_TRIED = "RVP_DELEGATED"
_PROBE_TIMEOUT_S = 20


def restart_if_undelegated(command: Sequence[str]) -> None:
    """Become `command`, with the same pid, in a cgroup of its own. Returns if needless or impossible."""
    program = shutil.which("systemd-run")
    if not program or _TRIED in os.environ or os.geteuid() == 0 or not lacks_delegation():
        return
    with suppress(subprocess.SubprocessError):  # Then the node starts paused, and says what to do.
        subprocess.run([program, *_SCOPE, "true"], check=True, capture_output=True, timeout=_PROBE_TIMEOUT_S)
        os.execve(program, [program, *_SCOPE, *command], {**os.environ, _TRIED: "1"})
