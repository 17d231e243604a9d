"""The optimizer hook's options, precision, averaged weights and PyTorch's optimizers, for a Python module."""

import copy
import math

import pytest
import timm.optim
import timm.scheduler
import torch
from support import (
    SGD,
    Momentum,
    Net,
    assert_close,
    assert_resumes_exactly,
    loss_of,
    make_runner,
    plain_loop,
    points,
    records,
    seeded,
    trained,
    weights,
)
from torch import nn, optim

import hookline
from hookline._host import torch_optimizers

BOTH_KINDS = pytest.mark.parametrize("kind", ["SGD", optim.SGD])


@BOTH_KINDS
def test_accumulation_keys_and_clipping(kind):
    def before_step(model, epoch):
        for parameter in model.head.parameters():
            parameter.grad *= 3
        for parameter in model.body[0].parameters():
            parameter.grad = parameter.grad if epoch >= 1 else None
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)

    hook = {"update_interval": 2, "grad_clip": {"max_norm": 0.5}, "ignore_key": ["body.0"], "ignore_key_epoch": [1]}
    hook |= {"multiply_key": ["head"], "multiply_rate": [3]}
    actual = seeded(lambda: trained(Net(), optimizer={"type": kind, **SGD}, optimizer_config=hook))
    assert_close(actual, seeded(lambda: plain_loop(Net(), interval=2, before_step=before_step)))


@BOTH_KINDS
def test_a_batch_of_nans_is_skipped_and_leaves_no_trace(kind):
    batches = list(points(32))
    spoilt = [*batches[:3], [batches[0][0] * math.nan, batches[0][1]], *batches[3:]]
    actual = seeded(lambda: trained(Net(norm=nn.BatchNorm1d), spoilt, optimizer={"type": kind, **SGD}))
    assert_close(actual, seeded(lambda: plain_loop(Net(norm=nn.BatchNorm1d), batches)), 2e-5)


def test_o1_is_autocast_with_a_grad_scaler():
    expected = seeded(Net)
    optimizer, scaler = optim.SGD(expected.parameters(), **SGD), torch.amp.GradScaler("cpu", 2**20)
    for batch in [*points(), *points()]:
        with torch.autocast("cpu", torch.float16):
            loss = loss_of(expected, batch)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
    hook = {"loss_scale": {"init_scale": 2**20}, "cpu_half": "native"}
    actual = seeded(lambda: trained(Net(), amp=True, optimizer_config=hook, optimizer={"type": optim.SGD, **SGD}))
    assert scaler.get_scale() < 2**20
    assert_close(actual, expected, 0)


@BOTH_KINDS
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("level", ["O1", "O2", "O3"])
@pytest.mark.parametrize("make_model", [Net, Momentum])
def test_each_level_computes_in_half_and_stays_near_fp32(make_model, level, dtype, kind):
    model, seen = seeded(make_model), set()
    model.head.register_forward_hook(lambda module, _, output: seen.add((module.weight.dtype, output.dtype)))
    hook = {"opt_level": level, "dtype": dtype, "loss_scale": 16}
    trained(model, amp=True, optimizer_config=hook, optimizer={"type": kind, **SGD})
    half = getattr(torch, dtype)
    assert seen == {(torch.float32 if level == "O1" else half, half)}
    assert_close(model, seeded(lambda: plain_loop(make_model())), 8 * torch.finfo(half).eps)
    assert_close("w/latest.pth", model, 0)


def test_the_average_is_validated_and_saved_and_resumed():
    average, expected = seeded(Net), seeded(Net)
    optimizer = optim.SGD(expected.parameters(), **SGD)

    def follow(*_):
        for slow, fast in zip(average.parameters(), expected.parameters(), strict=True):
            slow.data.lerp_(fast.data, 0.2)

    optimizer.register_step_post_hook(follow)
    plain_loop(expected, optimizer=optimizer)
    hooks = [{"type": "EMAHook", "momentum": 0.2, "warm_up": 1}]
    results = make_runner(seeded(Net), custom_hooks=hooks).run(points(), points(12, 12))
    assert_close({name: weights("w/latest.pth")[name] for name in weights(average)}, average)
    assert results["metrics"]["loss"] == pytest.approx(loss_of(average, next(iter(points(12, 12)))).item(), abs=1e-5)
    assert_resumes_exactly(Momentum, custom_hooks=hooks)


def test_precise_bn_sets_a_python_modules_statistics():
    hooks = [{"type": "PreciseBNHook", "num_samples": 32, "interval": 1}]
    model = trained(Net(norm=nn.BatchNorm1d), points(32), custom_hooks=hooks)
    torch.testing.assert_close(model.body[1].running_mean, model.body[0](points(32).dataset.inputs).mean(0))
    assert model.body[1].momentum == 0.1


def test_groups_know_the_kinds_of_python_modules():
    expected = seeded(Net, norm=nn.LayerNorm)
    norms = list(expected.body[1].parameters())
    others = [each for name, each in expected.named_parameters() if not name.startswith("body.1")]
    groups = [{"params": norms, "weight_decay": 0}, {"params": others}]
    plain_loop(expected, optimizer=optim.Adafactor(groups, weight_decay=0.1))
    optimizer = {"type": "Adafactor", "weight_decay": 0.1, "paramwise_cfg": {"norm_decay_mult": 0}}
    assert_close(trained(seeded(Net, norm=nn.LayerNorm), optimizer=optimizer), expected, 0)


ALL = sorted({*torch_optimizers(), "SGD", "Adam", "AdamW", "RMSprop"} - {"LBFGS", "SparseAdam"})


def trainable_by(name):
    """Muon takes only matrices."""
    return lambda model: [each for each in model.parameters() if each.dim() == 2 or name != "Muon"]


@pytest.mark.parametrize("name", ALL)
def test_each_of_pytorchs_optimizers_gives_its_own_bits_and_resumes(name):
    def build(model):
        return getattr(optim, name)(trainable_by(name)(model), lr=0.01)

    expected, actual = seeded(Net), seeded(Net)
    theirs, ours = build(expected), build(actual)
    plain_loop(expected, optimizer=theirs)
    assert_close(trained(actual, optimizer=ours), expected, 0)
    torch.testing.assert_close(ours.state_dict()["state"], theirs.state_dict()["state"], rtol=0, atol=0)
    build(Net()).load_state_dict(torch.load("w/latest.pth")["optimizer"])
    for precision in {}, {"amp": True, "optimizer_config": {"opt_level": "O2", "loss_scale": 8}}:
        assert_resumes_exactly(at=[5], more=lambda model: {"optimizer": build(model)}, **precision)


def test_lbfgs_gets_its_closure():
    expected = seeded(Net)
    optimizer = optim.LBFGS(expected.parameters(), lr=0.1, max_iter=3)
    for batch in [*points(30, 30)] * 2:

        def closure(batch=batch):
            optimizer.zero_grad()
            loss = loss_of(expected, batch)
            loss.backward()
            return loss

        optimizer.step(closure)
    config = {"type": "LBFGS", "lr": 0.1, "max_iter": 3}
    assert_close(trained(seeded(Net), points(30, 30), optimizer=config), expected)
    assert_resumes_exactly(make_loader=lambda: points(30, 30), at=[1], optimizer=config)


def test_sparse_adam_moves_only_the_rows_that_were_used():
    def loss(model, batch):
        return model(batch[1]).square().mean()

    expected, actual = (seeded(nn.Embedding, 5, 2, sparse=True) for _ in range(2))
    plain_loop(expected, optimizer=optim.SparseAdam(expected.parameters()), loss=loss)
    assert_close(trained(actual, optimizer={"type": "SparseAdam"}, loss=loss), expected)


def test_an_optimizer_goes_on_from_run_to_run():
    expected, actual = seeded(Net), seeded(Net)
    plain_loop(expected, optimizer=optim.Adam(expected.parameters()), epochs=6)
    optimizer = optim.Adam(actual.parameters())
    trained(plain_loop(trained(actual, optimizer=optimizer), optimizer=optimizer), optimizer=optimizer)
    assert_close(actual, expected, 0)


def test_our_schedules_and_pytorchs_steer_a_python_optimizer():
    def halving(model):
        optimizer = optim.SGD(model.parameters(), **SGD)
        scheduler = optim.lr_scheduler.StepLR(optimizer, 5, 0.5)
        return {"optimizer": optimizer, "custom_hooks": [hookline.LRSchedulerHook(scheduler, by_epoch=False)]}

    schedule = {"policy": "step", "step": 5, "gamma": 0.5, "by_epoch": False}
    expected = trained(seeded(Net), lr_config=schedule)
    assert_close(trained(seeded(Net), lr_config=schedule, optimizer={"type": optim.SGD, **SGD}), expected)
    assert_close(assert_resumes_exactly(more=halving), expected)
    assert records("straight")[-1]["lr"] == pytest.approx(0.1 / 8)


def test_two_optimizers_of_different_kinds():
    expected, actual = seeded(Net), seeded(Net)
    of_head = optim.Adagrad(expected.head.parameters())

    def step_head(*_):
        of_head.step()
        of_head.zero_grad()

    plain_loop(expected, optimizer=optim.SGD(expected.body.parameters(), **SGD), before_step=step_head)
    trained(actual, optimizer={"body": {"type": "SGD", **SGD}, "head": optim.Adagrad(actual.head.parameters())})
    assert_close(actual, expected)


def test_a_python_optimizer_trains_a_built_in_model():
    def train(kind):
        make_runner({"type": "MLP", "dims": [6, 8, 3]}, optimizer={"type": kind, **SGD}, seed=0).run(points())
        return weights("w/latest.pth")

    assert_close(train(optim.SGD), train("SGD"))


def test_another_models_optimizer_is_refused():
    model = Net()
    with pytest.raises(hookline.Error, match="no parameter of the model"):
        trained(model, optimizer=optim.Adam(copy.deepcopy(model).parameters()))


@pytest.mark.parametrize("interval", [1, 2])
def test_a_batch_of_nans_leaves_none_in_a_queue(interval):
    batches = list(points(32))
    batches[2] = (batches[2][0] * math.nan, batches[2][1])
    model = trained(Momentum(), batches, optimizer_config={"update_interval": interval})
    assert all(tensor.isfinite().all() for tensor in weights(model).values())
    assert len(model.history) == 2 * 7


def test_a_skipped_update_keeps_the_buffers_that_are_sound():
    model = Momentum()
    trained(model, loss=lambda model, batch: model(*batch) * (math.nan if len(model.history) == 3 else 1))
    assert len(model.history) == 2 * 8


@pytest.mark.parametrize("level", ["O2", "O3"])
def test_half_weights_do_not_round_the_buffers_for_good(level):
    def make():
        model = Net()
        model.register_buffer("table", torch.tensor([0.9999, 1e5, 0]))
        model.register_buffer("count", torch.tensor(1e4))
        return model

    def loss(model, batch):
        model.table[2] += 1
        model.count += 1
        return model(*batch)

    model = assert_resumes_exactly(make, loss=loss, amp=True, optimizer_config={"opt_level": level})
    for source in model, "straight/latest.pth":
        assert torch.equal(weights(source)["table"], torch.tensor([0.9999, 1e5, 16]))
        assert weights(source)["count"] == 1e4 + 16


@pytest.mark.parametrize("level", ["O1", "O2", "O3"])
def test_a_hook_finds_the_gradients_in_the_module(level):
    options = {"opt_level": level, "loss_scale": 64}
    runner = make_runner(seeded(Net), amp=True, optimizer_config=options)
    runner.on("before_optimizer_step", lambda now: nn.utils.clip_grad_norm_(now.model.parameters(), 0.1))
    runner.run(points())
    expected = trained(seeded(Net), amp=True, optimizer_config=options | {"grad_clip": {"max_norm": 0.1}})
    assert_close(runner.model, expected, 1e-3)


@pytest.mark.parametrize(
    ("kind", "options"), [("Adam", {"amsgrad": True}), ("AdamW", {}), ("RMSprop", {"momentum": 0.9, "centered": True})]
)
def test_built_in_optimizers_treat_complex_weights_as_pytorchs_do(kind, options):
    def loss(model, batch):
        return nn.functional.cross_entropy(model(batch[0].cfloat()).abs(), batch[1])

    model, expected = (seeded(nn.Linear, 6, 3, dtype=torch.cfloat) for _ in range(2))
    plain_loop(expected, optimizer=getattr(optim, kind)(expected.parameters(), lr=0.01, **options), loss=loss)
    assert_close(trained(model, loss=loss, optimizer={"type": kind, "lr": 0.01, **options}), expected, 1e-5)


def test_an_optimizer_that_counts_in_its_groups():
    assert_resumes_exactly(more=lambda model: {"optimizer": timm.optim.Lamb(model.parameters(), lr=0.01)})


def rates_of(make_scheduler, lr=0.1, by_epoch=True, **keywords):
    model, rates = Net(), []
    optimizer = optim.SGD(model.parameters(), lr)
    hook = hookline.LRSchedulerHook(make_scheduler(optimizer), by_epoch)
    runner = make_runner(model, optimizer=optimizer, custom_hooks=[hook], **keywords)
    runner.on("before_train_iter", lambda now: rates.append(now.current_lr()[0]))
    runner.run(points(8))
    return rates


def test_a_scheduler_takes_a_rate_that_is_changed_at_a_resume():
    def scheduler(optimizer):
        return optim.lr_scheduler.LambdaLR(optimizer, lambda epoch: 1 / (1 + epoch))

    rates_of(scheduler)
    assert rates_of(scheduler, lr=0.4, max_epochs=4, resume=True)[-1] == pytest.approx(0.4 / 4)


@pytest.mark.parametrize("by_epoch", [True, False])
def test_timms_schedulers(by_epoch):
    rates = rates_of(lambda own: timm.scheduler.StepLRScheduler(own, 1, 0.5, t_in_epochs=by_epoch), by_epoch=by_epoch)
    assert rates == pytest.approx([0.1, 0.1, 0.05, 0.05] if by_epoch else [0.1, 0.05, 0.025, 0.0125])


def test_a_scheduler_that_can_do_nothing_is_named(capsys):
    scheduler = optim.lr_scheduler.ReduceLROnPlateau(optim.SGD(Net().parameters()))
    trained(Net(), custom_hooks=[hookline.LRSchedulerHook(scheduler, monitor="loss")])
    log = capsys.readouterr().err
    assert "not for this run's optimizer" in log and "no validation loader" in log
