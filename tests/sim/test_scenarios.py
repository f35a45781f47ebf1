"""Scenario files: what they may say, and what is said of a wrong one."""

import pytest

from rvp_protocol.errors import BadInput
from rvp_sim.scenarios import files
from rvp_sim.scenarios.values import Between

GOOD = """\
version: 1
nodes: 3..5
duration: 1m30s
network: {loss: 5%}
jobs:
  first: &short {tasks: 10, run: 100ms..2s, budget: 0.5}
  second: {<<: *short, tasks: 20}
"""


@pytest.fixture
def load(tmp_path):
    def load(content, changes=None):
        path = tmp_path / "s.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return files.load(str(path), changes)

    return load


def test_values_take_units_ranges_and_anchors(load):
    scenario = load(GOOD)
    assert (scenario.nodes, scenario.duration, scenario.network.loss) == (Between(3, 5), 90, 0.05)
    second = scenario.jobs["second"]
    assert (second.tasks.most, second.run, second.budget.most) == (20, Between(0.1, 2), 500_000)


def test_a_file_from_windows_reads_the_same(load):
    assert load("\ufeff" + GOOD.replace("\n", "\r\n")) == load(GOOD) == load(f"---\n{GOOD}---\n")


def test_a_change_reaches_any_key_and_keeps_the_others(load):
    scenario = load(GOOD, {"jobs.first.tasks": "3", "faults.new.kind": "kill", "liars.lies": "[accuse]"})
    assert (scenario.jobs["first"].tasks.most, scenario.jobs["first"].run) == (3, Between(0.1, 2))
    assert (scenario.faults["new"].kind, scenario.liars.lies) == ("kill", ("accuse",))


def test_a_change_to_one_region_of_a_list_keeps_the_others(load):
    regions = load("version: 1\nregions: [eu, us]", {"regions.eu.nodes": "7"}).regions
    assert (list(regions), regions["eu"].changes["nodes"].most) == (["eu", "us"], 7)


def test_a_wrong_change_is_not_blamed_on_the_file(load):
    with pytest.raises(BadInput, match=r"^On the command line: jobs\.first\.at reaches 2m"):
        load(GOOD, {"jobs.first.at": "2m"})


BOMB = "a: &a [x, x, x, x, x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join(['*' + old] * 8)}]\n" for old, new in zip("abcdef", "bcdefg", strict=True)
)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "version: 1"),
        ("- a list", "version: 1"),
        ("version: 2\nregions: 3", "line 1: The scenario has version '2'"),
        ("version: 1\nnode: 3", "line 2: 'node' is no key of a scenario. Did you mean 'nodes'?"),
        ("version: 1\nnodes: 3\nnodes: 4", "line 3: 'nodes' is given twice"),
        ("version: 1\nnodes: 1,000", "line 2: nodes: '1,000' is not a whole number"),
        ("version: 1\nnodes: 100001", "from 1 to 100,000"),
        ("version: 1\nnodes: 5..3", "smaller value first"),
        ("version: 1\nnodes:", "nodes has no value"),
        ("version: 1\nnodes: [3]", "takes one value"),
        ("version: 1\nduration: 60", "line 2: duration: '60' is not a duration"),
        ('version: 1\nduration: "a\\nb"', "is not a duration"),
        ("version: 1\nnetwork: {loss: 5}", "network.loss is '5'. It may be from 0 to 0.9"),
        ("version: 1\nnetwork: {loss: nan}", "is not a number"),
        ("version: 1\njobs: [a]", "jobs must be keys with values"),
        (
            "version: 1\njobs:\n  a: {at: 2m}",
            "line 3: jobs.a.at reaches 2m, which is past the duration of 1m",
        ),
        ("version: 1\njobs:\n  a: {tasks: 1000000, count: 3}", "line 2: jobs takes the run to 3,000,000"),
        ("version: 1\nfaults:\n  a: {count: 2}", "line 3: faults.a needs the key 'kind'"),
        ("version: 1\nfaults:\n  a: {kind: freze}", "Did you mean 'freeze'?"),
        ("version: 1\nfaults:\n  a: {kind: lose-disk, target: any}", "line 3: faults.a may lose the"),
        ("version: 1\nfaults:\n  a:\n    kind: loss\n    to: eu", "line 5: faults.a.to names the far end"),
        ("version: 1\nfaults:\n  a: {kind: kill, target: link}", "line 3: faults.a can't strike a link"),
        ("version: 1\nkinds: {a: {share: 60%}, b: {share: 60%}}", "line 2: kinds have shares of 120%"),
        (
            "version: 1\nregions: [eu, us]\nlinks:\n  a: {between: [eu, uk]}",
            "line 4: links.a.between names 'uk'",
        ),
        (
            "version: 1\nregions:\n  eu:\n    peering:\n      peers: uk",
            "line 5: regions.eu.peering.peers names",
        ),
        ("version: 1\nregions:\n  eu:\n    nodes: 2001", "line 4: regions.eu.nodes makes a region of over"),
        ("version: 1\nregions:\n  r: {count: 2}\n  r1:", "line 4: regions.r1 makes a second region"),
        ("version: 1\nregions: 5", "line 2: regions makes 5 regions that share 4 nodes"),
        ("version: 1\nnodes: 500\nregion_size: 2", "line 3: region_size makes 250 regions"),
        ("version: 1\nregions: 2\nnodes: 5000", "line 3: nodes makes a region of over 2,000"),
        ("version: 1\npolicy: mine.py", "line 2: 'policy' is no key"),
        ("version: 1\njobs:\n\ta: {}", "line 3: YAML does not allow a tab"),
        ("version:\xa01\nnodes: 3", "line 1: YAML does not take a no-break space"),
        ("version: 1\n---\nversion: 1", "line 3: A second YAML document starts here. Put each scenario"),
        ("version: 1\nabout: &a [*a]", "line 2: '*a' names no anchor"),
        ("version: 1\nabout: \x01", "line 2: YAML does not allow the character U+0001"),
        pytest.param("[" * 5000, "nested more than 10 deep", id="deep"),
        pytest.param(BOMB, "32,768 values. Use fewer aliases", id="aliases"),
        pytest.param("#" * 70_000, "over 64 KiB", id="large"),
        pytest.param("version: 1".encode("utf-16"), "not UTF-8", id="utf-16"),
    ],
)
def test_a_wrong_file_gets_one_line_that_names_the_cause(load, content, cause):
    with pytest.raises(BadInput) as raised:
        load(content)
    assert cause in str(raised.value)
    assert "\n" not in str(raised.value)
