"""The Python modules in `custom_imports`."""

import importlib
import sys
from contextlib import ExitStack
from pathlib import Path

from hookline.errors import ConfigError


def import_module(name: str, folder: Path, cleanup: ExitStack) -> str:
    """Takes a dotted name or a .py file, beside the config or in the working folder. Returns what finds it from any."""
    roots = [folder.resolve(), Path.cwd()]
    file = (folder / name).resolve() if name.endswith(".py") else None
    if file:
        if not file.is_file():
            raise ConfigError(f"{file} does not exist; correct the path")
        root = file.parent
        while (root / "__init__.py").is_file():
            root = root.parent
        roots, name = (
            [root, Path.cwd()],
            ".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__"),
        )
    for root in reversed(roots):
        sys.path.insert(0, str(root))
        cleanup.callback(_leave_path, str(root))
    importlib.invalidate_caches()
    try:
        module = importlib.import_module(name)
    except ImportError as error:
        is_missing = f"{name}.".startswith(f"{error.name}.")
        raise ConfigError(
            f'there is no plugin or Python module "{name}"; put it beside the config, or on PYTHONPATH'
            if is_missing
            else f'the module "{name}" cannot be imported: {error}'
        ) from error
    found = Path(module.__file__).resolve() if module.__file__ else None
    if file and found != file:
        raise ConfigError(f'{file} cannot be imported, as another module is called "{name}" already; rename it')
    is_local = found and any(
        found.is_relative_to(root / name.partition(".")[0]) or found.parent == root for root in roots
    )
    return str(found) if is_local else name


def _leave_path(root: str) -> None:
    if root in sys.path:
        sys.path.remove(root)
