import ast
import re
from pathlib import Path

import torch
from support import HERE, run_python

import hookline
import hookline.export
import hookline_export
from hookline import _C

ROOT = HERE.parents[1]


def declared(node):
    targets = (each.targets[0] if isinstance(each, ast.Assign) else getattr(each, "target", each) for each in node.body)
    return {name for each in targets if (name := getattr(each, "name", getattr(each, "id", "_")))[0] != "_"}


def public(owner):
    return {name for name in vars(owner) if name[0] != "_"}


def test_the_stubs_name_what_the_engine_has():
    stubs = ast.parse(Path(hookline.__file__).with_name("_C.pyi").read_text())
    assert declared(stubs) == public(_C)
    for node in stubs.body:
        if isinstance(node, ast.ClassDef) and node.name != "ModuleKind":
            assert declared(node) == public(getattr(_C, node.name))


def test_the_exporter_has_both_names():
    assert hookline.export.export is hookline_export.export


def test_another_torch_is_named_on_import():
    output = run_python("-c", "import torch; torch.__version__ = '2.1.0'; import hookline", status=1)
    assert f"built for torch {torch.__version__.partition('+')[0]}, and torch 2.1.0 is installed" in output


def python_blocks(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S)


def test_the_readmes_example_learns():
    names = {}
    exec(python_blocks("README.md")[0], names)
    assert names["runner"].metrics["accuracy_top-1"] > 90


def test_the_manuals_examples_run():
    names = {}
    for block in [python_blocks("README.md")[0], *python_blocks("docs/python.md")]:
        exec(block, names)
    assert names["results"]["iter"] > 0
