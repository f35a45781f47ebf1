import re

import pytest

from rvp_protocol.errors import BadInput
from rvp_protocol.jobfile import MAX_JOB_FILE_BYTES, plan_from_file, plan_from_keys


def refusal(text):
    with pytest.raises(BadInput) as caught:
        plan_from_file(text.encode("utf-8", "surrogateescape"), "job.yaml")
    assert len(str(caught.value).splitlines()) <= 2
    return str(caught.value)


def test_a_file_may_name_its_version_and_a_newer_one_is_refused_before_its_keys_are_read():
    assert plan_from_file(b"version: 1\nrun: a", "job.yaml") == plan_from_file(b"run: a", "job.yaml")
    assert refusal("novel: a\nversion: 2").startswith("job.yaml, line 2: The job file is from a newer RVP")
    assert "Write 1, or leave it out" in refusal("version: 0.3.1\nrun: a")


def numbered(template, count):
    return ", ".join(template.format(number) for number in range(count))


@pytest.mark.parametrize(
    ("second_line", "cause"),
    [
        ("memroy: 1G", "Unknown key 'memroy'. Did you mean 'memory'?"),
        ("each-file: a", "Did you mean 'each_file'?"),
        ("command: a", "Did you mean 'run'?"),
        ("start_timeout: 1m", "Give it to `rvp serve up`, as --start-timeout"),
        ("schedule: a", "`rvp schedule add NAME CRON FILE`"),
        ("zzz: a", "the keys are name, run"),
        ("run: b", "'run' is given twice, here and on line 1"),
        ("each_node: maybe", "Write true or false"),
        ("verify: 8", "Write auto, or how many owners must agree"),
        ("verify: yes", "Write auto, or how many owners must agree"),
        ("trust: high", "proven"),
        ("image: Python:3.12", "in lower case"),
        ("image: app@sha256:abc", "names no image"),
        ("image: 'https://ghcr.io/team/app'", "no scheme"),
        ("image: 'ada:secret@ghcr.io/team/app'", "no scheme, user or password"),
        ("entrypoint: a 'b", "open quote"),
        ("requirements: [numpy]", "path of one pip requirements file"),
        ("requirements: 'https://host/r.txt'", "takes a local path"),
        ("build_network: host", "Choose from: none, internet"),
        ("network: host", "Choose from: none, internet"),
        ("isolation: gvisor", "Choose from: standard, strong"),
        ("arch: sparc", "Choose from: x86_64"),
        ("gpus: A100:many", "Write a count"),
        ("gpus: 65", "Write a count up to 64"),
        ("gpu_memory: 24", "gpu_memory"),
        ("cuda: new", "such as 12.4"),
        ("estimate: 0s", "out of range"),
        ("priority: 1001", "from -1000 to 1000"),
        ("inputs: {a: 's3://B/k'}", "names no bucket"),
        ("inputs: {a: 'ftp://host/k'}", "ftp:// is not supported"),
        ("inputs: {a: 'https://:80/k'}", "no valid host"),
        ("inputs: {a: 'data:a@0'}", "names no data set"),
        ("inputs: {a: 'job:a/b/c'}", "names no job"),
        ("inputs: {a: 'mount:a/../b'}", "names no mount"),
        ("workdir: data:a", "takes a local path"),
        ("destination: ./out", "s3://BUCKET/PREFIX"),
        ("secrets: [A=b]", "takes only names"),
        ("secrets: {A: b}", "takes only names"),
        ("secrets: RVP_OUT", "kept for what RVP sets"),
        ("inputs: [./books]", "names with values"),
        ("inputs: {../a: b}", "can't name an input"),
        (f"inputs: {{{numbered('i{}: a', 65)}}}", "over 64 inputs"),
        ("name: a: b", "not valid YAML"),
        ("\tname: a", "tab"),
        ("name: \x07", "U+0007"),
        ("name: caf\udce9", "not UTF-8"),
        (r'name: "\ud800"', "not valid Unicode"),
        (r'needs: "\ud800"', "not valid Unicode"),
        (r'each_partition: "\ud800"', "not valid Unicode"),
        (r'timeout: "\ud800"', r"'\ud800' is not a duration"),
        (r'memory: "a\e[2J"', r"'a\x1b[2J' is not a size"),
        (r'name: "\UFFFFFFFF"', "escapes"),
        (r'name: "\0"', "NUL"),
        ("name: " + "n" * 201, "over 200"),
        ("name: !include a", "tag"),
        ("name: [a]", "not a list"),
        ("env: {A: {{x}}}", "A key must be text"),
        ("env: &e {<<: *e}", "no anchor"),
        ("outputs: *.txt", "quote it"),
        ("env: " + "[" * 50_000, "nested"),
        ("--- {run: b}", "second YAML document"),
        ("memory:", "no value"),
        ("memory: 512", "a number and a unit"),
        ("memory: 1M", "8 MiB to 1 PiB"),
        ("disk: 1K", "1 MiB to 32 PiB"),
        ("cpus: 0", "0.01 to 100000"),
        ("timeout: 90", "with a unit"),
        ("timeout: 0s", "out of range"),
        ("timeout: 367d", "out of range"),
        ("retries: 21", "0 to 20"),
        ("budget: 1,50", "digits and a point"),
        ("batch: 0", "1 to 100000"),
        ("batch: 2", "no items to group"),
        ("array: 10", "Write 1-10"),
        ("array: 9-1", "backward"),
        ("array: 1-5,5-9", "has 5 twice"),
        ("array: 1-9:0", "step of 0"),
        ("array: 1..9", "can't read"),
        ("array: 0-10000000", "limit is 10,000,000"),
        ("array: 1,1000000000000001", "goes past"),
        ("array: " + numbered("{}", 10_001), "10,001 parts"),
        ("array: " + numbered("{}-999:100", 51), "interleaves"),
        ("each_file: ./books", "no input"),
        ("env: {1A: x}", "no valid name"),
        ("env: {RVP_TASK: x}", "starts with RVP_"),
        ("env: {A: " + "x" * (128 << 10) + "}", "128 KiB"),
        *((f"outputs: {glob}", "leaves /job") for glob in ["../a", "/etc/*", "a/../../b", "/jobs"]),
        (f"outputs: [{numbered('{}', 101)}]", "over 100 globs"),
        ("needs: other", "no stage"),
        ("stages: [a]", "keys with values"),
        ("stages: {}", "0 stages"),
        (f"stages: {{{numbered('s{}: ', 101)}}}", "101 stages"),
        ("stages: {a/b: }", "can't name a stage"),
        ("stages: {a: {budget: 1}}", "top level"),
        ("stages: {a: {batch: 2}}", "no items to group"),
        ("stages: {a: {run: []}}", "no program"),
        ("stages: {a: {run: [cat, {}]}}", "no items to put there"),
        ("stages: {a: {array: 1-2, each_line: f}}", "Keep one fan-out"),
        ("stages: {count: , b: {needs: cuont}}", "Did you mean 'count'?"),
        ("stages: {a: , b: {needs: a, inputs: {a: x}}}", "both an input and"),
        ("stages: {a: {needs: b}, b: {needs: c}, c: {needs: a}}", "a needs b, b needs c, c needs a"),
    ],
    ids=lambda text: ascii(text[:24]),
)
def test_an_error_names_the_line_and_the_cause(second_line, cause):
    message = refusal(f"run: a\n{second_line}\n")
    assert message.startswith("job.yaml, line 2: ")
    assert cause in message


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing\n", "job.yaml is empty"),
        ("echo hi", "line 1: A job file must be keys"),
        ("name: a", "line 1: The job has no command"),
        ("stages:\n  a: {run: a}\n  b:\n    cpus: 1", "line 3: Stage 'b' has no command"),
        ("stages:\n  a:\n    run: a\n\n    retry:\n      - 1", "line 5: Unknown key 'retry'"),
        ("run: 'a\nname: b\n", "from line 1"),
        ("%YAML 1.9\n---\nrun: a", "line 1: From here on, this is not valid YAML"),
        ("#" * (MAX_JOB_FILE_BYTES + 1), "over 256 KiB"),
        (f"run: {'x' * 100_000}\nstages: {{{numbered('s{}: ', 6)}}}", "pass 512 KiB"),
    ],
    ids=lambda text: ascii(text[:24]),
)
def test_errors_of_the_whole_file(text, message):
    assert message in refusal(text)


def test_an_alias_bomb_is_refused_before_it_is_expanded():
    levels = [f"a{level + 1}: &a{level + 1} [{f'*a{level}, ' * 9}]" for level in range(40)]
    assert "aliases written out" in refusal("\n".join(["a0: &a0 []", *levels]))


ENDLESS = []
ENDLESS.append(ENDLESS)


@pytest.mark.parametrize(
    ("keys", "start"),
    [
        ({"array": 10}, "array 10 could be"),
        ({"array": range(0)}, "array is an empty range"),
        ({"array": range(5, 0, -1)}, "array '5-1:1' runs backward"),
        ({"retries": True}, "retries is 'true'"),
        ({"cpus": float("nan")}, "cpus is 'NaN'"),
        ({"timeout": "90"}, "timeout: '90' is not a duration"),
        ({"env": ["A"]}, "env takes names with values"),
        ({"run": ["\udcff"]}, "An argument of run is not valid Unicode"),
        ({"run": ENDLESS}, "run is nested"),
    ],
)
def test_errors_of_options_and_python_values_name_the_key(keys, start):
    with pytest.raises(BadInput, match="^" + re.escape(start)):
        plan_from_keys({"run": "a", **keys})
