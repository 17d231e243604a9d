"""Copies into an installed prefix all that its command loads from the conda environment, with the licences.

bundle.py PREFIX ENVIRONMENT
"""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

# What is loaded at run time. MKL chooses its kernels by the CPU, and the `def` ones where it finds no others.
LOADED_LATER = (
    "libopencv_imgcodecs.so.???",
    "libmkl_def.so.?",
    "libmkl_avx2.so.?",
    "libmkl_avx512.so.?",
    "libmkl_vml_def.so.?",
    "libmkl_vml_avx2.so.?",
    "libmkl_vml_avx512.so.?",
    "libmkl_vml_cmpt.so.?",
)


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def symbols_of(file: Path, which: str) -> set[str]:
    return {line.split()[0].partition("@")[0] for line in output_of("nm", "-DP", which, file).splitlines()}


class Bundle:
    def __init__(self, prefix: Path, environment: Path) -> None:
        self.prefix, self.environment = prefix, environment
        self.copies: dict[Path, str] = {}
        """The name of each library of the environment's."""

    def add(self, name: str) -> str:
        """Returns its name here. One library under two names would be loaded twice."""
        source = (self.environment / "lib" / name).resolve()
        if source not in self.copies:
            self.copies[source] = output_of("patchelf", "--print-soname", source).strip()
            copy = Path(shutil.copy(source, self.prefix / "lib" / self.copies[source]))
            copy.chmod(0o755)
            self.adopt(copy, "$ORIGIN")
        return self.copies[source]

    def adopt(self, file: Path, search_path: str) -> None:
        is_mkl = file.name.startswith("libmkl")  # Its licence allows no changes, and it looks beside itself.
        if not is_mkl:
            output_of("strip", "--strip-unneeded", file)
            output_of("patchelf", "--force-rpath", "--set-rpath", search_path, file)
        wanted = symbols_of(file, "--undefined-only")
        for name in output_of("patchelf", "--print-needed", file).split():
            source = self.environment / "lib" / name
            if not source.exists():  # Our own, or the C library's.
                continue
            is_checked = name.startswith(
                ("libmkl", "libgcc_s", "libstdc++")
            )  # By its version, or by the others of MKL.
            if not is_mkl and not is_checked and wanted.isdisjoint(symbols_of(source, "--defined-only")):
                output_of("patchelf", "--remove-needed", name, file)
            elif (own := self.add(name)) != name and not (self.prefix / "lib" / name).exists():
                (self.prefix / "lib" / name).symlink_to(own)

    def add_licences(self) -> None:
        lines = []
        for record in sorted((self.environment / "conda-meta").glob("*.json")):
            package = json.loads(record.read_text())
            is_compiled_in = re.fullmatch("cli11|nlohmann_json|rapidjson|libboost-headers", package["name"])
            if not is_compiled_in and self.copies.keys().isdisjoint(
                self.environment / file for file in package["files"]
            ):
                continue
            lines.append(f"{package['name']} {package['version']}: {package['license']}\n")
            unpacked, target = Path(package["extracted_package_dir"]), self.prefix / "licenses" / package["name"]
            if not unpacked.is_dir():
                sys.exit(f"error: {unpacked} has the licence, and is gone; remove .toolchain/conda to install it again")
            for texts in filter(Path.is_dir, (unpacked / "info/licenses", unpacked / "share/licenses")):
                shutil.copytree(texts, target, dirs_exist_ok=True)
        origin = "These are conda-forge's builds. The feedstock of each name has its source.\n\n"
        (self.prefix / "licenses/README.txt").write_text(origin + "".join(lines))


def main() -> None:
    bundle = Bundle(Path(sys.argv[1]), Path(sys.argv[2]).resolve())
    bundle.adopt(bundle.prefix / "bin/hookline", "$ORIGIN/../lib")
    bundle.adopt(bundle.prefix / "lib/libhookline.so", "$ORIGIN")
    for pattern in LOADED_LATER:
        for library in (bundle.environment / "lib").glob(pattern):
            bundle.add(library.name)
    bundle.add_licences()


if __name__ == "__main__":
    main()
