"""Serves a classifier that `python -m hookline export` has written. It needs onnxruntime and Pillow, and no hookline.

python serve.py model.onnx
curl --data-binary @photo.jpg http://127.0.0.1:8000
"""

import argparse
import io
import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

import numpy as np
import onnxruntime
from PIL import Image, ImageOps


def resized(size: tuple[int, int], resize: dict[str, Any]) -> tuple[int, int]:
    width, height = size
    if "fit" in resize:
        factor = min(resize["fit"][0] / min(size), resize["fit"][1] / max(size))
        return int(width * factor + 0.5), int(height * factor + 0.5)
    if "edge" in resize:
        edge = {"short": min(size), "long": max(size), "width": width, "height": height}[resize["edge"]]
        return width * resize["length"] // edge, height * resize["length"] // edge
    return resize["width"], resize["height"]


class Predictor:
    def __init__(self, file: str) -> None:
        self.session = onnxruntime.InferenceSession(file)
        self.metadata = {
            key: json.loads(text) for key, text in self.session.get_modelmeta().custom_metadata_map.items()
        }

    def prepared(self, image: Image.Image) -> Any:
        """Resized and cropped as the metadata says. Pillow's pixels are ours where its `backend` is pillow."""
        image = ImageOps.exif_transpose(image)
        if image.mode == "I;16":  # Pillow would clip it.
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        image = image.convert("RGB")
        if resize := self.metadata.get("resize"):
            image = image.resize(resized(image.size, resize), Image.Resampling[resize["interpolation"].upper()])
        if crop := self.metadata.get("crop"):
            left, top = round((image.width - crop["width"]) / 2), round((image.height - crop["height"]) / 2)
            image = image.crop((left, top, left + crop["width"], top + crop["height"]))
        return np.asarray(image).transpose(2, 0, 1)

    def scores(self, images: list[Image.Image]) -> Any:
        return self.session.run(["scores"], {"images": np.stack([self.prepared(image) for image in images])})[0]


def serve(predictor: Predictor, port: int) -> None:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            try:
                image = Image.open(io.BytesIO(self.rfile.read(int(self.headers.get("Content-Length", 0)))))
                [scores] = predictor.scores([image])
            except OSError:
                return self.send_error(400, "The request's body must be an image file")
            label = int(scores.argmax())
            name = predictor.metadata.get("classes", range(len(scores)))[label]
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"class": name, "score": float(scores[label])}).encode() + b"\n")

    HTTPServer(("127.0.0.1", port), Handler).serve_forever()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--port", type=int, default=8000)
    options = parser.parse_args()
    predictor = Predictor(options.model)
    if predictor.metadata["task"] != "classification":
        parser.error(f"{options.model} is for {predictor.metadata['task']}, and this example serves classifiers")
    serve(predictor, options.port)
