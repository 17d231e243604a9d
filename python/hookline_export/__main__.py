"""Exports a timm or torchvision model, or a recipe's backbone or masked autoencoder, for hookline to train."""

from __future__ import annotations

import argparse
import importlib
import sys
from pathlib import Path

import torch
from torch import nn

from . import ExportError, export
from .recipes import UPSTREAMS, export_recipe, installed_upstream


def timm_model(options: argparse.Namespace) -> tuple[nn.Module, list[int]]:
    classes = {} if options.num_classes is None else {"num_classes": options.num_classes}
    model = importlib.import_module("timm").create_model(options.name, pretrained=options.pretrained, **classes)
    return model, list(model.pretrained_cfg.get("input_size", (3, 224, 224))[1:])


def torchvision_model(options: argparse.Namespace) -> tuple[nn.Module, list[int]]:
    models = importlib.import_module("torchvision.models")
    classes = {} if options.num_classes is None else {"num_classes": options.num_classes}
    model = models.get_model(options.name, **classes)
    if options.pretrained:
        # All but the classifier, if that has another size now.
        own = model.state_dict()
        weights = models.get_model_weights(options.name).DEFAULT.get_state_dict()
        model.load_state_dict(
            {name: value for name, value in weights.items() if value.shape == own.get(name, value).shape}, False
        )
    return model, [224, 224]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="hookline-export", description=__doc__)
    sources = parser.add_subparsers(dest="source", required=True)
    for source in ("timm", "torchvision", "recipe"):
        command = sources.add_parser(source)
        command.add_argument("name", help="the recipe's file" if source == "recipe" else "the model's name")
        command.add_argument("-o", "--output", type=Path, required=True, help="a .pt2 file")
        command.add_argument("--size", type=int, nargs="+", metavar="PIXELS", help="a side, or height and width")
        if source == "recipe":
            command.add_argument("--upstream", choices=UPSTREAMS, help="the default is the first that is installed")
        else:
            command.add_argument("--pretrained", action="store_true", help="start from the published weights")
            command.add_argument("--num-classes", type=int, help="for a new classifier; timm gives features for 0")
    options = parser.parse_args()
    options.output = options.output.expanduser()
    if options.source == "recipe":
        options.name = str(Path(options.name).expanduser())
    if options.output.suffix != ".pt2":
        parser.error("the output's name must end in .pt2")
    if options.source == "recipe" and options.output.with_suffix(".json").resolve() == Path(options.name).resolve():
        parser.error("the JSON beside the output would replace the recipe; choose another name")
    return options


def main() -> int:
    options = parse_arguments()
    size = [options.size[0], options.size[-1]] if options.size else None
    try:
        if options.source == "recipe":
            export_recipe(Path(options.name), options.output, options.upstream or installed_upstream(), size)
            print(f"Wrote {options.output}, and {options.output.with_suffix('.json')} to train it")
        else:
            model, usual_size = (timm_model if options.source == "timm" else torchvision_model)(options)
            export(model, torch.randn(2, 3, *(size or usual_size)), options.output)
            print(f"Wrote {options.output}, for images of {size or usual_size}")
    except (ExportError, ImportError, OSError, RuntimeError, ValueError) as error:
        print(f"error: {options.name}: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
