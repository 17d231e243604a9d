"""A resume brings back all that a module has changed, or says what it cannot."""

import argparse
import collections
import random
import types
from pathlib import Path

import numpy as np
import pytest
import torch
from support import Net, assert_close, assert_resumes_exactly, make_runner, points, seeded, trained, weights
from torch import nn

import hookline


class Keeping(Net):
    """`advance` changes what it keeps, and gives a number that the loss depends on."""

    def __init__(self, kept, advance):
        super().__init__()
        self.kept, self.advance = kept, advance
        self.original = lambda: kept

    def forward(self, inputs, labels):
        assert self.original() is self.kept or self.kept is self._buffers.get("kept")
        return super().forward(inputs + self.advance(self.kept), labels)


def add_to_first(kept):
    kept[0] += 0.1
    return float(kept[0])


def count(kept):
    kept.steps += 0.1
    return kept.steps


KEPT = {
    "list": (lambda: [0.0], add_to_first),
    "deque": (lambda: collections.deque([0.0], 3), add_to_first),
    "defaultdict": (lambda: collections.defaultdict(float), add_to_first),
    "OrderedDict": (lambda: collections.OrderedDict({0: 0.0}), add_to_first),
    "set": (set, lambda kept: kept.add(len(kept)) or len(kept) / 10),
    "array": (lambda: np.zeros(1), add_to_first),
    "tensor, through data": (lambda: torch.zeros(1), lambda kept: kept.data.add_(0.1)),
    "hidden buffer": (lambda: nn.Buffer(torch.zeros(1), persistent=False), lambda kept: kept.data.add_(0.1)),
    "object": (lambda: types.SimpleNamespace(steps=0), count),
    "Random": (lambda: random.Random(0), lambda kept: kept.gauss(0, 1)),
    "RandomState": (lambda: np.random.RandomState(0), lambda kept: kept.randn()),
    "NumPy's Generator": (lambda: np.random.default_rng(0), lambda kept: kept.random()),
    "torch's Generator": (lambda: torch.Generator().manual_seed(0), lambda kept: torch.randn(6, generator=kept)),
}


@pytest.mark.parametrize("kind", KEPT)
def test_what_is_changed_in_place_comes_back_in_place(kind, capsys):
    make, advance = KEPT[kind]
    assert_resumes_exactly(lambda: Keeping(make(), advance))
    assert "exact" not in (log := capsys.readouterr().err) and "has another" not in log


def test_a_buffer_that_is_resized_in_place():
    assert_resumes_exactly(
        lambda: Keeping(nn.Buffer(torch.ones(1)), lambda kept: kept.resize_(len(kept) + 1).fill_(0.1).sum())
    )


def test_a_sparse_buffer_is_left_out_with_a_warning(capsys):
    model = assert_resumes_exactly(lambda: Keeping(nn.Buffer(torch.eye(6).to_sparse()), lambda kept: kept.sum()))
    assert model.kept.is_sparse and "kept" not in weights("straight/latest.pth")
    assert "kept is sparse" in capsys.readouterr().err


class Freezing(hookline.Hook):
    def after_train_iter(self, runner):
        if runner.iter == 1:
            runner.model.body[0].requires_grad_(False)

    def before_train_epoch(self, runner):
        runner.model.body[1].eval()


def test_what_a_hook_has_frozen_stays_frozen():
    assert_resumes_exactly(lambda: Net(norm=nn.BatchNorm1d), more=lambda _: {"custom_hooks": [Freezing()]})


def test_a_module_that_resumes_itself_goes_on_saving_what_it_had_changed():
    def run(model, epochs, **keywords):
        return trained(model, max_epochs=epochs, custom_hooks=[Freezing], **keywords)

    expected = run(seeded(Net), 3, work_dir="straight")
    run(run(seeded(Net), 1), 2, resume=True)
    assert_close(run(Net(), 3, resume=True), expected, 0)


def test_a_resume_names_a_constant_that_is_drawn_anew(capsys):
    for epochs in 1, 2:
        trained(Keeping(torch.randn(6), torch.sum), max_epochs=epochs, resume=True)
    assert "has another kept than before" in capsys.readouterr().err


def test_a_resume_names_what_the_failed_iteration_had_changed(capsys):
    runner = make_runner(Keeping([0.0], add_to_first))
    runner.on("before_backward", lambda now: 1 / (3 - now.iter))
    with pytest.raises(ZeroDivisionError):
        runner.run(points())
    trained(Keeping([0.0], add_to_first), resume=True)
    assert "has kept from the iteration that failed" in capsys.readouterr().err


class Unsavable(Net):
    def get_extra_state(self):
        return argparse.Namespace()


class UnsavableSGD(torch.optim.SGD):
    def state_dict(self):
        return super().state_dict() | {"mine": argparse.Namespace()}


@pytest.mark.parametrize(("make_model", "kind"), [(Unsavable, "SGD"), (Net, UnsavableSGD)])
def test_a_state_that_cannot_be_saved_does_not_cost_the_weights(make_model, kind):
    model = make_model()
    with pytest.raises(TypeError, match="Namespace cannot be saved"):
        trained(model, optimizer={"type": kind, "lr": 0.1})
    (file,) = Path("w").glob("*.pth")
    assert torch.equal(weights(file)["head.weight"], model.head.weight)


def test_a_part_that_leaves_eval_mode_is_named(capsys):
    model = Net(norm=nn.BatchNorm1d)
    model.body[1].eval()
    trained(model)
    assert "body.1 was in eval mode" in capsys.readouterr().err
    trained(Net().eval())
    assert "eval mode" not in capsys.readouterr().err
