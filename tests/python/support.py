"""A small model, its data, and the plain PyTorch loop that runs are compared with."""

import copy
import json
import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset

import hookline

HERE = Path(__file__).resolve().parent
SGD = {"lr": 0.1, "momentum": 0.9}


def seed_everything(seed=0):
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


class Net(nn.Module):
    def __init__(self, dropout=0.0, norm=nn.Identity):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(6, 8), norm(8), nn.Tanh(), nn.Dropout(dropout), nn.Linear(8, 8), nn.Tanh())
        self.head = nn.Linear(8, 3)

    def forward(self, inputs, labels):
        logits = self.head(self.body(inputs))
        return {"loss": functional.cross_entropy(logits, labels), "logits": logits}


class Momentum(Net):
    """As MoCo: its forward pass writes to frozen parameters and to a queue, in each way that people do."""

    def __init__(self):
        super().__init__()
        self.teacher = copy.deepcopy(self.body).requires_grad_(False)
        self.register_buffer("queue", torch.zeros(4, 8))
        self.register_buffer("center", torch.zeros(8))
        self.register_buffer("history", torch.zeros(0))
        self.register_buffer("hidden", torch.zeros(()), persistent=False)
        self.steps = 0

    def forward(self, inputs, labels):
        with torch.no_grad():
            for index, (slow, fast) in enumerate(zip(self.teacher.parameters(), self.body.parameters(), strict=True)):
                if index % 2:
                    slow.data = 0.5 * slow.data + 0.5 * fast.data
                else:
                    slow.data.lerp_(fast.data, 0.5)
            keys = self.teacher(inputs)
        features = self.body(inputs)
        target = keys - self.center + self.queue.mean(0) + self.hidden + self.history.sum() / (1 + self.steps)
        loss = functional.cross_entropy(self.head(features), labels) + functional.mse_loss(features, target)
        with torch.no_grad():
            self.queue[self.steps % 4] = keys[0]
            self.center = 0.9 * self.center + 0.1 * keys.mean(0)
            self.history = torch.cat([self.history, keys.mean()[None]])
            self.hidden += 0.01
        self.steps += 1
        return loss


class Points(Dataset):
    def __init__(self, size=30, noise=0.0):
        generator = torch.Generator().manual_seed(size)
        self.inputs = torch.randn(size, 6, generator=generator)
        self.labels = self.inputs[:, :3].argmax(1)
        self.noise = noise

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        inputs = self.inputs[index]
        if self.noise:
            inputs = inputs + self.noise * (torch.randn(6) + random.gauss(0, 1) + np.random.randn())
        return inputs, self.labels[index]


def points(size=30, batch_size=4, noise=0.0, **options):
    return DataLoader(Points(size, noise), batch_size, **options)


def make_runner(model, **keywords):
    length = {} if "max_iters" in keywords else {"max_epochs": 2}
    defaults = {"optimizer": {"type": "SGD", **SGD}, "work_dir": "w", "device": "cpu", **length}
    return hookline.Runner(model, **defaults | keywords)


def trained(model, loader=None, val_loader=None, **keywords):
    make_runner(model, **keywords).run(points() if loader is None else loader, val_loader)
    return model


def loss_of(model, batch):
    outputs = model(**batch) if isinstance(batch, dict) else model(*batch)
    return outputs if isinstance(outputs, torch.Tensor) else outputs["loss"]


def plain_loop(model, loader=None, optimizer=None, epochs=2, interval=1, loss=loss_of, before_step=None):
    optimizer = optimizer or torch.optim.SGD(model.parameters(), **SGD)
    model.train()
    done = 0
    for epoch in range(epochs):
        for batch in points() if loader is None else loader:
            (loss(model, batch) / interval).backward()
            done += 1
            if done % interval == 0:
                if before_step:
                    before_step(model, epoch)
                optimizer.step()
                optimizer.zero_grad()
    return model


def seeded(function, *arguments, **keywords):
    seed_everything()
    return function(*arguments, **keywords)


def weights(source):
    if isinstance(source, nn.Module):
        return source.state_dict()
    return source if isinstance(source, dict) else torch.load(source, weights_only=True)["state_dict"]


def assert_close(actual, expected, tolerance=2e-6):
    torch.testing.assert_close(dict(weights(actual)), dict(weights(expected)), rtol=0, atol=tolerance)


def assert_trains_as_plain_loop(make_model, make_loader=points, tolerance=2e-6, **keywords):
    expected = seeded(lambda: plain_loop(make_model(), make_loader(), loss=keywords.get("loss", loss_of)))
    actual = seeded(lambda: trained(make_model(), make_loader(), **keywords))
    assert_close(actual, expected, tolerance)
    return actual


def assert_resumes_exactly(make_model=Net, make_loader=points, at=(3, 8, 11), more=dict, **keywords):
    """`more(model)` gives the keywords that hold objects, which each run needs anew."""

    def run(folder, **others):
        model = make_model()
        own = more() if more is dict else more(model)
        return trained(model, make_loader(), work_dir=folder, **keywords | own | others)

    straight = seeded(run, "straight", checkpoint_config={"interval": 1, "by_epoch": False})
    for iteration in at:
        seed_everything(iteration)  # A resume must not depend on how its process was seeded.
        assert_close(run(f"from_{iteration}", resume=f"straight/iter_{iteration}.pth"), straight, 0)
    return straight


def records(folder="w", mode="train"):
    lines = [line for log in sorted(Path(folder).glob("*.log.json")) for line in log.read_text().splitlines()]
    return [record for record in map(json.loads, lines) if record.get("mode") == mode]


def python_environment():
    return os.environ | {"PYTHONPATH": f"{HERE}:{os.environ.get('PYTHONPATH', '')}", "OMP_NUM_THREADS": "1"}


def run_python(*words, status=0):
    job = subprocess.run(
        [sys.executable, *map(str, words)], env=python_environment(), capture_output=True, text=True, timeout=600
    )
    assert job.returncode == status, job.stdout[-6000:] + job.stderr[-6000:]
    return job.stdout + job.stderr
