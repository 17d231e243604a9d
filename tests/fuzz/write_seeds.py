"""Writes small valid files into FOLDER/<reader>/ for the fuzzers to start from."""

import collections
import gzip
import struct
import sys
import zipfile
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

folders = {name: Path(sys.argv[1], name) for name in ("pickle", "pth", "safetensors", "npy", "idx")}
for folder in folders.values():
    folder.mkdir(parents=True, exist_ok=True)

base = torch.arange(6.0).view(2, 3)
weights = collections.OrderedDict(a=torch.nn.Parameter(base), b=base.t()[1:], c=base.to(torch.uint16))
checkpoint = {"state_dict": weights, "meta": {1: [None, True, 0.5, 2**40, b"\xff", np.float64(1), {3}], "é": ()}}
for protocol in (2, 4):
    torch.save(checkpoint, folders["pth"] / f"zip{protocol}", pickle_protocol=protocol)
    (folders["pickle"] / str(protocol)).write_bytes(
        zipfile.ZipFile(folders["pth"] / f"zip{protocol}").read(f"zip{protocol}/data.pkl")
    )
torch.save(checkpoint, folders["pth"] / "legacy", _use_new_zipfile_serialization=False)
torch.serialization.set_crc32_options(False)
torch.save(checkpoint, folders["pth"] / "unchecked")

safetensors.torch.save_file(
    {"a": base, "b": base.half(), "c": torch.zeros(0)}, folders["safetensors"] / "seed", {"k": "v"}
)
np.save(folders["npy"] / "plain", base.numpy())
np.save(folders["npy"] / "fortran", np.asfortranarray(base.numpy().astype(">i2")))
images = struct.pack(">4i", 0x803, 2, 2, 3) + bytes(12)
(folders["idx"] / "plain").write_bytes(images)
(folders["idx"] / "gzipped").write_bytes(gzip.compress(images))
