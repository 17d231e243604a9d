"""Tests that both ranks of a job run together. test_ranks.py starts them."""

import copy
import math
import multiprocessing
import os
import signal
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import torchmetrics
from support import SGD, Momentum, Net, assert_close, loss_of, make_runner, plain_loop, points, seeded
from test_metrics import Hits
from test_modules import MODELS
from torch import nn, optim
from torch.nn import functional
from torch.utils import data

import hookline

RANK = int(os.environ["RANK"])
FSDP = {"model_wrapper_cfg": {"type": "MMFullyShardedDataParallel"}}


@pytest.fixture(autouse=True)
def shared_folder(request, monkeypatch):
    folder = Path(os.environ["SHARED_FOLDER"], request.node.name)
    folder.mkdir(exist_ok=True)
    monkeypatch.chdir(folder)


@pytest.fixture(params=["DDP", "FSDP"])
def strategy(request):
    return FSDP if request.param == "FSDP" else {}


def trained(model, loader=None, val_loader=None, **keywords):
    make_runner(model, dist_params={"timeout": 60}, **keywords).run(loader or points(32), val_loader)
    return model


class Borrowing(Net):
    """It uses a block's parameters without calling the block."""

    def forward(self, inputs, labels):
        first = self.body[0]
        return super().forward(functional.linear(inputs, first.weight, first.bias)[:, :6], labels)


def compiled():
    model = Net()
    model.body[4] = torch.compile(model.body[4], backend="aot_eager")
    return model


@pytest.mark.parametrize(
    "make_model", [Net, Borrowing, compiled, *map(MODELS.get, ["tied", "double backward", "parametrized", "frozen"])]
)
def test_two_ranks_give_a_plain_loops_result_on_the_joined_batches(make_model, strategy):
    def loss(model, batch):  # In halves, for what does not average over samples.
        return sum(loss_of(model, [field[rank::2] for field in batch]) for rank in (0, 1)) / 2

    joined = loss if make_model is MODELS["double backward"] else loss_of
    expected = seeded(lambda: plain_loop(make_model(), points(32, 8, shuffle=True), interval=2, loss=joined))
    keywords = {"optimizer_config": {"update_interval": 2}, **strategy}
    assert_close(seeded(lambda: trained(make_model(), points(32, shuffle=True), **keywords)), expected)
    assert_close("w/latest.pth", expected)


@pytest.mark.parametrize("level", [None, "O2"])
@pytest.mark.parametrize("kind", MODELS)
def test_fsdp_gives_ddps_result_and_both_resume_to_the_bit(kind, level):
    hook = {"update_interval": 2} | ({"opt_level": level, "loss_scale": 64} if level else {})

    def run(**keywords):
        loader = points(32, noise=0.1, shuffle=True)
        keywords |= {"optimizer_config": hook, "amp": bool(level), "diff_seed": True}
        return trained(MODELS[kind](), loader, checkpoint_config={"interval": 1, "by_epoch": False}, **keywords)

    results = []
    for name, strategy in ("ddp", {}), ("fsdp", FSDP):
        results.append(seeded(run, work_dir=name, **strategy))
        assert_close(run(resume=f"{name}/iter_5.pth", work_dir=f"{name}_again", **strategy), results[-1], 0)
    assert_close(*results, 5e-3 if level else 1e-5)


@pytest.mark.parametrize("name", ["Adagrad", "NAdam", "ASGD", "Adafactor", "Muon"])
def test_pytorchs_optimizers(name, strategy):
    def build(model):
        return getattr(optim, name)([each for each in model.parameters() if each.dim() == 2], lr=0.01)

    def run(**keywords):
        model = seeded(Net)
        return trained(model, optimizer=build(model), checkpoint_config={"interval": 1}, **strategy, **keywords)

    expected = seeded(Net)
    plain_loop(expected, points(32, 8), build(expected))
    actual = run()
    assert_close(actual, expected, 2e-3 if name == "Muon" else 2e-6)  # It computes in bfloat16.
    assert_close(run(resume="w/epoch_1.pth", work_dir="again"), actual, 0)


@pytest.mark.parametrize("by_key", [False, True])
def test_batch_norms_are_synchronised(by_key, strategy):
    model = seeded(Net, norm=nn.BatchNorm1d)
    expected = plain_loop(copy.deepcopy(model), points(32, 8))
    model = model if by_key else nn.SyncBatchNorm.convert_sync_batchnorm(model)
    assert_close(trained(model, sync_bn=by_key, **strategy), expected, 1e-5)


def test_a_users_distributed_sampler_is_not_split_again(strategy):
    sampler = data.DistributedSampler(range(32), 2, RANK, shuffle=False)
    assert_close(trained(seeded(Net), points(32, sampler=sampler), **strategy), plain_loop(seeded(Net), points(32, 8)))


def test_weights_of_losses_join_the_ranks_and_a_nan_is_skipped_by_both(strategy):
    def loss(model, batch):
        labels = batch[1].masked_fill(batch[0][:, 5] > 0.5, -100)
        return {"loss": model(batch[0], labels)["loss"], "tokens": (labels >= 0).sum()}

    def spoil(runner):
        if runner.inner_iter == 0 and RANK == 1:
            runner.batch[0] = runner.batch[0] * math.nan

    runner = make_runner(seeded(Net), loss=loss, loss_weight_from="tokens", **strategy)
    runner.on("before_train_iter", spoil)
    runner.run(points(32))
    assert_close(runner.model, plain_loop(seeded(Net), [*points(32, 8)][1:], loss=lambda *given: loss(*given)["loss"]))


def test_python_code_reaches_the_other_rank(strategy):
    def loss(model, batch):
        ranks = [torch.zeros(1), torch.zeros(1)]
        dist.all_gather(ranks, torch.tensor([float(dist.get_rank())]))
        assert torch.cat(ranks).tolist() == [0, 1]
        return model(*batch)

    def in_own_group(runner):
        total = torch.ones(1)
        dist.all_reduce(total, group=dist.new_group([0, 1]))
        assert total == dist.get_world_size() == runner.world_size == 2

    runner = make_runner(Net(), loss=loss, **strategy)
    runner.on("after_train_epoch", in_own_group)
    runner.run(points())
    assert not dist.is_initialized()


@pytest.mark.parametrize("size", [1, 9, 13])
def test_validation_counts_each_sample_once(size, strategy):
    metrics = [Hits(), {"type": "Accuracy", "topk": 1}, torchmetrics.Accuracy("multiclass", num_classes=3)]
    runner = make_runner(seeded(Net), metrics=metrics, **strategy)
    scores = runner.run(points(32), points(size))["metrics"]
    batch = next(iter(points(size, size)))
    hits = runner.model(*batch)["logits"].argmax(1).eq(batch[1]).sum().item()
    expected = {"hits": hits, "samples": size, "accuracy_top-1": 100 * hits / size, "MulticlassAccuracy": hits / size}
    assert scores == pytest.approx(expected)
    scores = make_runner(runner.model, optimizer={"type": "SGD", "lr": 0}, **strategy).run(points(), points(size))
    assert scores["metrics"]["loss"] == pytest.approx(loss_of(runner.model, batch).item())


def test_the_average_of_a_model_that_writes_to_itself_resumes(strategy):
    keywords = {
        "custom_hooks": [{"type": "EMAHook", "momentum": 0.2}],
        "checkpoint_config": {"interval": 1},
        **strategy,
    }
    trained(seeded(Momentum), **keywords)
    trained(Momentum(), resume="w/epoch_1.pth", work_dir="again", **keywords)
    assert_close("again/latest.pth", "w/latest.pth", 0)


def test_a_hook_reads_full_weights(strategy):
    def penalize(runner):
        runner.gather_parameters()
        runner.add_loss("loss_norm", runner.model.body[0].weight.square().sum())

    def loss(model, batch):
        return loss_of(model, batch) + model.body[0].weight.square().sum()

    runner = make_runner(seeded(Net), **strategy)
    runner.on("before_backward", penalize)
    runner.run(points(32))
    assert_close(runner.model, plain_loop(seeded(Net), points(32, 8), loss=loss))


def test_a_stream_that_is_not_split_is_reported(capsys):
    trained(Net(), iter([*points()]), max_iters=4)
    assert ("same first batch" in capsys.readouterr().err) == (RANK == 0)


@pytest.mark.parametrize("culprit", [0, 1])
@pytest.mark.parametrize("place", ["before_train_iter", "forward", "after_train_epoch", "signal"])
def test_one_ranks_end_is_saved_and_ends_the_other(place, culprit, strategy):
    def run(fails, **keywords):
        def reach(here):
            if fails and here == place and culprit == RANK and runner.iter >= 2:
                os.kill(os.getpid(), signal.SIGINT) if place == "signal" else {}["mine"]

        def loss(model, batch):
            reach("forward")
            reach("signal")
            dist.barrier()
            return model(*batch)

        runner = make_runner(seeded(Net), loss=loss, optimizer={"type": optim.SGD, **SGD}, **strategy, **keywords)
        for event in "before_train_iter", "after_train_epoch":
            runner.on(event, lambda _, event=event: reach(event))
        runner.run(points(32, num_workers=int(fails)))
        return runner.model

    error = KeyboardInterrupt if place == "signal" else KeyError if culprit == RANK else hookline.Error
    with pytest.raises(error, match=None if place == "signal" else "mine"):
        run(fails=True)
    assert not multiprocessing.active_children() and not dist.is_initialized()
    resumed = run(fails=False, resume=True)
    assert list(Path("w").glob("iter_[23].pth")) or Path("w/epoch_1.pth").exists()
    assert_close(resumed, run(fails=False, work_dir="straight"), 0)


class Wrapping(data.Sampler):
    def __init__(self, inner):
        self.inner = inner

    def __len__(self):
        return len(self.inner)

    def __iter__(self):
        return iter(self.inner)


class InBlocks(list):
    """Splits the data itself, with the padding at the last rank's end."""

    world_size = 2


@pytest.mark.parametrize("kind", ["wrapped", "blocks"])
def test_a_sampler_that_splits_the_data_itself_scores_each_sample_once(kind):
    wrapped = Wrapping(data.DistributedSampler(range(23), 2, RANK))
    sampler = wrapped if kind == "wrapped" else InBlocks([*range(23), 0][12 * RANK :][:12])
    results = make_runner(seeded(Net), metrics=Hits()).run(points(23, sampler=sampler), points(23, sampler=sampler))
    assert results["metrics"]["samples"] == 23 and results["iter"] == 6


def test_a_sampler_that_may_be_split_twice_is_warned_of(capsys):
    trained(seeded(Net), points(32, sampler=range(RANK, 32, 2)))
    assert ("use_distributed_sampler=False" in capsys.readouterr().err) == (RANK == 0)


def test_torchmetrics_with_a_rank_that_has_no_batch():
    model, batch = seeded(Net), next(iter(points(30, 30)))
    results = make_runner(model, metrics=torchmetrics.AUROC("multiclass", num_classes=3)).run(points(32), [batch])
    expected = torchmetrics.AUROC("multiclass", num_classes=3)(model(*batch)["logits"], batch[1])
    assert results["metrics"]["MulticlassAUROC"] == pytest.approx(float(expected))
