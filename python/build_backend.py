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


def _with_private_x11(folder: Path) -> dict[str, str]:
    """The environment for auditwheel, which leaves libX11 to the system unless it has another name.

    A server may have none, and Debian's OpenCV needs it through libGLX.
    """
    listed = subprocess.getoutput("PATH=$PATH:/sbin ldconfig -p")
    found = dict(re.findall(r"(lib(?:GLX\.so\.0|X11\.so\.6)) .*64.* => (.+)", listed))
    if len(found) < 2:
        return dict(os.environ)
    folder.mkdir()
    private = "libX11-private.so.6"
    subprocess.run(
        ["patchelf", "--set-soname", private, shutil.copy(found["libX11.so.6"], folder / private)], check=True
    )
    glx = shutil.copy(found["libGLX.so.0"], folder / "libGLX.so.0")
    subprocess.run(["patchelf", "--replace-needed", "libX11.so.6", private, glx], check=True)
    return {**os.environ, "LD_LIBRARY_PATH": os.pathsep.join(filter(None, [str(folder), os.getenv("LD_LIBRARY_PATH")]))}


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
        subprocess.run(
            [*repair, f"--wheel-dir={repaired}", bare], check=True, env=_with_private_x11(Path(scratch, "x11"))
        )
        (wheel,) = repaired.iterdir()
        shutil.move(wheel, Path(wheel_directory, wheel.name))
        return wheel.name
