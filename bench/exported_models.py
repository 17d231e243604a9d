"""The models that exported.py compares."""

import importlib
import importlib.util
import logging
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from hookline_export.recipes import build, image_size, self_supervised_loss

SAMPLES = 19
CLASSES = 10
RECIPES = {
    "VisionTransformer": "deit/deit-tiny_4xb256_in1k",
    "ResNet": "resnet/resnet18_8xb32_in1k",
    "ConvNeXt": "convnext/convnext-tiny_32xb128_in1k",
    "XCiT": "xcit/xcit-nano-12-p16_8xb128_in1k",
    "EfficientNet": "efficientnet/efficientnet-b0_8xb32_in1k",
    "RIFormer": "riformer/riformer-s12_8xb128_in1k",
    "RepVGG": "repvgg/repvgg-A0_8xb32_in1k",
    "EfficientNetV2": "efficientnet_v2/efficientnetv2-b0_8xb32_in1k",
    "LeViT": "levit/levit-128s_8xb256_in1k",
    "MobileOne": "mobileone/mobileone-s0_8xb32_in1k",
    "SwinTransformer": "swin_transformer/swin-tiny_16xb64_in1k",
    "SwinTransformerV2": "swin_transformer_v2/swinv2-tiny-w8_16xb64_in1k-256px",
    "BEiTViT": "beit/benchmarks/beit-base-p16_8xb64_in1k",
    "VGG": "vgg/vgg11_8xb32_in1k",
    "DeiT3": "deit3/deit3-small-p16_64xb64_in1k",
    "RegNet": "regnet/regnetx-400mf_8xb128_in1k",
    "TinyViT": "tinyvit/tinyvit-5m_8xb256_in1k",
    "HRNet": "hrnet/hrnet-w18_4xb32_in1k",
    "ResNet_CIFAR": "resnet/resnet18_8xb16_cifar10",
    "EdgeNeXt": "edgenext/edgenext-xxsmall_8xb256_in1k",
    "HorNet": "hornet/hornet-tiny_8xb128_in1k",
    "MobileNetV3": "mobilenet_v3/mobilenet-v3-small_8xb128_in1k",
}
SMALL = ["small_backbone", "small_language_model"]
DECODERS: dict[str, dict[str, Any]] = {
    "gpt2": {"n_positions": 32},
    "llama": {"num_key_value_heads": 2},
    "mistral": {"num_key_value_heads": 2, "sliding_window": 8},
    "qwen2": {"num_key_value_heads": 2, "tie_word_embeddings": True},
    "gpt_neox": {"hidden_dropout": 0.1},
}
# Small enough for a CPU's own half kernels, which --amp compares on.
TINY = [
    *(f"{kind}/{way}{mask}" for kind in DECODERS for way in ("eager", "sdpa") for mask in ("", "/padded")),
    "MAE",
    "ViTMAE/eager",
    "ViTMAE/sdpa",
]
ALL = [*RECIPES, "timm/resnet18.a1_in1k", "distilbert/distilbert-base-uncased"]
TINY_MAE = """
_base_ = "{}/mae/mae_vit-base-p16_8xb512-amp-coslr-300e_in1k.py"
arch = dict(_delete_=True, embed_dims=32, num_layers=2, num_heads=2, feedforward_channels=64)
model = dict(
    backbone=dict(arch=arch, img_size=64, drop_path_rate=0.1),
    neck=dict(num_patches=16, embed_dim=32, decoder_embed_dim=16, decoder_depth=1, decoder_num_heads=2),
)
"""


@dataclass
class Case:
    module: nn.Module
    fields: dict[str, Tensor]
    call: Callable[..., Any] | None = None
    # If set, the example is cut to this length, and the export takes any.
    example_length: int | None = None

    @property
    def is_backbone(self) -> bool:
        return "inputs" in self.fields and self.call is None


class SmallLanguageModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(30, 16)
        self.layers = nn.ModuleList(nn.TransformerEncoderLayer(16, 2, 32, batch_first=True) for _ in range(2))
        self.output = nn.Linear(16, 30, bias=False)
        self.output.weight = self.embedding.weight

    def forward(self, tokens: Tensor) -> dict[str, Tensor]:
        x = self.embedding(tokens[:, :-1])
        for layer in self.layers:
            x = layer(x, nn.Transformer.generate_square_subsequent_mask(x.shape[1]))
        return {"loss": nn.functional.cross_entropy(self.output(x).transpose(1, 2), tokens[:, 1:])}


def small_backbone() -> nn.Module:
    def unit(inputs: int) -> nn.Module:
        return nn.Sequential(nn.Conv2d(inputs, 8, 3, 2), nn.BatchNorm2d(8), nn.ReLU(inplace=True), nn.Dropout2d(0.2))

    return nn.Sequential(unit(3), unit(8))


def decoder(kind: str, attention: str, padded: str = "") -> Case:
    transformers = importlib.import_module("transformers")
    sizes = {"vocab_size": 30, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    config = transformers.AutoConfig.for_model(
        kind, **sizes, intermediate_size=64, attention_dropout=0.1, initializer_range=0.3, **DECODERS[kind]
    )
    tokens = torch.randint(30, [SAMPLES, 24])
    fields = {"input_ids": tokens, "labels": tokens}
    if padded:
        mask = torch.arange(24) < torch.randint(3, 24, [SAMPLES, 1])
        fields |= {"attention_mask": mask.long(), "labels": tokens.masked_fill(~mask, -100)}
    module = transformers.AutoModelForCausalLM.from_config(config, attn_implementation=attention)
    return Case(module, fields, example_length=5)


def vit_mae(attention: str) -> Case:
    transformers = importlib.import_module("transformers")
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {f"decoder_{name}": size for name, size in sizes.items()}
    config = transformers.ViTMAEConfig(**sizes, image_size=64, hidden_dropout_prob=0.1, attn_implementation=attention)
    return Case(transformers.ViTMAEForPreTraining(config), {"pixel_values": torch.randn(SAMPLES, 3, 64, 64)})


def upstream_configs() -> Path:
    importlib.import_module("mmengine.logging").MMLogger.get_current_instance().setLevel(logging.ERROR)
    package: Any = importlib.util.find_spec("mmpretrain")
    return Path(package.origin).parent / ".mim/configs"


def mae() -> Case:
    with tempfile.TemporaryDirectory() as folder:
        recipe = Path(folder, "mae.py")
        recipe.write_text(TINY_MAE.format(upstream_configs()))
        model = build(recipe, "mmpretrain")[1]
    return Case(model, {"inputs": torch.randint(256, [SAMPLES, 3, 64, 64]).float()}, self_supervised_loss)


def make_case(name: str) -> Case:
    """The same weights and data in every process."""
    torch.manual_seed(0)
    labels = torch.randint(CLASSES, [SAMPLES])
    kind, *options = name.split("/")
    if kind in DECODERS:
        return decoder(kind, *options)
    if kind == "ViTMAE":
        return vit_mae(*options)
    if name == "MAE":
        return mae()
    if name == "small_language_model":
        return Case(SmallLanguageModel(), {"tokens": torch.randint(30, [SAMPLES, 9])})
    if name.startswith("distilbert"):
        classifier = importlib.import_module("transformers").AutoModelForSequenceClassification
        mask = (torch.arange(64) < torch.randint(8, 65, [SAMPLES, 1])).long()
        fields = {
            "input_ids": torch.randint(1000, 20000, [SAMPLES, 64]) * mask,
            "attention_mask": mask,
            "labels": labels,
        }
        return Case(classifier.from_pretrained(name, num_labels=CLASSES), fields)
    size: list[int] | None = [224, 224]
    if name == "small_backbone":
        module, size = small_backbone(), [20, 20]
    elif name.startswith("timm/"):
        module = importlib.import_module("timm").create_model(
            name.removeprefix("timm/"), pretrained=True, num_classes=0
        )
    else:
        values, model = build(upstream_configs() / f"{RECIPES[name]}.py", "mmpretrain")
        module, size = model.get_submodule("backbone"), image_size(values, "train")
        assert type(module).__name__ == name
    return Case(module, {"inputs": torch.randn(SAMPLES, 3, *(size or [])), "labels": labels})
