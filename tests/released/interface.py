"""Lists what an installed package accepts by name: flags, types, options, and the exporter's functions."""

import importlib
import inspect
import io
import re
import runpy
import subprocess
import sys
from contextlib import redirect_stdout, suppress
from unittest.mock import patch


def output_of(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def flags_in(help_text):
    """Each spelling, and "--flag=choice" for each choice. Descriptions may mention other flags, so they are cut off."""
    for line in re.findall(r"^ {2,12}(-.*)", help_text, re.MULTILINE):
        head = re.split(r"(?<![, ])  | Excludes:| Needs:", line)[0]
        flags = re.findall(r"(?:^|[ ,])(--?[a-z][\w-]*)", head)
        choices = re.findall(r"[{,]([\w.]+)(?=[,}])", head)
        yield from flags + [f"{flags[-1]}={choice}" for choice in choices]


def of_command(binary):
    overview = output_of(binary, "--help")
    yield "hookline", flags_in(overview)
    for name in re.findall(r"^  ([a-z]+)", re.split("SUBCOMMANDS:|Subcommands:", overview)[1], re.MULTILINE):
        yield f"hookline {name}", flags_in(output_of(binary, name, "--help"))


def options_in(listing):
    for name, kind in re.findall(r"^ {6}(\S+): ([^=,\n]*)", listing, re.MULTILINE):
        yield name
        if " | " in kind:
            yield from (f"{name}={choice.strip()}" for choice in kind.split(" | "))


def of_registries(binary):
    for kind, types in re.findall(r"^(\w+):\n((?: .*\n)*)", output_of(binary, "list"), re.MULTILINE):
        for name, listing in re.findall(r"^  (\S+)\n((?:   .*\n)*)", types, re.MULTILINE):
            yield f"{kind} {name}", options_in(listing)


def exporter_help(*arguments):
    with patch("sys.argv", ["", *arguments, "--help"]), redirect_stdout(io.StringIO()) as text, suppress(SystemExit):
        runpy.run_module("hookline_export", run_name="__main__")
    return text.getvalue()


def parameters_of(function):
    """The ways to pass each, and the set of those that must be passed."""
    parameters = inspect.signature(function).parameters.values()
    for position, parameter in enumerate(parameters):
        if parameter.kind != parameter.KEYWORD_ONLY:
            yield f"{position}={parameter.name}"
        if parameter.kind != parameter.POSITIONAL_ONLY:
            yield parameter.name
    yield "required=" + ",".join(parameter.name for parameter in parameters if parameter.default is parameter.empty)


def of_exporter(folder):
    sys.path.insert(0, str(folder))
    package = importlib.import_module("hookline_export")
    for name in package.__all__:
        member = getattr(package, name)
        yield f"hookline_export {name}", parameters_of(member) if inspect.isfunction(member) else []
    for source in re.search(r"{(.*?)}", exporter_help())[1].split(","):
        yield f"hookline-export {source}", flags_in(exporter_help(source))


def interface_of(prefix):
    """Maps each subcommand, type and function to the words that it accepts."""
    binary = prefix / "bin/hookline"
    parts = [*of_command(binary), *of_registries(binary), *of_exporter(prefix / "share/hookline/python")]
    return {name: list(dict.fromkeys(words)) for name, words in parts}
