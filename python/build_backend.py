"""scikit-build-core, for the torch that is installed. The wheel then gains the libraries that the engine needs."""

import importlib.metadata
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from scikit_build_core import build
from scikit_build_core.build import build_sdist, get_requires_for_build_sdist, get_requires_for_build_wheel

__all__ = ["build_sdist", "build_wheel", "get_requires_for_build_sdist", "get_requires_for_build_wheel"]

ROOT = Path(__file__).resolve().parent.parent
# These must be the very ones that torch has loaded.
OF_TORCH = ("libtorch*", "libc10*", "libgomp*", "libomp*", "libcudart*", "libnccl*")


def _is_exporter_only() -> bool:
    return os.environ.get("HOOKLINE_ENGINE") == "OFF"


def dynamic_metadata(settings: Mapping[str, Any], project: Mapping[str, Any]) -> dict[str, Any]:
    torch = ">=2.11,<2.14" if _is_exporter_only() else "==" + importlib.metadata.version("torch").partition("+")[0]
    (version,) = re.findall(r'HOOKLINE_VERSION "(.+)"', (ROOT / "core/version.h").read_text())
    return {"version": version, "dependencies": [f"torch{torch}", "numpy>=1.24"]}


def _has_gpu() -> bool:
    return bool(shutil.which("nvidia-smi")) and "GPU" in subprocess.getoutput("nvidia-smi -L")


def build_wheel(
    wheel_directory: str, config_settings: dict[str, Any] | None = None, metadata_directory: str | None = None
) -> str:
    if _is_exporter_only():
        return str(build.build_wheel(wheel_directory, {"wheel.cmake": "false"} | (config_settings or {})))
    torch = importlib.util.find_spec("torch")
    assert torch and torch.origin
    settings: dict[str, Any] = {
        "cmake.define.LibTorch_ROOT": str(Path(torch.origin).parent),
        "cmake.define.HOOKLINE_CUDA": os.environ.get("HOOKLINE_CUDA", "ON" if _has_gpu() else "OFF"),
    }
    with tempfile.TemporaryDirectory() as scratch:
        try:
            bare = Path(scratch, build.build_wheel(scratch, settings | (config_settings or {})))
        except SystemExit:
            packages = " ".join((ROOT / "tools/debian_libraries.txt").read_text().split())
            sys.exit(
                "hookline's engine was not built. If a library or the compiler is missing, on Debian or Ubuntu run\n"
                f"  sudo apt-get install g++ python3-dev {packages}\nFor the exporter alone, set HOOKLINE_ENGINE=OFF."
            )
        repaired = Path(scratch, "repaired")
        repair = [sys.executable, "-m", "auditwheel", "repair", *(f"--exclude={name}" for name in OF_TORCH)]
        subprocess.run([*repair, f"--wheel-dir={repaired}", bare], check=True)
        (wheel,) = repaired.iterdir()
        shutil.move(wheel, Path(wheel_directory, wheel.name))
        return wheel.name
