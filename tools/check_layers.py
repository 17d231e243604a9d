"""Checks that each folder includes only the folders that it may, and that hooks use only the public runner."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BELOW_RUNNER = {"core", "formats", "parallel", "optim", "data"}
MAY_INCLUDE: dict[str, set[str]] = {
    "core": set(),
    "formats": {"core"},
    "parallel": {"core"},
    "optim": {"core", "parallel"},
    "data": {"core", "formats"},
    "models": {"core", "formats", "parallel"},
    "runner": BELOW_RUNNER,
    "hooks": BELOW_RUNNER | {"runner"},
    "recipe": BELOW_RUNNER | {"runner", "hooks", "models", "generated"},
    "tools": BELOW_RUNNER | {"runner", "hooks", "recipe"},
    "python": BELOW_RUNNER | {"runner", "hooks", "recipe", "tools"},
}
INCLUDE = re.compile(r'\s*#\s*include\s*(?:<hookline/(?P<path>[^>]+)>|"(?P<relative>[^"]+)")')


def faults_in(file: str, public: set[str]) -> Iterator[str]:
    folder = file.split("/")[0]
    for number, line in enumerate((ROOT / file).read_text().splitlines(), 1):
        match = INCLUDE.match(line)
        if not match:
            continue
        header = match["path"] or ""
        target = header.split("/")[0]
        if match["relative"]:
            yield f"{file}:{number}: include it as <hookline/...>"
        elif target != folder and target not in MAY_INCLUDE[folder]:
            yield f"{file}:{number}: {folder}/ may not include {target}/"
        elif header not in public and (file in public or (folder, target) == ("hooks", "runner")):
            yield f"{file}:{number}: {header} is not in cmake/public_headers.txt"


def private_in(path: Path, public: set[str]) -> Iterator[str]:
    """These tests prove what a user can do."""
    for match in INCLUDE.finditer(path.read_text()):
        if match["path"] not in public and not (match["path"] or "").startswith("tests/support/"):
            yield f"{path.relative_to(ROOT)}: {match['path']} is not in cmake/public_headers.txt"


def main() -> int:
    public = set((ROOT / "cmake/public_headers.txt").read_text().splitlines())
    files = [
        path for folder in MAY_INCLUDE for path in (ROOT / folder).rglob("*") if path.suffix in {".h", ".cpp", ".cu"}
    ]
    faults = [fault for path in sorted(files) for fault in faults_in(path.relative_to(ROOT).as_posix(), public)]
    faults += [fault for path in sorted(ROOT.glob("tests/contracts/**/*.cpp")) for fault in private_in(path, public)]
    print("\n".join(faults) or f"{len(files)} files keep to their layers")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
