"""From the keys of a job file, a command line or Python to a plan that is checked as a whole."""

import re
from collections.abc import Mapping

from rvp_protocol import wire
from rvp_protocol.gpus import GpuNeeds
from rvp_protocol.images import SYSTEM
from rvp_protocol.job import (
    MAX_JOB_BYTES,
    ONLY_STAGE,
    Resources,
)
from rvp_protocol.jobfile.conflicts import check_needs, check_stage
from rvp_protocol.jobfile.document import read_document
from rvp_protocol.jobfile.plan import JobPlan, Resource, StagePlan
from rvp_protocol.jobfile.settings import (
    Settings,
    batch_error,
    fans_out,
    is_replaced,
    over,
    read_python,
    read_settings,
    stage_settings,
)
from rvp_protocol.jobfile.sources import is_remote
from rvp_protocol.jobfile.values import Value
from rvp_protocol.units import format_size
from rvp_protocol.versions import check_version

VERSION = 1
"""Of the job file. One that names none has version 1, also when there are later ones."""

_RESOURCES: dict[str, Resource] = {"cpus": "millicpus", "memory": "memory_bytes", "disk": "disk_bytes"}

# Upper bounds on what the signed job adds to the plan's own text.
_JOB_EXTRA_BYTES = 2048
_STAGE_EXTRA_BYTES = 768
_INPUT_EXTRA_BYTES = 128


def plan_from_file(data: bytes, filename: str, overrides: Mapping[str, object] = {}) -> JobPlan:
    """`overrides` are top-level keys that win over the file's top level."""
    document = read_document(data, filename)
    written = dict(document.mapping("A job file", "run: echo hi"))
    if "version" in written:
        _check_version(written.pop("version"))
    given = read_python(overrides)
    # What is overridden goes unread, so that an option can stand in for a value that would be refused.
    kept = {key: value for key, value in written.items() if not is_replaced(key, given)}
    return _plan(over(read_settings(kept), given), document)


def _check_version(written: Value) -> None:
    text = written.text("version").strip()
    if not re.fullmatch("[1-9][0-9]{0,8}", text):
        raise written.error(f"version is that of the file's format. Write {VERSION}, or leave it out.")
    check_version(f"{written.place}: The job file", int(text), VERSION)


def plan_from_keys(keys: Mapping[str, object]) -> JobPlan:
    """The same keys as a job file's, from the command line or from Python."""
    return _plan(read_python(keys), Value({}))


def _plan(top: Settings, document: Value) -> JobPlan:
    staged = "stages" in top
    written: dict[str, Value] = top["stages"].meaning if staged else {ONLY_STAGE: document}
    settings = {name: stage_settings(name, value, top) if staged else top for name, value in written.items()}
    if "batch" in top and not any(map(fans_out, settings.values())):
        raise batch_error(top["batch"])
    stages = []
    size_bytes = _JOB_EXTRA_BYTES
    for name, value in written.items():
        stages.append(_stage(name, settings[name], value, f"Stage '{name}'" if staged else "The job"))
        size_bytes += _signed_size_bytes(stages[-1])
        if size_bytes > MAX_JOB_BYTES:
            raise value.error(
                f"The job's commands, variables and names pass {format_size(MAX_JOB_BYTES)} over all its "
                "stages. Move long text into the workdir or an input."
            )
    check_needs(stages, settings)
    job = {key: setting.meaning for key, setting in top.items()}
    return JobPlan(job.get("name", ""), staged, tuple(stages), job.get("budget"), job.get("priority", 0))


def _stage(name: str, settings: Settings, written: Value, what: str) -> StagePlan:
    given = {key: setting.meaning for key, setting in settings.items()}
    if isinstance(given.get("worker"), tuple):
        if "run" in given:
            raise settings["worker"].written.error(
                f"{what} has two commands. Write `worker: true` beside run."
            )
        given |= {"run": given["worker"], "worker": True}
    if (shuffled := given.get("each_partition")) and shuffled not in given.get("needs", ()):
        given["needs"] = (*given.get("needs", ()), shuffled)
    if not ("run" in given or given.get("entrypoint") or given.get("image", SYSTEM) != SYSTEM):
        raise written.error(f"{what} has no command. Give it one with run.")
    fields = {key: given[key] for key in StagePlan.__struct_fields__ if key in given and key != "name"}
    if "timeout" in given:
        fields["timeout_s"] = given["timeout"]
    model, gpus = given.get("gpus", ("", int("gpu_memory" in given or "cuda" in given)))
    if gpus:
        fields["gpu"] = GpuNeeds(model, given.get("gpu_memory", 0), given.get("cuda", 0))
        fields["gpu_shares"] = tuple(field for key, field in _RESOURCES.items() if key not in given)
    if "memory" in given:
        given["memory"], most_bytes = given["memory"]
        if most_bytes > given["memory"]:
            if "nodes" not in given:
                raise settings["memory"].written.error(
                    f"{what} has a range for memory, which only a gang can have. Give one size, or add nodes."
                )
            fields["most_memory_bytes"] = most_bytes
    amounts: dict[str, int] = {field: given[key] for key, field in _RESOURCES.items() if key in given}
    resources = Resources(**amounts, gpus=gpus)
    stage = StagePlan(name, given.get("run", ()), resources=resources, **fields)

    check_stage(stage, settings, what)
    return stage


def _signed_size_bytes(stage: StagePlan) -> int:
    text = stage.name, stage.command, stage.needs, list(stage.inputs), stage.outputs, stage.env, stage.array
    wishes = stage.matrix, stage.region, stage.labels, stage.tolerations
    remote = [source for source in stage.inputs.values() if is_remote(source)]
    return (
        len(wire.encode((*text, *wishes, remote, stage.entrypoint, stage.secrets, stage.destination)))
        + _STAGE_EXTRA_BYTES
        + _INPUT_EXTRA_BYTES * len(stage.inputs)
    )
