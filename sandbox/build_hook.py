"""Compiles the runner into the package, for wheels and for editable installs."""

import os
import shlex
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

RUNNER = "sandbox/rvp_sandbox/rvp-runner"
# Static, because it runs inside images that have another C library or none.
FLAGS = ["-static", "-O2", "-s", "-Wall", "-Wextra", "-D_GNU_SOURCE", "-fstack-protector-strong"]


class RunnerHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        sources = sorted((root / "sandbox/runner").glob("*.c"))
        compiler = shlex.split(os.environ.get("CC", "cc"))
        subprocess.run([*compiler, *FLAGS, "-o", root / RUNNER, *sources], check=True)
        build_data["artifacts"].append(f"/{RUNNER}")
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_")
