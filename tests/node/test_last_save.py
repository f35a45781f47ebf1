"""What is kept of the folder when a task is stopped, times out, fails or is killed."""

import pytest

from rvp_node.core.events import Checkpointed, Halt, Packed
from rvp_protocol.leases import Ending
from tests.node.rig import go_on, job_of, python, sh

HEAD = """
    def save(text, name="state"):
        with open(name, "w") as file:
            file.write(text)
    def await_go():
        while not os.path.exists("/in/go"):
            time.sleep(0.01)
"""
SAVES_ON_TERM = f"""{HEAD}
    def leave(*_):
        time.sleep(0.2)
        save("last")
        sys.exit(0)
    signal.signal(signal.SIGTERM, leave)
    print("ready")
    time.sleep(600)
"""


async def test_a_program_under_a_shell_saves_when_it_is_stopped(node, holder):
    block = node.start(python(SAVES_ON_TERM), [holder])
    await node.says(block, "ready")
    node.act(Halt(block.lease.id, grace_s=60))
    assert [result.ending for result in await node.results(block)] == [Ending.STOPPED]
    saved, packed = node.posted(Checkpointed | Packed)
    assert holder.files(saved.manifest) == {"state": b"last"} and saved.holding and packed.final


async def test_a_task_saves_when_it_times_out(node):
    block = node.start(job_of(python(SAVES_ON_TERM), timeout_s=3))
    assert [result.ending for result in await node.results(block)] == [Ending.TIMEOUT]
    assert node.saved_files == [{"state": b"last"}]


async def test_a_halt_without_grace_keeps_nothing(node):
    block = node.start(python(SAVES_ON_TERM))
    await node.says(block, "ready")
    node.act(Halt(block.lease.id, grace_s=0))
    assert [result.ending for result in await node.results(block)] == [Ending.STOPPED]
    assert node.saved_files == []


async def test_sigterm_waits_for_a_save_that_is_under_way(node):
    block = node.start(sh("{ echo one; echo ready >&2; sleep 0.3; echo two; } >state; sleep 600"))
    await node.says(block, "ready", "stderr")
    node.act(Halt(block.lease.id, grace_s=60))
    await node.results(block)
    assert node.saved_files == [{"state": b"one\ntwo\n"}]


@pytest.mark.parametrize(("code", "saved"), [(0, []), (3, [{"state": b"1\n"}])])
async def test_a_short_task_is_saved_only_if_it_fails(node, code, saved):
    await node.results(node.start(sh(f"echo 1 >state; exit {code}")))
    assert node.saved_files == saved


@pytest.mark.parametrize("handler", ["signal.SIG_DFL", "signal.SIG_IGN", "lambda *_: sys.exit(0)"])
async def test_a_file_that_a_stop_cuts_short_replaces_no_save(node, handler):
    script = f"""{HEAD}
    signal.signal(signal.SIGTERM, {handler})
    save("good"), await_go()
    with open("state", "w") as file:
        print("a long first half", file=file, flush=True), print("ready")
        time.sleep(600)
    """
    block = node.start(python(script))
    await node.saves({"state": b"good"})
    go_on(node)
    await node.says(block, "ready")
    node.act(Halt(block.lease.id, grace_s=1))
    assert "may be half-written" in await node.output(block, "0/stderr")
    assert node.saved_files == [{"state": b"good"}]


@pytest.mark.parametrize(
    "crash",
    [
        "file = open('state', 'w'); print('a long half', file=file, flush=True); os.kill(os.getpid(), 9)",
        "file = open('state', 'w'); print('a long half', file=file, flush=True); b'x' * (2 << 30)",
        "with open('state', 'w') as file: file.write('ha'), 1 / 0",
        "save('next', 'first'); 1 / 0",
        "file = open('state', 'w'); print('a long half', file=file, flush=True); os.fork() and os._exit(1)",
    ],
)
async def test_a_crash_in_the_middle_of_a_save_replaces_no_save(node, crash):
    script = f"""{HEAD}
    save(""), time.sleep(0.5)
    save("good", "first"), save("good"), await_go()
    {crash}
    time.sleep(600)
    """
    block = node.start(python(script))
    await node.saves({"first": b"good", "state": b"good"})
    go_on(node)
    assert "may be half-written" in await node.output(block, "0/stderr")
    assert node.saved_files[-1] == {"first": b"good", "state": b"good"}


async def test_a_rename_just_before_a_crash_is_kept(node):
    script = (
        "echo 1 >state; until [ -e /in/go ]; do sleep 0.02; done; echo 2 >.new; mv .new state; kill -9 $$"
    )
    block = node.start(sh(script))
    await node.saves({"state": b"1\n"})
    go_on(node)
    await node.results(block)
    assert node.saved_files[-1] == {"state": b"2\n"}
