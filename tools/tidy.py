"""Runs clang-tidy on every C++ file of a build, or on those named after the build folder."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# clang-tidy cannot read a header that another compiler, or another build of clang, has precompiled. With its own
# compiler's, it takes half as long.
PRECOMPILED = re.compile(r" -Winvalid-pch| (-Xclang )?-include(-pch)? (-Xclang )?\S*cmake_pch\S*")


def main(build: Path, wanted: list[Path]) -> int:
    entries: list[dict[str, str]] = json.loads((build / "compile_commands.json").read_text())
    entries = [entry for entry in entries if entry["file"].endswith(".cpp")]
    own_compiler = str(Path(shutil.which("clang-tidy") or "clang-tidy").with_name("clang++"))
    for entry in entries:
        if own_compiler not in entry["command"]:
            entry["command"] = PRECOMPILED.sub("", entry["command"])
    files = [str(file.resolve()) for file in wanted] or sorted({entry["file"] for entry in entries})
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        Path(scratch, "compile_commands.json").write_text(json.dumps(entries))

        def is_clean(file: str) -> bool:
            done = subprocess.run(
                ["clang-tidy", "--quiet", "-p", scratch, file], capture_output=True, text=True, check=False
            )
            if done.returncode != 0:
                print(done.stdout or done.stderr, flush=True)
            return done.returncode == 0

        clean = sum(pool.map(is_clean, files))
    print(f"clang-tidy: {clean} of {len(files)} files are clean")
    return 0 if files and clean == len(files) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), [Path(name) for name in sys.argv[2:]]))
