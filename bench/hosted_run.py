"""Trains a recipe of mmengine's through the Python package, with the peers' module, DataLoader and loss."""

import json
import sys
from pathlib import Path
from typing import Any

from plain_parts import build_loader, build_model, loss_of

import hookline

if __name__ == "__main__":
    recipe = json.loads(Path(sys.argv[1]).read_text())
    model = build_model(recipe)
    keywords: dict[str, Any] = {"model": model, "loss": loss_of, "load_from": None, "work_dir": "work", "device": "cpu"}
    val_loader = build_loader(recipe) if "val_evaluator" in recipe else None
    hookline.Runner.from_config(recipe, **keywords).run(build_loader(recipe), val_loader)
