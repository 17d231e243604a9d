"""A user's own dataset, transform, head, metric and hook, written for upstream alone, in either generation."""

import mmcv
import numpy as np
import torch
from torch import nn
from torch.nn import functional

IS_NEWER = not mmcv.__version__.startswith("1.")
if IS_NEWER:
    from mmengine.evaluator import BaseMetric
    from mmengine.hooks import Hook
    from mmpretrain.datasets import CustomDataset
    from mmpretrain.registry import DATASETS, HOOKS, METRICS, MODELS, TRANSFORMS
else:
    from mmcls.datasets import DATASETS, CustomDataset
    from mmcls.datasets import PIPELINES as TRANSFORMS
    from mmcls.models import HEADS as MODELS
    from mmcv.runner import HOOKS, Hook


@DATASETS.register_module()
class MyImages(CustomDataset):
    def evaluate(self, results, **options):
        return super().evaluate(results, **options) | {"confidence": float(np.max(results, 1).mean())}


@TRANSFORMS.register_module()
class Darken:
    def __call__(self, results):
        return results | {"img": results["img"] // 2}


@MODELS.register_module()
class MarginHead(nn.Module):
    def __init__(self, in_channels, num_classes):
        super().__init__()
        self.fc, self.margin = nn.Linear(in_channels, num_classes), 0.0

    def forward_train(self, features, labels, **_):
        logits = self.fc(features[-1])
        return {"loss": functional.cross_entropy(logits - self.margin * functional.one_hot(labels, 2), labels)}

    def simple_test(self, features, **_):
        return list(self.fc(features[-1]).float().softmax(1).cpu().numpy())

    def loss(self, features, samples):
        return self.forward_train(features, torch.cat([sample.gt_label for sample in samples]))

    def predict(self, features, samples):
        scores = self.fc(features[-1]).softmax(1)
        return [
            each.set_pred_score(row).set_pred_label(row.argmax()) for each, row in zip(samples, scores, strict=True)
        ]


@HOOKS.register_module()
class MarginHook(Hook):
    """It has a state, and no way to save it."""

    def __init__(self, growth):
        self.growth, self.losses = growth, []

    def after_train_iter(self, runner, batch_idx=None, data_batch=None, outputs=None):
        self.losses.append(float((outputs if IS_NEWER else runner.outputs)["loss"].detach()))
        getattr(runner.model, "module", runner.model).head.margin = margin = self.growth * len(self.losses)
        if IS_NEWER:
            runner.message_hub.update_scalar("train/margin", margin)
        else:
            runner.log_buffer.update({"margin": margin})


if IS_NEWER:

    @METRICS.register_module()
    class Confidence(BaseMetric):
        default_prefix = "my"

        def process(self, data_batch, data_samples):
            self.results += [float(sample["pred_score"].max()) for sample in data_samples]

        def compute_metrics(self, results):
            return {"confidence": sum(results) / len(results)}
