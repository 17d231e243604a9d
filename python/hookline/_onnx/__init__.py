"""Writes an image model as ONNX, and checks the file in ONNX Runtime. docs/deploying.md has the contract."""

import importlib.util
import json
import logging
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypedDict

import torch
from torch import Tensor

from hookline import _C
from hookline._engine import __version__
from hookline._onnx.geometry import geometry_of
from hookline._onnx.pixels import Pixels
from hookline._onnx.tracing import Function, Shape, trace
from hookline.errors import ConfigError, Error

__all__ = ["Function", "Request", "export"]

TOLERANCE = 1e-3
# Traces at these tell which of a graph's numbers follow the size. Most networks halve it five times at most.
FREE_SHAPES = ((2, 96, 160), (3, 224, 128), (5, 160, 96))


class Request(TypedDict):
    file: str
    size: list[int]
    task: str
    classes: list[str]
    palette: list[list[int]]
    samples: list[str]
    steps: list[dict[str, Any]] | None
    threshold: float | None


def probabilities(scores: Tensor) -> Tensor:
    """One logit stands for the second of two classes."""
    return (torch.cat([torch.zeros_like(scores), scores], 1) if scores.shape[1] == 1 else scores).softmax(1)


def noise(*shape: int) -> Tensor:
    """Coarse and fine, as images are."""
    count, height, width = shape
    generator = torch.Generator().manual_seed(count)
    coarse = torch.nn.functional.interpolate(torch.rand(count, 3, 4, 4, generator=generator), (height, width))
    return (200 * coarse + 55 * torch.rand(coarse.shape, generator=generator)).to(torch.uint8)


class Export:
    def __init__(self, pixels: Pixels, score: Function, file: Path) -> None:
        self._pixels, self._score, self._file = pixels, score, file
        self._session: Any = None

    def write(self, shapes: tuple[Shape, ...]) -> Any:
        graph = trace(lambda images: self._score(self._pixels.normalized(images)), [noise(*each) for each in shapes])
        names = {0: "batch"} | ({2: "height", 3: "width"} if shapes == FREE_SHAPES else {})
        program = torch.export.export(
            graph, (noise(*shapes[1]),), dynamic_shapes=[dict.fromkeys(names, torch.export.Dim.DYNAMIC)]
        )
        model = torch.onnx.export(
            program, input_names=["images"], output_names=["scores"], dynamic_shapes=[names], verbose=False
        )
        assert model
        model.save(self._file)
        runtime = importlib.import_module("onnxruntime")
        options = runtime.SessionOptions()
        options.log_severity_level = 4
        self._session = runtime.InferenceSession(self._file, options, providers=["CPUExecutionProvider"])
        return model

    def difference(self, images: Tensor, inputs: Tensor | None = None) -> float:
        """The largest, between the file's scores and the model's. It is relative where they are above 1."""
        ours = self._score(self._pixels.normalized(images) if inputs is None else inputs)
        theirs = torch.from_numpy(self._session.run(None, {"images": images.numpy()})[0])
        if ours.shape != theirs.shape:
            raise Error(f"the file gives scores of shape {list(theirs.shape)}, and the model {list(ours.shape)}")
        return float(((ours - theirs).abs() / ours.abs().clamp_min(1)).nan_to_num(torch.inf).max())

    def find_divisor(self) -> int:
        """Of the sizes at which the file is right."""
        for divisor in 1, 2, 4, 8, 16, 32:
            shapes = (1, 64 + divisor, 96 + 3 * divisor), (2, 128 + 7 * divisor, 64 + 5 * divisor)
            try:
                if all(self.difference(noise(*shape)) <= TOLERANCE for shape in shapes):
                    return divisor
            except Exception:  # Either side may refuse a size.
                continue
        raise Error("the trace holds only at its own size")

    def trials(self, samples: list[Tensor], size: tuple[int, int] | None, divisor: int) -> Iterator[float]:
        """At two batch sizes, and on those of the test's own images that the file takes."""
        for count in 1, 4:
            yield self.difference(noise(count, *(size or (128, 96))))
        for inputs in samples:
            fits = inputs.shape[2:] == size if size else all(side % divisor == 0 for side in inputs.shape[2:])
            if fits and (images := self._pixels.restored(inputs)) is not None:
                yield self.difference(images, inputs)


def export_to(
    file: Path, request: Request, load: Callable[[str], Tensor], raw: Function, gives_logits: bool | None
) -> dict[str, Any]:
    pixels, samples = Pixels(load), [load(each) for each in request["samples"]]
    if not samples:
        _C.log_warning("No test image was found, so the file is checked on noise alone")
    size = (request["size"][0], request["size"][1]) if request["size"] else pixels.size
    if pixels.size and size != pixels.size:
        raise ConfigError(f"--size: the test pipeline gives {pixels.size[0]} x {pixels.size[1]}; change that instead")
    usual = size or next(((each.shape[2], each.shape[3]) for each in samples), None)
    example = raw(pixels.normalized(noise(4, *(usual or FREE_SHAPES[0][1:]))))
    if gives_logits is None:  # As `predict` takes a Python module's.
        gives_logits = request["task"] == "classification" and bool(((example < 0) | (example > 1)).any())
    job = Export(pixels, (lambda inputs: probabilities(raw(inputs))) if gives_logits else raw, file)
    divisor = 0
    if not size:
        try:
            model, divisor = job.write(FREE_SHAPES), job.find_divisor()
        except Exception as error:
            if not (size := usual):
                raise ConfigError(
                    "this model can be exported for one size of image only; name it with --size"
                ) from error
            _C.log_warning("This model's trace holds for one size only. It takes a test image's; --size names another")
    if size:
        model = job.write(((2, *size), (3, *size)))
    if not (worst := max(job.trials(samples, size, divisor))) <= TOLERANCE:
        raise Error(f"ONNX Runtime's scores differ from predict's by {worst:.2g}, so no file is written")
    shape = f"{size[0]} x {size[1]}" if size else "H x W" + f", in multiples of {divisor}" * (divisor > 1)
    print(f"The input is N x 3 x {shape}. ONNX Runtime's scores are within {worst:.1g} of predict's.")
    facts = {"model": model, "size_divisor": divisor or None}
    return facts | {
        "threshold": (request["threshold"] or 0.3) if example.dim() == 4 and example.shape[1] == 1 else None
    }


def export(
    request: Request, load: Callable[[str], Tensor], score: Function, dialect: str, gives_logits: bool | None
) -> None:
    """`load` puts an image file through the test pipeline, whose steps are in `dialect`. `score` takes its result."""
    if missing := [name for name in ("onnx", "onnxscript", "onnxruntime", "PIL") if not importlib.util.find_spec(name)]:
        raise ConfigError(
            f"an export to ONNX needs more packages: pip install {' '.join(missing).replace('PIL', 'pillow')}"
        )
    target = Path(request["file"])
    if not target.parent.is_dir():
        raise ConfigError(f"{target}: its folder does not exist; make it, or choose another -o")
    print("Tracing the model, which can take minutes.", flush=True)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch, torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        facts = export_to(file := Path(scratch, target.name), request, load, score, gives_logits)
        model = facts.pop("model")
        facts |= {key: request[key] for key in ("task", "classes", "palette")}  # type: ignore[literal-required]
        facts |= geometry_of(request["steps"] or [], dialect) | {"hookline_version": __version__}
        model.model.metadata_props.update({key: json.dumps(value) for key, value in facts.items() if value})
        model.save(file)
        for part in Path(scratch).iterdir():  # Weights of over 2 GB are in a second file.
            part.replace(target.with_name(part.name))
