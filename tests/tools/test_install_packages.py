"""Runs tools/install-packages on the real apt-get, in a root folder of the test's own."""

import fcntl
import hashlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[2] / "tools/install-packages"
LOCKS = ["var/lib/apt/lists/lock", "var/lib/dpkg/lock-frontend", "var/cache/apt/archives/lock"]


@pytest.fixture
def start(tmp_path):
    """Starts the script for a group. apt has one package to offer, and dpkg only takes notes."""
    files = {
        "packages.txt": "good sennit-sample\nbad sennit-unknown\n",
        "repository/sample.deb": "sample",
        "repository/Packages": "Package: sennit-sample\nVersion: 1\nArchitecture: all\n"
        f"Filename: sample.deb\nSize: 6\nSHA256: {hashlib.sha256(b'sample').hexdigest()}\n",
        "etc/apt/sources.list": f"deb [trusted=yes] file:{tmp_path}/repository ./\n",
        "var/lib/dpkg/status": "",
        "apt.conf": f'Dir "{tmp_path}/";\nDir::State::status "{tmp_path}/var/lib/dpkg/status";\n'
        f'Dir::Bin::dpkg "{tmp_path}/bin/dpkg";\nAPT::Sandbox::User "root";\n',
        "bin/dpkg": f'#!/bin/sh\necho "$@" >>{tmp_path}/dpkg.log\n',
        "bin/sudo": '#!/bin/sh\nexec "$@"\n',
    }
    for name, text in (files | dict.fromkeys(LOCKS, "")).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    (tmp_path / "var/log/apt").mkdir(parents=True)
    script = shutil.copy(SCRIPT, tmp_path)

    def run(group, wait=60):
        variables = {
            "APT_CONFIG": f"{tmp_path}/apt.conf",
            "APT_LOCK_WAIT": str(wait),
            "PATH": f"{tmp_path}/bin:{os.environ['PATH']}",
        }
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([script, group], env=os.environ | variables, text=True, **pipes)

    return run


@pytest.mark.parametrize("lock", LOCKS)
def test_it_waits_for_a_lock_and_then_installs(tmp_path, start, lock):
    with open(tmp_path / lock, "w") as held:
        fcntl.lockf(held, fcntl.LOCK_EX)
        installer = start("good")
        assert any("Waiting for apt's lock" in line for line in installer.stdout)
    _, errors = installer.communicate(timeout=60)
    assert installer.returncode == 0, errors
    assert "sample.deb" in (tmp_path / "dpkg.log").read_text()


def test_it_gives_up_on_a_lock_that_is_never_released(tmp_path, start):
    with open(tmp_path / LOCKS[0], "w") as held:
        fcntl.lockf(held, fcntl.LOCK_EX)
        installer = start("good", wait=1)
        _, errors = installer.communicate(timeout=60)
    assert installer.returncode == 1
    assert "Could not get lock" in errors


def test_it_does_not_retry_any_other_failure(start):
    installer = start("bad")
    output, errors = installer.communicate(timeout=60)
    assert installer.returncode == 1
    assert "sennit-unknown" in errors and "Waiting" not in output
