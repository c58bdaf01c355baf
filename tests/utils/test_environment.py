"""Memory limits and file locks."""

import errno
import fcntl
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

from glorot.errors import UserError
from glorot.utils import memory
from glorot.utils.files import lock_directory


@pytest.mark.parametrize(
    ("membership", "limit_file"),
    [
        ("0::/slurm/job/step", "slurm/job/memory.max"),
        ("0::/", "memory.max"),
        ("3:cpu:/job\n4:memory:/job", "memory/job/memory.limit_in_bytes"),
    ],
)
def test_cgroup_limit_applies(monkeypatch, membership, limit_file):
    Path("root/slurm/job/step").mkdir(parents=True)
    Path("root/slurm/job/step/memory.max").write_text("max\n")
    Path("root", limit_file).parent.mkdir(parents=True, exist_ok=True)
    Path("root", limit_file).write_text("1000000000\n")
    Path("membership").write_text(membership)
    monkeypatch.setattr(memory, "CGROUP_ROOT", Path("root"))
    monkeypatch.setattr(memory, "CGROUP_MEMBERSHIP", Path("membership"))
    monkeypatch.setattr(memory, "_list_system_limits", memory._list_system_limits.__wrapped__)
    memory.require_memory(0.7e9, "A test", "")
    with pytest.raises(UserError, match=r"cgroup's memory limit, 0\.8 GB"):
        memory.require_memory(0.9e9, "A test", "")


def test_ulimit_applies():
    script = f'ulimit -v 4000000; exec "{sys.executable}" "{ROOT}/run.py" width=7000'
    result = subprocess.run(["bash", "-c", script], capture_output=True, text=True)
    assert result.returncode == 2 and "ulimit -v" in result.stderr


@pytest.mark.parametrize("error_number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_file_system_without_flock_is_rejected(monkeypatch, error_number):
    def raise_unsupported(*_):
        raise OSError(error_number, "not supported")

    monkeypatch.setattr(fcntl, "flock", raise_unsupported)
    with pytest.raises(UserError, match="flock"), lock_directory(Path("run")):
        pytest.fail("the lock was acquired")
