"""Telling the pause between two saves from a pause inside one, on a made-up clock."""

import random

import pytest

from rvp_sandbox.checkpoints.rhythm import CLOSED, WRITTEN, Change, Rhythm

TICK_S = 0.01


def watch(steps, every=1):
    """Each step is a change, the pause after it, and whether the folder is whole. Gives the saves."""
    rhythm, now, saves = Rhythm(0), 0.0, [(-1.0, True)]
    for change, pause_s, is_whole in steps:
        rhythm.changed(change, now)
        for tick in range(every, int(pause_s / TICK_S) + 1, every):
            at = now + tick * TICK_S
            if at >= saves[-1][0] + 1 and rhythm.is_at_rest(at):
                rhythm.saved(at)
                saves.append((at, is_whole))
                break
        now += pause_s
    return saves[1:]


def generations(paths, count, *, write_s, gap_s, rest_s):
    for step in range(count):
        for path in paths:
            yield Change(WRITTEN, path.format(step)), write_s, False
            is_last = path == paths[-1]
            yield Change(CLOSED, path.format(step)), rest_s() if is_last else gap_s(), is_last


@pytest.mark.parametrize(
    "paths", [["a", "b", "c"], ["s-1", "s-2"], ["n-{}/s-1", "n-{}/s-2"], ["a-{}", "b-{}"]]
)
@pytest.mark.parametrize("rest_s", [0.1, 0.5, 0.95])
def test_a_task_that_stalls_inside_its_saves_is_saved_often_and_only_between_them(paths, rest_s):
    for seed in range(20):
        rng = random.Random(seed)
        gap_s = lambda rng=rng: rng.choice([0] * 20 + [0.03, 0.1])  # noqa: E731
        saves = watch(generations(paths, int(40 / rest_s), write_s=0.005, gap_s=gap_s, rest_s=lambda: rest_s))
        assert all(is_whole for _, is_whole in saves), seed
        assert saves[0][0] < 5 and len(saves) > 15


def test_the_shards_of_one_long_save_are_not_taken_for_saves():
    paths = [f"shard-{number}" for number in range(16)]
    saves = watch(generations(paths, 3, write_s=0.9, gap_s=lambda: 0.2, rest_s=lambda: 60))
    assert [is_whole for _, is_whole in saves] == [True] * 3


def test_a_long_stall_where_the_last_save_went_on_is_waited_out():
    gaps = iter([0, 3])
    saves = watch(generations(["a", "b"], 2, write_s=0, gap_s=lambda: next(gaps), rest_s=lambda: 60))
    assert [is_whole for _, is_whole in saves] == [True] * 2


def test_files_that_take_turns_for_ever_are_saved_in_the_end():
    paths = [f"worker-{number}" for number in range(8)]
    assert watch(generations(paths, 100, write_s=0, gap_s=lambda: 0.05, rest_s=lambda: 0.05))


def test_a_task_that_saves_each_second_is_saved_though_no_look_finds_it_quiet():
    steps = generations(["step"], 20, write_s=0, gap_s=None, rest_s=lambda: 1.005)
    assert len(watch(steps, every=11)) > 10
