"""Fine-tunes a language model with LoRA on a text file that has a sample on each line.

The loss is weighted by tokens, so short and long batches, accumulated or on several ranks, count as one batch.

python lora.py TEXT
torchrun --nproc-per-node 2 lora.py TEXT --fsdp
"""

import argparse
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from torch import Tensor
from torch.utils.data import DataLoader

import hookline

IGNORED = -100


def parse(words: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("text", type=Path)
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--batch-size", type=int, default=8, help="of each rank")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--work-dir", default="work_dirs/lora")
    parser.add_argument("--resume", nargs="?", const=True, help="from a file, or else from the newest")
    parser.add_argument("--fsdp", action="store_true")
    return parser.parse_args(words)


def collate(tokenizer: Any, lines: list[str]) -> dict[str, Tensor]:
    batch = tokenizer(lines, padding=True, truncation=True, max_length=128, return_tensors="pt")
    return {**batch, "labels": batch["input_ids"].masked_fill(batch["attention_mask"] == 0, IGNORED)}


def make_loader(args: argparse.Namespace) -> DataLoader[Any]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(args.model)
    tokenizer.pad_token = tokenizer.eos_token
    lines: Any = [line for line in args.text.read_text(encoding="utf-8-sig").splitlines() if line.strip()]
    return DataLoader(lines, args.batch_size, shuffle=True, collate_fn=functools.partial(collate, tokenizer))


def make_model(args: argparse.Namespace) -> Any:
    config = peft.LoraConfig(task_type="CAUSAL_LM", r=8, lora_alpha=16, lora_dropout=0.05, fan_in_fan_out=True)
    return peft.get_peft_model(transformers.AutoModelForCausalLM.from_pretrained(args.model), config).train()


def loss(model: Any, batch: dict[str, Tensor]) -> dict[str, Tensor]:
    # Nothing predicts a line's first token.
    return {"loss": model(**batch).loss, "tokens": batch["labels"][:, 1:].ne(IGNORED).sum()}


class SaveAdapter(hookline.Hook):
    """In peft's own format, beside the checkpoints."""

    def after_run(self, runner: hookline.Runner) -> None:
        weights = runner.state_dict()  # On every rank, since under FSDP each has a part.
        if runner.rank == 0:
            runner.model.save_pretrained(f"{runner.work_dir}/adapter", state_dict=weights)


def main(words: Sequence[str] | None = None) -> hookline.Results:
    args = parse(words)
    torch.manual_seed(0)
    runner = hookline.Runner(
        make_model(args),
        loss=loss,
        loss_weight_from="tokens",
        max_epochs=args.epochs,
        # With the default eps, rounding alone decides the step of a weight whose gradient is about 0.
        optimizer={"type": "AdamW", "lr": 1e-3, "eps": 1e-6},
        optimizer_config={"update_interval": 2, "grad_clip": {"max_norm": 1}},
        checkpoint_config={"interval": 1, "max_keep_ckpts": 2},
        model_wrapper_cfg={"type": "MMFullyShardedDataParallel"} if args.fsdp else None,
        work_dir=args.work_dir,
        resume=args.resume,
    )
    runner.register_hook(SaveAdapter())
    return runner.run(make_loader(args))


if __name__ == "__main__":
    main()
