"""Exported models end on the weights of a plain PyTorch loop, in fp32 and with --amp. bench/exported.py has more."""

import copy
import functools
import json
import logging
import os
import subprocess
import tempfile
import zipfile
from pathlib import Path

import pytest
import torch
import transformers
from torch import nn
from torch.nn import functional

from hookline_export import export, load_checkpoint

BATCH, SAMPLES, SEED = 4, 13, 3  # The last batch has one sample.
RATE, SCALE = 2**-3, 2**10  # Powers of two, whose products are exact.
TOLERANCE = 1e-6
PRECISIONS = [None, torch.float16, torch.bfloat16]


@pytest.fixture(autouse=True)
def quiet_tracing(monkeypatch):
    # With pytest's handlers on its logger, PyTorch would describe every tensor that it traces.
    monkeypatch.setattr("torch._logging._internal.trace_log", logging.Logger("unused"))


def batches(data):
    return [{name: field[first : first + BATCH] for name, field in data.items()} for first in range(0, SAMPLES, BATCH)]


def train_in_python(module, data, dtype):
    """Returns the weights and the validation loss."""
    module = copy.deepcopy(module).train()
    optimizer = torch.optim.SGD(module.parameters(), lr=RATE)
    scaler = torch.amp.GradScaler("cpu", init_scale=SCALE, enabled=dtype is not None)

    def loss_of(batch):
        with torch.autocast("cpu", dtype, enabled=dtype is not None):
            return module(**batch)["loss"]

    torch.manual_seed(SEED)
    for batch in batches(data):
        scaler.scale(loss_of(batch)).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
    module.eval()
    with torch.no_grad():
        total = sum(loss_of(batch).item() * len(next(iter(batch.values()))) for batch in batches(data))
    return module.state_dict(), total / SAMPLES


def train_export(module, data, dtype, *flags, file="model.pt2"):
    """Returns the weights and the validation loss."""
    torch.save(data, "data.pth")
    dataset = {"type": "ArrayDataset", "arrays": "data.pth"}
    recipe = {
        "model": {"type": "ExportedModel", "file": file},
        "data": {"samples_per_gpu": BATCH, "shuffle": False, "train": dataset, "val": dataset},
        "optimizer": {"type": "SGD", "lr": RATE},
        "evaluation": {"metric": []},
        "total_epochs": 1,
        "device": "cpu",
        "seed": SEED,
    }
    if dtype:
        # The kernels that Python uses. Emulation sums in another order.
        recipe["optimizer_config"] = {
            "dtype": str(dtype).removeprefix("torch."),
            "loss_scale": {"init_scale": SCALE},
            "cpu_half": "native",
        }
        flags = ("--amp", *flags)
    Path("exp.json").write_text(json.dumps(recipe))
    folder = Path(tempfile.mkdtemp(dir="."))
    command = [os.environ["HOOKLINE_COMMAND"], "train", "exp.json", "--work-dir", folder, *flags]
    job = subprocess.run(command, capture_output=True, text=True)
    assert job.returncode == 0, job.stderr
    module = copy.deepcopy(module)
    load_checkpoint(module, folder / "latest.pth")
    records = map(json.loads, next(folder.glob("*.log.json")).read_text().splitlines())
    return module.state_dict(), next(record["loss"] for record in records if record.get("mode") == "val")


def distance(first, second):
    return float(torch.stack([(first[name] - second[name]).abs().max() for name in first]).max())


def assert_trains_as_python(module, data, precisions=PRECISIONS, *, is_random_in_evaluation=False):
    for dtype in precisions:
        expected, expected_loss = train_in_python(module, data, dtype)
        actual, actual_loss = train_export(module, data, dtype)
        assert distance(expected, module.state_dict()) > 1e-3, dtype
        assert distance(actual, expected) <= TOLERANCE, dtype
        assert is_random_in_evaluation or actual_loss == pytest.approx(expected_loss, abs=1e-5), dtype


def description():
    with zipfile.ZipFile("model.pt2") as archive:
        return json.loads(archive.read("export/extra/hookline.json"))


def rewrite(change):
    """Writes changed.pt2, with `change` applied to each dict in the programs and the description."""
    with zipfile.ZipFile("model.pt2") as source, zipfile.ZipFile("changed.pt2", "w") as target:
        for name in source.namelist():
            content = source.read(name)
            if name.startswith(("export/models/", "export/extra/")):
                content = json.dumps(json.loads(content, object_hook=lambda entry: change(entry) or entry))
            target.writestr(name, content)


def lose_autocast_regions(entry, within=""):
    """As if each had been traced without its `with`, in a float16 run."""
    if str(entry.get("target")).endswith("wrap_with_autocast") and within in entry["metadata"]["nn_module_stack"]:
        entry["inputs"][1]["arg"], entry["inputs"][2]["arg"] = {"as_scalar_type": 6}, {"as_bool": True}


def lose_variants(entry):
    entry.pop("variants", None)


def assert_needs(change, module, data):
    """Shows that the comparison with Python would fail without what `change` removes."""
    rewrite(change)
    changed = train_export(module, data, torch.float16, file="changed.pt2")[0]
    assert distance(changed, train_in_python(module, data, torch.float16)[0]) > 10 * TOLERANCE


def decoder(kind, attention, **options):
    sizes = {"vocab_size": 30, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    if kind != "gpt2":
        sizes |= {"intermediate_size": 32, "num_key_value_heads": 1, "attention_dropout": 0.1}
    # Large weights, so that positions matter to attention.
    config = transformers.AutoConfig.for_model(kind, **sizes, initializer_range=0.3, **options)
    return transformers.AutoModelForCausalLM.from_config(config, attn_implementation=attention)


def text(length, padded):
    """With padding, the first batch has none."""
    tokens = torch.randint(30, [SAMPLES, length])
    if not padded:
        return {"input_ids": tokens, "labels": tokens}
    mask = torch.arange(length) < torch.randint(3, length, [SAMPLES, 1])
    mask[:BATCH] = True
    return {"input_ids": tokens, "attention_mask": mask.long(), "labels": tokens.masked_fill(~mask, -100)}


def test_gpt2_trains_as_in_python_and_needs_its_graphs_for_autocast():
    module, data = decoder("gpt2", "eager", n_positions=32), text(24, padded=True)
    assert module.lm_head.weight is module.transformer.wte.weight and module.config.use_cache
    export(module, text(5, padded=True), "model.pt2", dynamic={name: [1] for name in data})
    assert_trains_as_python(module, data)
    assert_needs(lose_variants, module, data)
    assert description()["format"] == 2


def test_activation_checkpointing_is_left_out():
    module, data = decoder("gpt2", "eager", n_positions=32, use_cache=False), text(8, padded=False)
    module.gradient_checkpointing_enable({"use_reentrant": True})
    export(module, data, "model.pt2")
    assert_trains_as_python(module, data, [None])


def test_llama_trains_as_in_python_and_needs_the_region_of_its_rotary_embedding():
    module, data = decoder("llama", "sdpa", tie_word_embeddings=True), text(24, padded=False)
    export(module, data, "model.pt2")
    assert_trains_as_python(module, data)
    assert_needs(lose_autocast_regions, module, data)


def test_mae_draws_the_masks_that_python_draws():
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    decoder_sizes = {f"decoder_{name}": size for name, size in sizes.items()}
    config = transformers.ViTMAEConfig(**sizes, **decoder_sizes, image_size=16, patch_size=4, norm_pix_loss=True)
    module, data = transformers.ViTMAEForPreTraining(config), {"pixel_values": torch.randn(SAMPLES, 3, 16, 16)}
    export(module, data, "model.pt2")
    assert_trains_as_python(module, data, is_random_in_evaluation=True)


class Part(nn.Module):
    """`body` gets the output of a layer, which is half under autocast, and two more layers."""

    def __init__(self, body):
        super().__init__()
        self.first, self.a, self.b = (nn.Linear(6, 6) for _ in range(3))
        self.body = body

    def forward(self, x):
        return self.body(self.first(x), self.a, self.b).float()


class Net(nn.Module):
    def __init__(self, *bodies):
        super().__init__()
        self.parts = nn.ModuleDict({body.__name__.strip("<>"): Part(body) for body in bodies})

    def forward(self, x, y):
        return {"loss": functional.cross_entropy(sum(part(x) for part in self.parts.values()), y)}


def points():
    return {"x": 3 * torch.randn(SAMPLES, 6), "y": torch.randint(6, [SAMPLES])}


def off(x, a, b):
    with torch.autocast(x.device.type, enabled=False):
        y = a(x.float())
    return b(y.to(x.dtype))


def on(x, a, b):
    with torch.autocast("cpu", torch.bfloat16):
        y = a(a(x))  # Both uses share one cast of the weight, where their gradients are summed.
    return b(y.float())


def on_inside_off(x, a, b):
    with torch.autocast("cpu", enabled=False):
        with torch.autocast("cpu"):
            y = a(x)
        return b(y.float())


def no_grad_inside_off(x, a, b):
    with torch.autocast("cpu", enabled=False):
        y = a(x.float())
        with torch.no_grad():
            target = b(y)
            with torch.enable_grad():
                y = y + a(target)
        return b(y) - target


@torch.autocast("cpu", enabled=False)
def decorated(x, a, b):
    return a(x.float()) * torch.no_grad()(b)(x.float())


def off_if_on(x, a, b):
    if not torch.is_autocast_enabled(x.device.type):
        return b(a(x))
    with torch.autocast(x.device.type, enabled=False):
        return b(a(x.float()))


def product_in_fp32(device):
    class Product(torch.autograd.Function):
        @staticmethod
        @torch.amp.custom_fwd(device_type=device, cast_inputs=torch.float32)
        def forward(context, x, weight):
            context.save_for_backward(x, weight)
            return x @ weight

        @staticmethod
        @torch.amp.custom_bwd(device_type=device)
        def backward(context, gradient):
            x, weight = context.saved_tensors
            return gradient @ weight.T.to(gradient), x.T.to(gradient) @ gradient

    def custom_fwd(x, a, b):
        return b(Product.apply(x, a.weight))

    return custom_fwd


@pytest.mark.parametrize(
    "bodies", [[off, no_grad_inside_off, decorated, off_if_on, product_in_fp32("cpu")], [on, on_inside_off]]
)
def test_each_kind_of_region_holds(bodies):
    module, data = Net(*bodies), points()
    export(module, data, "model.pt2")
    assert_trains_as_python(module, data, PRECISIONS[:2])
    for body in bodies:
        assert_needs(functools.partial(lose_autocast_regions, within=f"parts.{body.__name__},"), module, data)


def regions_for(device):
    product = product_in_fp32(device)

    def body(x, a, b):
        with torch.autocast(device, torch.bfloat16):
            x = (x @ x.T).tanh() @ x
        return product(x.float(), a, b)

    return body


@pytest.mark.filterwarnings("ignore:.*CUDA is not available")
def test_regions_for_cuda_are_kept_for_cuda_and_do_nothing_on_a_cpu():
    def use_graphs_for_cuda(entry):
        if "variants" in entry:
            entry["variants"]["cpu"] = entry["variants"]["cuda"]

    module, data = Net(regions_for("cuda")), points()
    export(module, data, "model.pt2")
    assert_trains_as_python(module, data, PRECISIONS[:2])
    # Here CUDA's graphs run on the CPU, where they must do what the same regions for the CPU do.
    rewrite(use_graphs_for_cuda)
    module.parts["body"].body = regions_for("cpu")
    for dtype in PRECISIONS[:2]:
        actual = train_export(module, data, dtype, file="changed.pt2")[0]
        assert distance(actual, train_in_python(module, data, dtype)[0]) <= TOLERANCE


def test_vmap_over_weights_trains_as_in_python():
    def body(x, a, b):
        x = a(x)
        pairs = torch.vmap(torch.vmap(lambda row, other: (a(row) * other).sum().tanh(), (None, 0)), (0, None))(x, x)
        return b(pairs @ x)

    module, data = Net(body), points()
    export(module, data, "model.pt2")
    assert_trains_as_python(module, data, PRECISIONS[:2])


def test_a_module_that_reads_no_dtype_has_two_graphs_in_the_first_format():
    export(Net(lambda x, a, b: b(a(x))), points(), "model.pt2")
    assert description()["format"] == 1 and not description()["train"]["variants"]


def test_a_module_that_cannot_be_traced_in_float16_is_exported_with_a_warning():
    def body(x, a, b):
        return b(a(x.clamp(-1e4, 1e4) if x.dtype == torch.float16 and x.isinf().any() else x))

    module, data = Net(body), points()
    with pytest.warns(UserWarning, match="in float16 on cpu.*torch.where"):
        export(module, data, "model.pt2")
    assert_trains_as_python(module, data, PRECISIONS[:2])
