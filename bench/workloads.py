"""The recipes and the data that the sides are given."""

import gzip
import importlib
import runpy
from pathlib import Path

import numpy as np
from comparison import OURS
from numpy.typing import NDArray
from trainers import PACKAGES, Bench, Json, Side, merged

FASHION = Path(__file__).resolve().parent.parent / "datasets/fashion-mnist"
ARRAYS = {"type": "ArrayDataset", "inputs": "x.npy", "labels": "y.npy"}
PARITY_MLP = {"type": "MLP", "dims": [6, 8, 8, 3], "act_cfg": {"type": "Tanh"}}
# 84 M parameters. Without the norms, gradients fade into denormal numbers, which are slow.
LARGE_MLP = {"type": "MLP", "dims": [2048] * 21 + [10], "norm_cfg": {"type": "BN1d"}}
SGD = {"type": "SGD", "lr": 0.01, "momentum": 0.9, "weight_decay": 1e-4}
ADAMW = {"type": "AdamW", "lr": 1e-5, "weight_decay": 0.05}
RESNET18 = {
    "type": "ImageClassifier",
    "backbone": {"type": "ResNet_CIFAR", "depth": 18},
    "neck": {"type": "GlobalAveragePooling"},
    "head": {"type": "LinearClsHead", "in_channels": 512, "num_classes": 10},
}
RESNET50 = RESNET18 | {
    "backbone": {"type": "ResNet", "depth": 50},
    "head": {"type": "LinearClsHead", "in_channels": 2048, "num_classes": 1000},
}
MOBILENET = RESNET18 | {
    "backbone": {"type": "MobileNetV2"},
    "head": {"type": "LinearClsHead", "in_channels": 1280, "num_classes": 1000},
}
FSDP = {"model_wrapper_cfg": {"type": "MMFullyShardedDataParallel"}}


def vit(width: int, layers: int, patch: int) -> Json:
    """For images of 32 pixels."""
    arch = {"embed_dims": width, "num_layers": layers, "num_heads": width // 64, "feedforward_channels": 4 * width}
    return {
        "type": "ImageClassifier",
        "backbone": {"type": "VisionTransformer", "arch": arch, "img_size": 32, "patch_size": patch},
        "head": {"type": "LinearClsHead", "in_channels": width, "num_classes": 10},
    }


def write_features(bench: Bench, samples: int, width: int, classes: int) -> None:
    features = np.random.default_rng(0).standard_normal((samples, width), dtype=np.float32)
    np.save(bench.folder / "x.npy", features)
    np.save(bench.folder / "y.npy", features[:, :classes].argmax(1))


def write_noise(bench: Bench, samples: int, side: int) -> None:
    random = np.random.default_rng(0)
    np.save(bench.folder / "x.npy", random.standard_normal((samples, 3, side, side), dtype=np.float32))
    np.save(bench.folder / "y.npy", random.integers(1000, size=samples))


def write_fashion(bench: Bench) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """Unpacks Fashion-MNIST, as the peers want it, and returns the training images at 32 pixels and their labels."""
    for file in FASHION.glob("*.gz"):
        (bench.folder / file.stem).write_bytes(gzip.decompress(file.read_bytes()))
    images = np.fromfile(bench.folder / "train-images-idx3-ubyte", np.uint8, offset=16).reshape(-1, 28, 28)
    resize = importlib.import_module("cv2").resize
    labels = np.fromfile(bench.folder / "train-labels-idx1-ubyte", np.uint8, offset=8)
    return np.stack([resize(image, (32, 32)) for image in images]), labels


def write_normalized(bench: Bench, images: NDArray[np.uint8], labels: NDArray[np.uint8]) -> None:
    np.save(bench.folder / "x.npy", (images - np.float32(33.46)) / np.float32(78.87))
    np.save(bench.folder / "y.npy", labels.astype(np.int64))


def cifar_like(bench: Bench) -> Json:
    """Fashion-MNIST in CIFAR's shape and files for us, and normalized already for PyTorch. Returns our part."""
    images, labels = (array[:2500] for array in write_fashion(bench))
    colours = np.repeat(images[:, None], 3, axis=1)
    write_normalized(bench, colours, labels)
    for number, records in enumerate(np.split(np.column_stack([labels, colours.reshape(len(labels), -1)]), 5), 1):
        records.tofile(bench.folder / f"data_batch_{number}.bin")
    return {
        "data_preprocessor": {"mean": [33.46] * 3, "std": [78.87] * 3},
        "train_dataloader": {
            "num_workers": 2,
            "dataset": {"type": "CIFAR10", "data_root": ".", "pipeline": [{"type": "PackInputs"}]},
        },
    }


def stepping(model: Json, optimizer: Json, batch: int, steps: int, interval: int) -> Json:
    """In mmengine's dialect: so many steps on the arrays, with a line in the log after each `interval`."""
    sampler = {"type": "DefaultSampler", "shuffle": True}
    return {
        "model": model,
        "train_dataloader": {"batch_size": batch, "sampler": sampler, "dataset": ARRAYS},
        "optim_wrapper": {"optimizer": optimizer},
        "train_cfg": {"by_epoch": False, "max_iters": steps},
        "default_hooks": {"checkpoint": None, "logger": {"type": "LoggerHook", "interval": interval}},
        "log_processor": {"by_epoch": False, "window_size": interval},
        "load_from": "start.pth",
    }


def on_data(recipe: Json, data: Json) -> Json:
    """Puts another dataset in the arrays' place."""
    return recipe | data | {"train_dataloader": recipe["train_dataloader"] | data["train_dataloader"]}


def write_start(bench: Bench, recipe: Json) -> None:
    """The weights that every side starts from: ours, after a step."""
    saving = {"checkpoint": {"by_epoch": False, "save_optimizer": False}}
    changes = {
        "load_from": None,
        "model_wrapper_cfg": None,
        "train_cfg": {"by_epoch": False, "max_iters": 1},
        "default_hooks": saving,
    }
    bench.run(Side(OURS, recipe | changes))
    (bench.folder / "work/iter_1.pth").replace(bench.folder / "start.pth")


def shipped_lenet(generation: str, package: str) -> Json:
    values = runpy.run_path(str(PACKAGES / generation / package / ".mim/configs/lenet/lenet5_mnist.py"))
    return {key: value for key, value in values.items() if not key.startswith("__")} | {"load_from": "start.pth"}


def mmcv_lenet() -> Json:
    """As mmcls ships it, on Fashion-MNIST, and in the order of samples that the others have."""
    data = {"type": "FashionMNIST", "data_prefix": "."}
    order = {"sampler": {"type": "DistributedSampler"}, "custom_hooks": [{"type": "DistSamplerSeedHook"}]}
    return merged(shipped_lenet("mmcv", "mmcls"), {"data": {"train": data, "val": data}} | order)


def mmengine_lenet() -> Json:
    """As MMPreTrain ships it, on Fashion-MNIST, and validating once as the other does."""
    data = {"dataset": {"type": "FashionMNIST", "data_prefix": "."}}
    changes = {"train_dataloader": data, "val_dataloader": data, "train_cfg": {"val_interval": 5}}
    return merged(shipped_lenet("mmengine", "mmpretrain"), changes | {"log_processor": {"window_size": 150}})
