"""Checks that what was written for a release works with today's installed package.

    check.py RELEASE_FOLDER BUILD_FOLDER CMAKE [CMAKE OPTION...]

record.py writes a release's folder, which never changes after that.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from interface import interface_of, output_of

HERE = Path(__file__).resolve().parent
# What each example prints once it has learned.
LEARNED = {"custom_hook": "no progress", "custom_model": "worst_error: 0.0", "embedded": "the sine is learned"}


def lost_words(release, prefix):
    today = interface_of(prefix)
    for line in (release / "interface.txt").read_text().splitlines():
        name, _, words = line.partition(":")
        if name not in today:
            yield f"{name} is gone"
        else:
            yield from (f"{name} has lost {word}" for word in words.split() if word not in today[name])


def run_examples(files, binary):
    for example in sorted(files.glob("examples/*")):
        command = [binary, "train", "config.json"] if (example / "config.json").exists() else [f"build/{example.name}"]
        printed = subprocess.run(command, cwd=example, check=True, stdout=subprocess.PIPE, text=True).stdout
        assert LEARNED[example.name] in printed, printed


def main(release, build, cmake, *options):
    with tempfile.TemporaryDirectory() as scratch:
        release, prefix, files, project = Path(release), *(Path(scratch, name) for name in ("prefix", "files", "build"))
        output_of(cmake, "--install", build, "--prefix", prefix)
        files.mkdir()
        subprocess.run([cmake, "-E", "tar", "xf", release / "files.tar.gz"], cwd=files, check=True)
        binary = prefix / "bin/hookline"

        lost = list(lost_words(release, prefix))
        assert not lost, "\n".join(["a released name must stay, and stay in --help or `hookline list`:", *lost])
        configs = sorted(files.glob("configs/*.json"))
        assert output_of(binary, "check", *configs).count(": ok") == len(configs) > 0

        places = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DRELEASE={release}", f"-DFILES={files}"]
        output_of(cmake, "-S", HERE, "-B", project, *places, *options)
        subprocess.run([cmake, "--build", project, "--parallel", "1"], check=True)
        run_examples(files, binary)
    print(f"What was written for {release.name} still works")


if __name__ == "__main__":
    main(*sys.argv[1:])
