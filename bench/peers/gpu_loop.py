"""A tuned PyTorch loop for ResNet-50 and ViT-B, whose batch is on the device already. It needs only torch."""

import argparse

import torch
from torch import nn


def conv_bn(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        narrow = [conv_bn(inputs, width, 1), nn.ReLU(inplace=True), conv_bn(width, width, 3, stride)]
        self.branch = nn.Sequential(*narrow, nn.ReLU(inplace=True), conv_bn(width, 4 * width, 1))
        self.shortcut = conv_bn(inputs, 4 * width, 1, stride) if inputs != 4 * width else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu_(self.branch(x).add_(self.shortcut(x)))


def resnet50() -> nn.Module:
    layers: list[nn.Module] = [conv_bn(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    inputs = 64
    for stage, blocks in enumerate((3, 4, 6, 3)):
        for block in range(blocks):
            layers.append(Bottleneck(inputs, 64 << stage, stride=2 if stage > 0 and block == 0 else 1))
            inputs = 256 << stage
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, 1000))


class EncoderLayer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.projection = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        query, key, value = self.qkv(x).unflatten(2, (3, -1, 64)).permute(2, 0, 3, 1, 4)
        x = x + self.projection(
            nn.functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        )
        return torch.add(x, self.mlp(x))


class VitB(nn.Module):
    def __init__(self, width: int = 768) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, width, 16, 16)
        self.token = nn.Parameter(torch.zeros(1, 1, width))
        self.positions = nn.Parameter(torch.zeros(1, 197, width))
        self.layers = nn.Sequential(*(EncoderLayer(width) for _ in range(12)))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 1000))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        tokens = torch.cat([self.token.expand(len(images), -1, -1), self.patches(images).flatten(2).mT], dim=1)
        logits: torch.Tensor = self.head(self.layers(tokens + self.positions)[:, 0])
        return logits


def train(flags: argparse.Namespace) -> None:
    torch.backends.cudnn.benchmark = True
    is_resnet = flags.model == "ResNet-50"
    model = resnet50() if is_resnet else VitB()
    model.to(flags.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = (
        torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9, fused=True)
        if is_resnet
        else torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)
    )
    scaler = torch.amp.GradScaler(flags.device, enabled=flags.amp)
    images = torch.randn(flags.batch, 3, 224, 224, device=flags.device).contiguous(memory_format=torch.channels_last)
    labels = torch.randint(1000, (flags.batch,), device=flags.device)
    for step in range(1, flags.steps + 1):
        with torch.autocast(flags.device, enabled=flags.amp):
            loss = nn.functional.cross_entropy(model(images), labels)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        if step % flags.interval == 0:
            print(f"loss: {loss.item()}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=["ResNet-50", "ViT-B"])
    parser.add_argument("--device", required=True)
    parser.add_argument("--amp", action="store_true")
    for number in ("--batch", "--steps", "--interval"):
        parser.add_argument(number, type=int, required=True)
    train(parser.parse_args())
