"""Records a release for check.py, in a folder named after its commit. It needs git, clang++ and PyTorch.

    record.py COMMIT PREFIX

PREFIX holds that commit's installed package. Write the folder's templates.inc by hand, for the templates and macros
that the release adds. It prints the uses that do not compile against the release itself, and leaves them out.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from declarations import write_uses
from interface import interface_of, output_of
from torch.utils.cpp_extension import include_paths

HERE = Path(__file__).resolve().parent


def record_declarations(folder, prefix):
    headers = sorted(str(file.relative_to(prefix / "include")) for file in prefix.glob("include/**/*.h"))
    includes = [f"-isystem{path}" for path in [*include_paths(), Path(sys.prefix, "include/torch/csrc/api/include")]]
    clang = ["clang++", "-std=c++20", "-fsyntax-only", "-w", f"-I{prefix}/include", *includes]
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as source:
        print(*(f"#include <{header}>" for header in headers), sep="\n", file=source, flush=True)
        dump = output_of(*clang, "-Xclang", "-ast-dump=json", "-Xclang", "-ast-dump-filter=hookline", source.name)
    lines = ["// Written by record.py.", *write_uses(dump, headers)]
    while True:
        (folder / "declarations.inc").write_text("\n".join(lines) + "\n")
        result = subprocess.run(
            [*clang, "-ferror-limit=0", f"-I{folder}", HERE / "uses.cpp"], capture_output=True, text=True
        )
        if result.returncode == 0:
            return
        faults = dict(re.findall(r"declarations\.inc:(\d+):\d+: error: (.*)", result.stderr))
        assert faults, result.stderr
        for number, fault in faults.items():
            if not lines[int(number) - 1].startswith("static_assert(std::is_"):
                print(f"Left out: {lines[int(number) - 1]}\n  {fault}")
        lines = [line for number, line in enumerate(lines, 1) if str(number) not in faults]


def main(commit, prefix):
    folder, prefix = HERE / commit, Path(prefix).resolve()
    folder.mkdir(exist_ok=True)
    (folder / "templates.inc").touch()
    # Packed, so that a search and replace over the tree cannot reach them.
    output_of("git", "-C", HERE.parents[1], "archive", "-o", folder / "files.tar.gz", commit, "configs", "examples")
    lines = [" ".join([f"{name}:", *words]) for name, words in interface_of(prefix).items()]
    (folder / "interface.txt").write_text("\n".join(lines) + "\n")
    record_declarations(folder, prefix)


if __name__ == "__main__":
    main(*sys.argv[1:])
