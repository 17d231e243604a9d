"""Trains on two hosts under torchrun, kills a rank or a whole host, and compares with a run that was left alone.

The hosts are network namespaces joined by a veth pair, inside a user namespace of the script's own, so it needs no root
and touches no real network. Exits with 0 if the weights are identical, and with 77 if it may not make namespaces.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

DATA = Path(__file__).resolve().parent / "parity/data"
ADDRESSES = ["10.0.0.1", "10.0.0.2"]
EPOCHS = 20
SKIPPED = 77


def recipe(wrapper):
    data = {"type": "ArrayDataset", "inputs": str(DATA / "x_ragged.npy"), "labels": str(DATA / "y_ragged.npy")}
    return {
        "model": {"type": "MLP", "dims": [6, 64, 64, 3], "norm_cfg": {"type": "BN1d"}, "dropout": 0.2},
        "data": {"samples_per_gpu": 4, "train": data},
        "optimizer": {"type": "AdamW", "lr": 1e-3},
        "optimizer_config": {"update_interval": 2},
        "checkpoint_config": {"by_epoch": False, "interval": 7},
        "model_wrapper_cfg": {"type": wrapper},
        "total_epochs": EPOCHS,
        "seed": 0,
        "device": "cpu",
    }


def wait_until(condition, what):
    deadline = time.monotonic() + 120
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"gave up waiting for {what}")
        time.sleep(0.005)


def namespace_of(process):
    with suppress(OSError):
        return os.readlink(f"/proc/{process}/ns/net")
    return None


class Host:
    def __init__(self, cleanup):
        self.holder = subprocess.Popen(["unshare", "--net", "sleep", "infinity"])
        cleanup.callback(self.holder.kill)
        wait_until(lambda: namespace_of(self.holder.pid) != namespace_of("self"), "a namespace")
        cleanup.callback(self.kill)

    def start(self, *command, **options):
        return subprocess.Popen(["nsenter", f"--net=/proc/{self.holder.pid}/ns/net", *map(str, command)], **options)

    def ip(self, words):
        if self.start("ip", *words.split()).wait() != 0:
            sys.exit(f"ip {words} failed")

    def kill(self, program=None):
        own = namespace_of(self.holder.pid)
        for process in filter(str.isdigit, os.listdir("/proc")):
            if int(process) != self.holder.pid and own and namespace_of(process) == own:
                with suppress(OSError):
                    if program in (None, Path(f"/proc/{process}/exe").readlink()):
                        os.kill(int(process), signal.SIGKILL)


def connect(hosts):
    hosts[0].ip(f"link add wire type veth peer name wire netns {hosts[1].holder.pid}")
    for host, address in zip(hosts, ADDRESSES, strict=True):
        for words in ("link set lo up", f"address add {address}/24 dev wire", "link set wire up"):
            host.ip(words)


def start_agent(hosts, index, port, command, log):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1", "--max-restarts=3"]
    meeting = ["--rdzv-backend=c10d", f"--rdzv-endpoint={ADDRESSES[0]}:{port}", f"--local-addr={ADDRESSES[index]}"]
    # A short heartbeat lets the restarted host take the dead one's place soon.
    settings = f"--rdzv-conf=is_host={int(index == 0)},keep_alive_interval=1,last_call_timeout=1"
    return hosts[index].start(*torchrun, *meeting, settings, "--no-python", *command, stdout=log, stderr=log)


def train(hosts, port, command, folder, victim=None):
    # torchrun tells only its first members where its shared store is, so a new host cannot join while it has one.
    os.environ["TORCH_DISABLE_SHARE_RDZV_TCP_STORE"] = str(int(victim == "host"))
    log_file = folder.with_suffix(".txt")
    with log_file.open("w") as log:
        command = [*command, "--auto-resume", "--work-dir", folder]
        agents = [start_agent(hosts, index, port, command, log) for index in (0, 1)]
        if victim:
            wait_until((folder / "iter_21.pth").exists, "a checkpoint")
            hosts[1].kill(command[0] if victim == "rank" else None)
        if victim == "host":
            agents[1].wait()
            wait_until(lambda: "error: rank" in log_file.read_text(), "the other host to notice")
            agents[1] = start_agent(hosts, 1, port, command, log)
        with suppress(subprocess.TimeoutExpired):
            for agent in agents:
                agent.wait(timeout=200)
    output = log_file.read_text()
    if any(agent.returncode != 0 for agent in agents) or bool(victim) != ("Resuming from" in output):
        sys.exit(output)
    for line in output.splitlines():
        if "error: rank" in line or "Resuming from" in line:
            print(line)


def compare(binary, wrapper):
    import torch  # Late, as it starts threads, and the first process only makes the namespaces.

    with tempfile.TemporaryDirectory() as scratch, ExitStack() as cleanup:
        hosts = [Host(cleanup), Host(cleanup)]
        connect(hosts)
        config = Path(scratch, "exp.json")
        config.write_text(json.dumps(recipe(wrapper)))
        ends = []
        for port, victim in enumerate((None, "rank", "host"), 29400):
            print(f"killing a {victim}" if victim else "the straight run", flush=True)
            folder = Path(scratch, victim or "straight")
            train(hosts, port, [binary, "train", config], folder, victim)
            ends.append(torch.load(folder / "latest.pth")["state_dict"])
    is_same = all(torch.equal(end[name], wanted) for end in ends[1:] for name, wanted in ends[0].items())
    print("the weights are identical" if is_same else "the weights differ")
    return 0 if is_same else 1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=lambda path: Path(path).resolve(), help="build/bin/hookline")
    parser.add_argument("--fsdp", action="store_true")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.inside:
        return compare(options.binary, "MMFullyShardedDataParallel" if options.fsdp else "MMDistributedDataParallel")
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    isolated = ["unshare", "--map-root-user", "--net"]
    if not all(map(shutil.which, ("unshare", "nsenter", "ip"))) or subprocess.run([*isolated, "true"]).returncode != 0:
        print("this needs unshare, nsenter and ip, and the right to make user namespaces")
        return SKIPPED
    return subprocess.run([*isolated, sys.executable, __file__, "--inside", *sys.argv[1:]]).returncode


if __name__ == "__main__":
    sys.exit(main())
