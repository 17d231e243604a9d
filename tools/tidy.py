"""Runs clang-tidy on every C++ file of a build, or on those named after the build folder."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# clang-tidy cannot read a header that another compiler, or another build of clang, has precompiled. With its own
# compiler's, it takes half as long.
PRECOMPILED = re.compile(r" -Winvalid-pch| (-Xclang )?-include(-pch)? (-Xclang )?\S*cmake_pch\S*")


class Unit:
    """What the build compiles as one. Its files are pasted together, since some checks skip what is only included."""

    def __init__(self, entry: dict[str, str], pasted: Path) -> None:
        compiled = Path(entry["file"])
        included = re.findall(r'#include "(.+)"', compiled.read_text()) if compiled.parent.name == "Unity" else []
        self.sources = [Path(name).resolve() for name in included or [entry["file"]]]
        self.pasted = pasted
        arguments = shlex.split(entry["command"].replace(entry["file"], str(pasted)))
        beside = ["-iquote", str(self.sources[0].parent)]
        self.entry = {"directory": entry["directory"], "file": str(pasted), "arguments": arguments + beside}
        self.origins: list[str] = []

    def paste(self) -> None:
        lines: list[str] = []
        for source in self.sources:
            earlier = {line for line in lines if line.startswith("#include")}
            for number, line in enumerate(source.read_text().splitlines(), 1):
                lines.append("" if line in earlier else line)
                earlier.discard(line)  # A second one in the same file is a finding.
                self.origins.append(f"{source}:{number}")
        self.pasted.write_text("\n".join(lines) + "\n")

    def is_clean(self) -> bool:
        self.paste()
        config = Path(__file__).resolve().parent.parent / ".clang-tidy"
        command = ["clang-tidy", "--quiet", f"--config-file={config}", "-p", str(self.pasted.parent), str(self.pasted)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            place = re.compile(re.escape(str(self.pasted)) + r":(\d+)")
            print(place.sub(lambda match: self.origins[int(match[1]) - 1], done.stdout or done.stderr), flush=True)
        return done.returncode == 0


def main(build: Path, wanted: set[Path]) -> int:
    entries: list[dict[str, str]] = json.loads((build / "compile_commands.json").read_text())
    own_compiler = str(Path(shutil.which("clang-tidy") or "clang-tidy").with_name("clang++"))
    for entry in entries:
        if own_compiler not in entry["command"]:
            entry["command"] = PRECOMPILED.sub("", entry["command"])
    entries = [entry for entry in entries if re.search(r"\.cpp$|/Unity/.*\.cxx$", entry["file"])]
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        units = [Unit(entry, Path(scratch, f"{number}.cpp")) for number, entry in enumerate(entries)]
        units = [unit for unit in units if not wanted or wanted & set(unit.sources)]
        Path(scratch, "compile_commands.json").write_text(json.dumps([unit.entry for unit in units]))
        results = list(pool.map(Unit.is_clean, units))
    files = {source for unit in units for source in unit.sources}
    print(f"clang-tidy: {sum(results)} of {len(units)} units, with {len(files)} files, are clean")
    return 0 if units and all(results) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), {Path(name).resolve() for name in sys.argv[2:]}))
