"""What can be told of the kit without running it."""

import re
import shutil
import subprocess
import tomllib

import pytest
import yaml

from tests.compose.stack import ROOT, copy_kit, read_services

SERVICES = read_services()


def compose_client():
    """Its command and version."""
    for client in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(client[0]):
            answer = subprocess.run([*client, "version", "--short"], capture_output=True, text=True)
            if answer.returncode == 0:
                return client, answer.stdout
    pytest.skip("there is no Compose client; the other tests read the file as YAML")


def test_compose_refuses_the_file_before_init_and_then_reads_it_as_these_tests_do(tmp_path):
    client, version = compose_client()
    config = [*client, "--profile", "opensearch", "--profile", "prometheus", "config"]
    kit = copy_kit(tmp_path)
    if version.startswith("1."):  # Debian 12's, which knows every key here but this one
        file = kit / "compose.yaml"
        file.write_text(file.read_text().replace("\nname: hookline\n", "\n"))
    assert b"secrets/hookline.env" in subprocess.run(config, cwd=kit, capture_output=True).stderr

    subprocess.run([kit / "init"], check=True)
    printed = subprocess.check_output(config, cwd=kit, text=True)
    theirs = yaml.safe_load(printed.replace("$$", "$"))["services"]
    assert theirs.keys() == SERVICES.keys()
    for name, ours in SERVICES.items():
        assert theirs[name].get("command") == ours.get("command")
        assert theirs[name].get("environment", {}) == ours.get("environment", {})
        assert theirs[name]["healthcheck"]["test"] == ours["healthcheck"]["test"]


def test_only_the_inbound_port_is_public():
    ports = [(name, port) for name, s in SERVICES.items() for port in s.get("ports", [])]
    assert [name for name, port in ports if not port.startswith("127.0.0.1:")] == ["receiver"]


def test_only_the_worker_and_the_console_can_reach_opensearch():
    assert SERVICES["opensearch"]["networks"] == ["search"]
    joined = {name for name, s in SERVICES.items() if "search" in s.get("networks", [])}
    assert joined == {"opensearch", "worker", "console"}


def test_every_mount_is_a_folder_so_that_a_renamed_file_is_seen(tmp_path):
    kit = copy_kit(tmp_path)
    subprocess.run([kit / "init"], check=True)
    sources = {volume.split(":")[0] for s in SERVICES.values() for volume in s["volumes"]}
    assert "./config" in sources
    assert [s for s in sources if s.startswith(".") and not (kit / s).is_dir()] == []


def test_init_makes_new_private_passwords_and_keeps_them(tmp_path):
    def passwords(kit):
        subprocess.run(["sh", "-c", 'umask 077; "$0"', kit / "init"], check=True)
        names = ["redis_password", "postgres_password", "console_password", "hookline/selftest"]
        assert (kit / "secrets").stat().st_mode & 0o777 == 0o700
        assert all((kit / "secrets" / name).stat().st_mode & 0o004 for name in names)
        return {(kit / "secrets" / name).read_text() for name in names}

    one, other = copy_kit(tmp_path / "one"), copy_kit(tmp_path / "other")
    first = passwords(one)
    assert passwords(one) == first
    assert [len(password) for password in first | passwords(other)] == [48] * 8


def test_the_archive_url_is_the_login_that_postgresql_sets_up(tmp_path):
    kit, postgres = copy_kit(tmp_path), SERVICES["postgres"]["environment"]
    subprocess.run([kit / "init"], check=True)
    password = (kit / postgres["POSTGRES_PASSWORD_FILE"].removeprefix("/run/")).read_text()
    login = f"{postgres['POSTGRES_USER']}:{password}@postgres:5432/{postgres['POSTGRES_DB']}"
    assert (kit / "secrets/hookline/archive_url").read_text() == f"postgresql://{login}\n"


def test_the_image_is_not_root_and_is_built_from_the_package_alone():
    dockerfile = (ROOT / "compose/Dockerfile").read_text("utf-8")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    ignored = (ROOT / ".dockerignore").read_text("utf-8").splitlines()

    assert int(re.findall(r"(?m)^USER (\d+)", dockerfile.split("\nFROM")[-1])[-1]) > 0
    copied = set(" ".join(re.findall(r"(?m)^COPY (?!--)(.+) \S+$", dockerfile)).split())
    assert copied == {"pyproject.toml", project["readme"], "hookline"}
    assert "*" in ignored
    assert copied == {line[1:] for line in ignored if line.startswith("!")}
    extras = re.search(r'"\.\[(.+)\]"', dockerfile)[1].split(",")
    assert set(extras) == project["optional-dependencies"].keys() - {"dev", "bench", "test"}
