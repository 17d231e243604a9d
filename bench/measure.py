"""Runs a command, and measures it."""

import subprocess
import sys
from pathlib import Path


def peak_megabytes(command: list[str], folder: Path) -> float:
    """The largest resident set of the process or of any of its children, which the kernel keeps."""
    # Through a small process, since a child starts with the resident set that its parent had.
    measure = (
        "import resource, subprocess, sys; subprocess.check_output(sys.argv[1:]);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return int(subprocess.check_output([sys.executable, "-c", measure, *command], cwd=folder)) / 1024
