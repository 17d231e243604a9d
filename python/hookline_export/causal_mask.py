"""Keeps `is_causal=True` in transformers' attention, where there is no mask to apply.

While it is traced, transformers always builds a mask, in case the graph is used to generate. That would rule out flash
attention on a GPU, and round otherwise than Python does.
"""

from __future__ import annotations

import contextlib
import sys
from typing import Any
from unittest import mock

from torch.fx.experimental.symbolic_shapes import statically_known_true

# Given the padding mask, the lengths of queries and keys, an offset and the sliding window, it says if a mask is spare.
DECISION = "_ignore_causal_mask_sdpa"


def causal_without_mask() -> contextlib.AbstractContextManager[Any]:
    masking = sys.modules.get("transformers.masking_utils")
    original = getattr(masking, DECISION, None)
    if original is None:
        return contextlib.nullcontext()

    def decide(*arguments: Any, **keywords: Any) -> Any:
        match arguments:
            case (None, queries, keys, 0, None) if statically_known_true(queries == keys):
                return True
        return original(*arguments, **keywords)

    return mock.patch.object(masking, DECISION, decide)
