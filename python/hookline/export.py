"""Exports a module, so that the command can train it without Python. See docs/exporting.md.

The code is in `hookline_export`, which needs no compiled engine, and so runs beside any supported torch.
"""

from hookline_export import ExportError, export, load_checkpoint

__all__ = ["ExportError", "export", "load_checkpoint"]
