"""Lightning with a fused optimizer, and without its logger, progress bar and checkpoints."""

import json
import sys
from pathlib import Path
from typing import Any

import lightning
import torch
from plain_parts import build_loader, build_model, loss_of


class Classifier(lightning.LightningModule):  # type: ignore[misc]
    def __init__(self, recipe: dict[str, Any]) -> None:
        super().__init__()
        self.recipe, self.model, self.total = recipe, build_model(recipe), torch.zeros(())
        self.interval = recipe["default_hooks"]["logger"]["interval"]

    def training_step(self, batch: dict[str, torch.Tensor], index: int) -> torch.Tensor:
        loss = loss_of(self.model, batch)
        self.total += loss.detach()
        if (index + 1) % self.interval == 0:
            print(f"loss: {self.total.item() / self.interval}", flush=True)
            self.total.zero_()
        return loss

    def configure_optimizers(self) -> dict[str, Any]:
        options = dict(self.recipe["optim_wrapper"]["optimizer"])
        optimizer = getattr(torch.optim, options.pop("type"))(self.parameters(), fused=True, **options)
        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, self.recipe["param_scheduler"]["step_size"])
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}


if __name__ == "__main__":
    given = json.loads(Path(sys.argv[1]).read_text())
    trainer = lightning.Trainer(accelerator="cpu", max_steps=given["train_cfg"]["max_iters"], barebones=True)
    trainer.fit(Classifier(given), build_loader(given))
