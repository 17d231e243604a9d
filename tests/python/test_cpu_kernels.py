"""A Python module runs on our CPU kernels only if the user asks."""

import pytest
import torch
from support import assert_close, assert_resumes_exactly, plain_loop, seeded, trained, weights
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset

import hookline

pytestmark = pytest.mark.skipif(
    torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"), reason="the kernels need AVX2"
)


class ConvNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(16, 24, 3, padding=1),
            nn.SiLU(inplace=True),
            nn.Conv2d(24, 24, 5, stride=2, groups=24, bias=False),
            nn.BatchNorm2d(24),
            nn.Conv2d(24, 5, 3, padding="same"),
            nn.Flatten(),
            nn.Linear(80, 3),
        )

    def forward(self, images, labels):
        return functional.cross_entropy(self.layers(images), labels)


def images():
    generator = torch.Generator().manual_seed(0)
    return DataLoader(TensorDataset(torch.randn(12, 16, 11, 11, generator=generator), torch.arange(12) % 3), 4)


def backward_nodes():
    """Those of a pass now, outside the run's model."""
    model = ConvNet().to(memory_format=torch.channels_last)
    node, names = model(*next(iter(images()))).grad_fn, []
    while node is not None:
        names.append(node.name())
        node = next((edge for edge, _ in node.next_functions if edge and "Accumulate" not in edge.name()), None)
    return " ".join(names)


@pytest.mark.parametrize("channels_last", [False, True])
def test_they_give_pytorchs_result_but_for_rounding(channels_last):
    expected = seeded(lambda: plain_loop(ConvNet(), images()))
    ours, libtorchs = (
        seeded(lambda choice=choice: trained(ConvNet(), images(), channels_last=channels_last, cpu_kernels=choice))
        for choice in ("hookline", "auto")
    )
    assert_close(ours, expected, 1e-5)
    assert not torch.equal(weights(ours)["layers.0.weight"], weights(libtorchs)["layers.0.weight"])


def test_they_resume_to_the_bit():
    assert_resumes_exactly(ConvNet, images, at=(2,), channels_last=True, cpu_kernels="hookline")


def test_pytorch_has_its_own_back_after_the_run():
    class Look(hookline.Hook):
        def after_train_epoch(self, runner):
            self.nodes = backward_nodes()

    look = Look()
    runner = hookline.Runner(
        ConvNet(), max_epochs=1, optimizer={"type": "SGD", "lr": 0.1}, work_dir="w", cpu_kernels="hookline"
    )
    runner.register_hook(look)
    runner.run(images())
    assert (look.nodes.count("Convolve"), look.nodes.count("FusedBatchNorm")) == (2, 1)
    assert backward_nodes().count("ConvolutionBackward") == 3


def test_a_trace_during_the_run_records_pytorchs_operators():
    class Trace(hookline.Hook):
        def after_train_epoch(self, runner):
            self.model = ConvNet().layers.to(memory_format=torch.channels_last).eval()
            self.traced = torch.jit.trace(self.model, next(iter(images()))[0], check_trace=False)

    hook = Trace()
    runner = hookline.Runner(ConvNet(), max_epochs=1, optimizer={"type": "SGD", "lr": 0.1}, cpu_kernels="hookline")
    runner.register_hook(hook)
    runner.run(images())
    other = torch.randn(3, 16, 11, 11)
    assert torch.equal(hook.traced(other), hook.model(other))
