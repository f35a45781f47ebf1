"""`rvp-tracker`, used rightly and wrongly."""

import resource
import shutil
import socket
import stat

import pytest

from rvp_protocol.access import Login
from tests.harness import Host, Tenant, Tracker, eventually
from tests.system.errors import error_of

pytestmark = pytest.mark.slow


@pytest.fixture
def empty(tmp_path):
    return Tracker(tmp_path / "tracker", Host())


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    tracker = Tracker(tmp_path_factory.mktemp("made") / "tracker", Host())
    tracker.init(tls=True)
    return tracker


@pytest.fixture
def tracker(original, empty):
    """Made, and not running."""
    shutil.copytree(original.directory, empty.directory)
    empty.url, empty.port, empty.peer_port = original.url, original.port, original.peer_port
    yield empty
    empty.stop()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--region EU", "can't be a region"),
        ("--currency dollars", "three letters"),
        ("--url 203.0.113.7:7400", "not a tracker's URL"),
        ("--url http://203.0.113.7:7400", "loopback only"),
        ("--url http://127.0.0.1:7400 --listen 0.0.0.0", "not encrypted"),
        ("--url https://0.0.0.0:7400", "address that others reach"),
        ("--url https://127.0.0.1:65535", "peer_port"),
        ("--peer-port 7400", "already uses port 7400"),
        ("--certificate /dev/null", "go together"),
        ("--certificate /dev/null --private-key /dev/null", "not a PEM certificate"),
    ],
)
def test_a_wrong_init_makes_nothing(empty, options, cause):
    usual = ("--region", "eu", "--url", "https://127.0.0.1:7400")
    assert cause in error_of(empty, "init", *usual, *options.split())
    assert not empty.directory.exists()


@pytest.mark.parametrize("command", ["run", "invite", "account ada", "audit"])
def test_a_folder_without_a_tracker_is_named(empty, command):
    assert "rvp-tracker init" in error_of(empty, *command.split())
    assert not empty.directory.exists()


def test_a_tracker_is_private_and_a_second_init_leaves_it_alone(original):
    files = {path: path.read_bytes() for path in original.directory.iterdir()}
    error = error_of(original, "init", "--region", "us", "--url", "http://127.0.0.1:7400", exits=3)
    assert "already has a tracker" in error
    assert files == {path: path.read_bytes() for path in original.directory.iterdir()}
    assert not [path for path, data in files.items() if data and stat.S_IMODE(path.stat().st_mode) != 0o600]


def test_accounts_and_invites_work_whether_or_not_the_tracker_runs(tracker, tmp_path):
    first = tracker.account("ada", "1.5")
    tracker.start()
    assert tracker.json("account", "ada", "--credit", "0.25")["available"] == "1.750000"
    assert "already runs" in error_of(tracker, "run", exits=3)
    for arguments, cause in [
        (("account", "ada", "--credit", "-1"), "not an amount"),
        (("account", "ada", "--credit", "1000000000"), "at most"),
        (("account", "a/b"), "can't be an account's name"),
        (("account", "list"), "rvp-tracker accounts list"),
        (("quota", "set", "--org", "acme", "--team", "acme/ml"), "only one of --org, --team"),
        (("invite", "--label", "room"), "room=101"),
    ]:
        assert cause in error_of(tracker, *arguments)
    tenant = Tenant(tmp_path / "ada", Host(), first)
    tenant.run("login", first)
    assert tenant.json("balance")["available"] == "1.750000"
    assert tenant.json("run", "--detach", "--", "true")["waiting_because"] == [
        "no node has joined this region yet"
    ]
    assert tracker.stop() == 0


def test_a_taken_port_is_named_with_its_key(tracker):
    for port, key in (tracker.port, "`url`"), (tracker.peer_port, "`peer_port`"):
        with socket.create_server(("127.0.0.1", port)):
            error = error_of(tracker, "run")
        assert f"Port {port} on 127.0.0.1 is taken" in error and key in error and "tracker.toml" in error
    tracker.start()


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"fee_precent": 1}, "`fee_percent`"),
        ({"fee_percent": float("nan")}, "fee_percent"),
        ({"version": 2}, "Upgrade RVP"),
        ({"url": "somewhere"}, "not a tracker's URL"),
        ({"url": "http://127.0.0.1:7400", "listen": "0.0.0.0"}, "not encrypted"),
    ],
)
def test_a_wrong_tracker_toml_is_named(tracker, values, cause):
    tracker.configure(**values)
    error = error_of(tracker, "invite")
    assert "tracker.toml" in error and cause in error


@pytest.mark.parametrize("name", ["identity.key", "tracker.db"])
def test_a_lost_key_or_ledger_is_not_silently_replaced(tracker, name):
    (tracker.directory / name).unlink()
    for command in "invite", "audit", "run":
        error = error_of(tracker, command)
        assert name in error and "backup" in error
    assert not (tracker.directory / name).exists()


def test_a_damaged_certificate_is_named(tracker):
    (tracker.directory / "tls.crt").write_text("not a certificate")
    for command in ("account", "ada", "--credit", "1"), ("run",):
        assert "tls.crt" in error_of(tracker, *command)
    assert tracker.audit()["entries"] == 0


def test_an_admins_own_certificate_is_not_pinned(original, empty):
    (renewed := empty.directory.with_name("live.pem")).symlink_to(original.directory / "tls.crt")
    files = ("--certificate", renewed, "--private-key", original.directory / "tls.key")
    assert "https://" in error_of(empty, "init", "--region", "eu", "--url", "http://127.0.0.1:7400", *files)
    empty.init(*files, tls=True)
    assert Login.parse(original.admin_login).cert and not Login.parse(empty.admin_login).cert
    assert str(renewed) in (empty.directory / "tracker.toml").read_text(), "a renewal moves the link"


def test_a_tracker_that_cannot_write_acknowledges_nothing_and_ends(tracker):
    tracker.start()
    tracker.account("ada", "1")
    size_bytes = (tracker.directory / "tracker.db-wal").stat().st_size
    resource.prlimit(tracker.pid, resource.RLIMIT_FSIZE, (size_bytes, size_bytes))

    error_of(tracker, "account", "ada", "--credit", "5", exits=4)
    eventually(lambda: not tracker.running)
    assert tracker.stop() == 1 and "error: Can't write" in tracker.log()
    assert tracker.json("account", "ada")["available"] == "1.000000"
    assert tracker.audit()["sound"]
