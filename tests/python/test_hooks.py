"""What a hook in Python is told, and what it can do."""

import collections
import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from support import (
    HERE,
    SGD,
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

import hookline
from hookline import _C


def run_with(event, function, priority=None, val_loader=None, **keywords):
    runner = make_runner(seeded(Net), **keywords)
    runner.on(event, function, priority)
    runner.run(points(), val_loader)
    return runner


def test_every_event_arrives_in_order():
    seen = []
    runner = make_runner(Net(), max_epochs=1)
    for event in _C.EVENTS:
        runner.on(event, lambda _, event=event: seen.append(event), "LOWEST")
    runner.run(points(4), points(4))
    named = [event for event in seen if event not in ("before_epoch", "after_epoch", "before_iter", "after_iter")]
    assert named == [
        *("before_run", "before_train_epoch", "before_train_iter", "before_backward", "before_optimizer_step"),
        *("after_optimizer_step", "after_train_iter", "before_val_epoch", "before_val_iter", "after_val_iter"),
        *("after_val_epoch", "after_train_epoch", "before_save_checkpoint", "after_run"),
    ]
    assert {"before_epoch", "after_epoch", "before_iter", "after_iter"} <= set(seen)


def test_all_that_a_cpp_hook_can_call_is_there():
    table = (
        (HERE.parents[1] / "docs/hooks.md").read_text().partition("## What a hook can do")[2].partition("\n\nTo ")[0]
    )
    names = {name for cell in re.findall(r"^\|.*?\|(.*?)\|", table, re.M) for name in re.findall(r"`(\w+)\(", cell)}
    assert len(names) > 20 and not names - set(dir(hookline.Runner))


def test_priorities_order_python_and_built_in_hooks():
    seen = []
    runner = make_runner(Net(), max_iters=1)
    for priority in "LOW", 39, "HIGHEST", 41:
        runner.on("after_train_iter", lambda runner, own=priority: seen.append(own), priority)
    runner.on("after_optimizer_step", lambda _: seen.append("update"))
    runner.run(points())
    assert seen == ["HIGHEST", 39, "update", 41, "LOW"]


def test_a_hook_stops_the_run_on_a_metric():
    class StopOnPlateau(hookline.Hook):
        def after_val_epoch(self, runner):
            if runner.metrics["loss"] > 0:
                runner.request_stop("no progress")

    runner = make_runner(Net())
    runner.register_hook(StopOnPlateau(), priority="LOW")
    results = runner.run(points(), points())
    assert (results["iter"], results["stop_reason"]) == (8, "no progress")
    assert_close("w/latest.pth", runner.model, 0)


def test_a_hook_changes_or_replaces_the_batch():
    def in_place(runner):
        runner.batch[0] = 2 * runner.batch[0]

    def replaced(runner):
        runner.batch = {"inputs": 2 * runner.batch[0], "labels": runner.batch[1]}

    expected = seeded(lambda: plain_loop(Net(), [(2 * inputs, labels) for inputs, labels in points()]))
    assert_close(run_with("before_train_iter", in_place).model, expected)
    assert_close(run_with("before_train_iter", replaced).model, expected)


def test_a_hook_adds_or_replaces_a_loss():
    def penalty(runner):
        return runner.outputs.tensors["logits"].square().mean()

    def loss(model, batch):
        outputs = model(*batch)
        return outputs["loss"] + outputs["logits"].square().mean()

    expected = seeded(lambda: plain_loop(Net(), loss=loss))
    assert_close(run_with("before_backward", lambda runner: runner.add_loss("loss_z", penalty(runner))).model, expected)
    assert records()[-1]["loss_z"] > 0

    def replace(runner):
        runner.outputs.loss = runner.outputs.loss + penalty(runner)

    assert_close(run_with("after_train_iter", replace, "HIGH").model, expected)


@pytest.mark.parametrize(
    "reach", [lambda runner: runner.gradient("head.bias"), lambda runner: runner.model.head.bias.grad]
)
def test_a_hook_changes_a_gradient(reach):
    expected = seeded(lambda: plain_loop(Net(), interval=2, before_step=lambda model, _: model.head.bias.grad.mul_(5)))
    hook = {"update_interval": 2}
    runner = run_with("before_optimizer_step", lambda runner: reach(runner).mul_(5), optimizer_config=hook)
    assert_close(runner.model, expected)


@pytest.mark.parametrize("level", ["O0", "O2"])
def test_a_hook_writes_and_freezes_weights(level):
    def change(runner):
        runner.model.head.bias.data.fill_(0.5)
        runner.parameter("body.0.bias").set_weight(torch.ones(8))
        runner.model.requires_grad_(False)
        runner.model.head.weight.requires_grad_()

    run_with("before_run", change, amp=True, optimizer_config={"opt_level": level, "loss_scale": 8})
    saved = weights("w/latest.pth")
    assert saved["head.bias"].eq(0.5).all() and saved["body.0.bias"].eq(1).all()
    assert not saved["head.weight"].equal(seeded(Net).head.weight)


@pytest.mark.parametrize("kind", ["SGD", torch.optim.SGD])
def test_a_hook_sets_a_groups_options(kind):
    def steer(runner):
        runner.set_lr(0.05)
        for group in runner.optimizer.param_groups:
            group["momentum"] = 0.5
        assert runner.current_lr() == [runner.optimizer.param_groups[0]["lr"]] == [0.05]

    expected = seeded(Net)
    plain_loop(expected, optimizer=torch.optim.SGD(expected.parameters(), lr=0.05, momentum=0.5))
    assert_close(run_with("before_run", steer, optimizer={"type": kind, **SGD}).model, expected)


def test_a_hook_logs_and_reads_the_update(capsys):
    def report(runner):
        assert not runner.last_update.skipped and runner.loss == runner.outputs.loss.item()
        runner.log_scalar("norm", runner.last_update.grad_norm)
        hookline.log_info("{} 100% é")

    run_with(
        "after_optimizer_step", report, log_config={"interval": 1}, optimizer_config={"grad_clip": {"max_norm": 9}}
    )
    assert records()[-1]["norm"] == records()[-1]["grad_norm"] > 0
    assert "{} 100% é" in capsys.readouterr().out and "{} 100% é" in next(Path("w").glob("*.log")).read_text()


def test_a_hook_evaluates_and_predicts():
    found = {}

    def evaluate(runner):
        found.update(runner.evaluate(points(12, 5)))
        found.update(runner.evaluate(points(12, 5), [{"type": "Accuracy", "topk": 1}]))
        found["predictions"] = runner.predict(next(iter(points(12, 12))))

    model = run_with("after_run", evaluate).model
    batch = next(iter(points(12, 12)))
    torch.testing.assert_close(found["predictions"], model(*batch)["logits"])
    assert found["loss"] == pytest.approx(loss_of(model, batch).item())
    assert found["accuracy_top-1"] == pytest.approx(100 * found["predictions"].argmax(1).eq(batch[1]).float().mean())


def test_a_hook_asks_for_a_checkpoint_and_adds_to_it():
    class Noting(hookline.Hook):
        def after_train_iter(self, runner):
            if runner.iter == 2:
                runner.request_checkpoint("third.pth", on_written=lambda: seen.append("written"))
                runner.at_exit(lambda: seen.append("exit"))

        def before_save_checkpoint(self, runner):
            runner.checkpoint["mine"] = {"iter": runner.iter}

        def after_load_checkpoint(self, runner):
            seen.append(runner.checkpoint["mine"])

    seen = []
    trained(Net(), custom_hooks=[Noting()])
    trained(Net(), custom_hooks=[Noting()], resume="w/third.pth", work_dir="again")
    assert seen == ["written", "exit", {"iter": 3}]


def test_a_hooks_state_comes_back_as_it_was():
    plain = {
        "numbers": [1, 2.5, 10**30, True, None, float("inf"), (1, "é")],
        "containers": [{3: "a"}, {(1, 2): 3}, {1, 2}, collections.deque([1], 5), collections.Counter("aab"), {}, []],
        "others": [b"\xff", Path("a"), torch.float16, torch.device("cpu")],
    }
    arrays = {"array": np.arange(6, dtype=np.int16).reshape(2, 3).T, "tensor": torch.eye(2, dtype=torch.bfloat16)}

    class Keeping(hookline.Hook):
        def state_dict(self):
            return plain | arrays

        def load_state_dict(self, state):
            loaded.update(state)

    loaded = {}
    trained(Net(), custom_hooks=[Keeping()])
    trained(Net(), custom_hooks=[Keeping()], resume=True)
    assert weights("w/latest.pth")
    torch.testing.assert_close({key: loaded.pop(key) for key in arrays}, arrays)
    assert loaded == plain


def test_a_state_that_cannot_be_saved_costs_no_weights():
    class Broken(hookline.Hook):
        def state_dict(self):
            return {"function": print}

    model = Net()
    with pytest.raises(TypeError, match="cannot be saved"):
        trained(model, custom_hooks=[Broken()])
    assert_close(next(Path("w").glob("*.pth")), model, 0)


def test_a_hook_with_a_state_and_random_numbers_resumes_to_the_bit():
    class Drift(hookline.Hook):
        offset = 0.0

        def before_train_iter(self, runner):
            self.offset += np.random.randn() / 10
            runner.batch[0] = runner.batch[0] + self.offset

        def state_dict(self):
            return {"offset": self.offset}

        def load_state_dict(self, state):
            self.offset = state["offset"]

    assert_resumes_exactly(more=lambda _: {"custom_hooks": [Drift()]})


def test_hooks_come_and_go_during_a_run():
    def once(runner):
        seen.append("once")
        handle.remove()
        runner.on("after_train_epoch", lambda _: seen.append("added"))

    seen, runner = [], make_runner(Net())
    handle = runner.on("after_train_iter", once)
    runner.run(points())
    assert seen == ["once", "added", "added"]


def test_a_logger_of_ones_own_beside_the_built_in_ones():
    class Collecting(hookline.LoggerHook):
        def log(self, runner, record):
            seen.append((record.mode, record.step, record.values["loss"]))

    seen = []
    loggers = [{"type": "TextLoggerHook"}, {"type": "TensorboardLoggerHook"}, Collecting()]
    trained(Net(), points(), points(), log_config={"interval": 4, "hooks": loggers})
    assert [step for mode, step, _ in seen if mode == "train"] == [4, 8, 12, 16]
    assert [loss for mode, _, loss in seen if mode == "train"] == pytest.approx(
        [line["loss"] for line in records()], abs=1e-4
    )
    assert b"val/loss" in next(Path("w/tf_logs").iterdir()).read_bytes()


@pytest.mark.parametrize("amp", [False, True])
def test_a_subclass_of_the_optimizer_hook(amp):
    class Doubling(hookline.OptimizerHook):
        def backward(self, runner, factor):
            super().backward(runner, 2 * factor)

    options = {"update_interval": 2} | ({"loss_scale": 8} if amp else {})
    actual = trained(seeded(Net), optimizer_config=Doubling(**options), amp=amp)
    expected = trained(seeded(Net), optimizer_config=options, amp=amp, loss=lambda *given: 2 * loss_of(*given))
    assert_close(actual, expected, 0)


def test_a_hook_does_the_update_itself():
    def update(runner):
        runner.forward()
        runner.outputs.loss.backward()
        runner.optimizer.step()
        runner.optimizer.zero_grad()
        runner.report_update()

    runner = run_with("after_train_iter", update, optimizer_config=None)
    assert_close(runner.model, seeded(lambda: plain_loop(Net())))
    assert runner.num_updates == 16


def test_the_profiler_names_a_python_hook():
    class Mine(hookline.Hook):
        def after_train_iter(self, runner):
            pass

    trained(Net(), custom_hooks=[Mine(), {"type": "ProfilerHook", "json_trace_path": "trace.json"}])
    assert any("Mine" in span["name"] for span in json.loads(Path("trace.json").read_text())["traceEvents"])


def test_nothing_of_a_run_can_be_used_after_it():
    kept = []
    runner = run_with("after_train_iter", lambda runner: kept.extend([runner.outputs, runner.optimizer]))
    for use in lambda: kept[0].loss, kept[1].step, runner.parameters, lambda: runner.batch:
        with pytest.raises(hookline.Error, match="run"):
            use()
    assert runner.iter == 16


@pytest.mark.parametrize(
    ("register", "error", "message"),
    [
        (lambda runner: runner.register_hook(hookline.Hook), TypeError, "instance"),
        (lambda runner: runner.on("after_step", print), ValueError, "after_train_iter"),
        (lambda runner: runner.register_hook(hookline.Hook(), "LOWISH"), hookline.ConfigError, "LOW"),
        (lambda runner: runner.register_hook({"type": "EMAHook", "momentun": 1}), hookline.ConfigError, "momentum"),
    ],
)
def test_a_bad_hook_is_refused(register, error, message):
    runner = make_runner(Net())
    with pytest.raises(error, match=message):
        register(runner)
        runner.run(points())


def test_a_method_that_is_named_like_an_event_is_warned_of():
    with pytest.warns(UserWarning, match="on_train_batch_end is no event"):
        type("Callback", (hookline.Hook,), {"on_train_batch_end": print})


def test_outputs_are_changed_by_assignment_alone():
    def change(runner):
        with pytest.raises(TypeError):
            runner.outputs.tensors["mine"] = torch.ones(1)
        runner.outputs.tensors = {**runner.outputs.tensors, "mine": torch.ones(1)}

    runner, seen = make_runner(Net()), []
    runner.on("before_backward", change)
    runner.on("after_train_iter", lambda now: seen.append(list(now.outputs.tensors)))
    runner.run(points())
    assert seen[-1] == ["logits", "mine"]
