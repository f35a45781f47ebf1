"""Runs `rvp` as a user does: as a process, with a home of its own."""

import json
import os
import select
import subprocess
import sys
import time
from pathlib import Path

RVP = str(Path(sys.executable).with_name("rvp"))
DEADLINE_S = 90


class Tenant:
    def __init__(self, home, cwd):
        self.home = home
        self.cwd = cwd

    def environment(self, **variables):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("RVP_")}
        return {**inherited, "RVP_HOME": str(self.home), **variables}

    def run(self, *arguments, exits=0, **variables):
        """stdout stays bytes in `raw`, as the commands promise it byte for byte."""
        done = subprocess.run(
            [RVP, *map(str, arguments)],
            cwd=self.cwd,
            env=self.environment(**variables),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=DEADLINE_S,
        )
        done.raw = done.stdout
        done.stdout, done.stderr = done.stdout.decode(errors="replace"), done.stderr.decode()
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == exits, done.stderr
        return done

    def json(self, *arguments, exits=0):
        return json.loads(self.run(*arguments, "--json", exits=exits).raw)

    def start(self, *arguments, **streams):
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        } | streams
        environment = self.environment(TERM="xterm")
        return subprocess.Popen([RVP, *map(str, arguments)], cwd=self.cwd, env=environment, **streams)


def read_until(stream, wanted):
    """All that a pipe or a terminal gives, up to the read that completes `wanted`."""
    descriptor = stream if isinstance(stream, int) else stream.fileno()
    seen = b""
    deadline = time.monotonic() + DEADLINE_S
    while wanted.encode() not in seen:
        assert select.select([descriptor], [], [], max(deadline - time.monotonic(), 0))[0], seen
        more = os.read(descriptor, 1 << 16)
        assert more, seen
        seen += more
    return seen.decode()


def eventually(condition):
    deadline = time.monotonic() + DEADLINE_S
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return value


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def read_files(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}
