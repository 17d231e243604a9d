"""tools/cuda_setup.sh, on a machine made of stub programs."""

import subprocess
import tempfile
from pathlib import Path

TOOLCHAIN = Path(__file__).resolve().parent.parent / "tools/toolchain.sh"


def write_program(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def nvcc_of(release, takes_compiler=True):
    return (
        f'[ "$1" != --version ] || exec echo "tools, release {release}, V{release}.1"; exit {int(not takes_compiler)}'
    )


def set_up(driver, wheel, nvcc, command="choose_nvcc env g++ torch"):
    """The nvcc that is chosen, or the error."""
    with tempfile.TemporaryDirectory() as scratch:
        machine = Path(scratch)
        write_program(machine / "bin/nvidia-smi", f'echo "| Driver Version: 1.2  CUDA Version: {driver} |"')
        write_program(machine / "bin/nvcc", nvcc)
        write_program(machine / "env/bin/python", "echo site")
        write_program(machine / "wheels_nvcc", nvcc_of("13.0"))
        write_program(machine / "env/bin/pip", "install -D wheels_nvcc site/nvidia/cu13/bin/nvcc")
        write_program(machine / "torch/version.py", f"cuda: Optional[str] = {wheel!r}")
        script = f'set -euo pipefail; source "$0"; {command} >/dev/null; echo "${{nvcc#"$PWD/"}}"'
        environment = {"PATH": f"{machine}/bin:/usr/bin:/bin", "HOOKLINE_CUDA": "ON"}
        done = subprocess.run(
            ["bash", "-c", script, TOOLCHAIN], cwd=machine, env=environment, capture_output=True, text=True, check=False
        )
        return done.stdout.strip() if done.returncode == 0 else done.stderr


INSTALLED = "site/nvidia/cu13/bin/nvcc"
assert set_up("13.1", "13.0", nvcc_of("13.2")) == "bin/nvcc"
assert set_up("12.4", "12.6", nvcc_of("12.4")) == "bin/nvcc"
assert set_up("13.0", "13.0", nvcc_of("12.4")) == INSTALLED
assert set_up("13.0", "13.0", nvcc_of("13.0", takes_compiler=False)) == INSTALLED
assert "supports CUDA 12.4, and this PyTorch needs 13" in set_up("12.4", "13.0", nvcc_of("13.0"))
assert "HOOKLINE_TORCH_INDEX" in set_up("12.4", "13.0", nvcc_of("13.0"), command="install_wheels env")
assert "refuses the compiler g++; put an nvcc of CUDA 12" in set_up("12.4", "12.6", nvcc_of("12.0", False))
assert "has no CUDA" in set_up("13.0", None, nvcc_of("13.0"))
