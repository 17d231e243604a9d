"""The converter's process, and its exchange with recipe/python_recipe.cpp."""

from __future__ import annotations

import json
import os
import sys
import warnings
from pathlib import Path

from .loader import Loader
from .values import RecipeError, Values, paths_beyond_json, to_plain

NOTES = "__notes__"


class Library:
    """The process that has started this one. What the recipe prints or reads must not mix with what it is told."""

    def __init__(self) -> None:
        self.output = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
        self.answers = os.fdopen(os.dup(self.output.fileno()), "rb")
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def tell(self, message: bytes) -> None:
        self.output.write(message)
        self.output.flush()

    def read_config(self, file: Path) -> Values:
        self.tell(b"\0" + os.fsencode(file) + b"\0")
        values: Values = json.loads(self.answers.readline())
        return values


def convert(file: Path, library: Library, adds_notes: bool) -> Values:
    plain = {}
    loader = Loader(library.read_config)
    merged = loader.load(file)
    for name, value in merged.items():
        try:
            plain[name] = to_plain(value, f".{name}")
        except RecipeError as error:
            # An object at the top, such as a file that the recipe has read, can only be a helper.
            if isinstance(value, (dict, list, tuple)):
                raise RecipeError(f"{file}: {error}") from None
        except RecursionError:
            raise RecipeError(f"{file}: {name}: contains itself, or is nested too deeply") from None
    if not adds_notes:
        return plain
    not_json = [path for name in plain for path in paths_beyond_json(merged[name], (name,))]
    return {**plain, NOTES: {**loader.history.notes(merged, plain), "not_json": not_json}}


def main() -> int:
    file = Path(sys.argv[1])
    warnings.filterwarnings("ignore", "invalid escape sequence")  # Public recipes write regexes in plain strings.
    library = Library()
    try:
        library.tell(json.dumps(convert(file, library, sys.argv[2] == "notes")).encode())
    except (RecipeError, OSError) as error:
        library.tell((str(error) if str(error).isprintable() else ascii(str(error))[1:-1]).encode())
        return 2
    return 0
