"""Measurements of one quantity on several sides, and the targets for their ratios."""

import math
from dataclasses import dataclass, field
from statistics import median

OURS = "hookline"
LOSS_TOLERANCE = 0.01


@dataclass
class Comparison:
    """Less is better. A ratio is a side's median over the first side's, and a target is the least that it may be."""

    title: str
    samples: dict[str, list[float]]
    targets: dict[str, float]
    losses: dict[str, float] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)
    # If the sides' samples were taken in pairs, the ratio is the median of the pairs', which cancels a drift.
    is_paired: bool = False

    def ratio(self, side: str) -> float:
        if self.is_paired:
            pairs = zip(self.samples[side], next(iter(self.samples.values())), strict=True)
            return median(other / first for other, first in pairs)
        first = median(next(iter(self.samples.values())))
        return median(self.samples[side]) / first if first > 0 else math.inf

    def faults(self) -> list[str]:
        missed = [
            f"{self.title}: the ratio to {side} is {self.ratio(side):.3f}, below {target:.3f}"
            for side, target in self.targets.items()
            if not self.ratio(side) >= target
        ]
        return missed + [
            f"{self.title}: {side} ends on a loss of {loss}, and we on {self.losses[OURS]}"
            for side, loss in self.losses.items()
            if not math.isclose(loss, self.losses[OURS], rel_tol=LOSS_TOLERANCE)
        ]

    def row(self, side: str) -> str:
        values = self.samples[side]
        cells = [f"  {side:28}{median(values):9.5g}", f"{f'({min(values):.4g} to {max(values):.4g})':22}"]
        cells.append(f"ratio {self.ratio(side):6.3f}")
        if side in self.targets:
            cells.append(f"target {self.targets[side]:.3f}")
        if side in self.losses:
            cells.append(f"loss {self.losses[side]:.4f}")
        return "  ".join([*cells, self.notes.get(side, "")]).rstrip()

    def __str__(self) -> str:
        return "\n".join([self.title, *map(self.row, self.samples)])
