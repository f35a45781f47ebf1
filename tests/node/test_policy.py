import tomllib

import pytest

from rvp_node.cli.settings import ban
from rvp_node.policy import check_policy, load_policy, save_policy
from rvp_node.policy.file import edit_policy, meanings, value_of
from rvp_protocol.errors import BadInput

BASE = 'slots = 1\ncpus = 1\nmemory = "1G"\ndisk = "4G"\nport = 20000\n'
MOUNT = '[mounts.nas]\npath = "/mnt/nas"\nprojects = ["lab"]\n'


def read(text):
    return check_policy(tomllib.loads(BASE + text), "node.toml")


def test_the_data_keys_survive_being_saved(tmp_path):
    policy = read('upload_rate = "8Mbit/s"\nrelay_rate = "off"\nallowed_addresses = ["10.0.0.1"]\n' + MOUNT)
    save_policy(tmp_path, policy)
    assert load_policy(tmp_path) == policy
    assert (policy.cache_bytes, policy.line_bytes_per_s) == (2 << 30, (1_000_000, None))
    assert (policy.terms().relays, policy.terms().mounts) == (False, {"nas": ("lab",)})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('cache = "1K"', "`cache` must be between 8 MiB"),
        ('download_rate = "1KiB/s"', "`download_rate` must be between 64 KiB/s"),
        ('allowed_addresses = ["nas.local"]', "`allowed_addresses`: 'nas.local'"),
        (MOUNT + 'cache = "1G"', "`cache` is under [mounts.nas]"),
        (MOUNT.replace("path", "pth"), "[mounts.nas]: `pth` is not a key. Did you mean `path`?"),
        (MOUNT.replace('["lab"]', '"lab"'), "[mounts.nas]: `projects` can't be 'lab'"),
        (MOUNT.replace("/mnt/", "~/"), "must be a whole path"),
        (MOUNT.replace("mounts.nas", 'mounts."my nas"'), "'my nas' can't name a mount"),
        ("system = true\n" + MOUNT.replace("/mnt/", "/usr/share/"), "every task can read"),
        ('mounts = {nas = "/mnt/nas"}', "needs a table"),
    ],
)
def test_a_wrong_data_key_is_named(text, cause):
    with pytest.raises(BadInput) as caught:
        read(text)
    assert cause in str(caught.value)


def write(directory, text):
    (directory / "node.toml").write_bytes(text.encode())


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("hourz = []", 6, "Did you mean `hours`?"),
        ('# hours = 1\n\nhours = [\n  "mon",\n  "noon",\n]', 8, "'noon' is no weekday"),
        ('time_zone = "Mars/Olympus"', 6, "unknown"),
        ('time_zone = "../etc/passwd"', 6, "unknown"),
        ("pause_above_cpus = true", 6, "`pause_above_cpus`"),
        ("pause_above_celsius = 500", 6, "from 30 to 120"),
        ('pause_at_keyboard = "5"', 6, "`pause_at_keyboard`"),
        ("tenants = [1]", 6, "tenants"),
        ("gpus = [-1]", 6, "gpus"),
        ('network = "lan"', 6, "`network`"),
        pytest.param("docker_host = 0x" + "f" * 5000, 6, "`docker_host`", id="huge"),
        (MOUNT.replace("nas]", "ab]") + MOUNT.replace("nas]", "a]").replace("/mnt", "~"), 10, "whole path"),
        ("slots = 2", 6, "not valid TOML"),
        (MOUNT + MOUNT.replace("nas", "b").replace("/mnt", "~"), 10, "whole path"),
    ],
)
def test_a_wrong_file_names_the_line(tmp_path, text, line, cause, ending):
    write(tmp_path, "\ufeff" + (BASE + text + "\n").replace("\n", ending))
    with pytest.raises(BadInput, match=rf"line {line}\b") as caught:
        load_policy(tmp_path)
    assert cause in str(caught.value)


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("cpus", "0.5", 0.5),
        ("memory", "2GiB", "2GiB"),
        ("location", "2024", "2024"),
        ("location", 'the "attic"', 'the "attic"'),
        ("system", "true", True),
        ("gpus", "0,2", (0, 2)),
        ("gpus", "none", "none"),
        ("tenants", "lab, ana", ("lab", "ana")),
        ("images", "", ()),
        ("hours", "mon,tue 9:00-12:00; sun", ("mon,tue 9:00-12:00", "sun")),
        ("mounts.nas.projects", "a,b", ("a", "b")),
    ],
)
def test_an_edit_changes_one_key_and_keeps_comments(tmp_path, key, text, value):
    write(tmp_path, "# Mine\n" + BASE + MOUNT)
    edit_policy(tmp_path, key, lambda old: meanings(key, text))
    assert value_of(load_policy(tmp_path), key) == value
    assert (tmp_path / "node.toml").read_text().startswith("# Mine\nslots = 1\n")


def test_a_price_is_stored_and_shown_as_a_decimal_string(tmp_path):
    write(tmp_path, BASE + "price_per_gib_hour = 0.00002\n")
    policy = edit_policy(
        tmp_path, "price_per_cpu_hour", lambda old: meanings("price_per_cpu_hour", "0.00001")
    )
    assert 'price_per_cpu_hour = "0.00001"' in (tmp_path / "node.toml").read_text()
    assert value_of(policy, "price_per_gib_hour") == "0.00002"


@pytest.mark.parametrize(("key", "text"), [("cpus", "lots"), ("cpu", "1"), ("cpus.x", "1"), ("", "1")])
def test_a_wrong_edit_changes_nothing(tmp_path, key, text):
    write(tmp_path, BASE)
    with pytest.raises(BadInput):
        edit_policy(tmp_path, key, lambda old: meanings(key, text))
    assert (tmp_path / "node.toml").read_text() == BASE


def test_a_ban_keeps_those_that_were_written_as_one_text(tmp_path):
    write(tmp_path, BASE + 'banned_tenants = "ann, bob"\n')
    ban(tenant="cy", directory=tmp_path)
    assert load_policy(tmp_path).banned_tenants == ("ann", "bob", "cy")
    write(tmp_path, BASE + 'banned_tenants = "ann, bob"\n')
    ban(tenant="ann", lift=True, directory=tmp_path)
    assert load_policy(tmp_path).banned_tenants == ("bob",)
