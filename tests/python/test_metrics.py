from pathlib import Path

import pytest
import torch
import torchmetrics
from support import Momentum, Net, assert_close, loss_of, make_runner, plain_loop, points, seeded, trained
from torch import nn
from torch.nn import functional

import hookline


class Hits(hookline.Metric):
    def process(self, batch, predictions):
        assert not torch.is_grad_enabled()
        self.results += (predictions.argmax(1) == batch[1]).tolist()

    def compute_metrics(self, results):
        return {"hits": sum(results), "samples": len(results)}


def hits_of(logits, size):
    return logits.argmax(1).eq(points(size).dataset.labels).sum().item()


def test_without_metrics_the_loss_is_averaged_over_samples_in_eval_mode():
    model = Net(0.5)
    results = make_runner(model).run(points(), points(13))
    assert results["metrics"] == pytest.approx({"loss": loss_of(model.eval(), next(iter(points(13, 13)))).item()})


def test_ones_own_built_in_and_torchmetrics_agree():
    model = Net()
    metrics = [Hits(), {"type": "Accuracy", "topk": 1}, torchmetrics.Accuracy("multiclass", num_classes=3)]
    scores = make_runner(model, metrics=metrics).run(points(), points(13))["metrics"]
    hits = hits_of(model(*next(iter(points(13, 13))))["logits"], 13)
    expected = {"hits": hits, "samples": 13, "accuracy_top-1": 100 * hits / 13, "MulticlassAccuracy": hits / 13}
    assert scores == pytest.approx(expected)


def test_a_classifier_with_the_loss_outside_is_called_on_the_inputs():
    model = nn.Linear(6, 3)
    runner = make_runner(
        model, loss=lambda model, batch: functional.cross_entropy(model(batch[0]), batch[1]), metrics=Hits()
    )
    assert runner.run(points(), points(13))["metrics"]["hits"] == hits_of(model(points(13).dataset.inputs), 13)


def test_predictions_may_be_anything():
    class Words(hookline.Metric):
        def process(self, batch, predictions):
            self.results += predictions

        def compute_metrics(self, results):
            return {"letters": sum(len(each["text"]) for each in results)}

    runner = make_runner(Net(), predict=lambda model, batch: [{"text": "abc"} for _ in batch[1]], metrics=Words())
    assert runner.run(points(), points(13))["metrics"] == {"letters": 39}


def test_a_python_metric_scores_a_built_in_model_and_chooses_the_best_checkpoint():
    evaluation = {"save_best": "hits", "rule": "greater"}
    runner = make_runner({"type": "MLP", "dims": [6, 3]}, metrics=Hits(), evaluation=evaluation)
    assert runner.run(points(), points(13))["metrics"]["samples"] == 13
    assert len(list(Path("w").glob("best_hits_*.pth"))) == 1


def test_validation_moves_the_generator_as_in_a_plain_loop():
    def with_validation():
        model = Net(0.3)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
        for _ in range(2):
            plain_loop(model, points(shuffle=True), optimizer, epochs=1)
            list(points(13))
        return model

    assert_close(seeded(lambda: trained(Net(0.3), points(shuffle=True), points(13))), seeded(with_validation))


def test_metrics_without_predictions_are_told_what_to_do():
    with pytest.raises(hookline.Error, match="predict=lambda"):
        trained(Momentum(), points(), points(), metrics=Hits())


def test_metrics_score_the_logits_that_a_loss_gives():
    def loss(model, batch):
        return model(-batch[0], batch[1])

    model = Net()
    results = make_runner(model, loss=loss, metrics=Hits()).run(points(), points())
    hits = sum(int((loss(model, batch)["logits"].argmax(1) == batch[1]).sum()) for batch in points())
    assert results["metrics"]["hits"] == hits


def test_two_torchmetrics_of_one_class_both_count():
    metrics = [torchmetrics.Accuracy("multiclass", num_classes=3, top_k=k) for k in (1, 3)]
    scores = make_runner(Net(), metrics=metrics, max_epochs=1).run(points(), points())["metrics"]
    assert scores["MulticlassAccuracy"] < scores["MulticlassAccuracy_2"] == 1
