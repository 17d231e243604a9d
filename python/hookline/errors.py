"""The engine's own errors. An exception from your code arrives as itself."""


class Error(RuntimeError):
    """A run has failed, or another rank's has."""


class ConfigError(Error):
    """A config or a keyword is wrong."""


def describe(error: BaseException) -> str:
    """One line for the engine's log, and for the other ranks."""
    if isinstance(error, Error):
        return str(error)
    return f"{type(error).__name__}: {error}" if str(error) else type(error).__name__


def add_note(error: BaseException, note: str) -> None:
    """As BaseException.add_note, which Python 3.10 lacks."""
    notes = vars(error).setdefault("__notes__", [])
    if note not in notes:
        notes.append(note)
