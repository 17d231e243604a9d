"""The ways to start several ranks. on_ranks.py has what they then do."""

from pathlib import Path

import pytest
from support import HERE, Net, assert_close, plain_loop, points, run_python, seeded

TORCHRUN = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
TRAIN = "trained(seeded(Net), points(32, num_workers=1))"
SCRIPTS = {
    "launch": f"hookline.launch(2)\ntrained(Net(), work_dir='first')\n{TRAIN}",
    "torchrun and own group": f"torch.distributed.init_process_group('gloo')\n{TRAIN}\ntorch.distributed.barrier()",
    "spawn": f"""
def main(rank):
    torch.distributed.init_process_group("gloo", f"file://{{Path.cwd()}}/store", rank=rank, world_size=2)
    {TRAIN}

if __name__ == "__main__":
    torch.multiprocessing.spawn(main, nprocs=2)
""",
}


def test_everything_on_two_ranks_under_torchrun(monkeypatch):
    monkeypatch.setenv("SHARED_FOLDER", str(Path.cwd()))
    run_python(*TORCHRUN, "-m", "pytest", "-xq", "-p", "no:cacheprovider", HERE / "on_ranks.py")


@pytest.mark.parametrize("way", SCRIPTS)
def test_a_script_starts_its_ranks(way):
    Path("train.py").write_text(f"from support import *\n{SCRIPTS[way]}\n")
    run_python(*TORCHRUN * way.startswith("torchrun"), "train.py")
    assert_close("w/latest.pth", plain_loop(seeded(Net), points(32, 8)))


@pytest.mark.parametrize("keywords", ["", "model_wrapper_cfg={'type': 'MMFullyShardedDataParallel'}"])
def test_ranks_that_freeze_different_parameters_are_told_which(keywords):
    script = f"""
from support import *
hookline.launch(2)

class Freeze(hookline.Hook):
    def before_train_iter(self, runner):
        runner.model.head.bias.requires_grad_(runner.rank == 0 or runner.iter < 2)

runner = make_runner(Net(), {keywords})
runner.register_hook(Freeze())
runner.run(points(32))
"""
    Path("train.py").write_text(script)
    assert "some ranks have frozen head.bias, and others have not" in run_python("train.py", status=1)
    assert Path("w/iter_2.pth").exists()


@pytest.mark.parametrize("keywords", ["", "model_wrapper_cfg={'type': 'MMFullyShardedDataParallel'}"])
def test_ranks_of_one_host_exchange_a_larger_models_tensors_in_shared_memory(keywords):
    script = f"""
from support import *
hookline.launch(2)

class Look(hookline.Hook):
    def after_train_epoch(self, runner):
        # A mapping has resident pages only once they were used.
        mapping = Path("/proc/self/smaps").read_text().split("/dev/shm/hookline_")[1]
        assert int(mapping.split("Rss:")[1].split()[0]) > 1000
        Path(f"seen_{{runner.rank}}").touch()

model = Net()
model.head = nn.Sequential(nn.Linear(8, 700), nn.Linear(700, 700), nn.Linear(700, 3))
runner = make_runner(model, {keywords})
runner.register_hook(Look())
runner.run(points(8))
"""
    Path("train.py").write_text(script)
    run_python("train.py")
    assert len(list(Path().glob("seen_*"))) == 2
