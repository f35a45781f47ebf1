"""Logins, profiles, and the pinned certificate."""

import json
import stat
import subprocess
import sys

import pytest

import rvp
from rvp.local.record import new_record
from rvp_protocol.access import Login
from tests.client.harness import eventually


@pytest.fixture
def local_login(shared_home):
    return Login(**json.loads((shared_home / "profiles.json").read_text())["logins"]["local"])


def test_a_login_is_stored_privately_and_profiles_pick_among_them(newcomer, local_login):
    assert "project 'local'" in newcomer.run("login", local_login.url, "--token", local_login.token).stderr
    stored = newcomer.home / "profiles.json"
    assert stat.S_IMODE(stored.stat().st_mode) == 0o600

    profiles = json.loads(stored.read_text())
    profiles["logins"]["stale"] = {"url": local_login.url, "token": "revoked"}
    stored.write_text(json.dumps(profiles | {"current": "stale"}))
    newcomer.run("balance", exits=3)
    newcomer.run("--profile", "default", "balance")
    assert "default, stale" in newcomer.run("balance", "--profile", "other", exits=2).stderr

    stored.write_text(json.dumps(profiles | {"version": 2}))
    assert "Upgrade RVP" in newcomer.run("balance", exits=2).stderr


def test_scripts_need_no_login(newcomer, local_login, network):
    variables = {"RVP_TRACKER": local_login.url, "RVP_TOKEN": local_login.token}
    newcomer.run("run", "--", "true", http_proxy="http://127.0.0.1:1", **variables)
    assert not (newcomer.home / "profiles.json").exists()


def test_a_stored_token_goes_only_to_its_own_tracker(network):
    with rvp.connect(network.url) as same:
        assert same.balance().currency == "USD"
    with pytest.raises(rvp.Refused, match="no token"):
        rvp.connect("http://127.0.0.1:1")
    with pytest.raises(rvp.BadInput, match="characters"):
        rvp.connect(token="two\nlines")


def test_only_the_pinned_certificate_is_trusted(tmp_path, monkeypatch):
    monkeypatch.setenv("RVP_HOME", str(tmp_path / "home"))
    ports = new_record("tls")
    tracker, folder = [sys.executable, "-m", "rvp_tracker"], ["--dir", str(tmp_path / "tracker")]
    init = (
        "init",
        "--region",
        "tls",
        "--url",
        f"https://127.0.0.1:{ports.port}",
        "--peer-port",
        str(ports.peer_port),
    )
    login = Login.parse(subprocess.check_output([*tracker, *init, *folder], text=True))

    def logs_in():
        try:
            return rvp.login(str(login), profile="tls")
        except rvp.Unreachable:
            return None

    with subprocess.Popen([*tracker, "run", *folder]) as running:
        try:
            eventually(logs_in)
            for cert in None, "0" * 64:
                with pytest.raises(rvp.Refused, match="certificate"):
                    rvp.login(str(Login(login.url, login.token, cert)))
            with rvp.connect(login.url) as network:
                assert list(network.nodes()) == []
        finally:
            running.terminate()
