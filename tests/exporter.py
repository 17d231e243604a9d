"""What the exporter accepts trains as in Python, and the rest is refused with a remedy. Usage: exporter.py HOOKLINE."""

import collections
import copy
import json
import os
import subprocess
import sys
import tempfile
import types
import unittest
import zipfile
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

from hookline_export import ExportError, export, load_checkpoint

torch.manual_seed(0)
X, Y = torch.randn(12, 6), torch.randint(3, [12])
DATA = {"x": X, "y": Y}
Scores = collections.namedtuple("Scores", "first second")


class Net(nn.Module):
    """Parts for a test's own `forward` to use."""

    def __init__(self, forward, **attributes):
        super().__init__()
        self.first, self.last, self.aux = nn.Linear(6, 6), nn.Linear(6, 3), nn.Linear(6, 3)
        self.teacher = copy.deepcopy(self.first).requires_grad_(False)
        self.scale = nn.Parameter(torch.tensor(1.0))
        self.register_buffer("center", torch.zeros(6))
        self.body = forward
        for name, value in attributes.items():
            setattr(self, name, value)

    def forward(self, *arguments, **keywords):
        return self.body(self, *arguments, **keywords)

    def scores(self, x):
        return self.last(self.first(x) + self.teacher(x) - self.center) * self.scale

    def loss(self, x, y):
        return functional.cross_entropy(self.scores(x), y)


def writing(action, **attributes):
    def forward(net, x, y):
        with torch.no_grad():
            changed = action(net, x)
        return net.loss(changed if isinstance(changed, torch.Tensor) and changed.shape == x.shape else x, y)

    return Net(forward, **attributes)


def description():
    with zipfile.ZipFile("model.pt2") as archive:
        return json.loads(archive.read("export/extra/hookline.json"))


class Exporter(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(folder.name)

    def assert_refused(self, module, example, *pieces):
        tensors = module.state_dict(keep_vars=True)
        before = {name: (tensor, tensor.data_ptr(), tensor.detach().clone()) for name, tensor in tensors.items()}
        with self.assertRaises(ExportError) as caught:
            export(module, example, "refused.pt2")
        for piece in pieces:
            self.assertIn(piece, str(caught.exception))
        self.assertFalse(Path("refused.pt2").exists())
        for name, tensor in module.state_dict(keep_vars=True).items():
            self.assertIs(tensor, before[name][0])
            self.assertEqual(tensor.data_ptr(), before[name][1])
            self.assertTrue(
                torch.equal(tensor.detach().flatten().view(torch.uint8), before[name][2].flatten().view(torch.uint8))
            )

    def assert_trains_as_python(self, module, data=DATA, *flags):
        """Returns the log."""
        export(module, data, "model.pt2")
        torch.save(data, "data.pth")
        recipe = {
            "model": {"type": "ExportedModel", "file": "model.pt2"},
            "data": {
                "samples_per_gpu": 2 if flags else 4,
                "shuffle": False,
                "train": {"type": "ArrayDataset", "arrays": "data.pth"},
            },
            "optimizer": {"type": "SGD", "lr": 0.25},
            "total_epochs": 1,
            "device": "cpu",
            "find_unused_parameters": True,
        }
        Path("exp.json").write_text(json.dumps(recipe))
        folder = tempfile.mkdtemp(dir=".")
        job = subprocess.run(
            [BINARY, "train", "exp.json", "--work-dir", folder, *flags], capture_output=True, text=True
        )
        self.assertEqual(job.returncode, 0, job.stderr)
        start = copy.deepcopy(module.state_dict())
        optimizer = torch.optim.SGD(module.parameters(), lr=0.25)
        for first in range(0, len(Y), 4):
            module(**{name: field[first : first + 4] for name, field in data.items()}).backward()
            optimizer.step()
            optimizer.zero_grad()
        expected = copy.deepcopy(module.state_dict())
        module.load_state_dict(start)
        load_checkpoint(module, f"{folder}/latest.pth")
        torch.testing.assert_close(module.state_dict(), expected, rtol=0, atol=1e-5)
        return job.stdout + job.stderr

    def test_what_is_no_last_stage_is_not_exported_as_features(self):
        outputs = {
            "MAE's features, mask and indices": lambda n, x: (n.first(x), (x > 0).float(), x.argsort(1)),
            "a mask": lambda n, x: (n.first(x), (x > 0).float()),
            "a frozen module's mask": lambda n, x: (n.teacher(x), (x > 0).float()),
            "classes": lambda n, x: n.last(x).argmax(1),
            "classes in a dict": lambda n, x: {"classes": n.last(x).argmax(1)},
            "a loss": lambda n, x: (n.first(x), n.aux(x).square().mean()),
            "scores and then features": lambda n, x: (n.last(n.first(x)), n.first(x)),
            "auxiliary scores": lambda n, x: (n.last(n.first(x)), n.aux(x)),
            "a named early stage": lambda n, x: Scores(n.first(x), n.last(n.first(x))),
            "a recurrent state": lambda n, x: (x, (n.first(x).expand(2, -1, -1), n.first(x)[None])),
            "other features in evaluation": lambda n, x: n.first(x) if n.training else n.last(x),
            "nothing": lambda n, x: (n.first(x), None),
        }
        for name, forward in outputs.items():
            with self.subTest(name):
                self.assert_refused(Net(forward), X, "call=")

    def test_last_stages_are_exported(self):
        for forward in [
            lambda n, x: (n.first(x) * n.scale, n.last(n.first(x))),
            lambda n, x: Scores(n.last(n.first(x)), n.aux(x)),
            lambda n, x: ([x[:, None], n.teacher(x)],),
        ]:
            export(Net(forward), X, "model.pt2")
        module = Net(lambda n, x: (n.first(x), x.argsort(1)))
        export(module, X, "model.pt2", call=lambda module, images: module(images)[0])
        self.assertFalse(module.teacher.weight.requires_grad)

    def test_what_is_no_loss_is_not_called_one(self):
        outputs = [
            (lambda n, x, y: n.scores(x), "call="),
            (lambda n, x, y: n.scores(x)[:, 0], "call="),
            (lambda n, x, y: (n.scores(x).argmax(1) == y).float().mean(), "no gradient"),
            (lambda n, x, y: {"loss": n.loss(x, y).detach()}, "no gradient"),
            (lambda n, x, y: {"loss": n.loss(x, y), "loss_count": (y > 0).sum()}, "loss_count"),
            (lambda n, x, y: {"loss_cls": n.loss(x, y), "loss_aux": [n.aux(x).mean()]}, "loss_aux"),
            (lambda n, x, y: {"loss": n.loss(x, y), "losses": {"aux": n.aux(x).mean()}}, "losses"),
        ]
        for index, (forward, piece) in enumerate(outputs):
            with self.subTest(index):
                self.assert_refused(Net(forward), DATA, piece)

    def test_losses_keep_their_name(self):
        def with_details(net, x, y):
            term = net.loss(x, y)
            return {"loss": 2 * term, "losses": [term]}

        for forward, in_evaluation in [
            (lambda n, x, y: functional.cross_entropy(n.scores(x), y, reduction="none"), "loss"),
            (lambda n, x, y: n.loss(x, y) if n.training else n.scores(x), "output"),
            (with_details, "loss"),
        ]:
            export(Net(forward), DATA, "model.pt2")
            self.assertEqual(
                [description()[mode]["outputs"] for mode in ("train", "eval")], [["loss"], [in_evaluation]]
            )

    def test_writes_that_a_graph_would_lose_are_refused(self):
        def follow(net):
            return net.teacher.weight.lerp(net.first.weight, 1e-5)

        actions = [
            (lambda n, x: setattr(n.teacher.weight, "data", follow(n)), "teacher.weight"),
            (lambda n, x: setattr(n.teacher, "weight", nn.Parameter(follow(n), False)), ""),
            (lambda n, x: setattr(n.scale, "data", n.scale.clamp(0, 5)), "scale"),
            (lambda n, x: setattr(n.center, "data", n.center.lerp(x.mean(0), 1e-7)), "center"),
            (lambda n, x: hasattr(n, "late") or setattr(n, "late", nn.Linear(2, 2)), "late.weight"),
        ]
        for index, (action, piece) in enumerate(actions):
            with self.subTest(index):
                self.assert_refused(writing(action), DATA, piece)

    def test_other_writes_are_refused_or_train_as_in_python(self):
        """Which of the two depends on PyTorch's version."""
        actions = [
            lambda n, x: n.teacher.weight.data.lerp_(n.first.weight.data, 0.5),
            lambda n, x: n.scale.data.clamp_(0.999, 1.02),
            lambda n, x: n.center.data.add_(1),
            lambda n, x: setattr(n, "center", n.center.lerp(x.mean(0), 0.5)),
        ]
        for index, action in enumerate(actions):
            with self.subTest(index):
                try:
                    self.assert_trains_as_python(writing(action))
                except ExportError as error:
                    self.assertIn("in place", str(error))

    def test_a_last_batch_of_one_names_drop_last(self):
        module = Net(lambda n, x, y: n.loss(n.norm(x), y), norm=nn.BatchNorm1d(6))
        with self.assertRaisesRegex(AssertionError, "drop_last"):
            self.assert_trains_as_python(module, {name: field[:9] for name, field in DATA.items()})

    def test_writes_in_place_train_as_in_python(self):
        def action(net, _):
            net.teacher.weight.lerp_(net.first.weight, 0.5)
            net.scale.clamp_(0.999, 1.02)
            net.center[:2] += 0.1

        self.assert_trains_as_python(writing(action))
        sharded = ["--nproc", "2", "--cfg-options", "model_wrapper_cfg.type=MMFullyShardedDataParallel"]
        self.assert_trains_as_python(writing(action), DATA, *sharded)

    def test_state_in_plain_attributes_is_refused(self):
        def previous(net, x):
            mean, net.kept = net.kept, x.mean(0)
            return x - mean

        def first_batch(net, x):
            if net.kept is None:
                net.kept = x.std()
            return x / net.kept

        cases = [
            (lambda n, x: setattr(n, "kept", n.kept + 1) or (x * 2 if n.kept > 1000 else x), 0),
            (lambda n, x: setattr(n, "kept", n.kept.lerp(x.mean(0), 0.1)) or x - n.kept, torch.zeros(6)),
            (lambda n, x: x - n.kept.add_(0.1), torch.zeros(6)),
            (lambda n, x: n.kept.append(x.mean()), []),
            (lambda n, x: n.kept.update(steps=n.kept["steps"] + 1), {"steps": 0}),
            (lambda n, x: setattr(n.kept, "steps", n.kept.steps + 1), types.SimpleNamespace(steps=0)),
            (previous, torch.zeros(6)),
            (first_batch, None),
        ]
        for index, (action, start) in enumerate(cases):
            with self.subTest(index):
                module = writing(action, kept=copy.deepcopy(start))
                self.assert_refused(module, DATA, "kept", "register_buffer")
                self.assertEqual(repr(module.kept), repr(start))

    def test_attributes_that_carry_nothing_over_are_no_state(self):
        def action(net, x):
            net.seen, net.width = x.mean(), x.shape[1]
            if net.table is None:
                net.table = torch.arange(6.0) / 6
            return x + net.table

        module = writing(action, table=None)
        nn.utils.spectral_norm(module.last)
        self.assert_trains_as_python(module)

    def test_weights_that_would_not_train_as_they_should_are_refused(self):
        for dtype in (torch.bfloat16, torch.float16):
            self.assert_refused(Net(Net.loss).to(dtype), {"x": X.to(dtype), "y": Y}, str(dtype), "module.float()")
            self.assert_refused(Net(Net.loss, extra=nn.Linear(2, 2, dtype=dtype)), DATA, "extra.weight")
        self.assert_refused(Net(Net.loss, extra=nn.Linear(2, 2, dtype=torch.complex64)), DATA, "view_as_real")
        for dtype in (torch.float8_e4m3fn, torch.uint16):
            self.assert_refused(Net(Net.loss, extra=nn.Parameter(torch.ones(2).to(dtype), False)), DATA, str(dtype))

    def test_other_weights_keep_their_type_and_the_log_says_so(self):
        log = self.assert_trains_as_python(Net(Net.loss).double(), {"x": X.double(), "y": Y})
        self.assertIn("are Double", log)

        def forward(net, x, y):
            return net.loss(net.base(x.bfloat16()).float() * net.codes, y)

        base = nn.Linear(6, 6, dtype=torch.bfloat16).requires_grad_(False)
        codes = nn.Parameter(torch.ones(6, dtype=torch.int8), False)
        self.assertIn("are BFloat16", self.assert_trains_as_python(Net(forward, base=base, codes=codes)))

    def test_a_compiled_module_is_exported_and_loaded_under_its_plain_names(self):
        plain = Net(Net.loss)
        names = list(plain.state_dict())
        part = plain.first = torch.compile(plain.first, backend="eager")
        plain.last.compile(backend="eager")
        self.assert_trains_as_python(torch.compile(plain, backend="eager"))
        self.assertCountEqual([entry["name"] for entry in description()["tensors"]], names)
        self.assertIs(plain.first, part)

        for prefix in ("_orig_mod.", "backbone.module._orig_mod."):
            torch.save({"state_dict": {prefix + name: value for name, value in plain.state_dict().items()}}, "old.pth")
            fresh = Net(Net.loss)
            load_checkpoint(fresh, "old.pth")
            self.assertTrue(torch.equal(fresh.first.weight, part.weight))


if __name__ == "__main__":
    BINARY = Path(sys.argv.pop(1)).resolve()
    unittest.main()
