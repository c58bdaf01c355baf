"""The code version and the hardware behind a result."""

import json
import platform
import subprocess
from functools import cache
from importlib import metadata

import joblib
import torch
from llvmlite import binding

from glorot.utils.paths import CHECKOUT_DIRECTORY


@cache
def get_commit() -> str | None:
    if CHECKOUT_DIRECTORY is None:  # pip records the commit of an install from a git URL
        origin = json.loads(metadata.distribution("glorot").read_text("direct_url.json") or "{}")
        return origin.get("vcs_info", {}).get("commit_id")  # type: ignore[no-any-return]
    command = ["git", "describe", "--always", "--abbrev=40", "--dirty", "--exclude=*"]
    try:
        result = subprocess.run(command, cwd=CHECKOUT_DIRECTORY, capture_output=True, text=True)
    except OSError:
        return None
    return result.stdout.strip() or None


def describe_hardware(device: str = "cpu") -> str:
    if device.startswith("cuda"):
        return torch.cuda.get_device_name(device)
    processor = f"{platform.machine()} {binding.get_host_cpu_name()}"
    return f"{processor}, {joblib.cpu_count()} cores, {platform.system()}"


def get_provenance(device: str) -> dict[str, str | None]:
    return {
        "hardware": describe_hardware(device),
        "version": metadata.version("glorot"),
        "commit": get_commit(),
        "torch": str(torch.__version__),
    }
