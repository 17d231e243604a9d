"""Writes small valid files into FOLDER/<reader>/ for the fuzzer to start from, and the images that its lists name."""

import collections
import gzip
import io
import json
import struct
import sys
import tarfile
import zipfile
import zlib
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from PIL import Image

import hookline_export

LEAST_MAPPED_BYTES = 1 << 18


def seed(reader, name):
    Path(sys.argv[1], reader).mkdir(parents=True, exist_ok=True)
    return Path(sys.argv[1], reader, name)


def write_weights():
    base = torch.arange(6.0).view(2, 3)
    weights = collections.OrderedDict(a=torch.nn.Parameter(base), b=base.t()[1:], c=base.to(torch.uint16))
    checkpoint = {"state_dict": weights, "meta": {1: [None, True, 0.5, 2**40, b"\xff", np.float64(1), {3}], "é": ()}}
    for protocol in (2, 4):
        file = seed("pth", f"zip{protocol}")
        torch.save(checkpoint, file, pickle_protocol=protocol)
        seed("pickle", str(protocol)).write_bytes(zipfile.ZipFile(file).read(f"{file.name}/data.pkl"))
    torch.save(checkpoint, seed("pth", "legacy"), _use_new_zipfile_serialization=False)
    torch.serialization.set_crc32_options(False)
    torch.save(checkpoint, seed("pth", "unchecked"))
    tensors = {"a": base, "b": base.half(), "c": torch.zeros(0)}
    safetensors.torch.save_file(tensors, seed("safetensors", "seed"), {"k": "v"})

    large = {"a": base, "b": torch.zeros(4, LEAST_MAPPED_BYTES // 16)}
    for name, save in ("zip", torch.save), ("safetensors", safetensors.torch.save_file):
        save(large, file := seed("mapped", name))
        file.write_bytes(file.read_bytes().replace(bytes(LEAST_MAPPED_BYTES), b"<zeros>"))


def write_arrays():
    base = np.arange(6.0, dtype=np.float32).reshape(2, 3)
    for reader in "npy", "mapped_npy":
        np.save(seed(reader, "plain"), base)
        np.save(seed(reader, "fortran"), np.asfortranarray(base.astype(">i2")))
    images = struct.pack(">4i", 0x803, 2, 2, 3) + bytes(12)
    seed("idx", "plain").write_bytes(images)
    seed("idx", "gzipped").write_bytes(gzip.compress(images))
    for mode in "w", "w:gz":
        with tarfile.open(seed("tar", mode), mode) as archive:
            entry = tarfile.TarInfo("folder/a")
            entry.size = len(images)
            archive.addfile(entry, io.BytesIO(images))


def write_export():
    """Uncompressed and with checksums of zero, so that mutations reach its graphs."""
    nn, file = torch.nn, seed("pt2", "seed.pt2")
    hookline_export.export(nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2), nn.ReLU()), torch.randn(3, 2), file)
    with zipfile.ZipFile(file) as archive:
        entries = {name: archive.read(name) for name in archive.namelist() if "sample_inputs" not in name}
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in entries.items():
            archive.writestr(name, data)
    whole = file.read_bytes()
    for data in entries.values():
        whole = whole.replace(
            struct.pack("<3I", zlib.crc32(data), len(data), len(data)), struct.pack("<3I", 0, len(data), len(data))
        )
    file.write_bytes(whole)


def write_images():
    random = np.random.default_rng(0)
    picture = Image.fromarray(random.integers(256, size=(19, 21, 3), dtype=np.uint8))
    turned = Image.Exif()
    turned[0x0112] = 6
    for ending in "jpg", "png", "bmp", "tiff", "webp", "gif", "ppm":
        picture.save(seed("image", f"plain.{ending}"))
    picture.save(seed("image", "turned.jpg"), exif=turned, progressive=True)
    picture.convert("CMYK").save(seed("image", "cmyk.jpg"))
    picture.convert("RGBA").save(seed("image", "alpha.png"))
    labels = Image.fromarray(random.integers(4, size=(9, 7), dtype=np.uint8))
    for mode in "L", "P", "1", "I;16", "RGB":
        labels.convert(mode).save(seed("mask", f"{mode}.png"))
    labels.save(seed("mask", "labels.tiff"))
    for name in "a.png", "b c.png":
        picture.save(name)


def write_texts():
    lines = [{"mode": "train", "epoch": 1, "iter": 2, "loss": 0.5, "lr": 0.1}, {"accuracy/top1": 50, "step": 2}]
    texts = {
        "json": ['// c\n{"a": {"b": [1, -2.5e3, NaN, null,], "_delete_": true}, "c": "${a.b} \\u00e9", /* d */}'],
        "yaml": ["a: &x {b: [1, 0x1F, 1e-3, .inf, ~, yes, 1:30]}\nc:\n  <<: *x\n  d: !!str 3\n  e: |\n    text\n"],
        "list": ["a.png 0\r\nb c.png 1\n", '# c\nid,path,label\n0,a.png,cat\n1,"b c.png",dog\n', "a.png\t3.0\n"],
        "multi_label": ["path,x,y\na.png,1,0\nb c.png,0,1\n", "a.png;cat|dog\nb c.png;['cat']\n", "a.png 1 2\n"],
        "regression": ["path,x,y\na.png,1.5,0\nb c.png,-2e3,1\n", "a.png;1,5\n"],
        "log": ["".join(json.dumps(line) + "\n" for line in lines)],
    }
    for reader, files in texts.items():
        for number, text in enumerate(files):
            for encoding in "utf-8", "utf-16":
                seed(reader, f"{number}.{encoding}").write_bytes(text.encode(encoding))


for write in write_export, write_weights, write_arrays, write_images, write_texts:
    write()
