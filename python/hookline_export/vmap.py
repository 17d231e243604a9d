"""Traces through `torch.vmap`, with which transformers builds its attention masks.

torch.export records operators before the dispatcher sees them, so a graph would have vmap's own bookkeeping, which only
Python can run. Inside a vmap we record them after the dispatcher instead, where they are plain ATen operators on
tensors with one more dimension.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
from torch._functorch.vmap import vmap_impl
from torch.fx.experimental.proxy_tensor import ProxyTorchDispatchMode, disable_proxy_modes_tracing, get_proxy_mode

from .regions import autocast_cache


@contextlib.contextmanager
def vmap_as_aten() -> Iterator[None]:
    def traced_vmap(*arguments: Any, **keywords: Any) -> Any:
        outer = get_proxy_mode()
        if outer is None or not outer.pre_dispatch:
            return vmap_impl(*arguments, **keywords)
        with (
            autocast_cache(False),  # Casts are recorded here, and one from outside would not be in the graph.
            disable_proxy_modes_tracing(),
            torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(torch._C.DispatchKey.PreDispatch)),
            mock.patch("torch._export.utils._maybe_find_pre_dispatch_tf_mode_for_export", lambda: None),
            ProxyTorchDispatchMode(outer.tracer, outer.tracing_mode, _allow_fake_constant=True),
        ):
            return vmap_impl(*arguments, **keywords)

    with mock.patch("torch._functorch.apis.vmap_impl", traced_vmap):
        yield
