"""Any module trains in place, and ends where a plain loop ends."""

import collections
import dataclasses
import random
import types

import numpy as np
import pytest
import torch
from support import (
    Momentum,
    Net,
    Points,
    assert_close,
    assert_resumes_exactly,
    assert_trains_as_plain_loop,
    make_runner,
    plain_loop,
    points,
    records,
    seeded,
    trained,
)
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, default_collate

import hookline


class Branching(Net):
    def forward(self, inputs, labels):
        features = self.body(inputs) if random.random() < 0.7 else functional.pad(inputs, (0, 2))
        for _ in range(np.random.randint(3) + int(labels[0])):
            features = features.sin()
        return functional.cross_entropy(self.head(features), labels)


class Tied(Net):
    def __init__(self):
        super().__init__()
        self.again, self.alias = nn.Linear(8, 8), self.head
        self.again.weight = self.body[4].weight

    def forward(self, inputs, labels):
        return functional.cross_entropy(self.alias(self.again(self.body(inputs))), labels)


class Recomputed(Net):
    def forward(self, inputs, labels):
        features = checkpoint(self.body, inputs.clone().requires_grad_(), use_reentrant=True)
        return functional.cross_entropy(checkpoint(self.head, features, use_reentrant=False), labels)


class Penalized(Net):
    def forward(self, inputs, labels):
        inputs = inputs.clone().requires_grad_()
        loss = super().forward(inputs, labels)["loss"]
        return loss + torch.autograd.grad(loss, inputs, create_graph=True)[0].square().sum()


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.lstm, self.head = nn.Embedding(3, 2), nn.LSTM(2, 3), nn.ParameterList([torch.ones(3)])
        self.state = None

    def forward(self, inputs, labels):
        outputs, state = self.lstm(inputs[:, :2] + self.embedding(labels), self.state)
        self.state = tuple(part.detach() for part in state)
        return functional.cross_entropy(outputs * self.head[0], labels)


class Counting(Net):
    count = 0

    def forward(self, inputs, labels):
        self.count += 1
        return super().forward(inputs * (1 + 1 / self.count), labels)


def parametrized():
    model = Net()
    nn.utils.parametrizations.weight_norm(model.head)
    nn.utils.spectral_norm(model.body[0])
    return model


def with_frozen_norm():
    model = Net(norm=nn.BatchNorm1d)
    model.body[1].train = lambda mode=True: nn.Module.train(model.body[1], False)
    model.body[0].requires_grad_(False)
    return model


def with_hooks():
    model = Net()
    model.head.weight.register_hook(lambda gradient: gradient.sign() / 16)
    model.body.register_forward_hook(lambda module, inputs, output: 2 * output)
    return model


MODELS = {
    "dropout": lambda: Net(0.3),
    "batch norm": lambda: Net(norm=nn.BatchNorm1d),
    "control flow": Branching,
    "tied": Tied,
    "momentum encoder": Momentum,
    "activation checkpointing": lambda: Recomputed(0.3),
    "double backward": Penalized,
    "recurrent state": Recurrent,
    "class attribute": Counting,
    "parametrized": parametrized,
    "frozen": with_frozen_norm,
    "hooks": with_hooks,
}


@pytest.mark.parametrize("kind", MODELS)
def test_ends_as_a_plain_loop_and_the_checkpoint_loads_into_the_module(kind):
    model = assert_trains_as_plain_loop(MODELS[kind], lambda: points(32, shuffle=True), tolerance=2e-5)
    assert_close("w/latest.pth", model, 0)


@pytest.mark.parametrize("level", [None, "O1", "O2"])
@pytest.mark.parametrize("kind", MODELS)
def test_resumes_to_the_bit(kind, level):
    precision = {"amp": True, "optimizer_config": {"opt_level": level, "loss_scale": 64}} if level else {}
    assert_resumes_exactly(MODELS[kind], lambda: points(32, shuffle=True), **precision)


def test_keeps_the_modules_own_tensors():
    model = Tied()
    before = list(model.parameters())
    trained(model, amp=True, optimizer_config={"opt_level": "O2"})
    assert all(
        one is other and one.dtype == torch.float32 for one, other in zip(before, model.parameters(), strict=True)
    )
    assert model.again.weight is model.body[4].weight
    plain_loop(model)


def test_a_float64_model_stays_so():
    def loss(model, batch):
        return model(batch[0].double(), batch[1])["loss"]

    assert_trains_as_plain_loop(lambda: Net().double(), tolerance=1e-12, loss=loss)


def test_compiled_parts_and_a_compiled_whole():
    expected = seeded(lambda: plain_loop(Net()))
    model = seeded(Net)
    model.body.compile(backend="aot_eager")
    assert_close(trained(model), expected)
    model = seeded(Net)
    trained(torch.compile(model, backend="aot_eager"))
    assert_close(model, expected)
    assert_close("w/latest.pth", expected)


def test_extra_state_is_resumed():
    class Stateful(Net):
        def __init__(self):
            super().__init__()
            self.generator = random.Random(1)

        def forward(self, inputs, labels):
            return super().forward(inputs + self.generator.random(), labels)

        def get_extra_state(self):
            return self.generator.getstate()

        def set_extra_state(self, state):
            self.generator.setstate(state)

    assert_resumes_exactly(Stateful)
    Stateful().load_state_dict(torch.load("straight/latest.pth")["state_dict"])


Pair = collections.namedtuple("Pair", ["inputs", "labels"])


@dataclasses.dataclass
class Sample:
    inputs: torch.Tensor
    labels: list


@pytest.mark.parametrize("level", ["O0", "O2"])
@pytest.mark.parametrize(
    ("pack", "unpack"),
    [
        (lambda x, y: {"inputs": x, "labels": y}, None),
        (Pair, None),
        (lambda x, y: Sample(x, y.tolist()), lambda batch: (batch.inputs, torch.tensor(batch.labels))),
        (lambda x, y: {"a": [{"x": x}, "text"], 3: y.numpy()}, lambda b: (b["a"][0]["x"], torch.from_numpy(b[3]))),
        (lambda x, y: types.SimpleNamespace(x=x, y=y), lambda batch: (batch.x, batch.y)),
        (
            lambda x, y: (list(x), [{"label": one} for one in y]),
            lambda b: (torch.stack(b[0]), default_collate(b[1])["label"]),
        ),
    ],
)
def test_a_batch_arrives_in_its_own_structure(pack, unpack, level):
    precision = {"amp": True, "optimizer_config": {"opt_level": level, "loss_scale": 8}}
    loader = DataLoader(Points(), 4, collate_fn=lambda samples: pack(*default_collate(samples)))
    loss = unpack and (lambda model, batch: model(*unpack(batch)))
    expected = seeded(lambda: trained(Net(), **precision))
    assert_close(seeded(lambda: trained(Net(), loader, loss=loss, **precision)), expected, 0)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda loss, logits: loss,
        lambda loss, logits: (loss, logits),
        lambda loss, logits: types.SimpleNamespace(loss=loss, aux_loss=loss / 2, logits=logits),
        lambda loss, logits: {"loss_a": loss / 2, "loss_b": [loss / 4, loss / 4], "accuracy": 0.5, "name": "text"},
        lambda loss, logits: {"loss": loss.expand(4)},
    ],
)
def test_each_form_of_output_gives_the_loss(wrap):
    expected = seeded(lambda: plain_loop(Net()))
    assert_close(seeded(lambda: trained(Net(), loss=lambda model, batch: wrap(*model(*batch).values()))), expected)


def test_numbers_beside_the_loss_are_logged():
    trained(Net(), loss=lambda model, batch: model(*batch) | {"half": 0.5})
    assert records()[-1]["half"] == 0.5 and "logits" not in records()[-1]


def test_a_weighted_loss_gives_the_gradient_of_the_joined_batch():
    def loss(model, batch):
        labels = batch[1].masked_fill(batch[0][:, 5] > 0.3, -100)
        return {"loss": model(batch[0], labels)["loss"], "tokens": (labels >= 0).sum()}

    expected = seeded(lambda: plain_loop(Net(), points(32, 8), loss=lambda model, batch: loss(model, batch)["loss"]))
    keywords = {"loss": loss, "loss_weight_from": "tokens", "optimizer_config": {"update_interval": 4}}
    assert_close(seeded(lambda: trained(Net(), points(32, 2), **keywords)), expected)


def test_micro_batches_give_the_whole_batchs_result():
    assert_trains_as_plain_loop(Net, lambda: points(30, 10), micro_batch=3)


@pytest.mark.parametrize(
    ("make_model", "loss", "message"),
    [
        (Net, lambda model, batch: model(*batch)["logits"], "pass loss=lambda"),
        (Net, lambda model, batch: None, "gave a NoneType"),
        (Net, lambda model, batch: types.SimpleNamespace(loss=None), "put its labels into the batch"),
        (lambda: nn.LazyLinear(3), None, "run one batch"),
        (lambda: Net().to("meta"), None, "meta device"),
        (lambda: nn.DataParallel(Net()), None, r"pass its \.module"),
    ],
)
def test_a_model_that_cannot_train_is_told_what_to_do(make_model, loss, message):
    with pytest.raises(hookline.Error, match=message):
        trained(make_model(), loss=loss)


def test_a_model_without_a_loss_is_told_of_the_keyword():
    with pytest.raises(TypeError) as caught:
        trained(nn.Linear(6, 3))
    assert "pass loss=lambda" in "".join(caught.value.__notes__)


def test_a_replaced_parameter_is_refused():
    runner = make_runner(Net())
    runner.on("after_train_epoch", lambda runner: setattr(runner.model, "head", nn.Linear(8, 3)))
    with pytest.raises(hookline.Error, match=r"head\.weight was replaced"):
        runner.run(points())


def test_a_scripted_part_in_a_sequential():
    def make():
        model = Net()
        model.body[0] = torch.jit.script(model.body[0])
        return model

    assert_trains_as_plain_loop(make)


def test_gradients_from_before_the_run_are_dropped():
    model = seeded(Net)
    model(*next(iter(points())))["loss"].backward()
    assert_close(trained(model), trained(seeded(Net)), 0)
