"""Any DataLoader gives the batches that a plain loop gets, and a resume the ones that are left."""

import itertools
import multiprocessing
import random
from pathlib import Path

import numpy as np
import pytest
import torch
from support import (
    Net,
    Points,
    assert_close,
    assert_resumes_exactly,
    assert_trains_as_plain_loop,
    make_runner,
    points,
    seeded,
    trained,
)
from torch.utils import data
from torch.utils.data import DataLoader

import hookline


class Uneven:
    """A batch sampler that draws from Python's generator."""

    def __iter__(self):
        order = random.sample(range(30), 30)
        return iter([order[:2], order[2:9], *(order[first : first + 3] for first in range(9, 30, 3))])

    def __len__(self):
        return 9


class OwnState(data.Sampler):
    def __init__(self):
        self.generator = np.random.default_rng(1)

    def __iter__(self):
        return iter(self.generator.permutation(30))

    def __len__(self):
        return 30


class ByBatch(Points):
    def __getitems__(self, indices):
        return [self[index] for index in indices]


class ByName(Points):
    def __getitem__(self, name):
        return super().__getitem__(int(name))


class Stream(data.IterableDataset):
    def __init__(self, noise=0.0):
        self.points = Points(32, noise)

    def __iter__(self):
        worker = data.get_worker_info()
        return (self.points[index] for index in (range(worker.id, 32, worker.num_workers) if worker else range(32)))


LOADERS = {
    "shuffled": lambda: points(shuffle=True),
    "own generator": lambda: points(shuffle=True, generator=torch.Generator().manual_seed(5)),
    "drop_last": lambda: points(shuffle=True, drop_last=True),
    "workers": lambda: points(shuffle=True, num_workers=2),
    "persistent workers": lambda: points(shuffle=True, num_workers=1, persistent_workers=True),
    "weighted": lambda: points(sampler=data.WeightedRandomSampler(range(30), 40)),
    "subset": lambda: points(sampler=data.SubsetRandomSampler(range(3, 30))),
    "list of indices": lambda: points(sampler=list(range(29, -1, -1))),
    "batch sampler": lambda: DataLoader(Points(), batch_sampler=Uneven()),
    "sampler with a state": lambda: points(sampler=OwnState()),
    "whole batches": lambda: points(
        batch_size=None, sampler=data.BatchSampler(data.RandomSampler(range(30)), 4, False)
    ),
    "__getitems__": lambda: DataLoader(ByBatch(), 4, shuffle=True),
    "keys": lambda: DataLoader(ByName(), 4, sampler=[str(index) for index in range(30)]),
    "list of batches": lambda: [data.default_collate([Points()[index]] * 2) for index in range(8)],
    "stream": lambda: DataLoader(Stream(), 4),
    "stream with workers": lambda: DataLoader(Stream(), 5, num_workers=2),
}


@pytest.mark.parametrize("kind", LOADERS)
def test_ends_as_a_plain_loop(kind):
    assert_trains_as_plain_loop(lambda: Net(0.2), LOADERS[kind])
    assert not multiprocessing.active_children()


@pytest.mark.parametrize("length", [{"max_epochs": 3}, {"max_iters": 20}])
@pytest.mark.parametrize("kind", LOADERS)
def test_resumes_to_the_bit(kind, length):
    assert_resumes_exactly(lambda: Net(0.2), LOADERS[kind], **length)


def test_random_augmentation_in_workers_resumes_to_the_bit_on_any_number_of_them():
    counts = iter([2, 2, 1, 0])
    assert_resumes_exactly(make_loader=lambda: points(noise=0.3, shuffle=True, num_workers=next(counts)))


def test_spawned_workers_give_the_same_samples():
    expected = seeded(lambda: trained(Net(), points(noise=0.3), max_epochs=1))
    loader = points(noise=0.3, num_workers=1, multiprocessing_context="spawn")
    assert_close(seeded(lambda: trained(Net(), loader, max_epochs=1)), expected, 0)


@pytest.mark.parametrize("workers", [0, 2])
def test_augmentation_differs_by_sample_epoch_and_seed(workers):
    class Draws(Points):
        def __getitem__(self, index):
            return torch.tensor([torch.rand(()), random.random(), np.random.rand()] * 2), 0

    seen = []
    for seed in 1, 2:
        runner = make_runner(Net(), seed=seed)
        runner.on("before_train_iter", lambda runner: seen.extend(runner.batch[0][:, :3].flatten().tolist()))
        runner.run(DataLoader(Draws(), 4, num_workers=workers))
    assert len(set(seen)) == len(seen) == 2 * 2 * 30 * 3


def test_a_resume_seeks_without_loading_what_is_done():
    class Counted(Points):
        def __getitem__(self, index):
            loaded.append(index)
            return super().__getitem__(index)

    loaded = []
    trained(Net(), checkpoint_config={"interval": 1, "by_epoch": False})
    trained(Net(), DataLoader(Counted(), 4), resume="w/iter_14.pth")
    assert loaded == list(range(24, 30))


def test_a_worker_gets_its_init_function_and_the_users_dataset():
    def note(worker):
        Path(f"worker_{worker}").write_text(type(data.get_worker_info().dataset).__name__)

    trained(Net(), points(num_workers=2, worker_init_fn=note))
    assert Path("worker_0").read_text() == Path("worker_1").read_text() == "Points"


def test_a_distributed_sampler_is_told_the_epoch():
    sampler = data.DistributedSampler(Points(), 1, 0)
    trained(Net(), points(sampler=sampler), max_epochs=3)
    assert sampler.epoch == 2


def test_a_stream_says_that_it_cannot_seek(capsys):
    assert_resumes_exactly(make_loader=lambda: DataLoader(Stream(noise=0.3), 4, num_workers=2), at=[11])
    assert "cannot seek" in capsys.readouterr().err


def test_a_datasets_own_generator_is_named_on_a_resume(capsys):
    loader = points()
    loader.dataset.rng = np.random.default_rng()
    trained(Net(), loader)
    assert "not exact" not in capsys.readouterr().err
    trained(Net(), loader, max_epochs=3, resume=True)
    assert "dataset.rng is a generator" in capsys.readouterr().err


def test_an_endless_generator_trains_for_max_iters():
    assert_close(
        seeded(lambda: trained(Net(), itertools.cycle([*points()]), max_iters=16)), seeded(lambda: trained(Net()))
    )
    with pytest.raises(hookline.ConfigError, match="give max_iters"):
        trained(Net(), iter(points().dataset))


def test_a_generator_that_runs_dry_fails_after_saving():
    with pytest.raises(hookline.Error, match="no batches left"):
        trained(Net(), (batch for batch in points()), max_iters=20)
    assert torch.load("w/latest.pth")["meta"]["iter"] == 8


@pytest.mark.parametrize(
    ("loader", "error", "message"),
    [
        (points(3, drop_last=True), hookline.Error, "no batch"),
        ([], hookline.Error, "no batch"),
        (3, TypeError, "DataLoader"),
        (Points(), TypeError, "DataLoader"),
    ],
)
def test_what_gives_no_batches_is_refused(loader, error, message):
    with pytest.raises(error, match=message):
        trained(Net(), loader)


class ShufflingInPlace(data.Sampler):
    def __init__(self):
        self.indices = list(range(12))

    def __len__(self):
        return len(self.indices)

    def __iter__(self):
        random.shuffle(self.indices)
        return iter(self.indices)


def test_a_sampler_whose_order_builds_on_the_last():
    assert_resumes_exactly(make_loader=lambda: points(sampler=ShufflingInPlace()), at=(4, 6, 10), max_epochs=4)


def test_a_sampler_that_is_all_but_endless_is_not_read_to_its_end(capsys):
    def loader():
        return points(sampler=data.RandomSampler(range(30), replacement=True, num_samples=10**12))

    assert_resumes_exactly(make_loader=loader, at=(3,), max_iters=5)
    assert "sampler" not in capsys.readouterr().err


def test_validation_draws_other_numbers_than_training():
    runner, seen = make_runner(Net(), max_epochs=1), []
    for event in "before_train_iter", "before_val_iter":
        runner.on(event, lambda now: seen.append(now.batch[0]))
    runner.run(points(4, noise=1), points(4, noise=1))
    assert (seen[0] != seen[1]).all()


def test_a_hook_replaces_the_collate_function():
    loader, sizes = points(8), []
    runner = make_runner(Net())
    runner.on(
        "after_train_epoch", lambda _: setattr(loader, "collate_fn", lambda samples: data.default_collate(samples[:3]))
    )
    runner.on("before_train_iter", lambda now: sizes.append(len(now.batch[0])))
    runner.run(loader)
    assert sizes == [4, 4, 3, 3]


class Growing:
    epoch = 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        return itertools.islice(points(), 2 + self.epoch)


def test_a_stream_that_grows_or_resumes_is_warned_of(capsys):
    trained(Net(), Growing())
    assert "has more batches" in capsys.readouterr().err
    trained(Net(), Growing(), max_epochs=3, resume=True)
    assert "not exact if it keeps one" in capsys.readouterr().err


def test_a_resume_notices_another_split_of_the_data(capsys):
    for epochs in 1, 2:
        trained(Net(), DataLoader(data.random_split(Points(), [20, 10])[0], 4), max_epochs=epochs, resume=True)
    assert "Subset has other samples" in capsys.readouterr().err


@pytest.mark.parametrize("persisted", [False, True])
def test_a_resume_is_exact_whether_or_not_the_workers_still_persist(persisted):
    def run(persists, **keywords):
        loader = points(shuffle=True, num_workers=int(persists), persistent_workers=persists)
        return seeded(lambda: trained(Net(0.2), loader, max_epochs=3, **keywords))

    straight = run(persisted, work_dir="straight", checkpoint_config={"interval": 1, "by_epoch": False})
    for iteration in 3, 8, 11:
        assert_close(run(not persisted, resume=f"straight/iter_{iteration}.pth"), straight, 0)
