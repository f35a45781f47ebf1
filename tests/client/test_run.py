"""`rvp run`, and the commands that look at its job afterwards."""

import json
import os
import pty
import re
import signal
from collections import Counter
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

import msgspec
import psutil

from rvp.cli.display import Display
from tests.client.harness import DEADLINE_S, eventually, read_files, read_until, write_files

EXAMPLE = Path(__file__).parents[2] / "examples/word-count/job.yaml"


def test_stdout_comes_in_task_order_and_the_job_is_billed(tenant, network):
    before = network.balance()
    script = '[ $RVP_TASK = 1 ] && sleep 0.3; printf "\\377%s\\r\\0" $RVP_TASK; echo noise >&2'
    done = tenant.run("run", "--name", "[bold]\x1b[2Jé", "--array", "1-40", "--", "sh", "-c", script)
    assert done.raw == b"".join(b"\xff%d\r\0" % number for number in range(1, 41))
    assert "noise" not in done.stderr and "\x1b" not in done.stderr

    status = tenant.json("status", "last")
    assert (status["state"], status["tasks"]["succeeded"]) == ("succeeded", 40)
    assert f"Cost: {status['cost']} USD" in done.stderr
    balance = tenant.json("balance")
    assert Decimal(before.available) - Decimal(balance["available"]) == Decimal(status["cost"]) > 0

    shown = tenant.run("status", status["id"][:8]).stdout
    assert "[bold]\\x1b[2Jé" in shown and status["nodes"][0]["node"][:8] in shown
    assert tenant.run("jobs").stdout.splitlines()[1].split()[:3] == [status["id"], "succeeded", "40/40"]
    logs = tenant.run("logs", "last", "--task", "7")
    assert (logs.raw, logs.stderr) == (b"\xff7\r\0", "noise\n")
    assert not [path for path in (tenant.home / "scratch").iterdir() if path.is_dir()]


def test_one_task_passes_its_stderr_on_and_its_failure_is_the_exit_code(tenant):
    done = tenant.run("run", "--run", "echo out; echo trouble >&2; exit 7", exits=1)
    assert done.stdout == "out\n"
    assert done.stderr.count("trouble") == 1
    assert "Task 0 failed: exit code 7" in done.stderr


def test_the_first_few_failures_show_their_item_and_the_end_of_their_stderr(tenant, tmp_path):
    write_files(tmp_path, {"items": "a\nb\nc\nd\ne\nfine\n"})
    script = "echo $RVP_ITEM > $RVP_OUT/kept; [ $RVP_ITEM = fine ] && exit; "
    script += 'seq 1000 >&2; printf "\\033[2J" >&2; exit 3'
    done = tenant.run("run", "--each-line", "items", "--output", "out", "--run", script, exits=1)
    assert "Task 0 (a) failed: exit code 3" in done.stderr
    assert done.stderr.count("| 1000\n  | \\x1b[2J") == 3 and "| 900\n" not in done.stderr
    assert "2 more tasks failed" in done.stderr
    assert read_files(tmp_path / "out")["1/kept"] == "b\n"

    failed = tenant.json("tasks", "last", "--state", "failed")
    assert [(task["task"], task["exit_code"]) for task in failed["tasks"]] == [(task, 3) for task in range(5)]
    assert "Task 2 (c) failed: exit code 3" in tenant.run("wait", "last", exits=1).stderr
    assert "Left out: 5 tasks" in tenant.run("get", "last", "joined", "--concat").stderr
    assert read_files(tmp_path / "joined") == {"kept": "fine\n"}


def test_the_word_count_example_equals_one_process_and_reruns(tenant, tmp_path):
    books = {f"shelf {number % 3}/{number}.txt": "The end. " + "Word " * number for number in range(60)}
    write_files(tmp_path / "books", books)
    done = tenant.run("run", EXAMPLE, "--input", "corpus=books", "--output", "out")
    counts = Counter(" ".join(books.values()).lower().replace(".", "").split())
    assert done.stdout == f"word\t{counts['word']}\nend\t60\nthe\t60\n"
    saved = read_files(tmp_path / "out")
    assert set(saved) == {"total/counts.tsv", *(f"count/{task}/counts.tsv" for task in range(3))}

    again = tenant.run("rerun", "last")
    assert again.stdout == done.stdout
    assert again.stderr.split()[1] != done.stderr.split()[1]


def test_the_workdir_leaves_out_inputs_outputs_and_what_is_ignored(tenant, tmp_path):
    files = {"main.sh": "", "data/a": "1", "out/old": "", "secret.key": "", ".rvpignore": "*.key\n"}
    write_files(tmp_path, files)
    options = "--workdir", ".", "--input", "./data", "--output", "out", "--outputs", "*.txt", "--env", "A=b=c"
    done = tenant.run("run", *options, "--run", "ls /job /in/data; echo $A > made.txt")
    assert done.stdout.split() == ["/in/data:", "a", "/job:", "main.sh"]
    assert read_files(tmp_path / "out") == {"old": "", "made.txt": "b=c\n"}


def test_get_saves_by_task_or_joins_in_task_order(tenant, tmp_path):
    script = "mkdir $RVP_OUT/sub; echo $RVP_TASK > $RVP_OUT/sub/n"
    job = tenant.run("run", "--detach", "--array", "8-11,2", "--run", script).stdout.strip()
    assert tenant.json("wait", job)["settled"]
    tenant.run("get", job, "each")
    assert read_files(tmp_path / "each") == {f"{n}/sub/n": f"{n}\n" for n in (8, 9, 10, 11, 2)}
    write_files(tmp_path, {"joined/sub/n": "from an earlier get\n"})
    assert tenant.json("get", job, "joined", "--concat") == {"tasks": 5, "files": 1, "size_bytes": 12}
    assert read_files(tmp_path / "joined") == {"sub/n": "8\n9\n10\n11\n2\n"}


def test_get_does_not_write_through_a_link_that_an_earlier_get_left(tenant, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    tenant.run("run", "--output", "out", "--run", f"ln -s {outside} $RVP_OUT/1")
    assert (tmp_path / "out/1").resolve() == outside
    tenant.run("run", "--output", "out", "--array", "1-2", "--run", "echo new > $RVP_OUT/file")
    assert read_files(outside) == {}
    assert read_files(tmp_path / "out") == {"1/file": "new\n", "2/file": "new\n"}


def test_output_is_live_and_ctrl_c_detaches(tenant):
    run = tenant.start("run", "--run", "echo first; echo aside >&2; sleep 600")
    assert read_until(run.stdout, "first\n") == "first\n"
    read_until(run.stderr, "aside\n")
    run.send_signal(signal.SIGINT)
    said = run.communicate()[1].decode()
    status = tenant.json("status", "last")
    assert (run.returncode, status["state"]) == (130, "running")
    assert f"rvp logs -f {status['id']}" in said and f"rvp cancel {status['id']}" in said

    assert tenant.run("logs", "last").stdout == "first\n"
    logs = tenant.start("logs", "-f", "last")
    read_until(logs.stdout, "first\n")
    assert "is cancelled" in tenant.run("cancel", "last").stderr
    stdout, stderr = logs.communicate()
    stderr = re.sub(rb"(?m)^0 of 1 task done.*\n", b"", stderr)  # A wait that lasts reports its progress.
    assert (stdout, stderr) == (b"", b"aside\n")  # The result holds the same bytes, which are not repeated.
    assert logs.returncode == 0


def test_a_closed_stdout_detaches(tenant):
    run = tenant.start("run", "--run", "while echo more; do sleep 0.1; done")
    read_until(run.stdout, "more\n")
    run.stdout.close()
    assert "The job goes on" in read_until(run.stderr, "rvp cancel")
    assert run.wait() == 141


def test_progress_shows_the_time_left_and_the_money(tenant):
    run = tenant.start("run", "--array", "1-1000", "--", "sleep", "0.5")
    said = read_until(run.stderr, " left")
    run.send_signal(signal.SIGINT)
    said += run.communicate()[1].decode()
    assert re.search(r"\d+ of 1,000 tasks done, .*about .* left, 0\.\d+ USD so far", said)


def test_a_retry_whose_output_differs_is_announced(tenant):
    script = "echo attempt $RVP_ATTEMPT; [ $RVP_ATTEMPT = 2 ] || sleep 600"
    run = tenant.start("run", "--retries", "1", "--run", script)
    assert read_until(run.stdout, "\n") == "attempt 1\n"
    nodes = [psutil.Process(node["pid"]) for node in tenant.json("local", "up")["nodes"]]

    def sleepers():
        with suppress(psutil.NoSuchProcess):
            children = [child for node in nodes for child in node.children(recursive=True)]
            return [child for child in children if child.name() == "sleep"]

    for sleeper in eventually(sleepers):
        sleeper.kill()
    stdout, stderr = run.communicate(timeout=DEADLINE_S)
    assert stdout == b"attempt 2\n"
    assert b"ran again, and its stdout differs" in stderr


def test_a_status_from_before_an_outage_is_not_shown_as_progress(network, capfd, monkeypatch):
    monkeypatch.setattr("rvp.cli.display._FIRST_PLAIN_S", 0)
    job = network.submit(["sleep", "600"])
    with Display() as display:
        display.job(before := job.status())
        display.away("Away.")
        display.job(before)
        assert capfd.readouterr().err.endswith("Away.\n")
        display.job(job.status())
        assert "0 of 1 task done" in capfd.readouterr().err


def test_a_reason_to_wait_that_counts_down_is_said_once(network, capfd):
    status = network.submit(["true"]).wait()
    with Display() as display:
        for reason in ("1 node kept for 1m1s", "1 node kept for 1m", "1 node kept for 59.5s", "2 nodes busy"):
            display.notices(msgspec.structs.replace(status, waiting_because=[reason]))
    assert capfd.readouterr().err == "Waiting: 1 node kept for 1m1s\nWaiting: 2 nodes busy\n"


def test_a_job_that_no_node_fits_says_why_and_ends_when_cancelled(tenant, network):
    run = tenant.start("run", "--json", "--cpus", "64", "--", "true")
    read_until(run.stderr, "Waiting: 2 nodes refused")
    network.job("last").cancel()
    assert json.loads(run.communicate()[0])["state"] == "cancelled"
    assert run.returncode == 1


def test_a_terminal_gets_a_question_a_bar_and_live_output(tenant, network):
    ours, theirs = pty.openpty()
    arguments = "run", "--array", "1-10001", "--run", "echo task $RVP_TASK; sleep 600"
    jobs = len(list(network.jobs()))
    for answer in b"n\n", b"y\n":
        run = tenant.start(*arguments, stdin=theirs, stdout=theirs, stderr=theirs)
        read_until(ours, "10,001 tasks and no budget. Go on?")
        os.write(ours, answer)
        if answer == b"n\n":
            assert run.wait() == 1 and len(list(network.jobs())) == jobs
    screen = read_until(ours, "task 1\r\n")
    assert "0 of 10,001 tasks done" in screen and "\r\x1b[Ktask 1\r\n" in screen and "task 2" not in screen
    run.send_signal(signal.SIGINT)
    assert run.wait() == 130
    os.close(ours)
    os.close(theirs)


def test_listings_are_tables_that_awk_can_read(tenant, network):
    network.submit(["true"]).wait()
    nodes = [line.split() for line in tenant.run("nodes").stdout.splitlines()]
    assert [row[2] for row in nodes] == ["STATE", "online", "online"]
    assert sorted(row[9:] for row in nodes) == [["NOTE"], ["internet"], ["keeper;", "internet"]]
    assert {node["id"][:8] for node in tenant.json("nodes")["nodes"]} == {row[0] for row in nodes[1:]}
    assert tenant.run("tasks", "last").stdout.splitlines()[1].split()[:5] == [
        "main",
        "0",
        "succeeded",
        "0",
        "1",
    ]
    assert tenant.run("balance").stdout.split()[:3] == ["Available", network.balance().available, "USD"]
    assert tenant.json("jobs")["jobs"][0]["id"] == network.job("last").id


def test_status_loads_nothing_that_is_slow_to_import(tenant, network):
    network.submit(["true"])
    imported = tenant.run("status", "last", PYTHONPROFILEIMPORTTIME="1").stderr
    modules = {line.rpartition("|")[2].strip() for line in imported.splitlines()}
    assert "urllib3" in modules
    assert not modules & {
        "trio",
        "libp2p",
        "rich.console",
        "ruamel.yaml",
        "psutil",
        "sqlite3",
        "rvp_data.tree",
    }
