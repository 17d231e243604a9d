"""What hooks have changed in the training data. A checkpoint holds the options of its steps, and no steps."""

from collections.abc import Iterator
from typing import Any

from hookline import _C
from hookline._passes import wrapped_parts

MOST_ITEMS_COMPARED = 100


def _is_option(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return len(value) < MOST_ITEMS_COMPARED and all(map(_is_option, value))
    return value is None or isinstance(value, int | float | str)


def are_same(before: list[Any], after: list[Any]) -> bool:
    return len(before) == len(after) and all(one is other for one, other in zip(before, after, strict=True))


class DataState:
    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self._first: dict[tuple[int, str], tuple[Any, str]] = {}
        self._known_parts: list[Any] = []
        self.remember()

    def _parts(self) -> Iterator[Any]:
        """The dataset, those that it wraps, and their steps."""
        for part in wrapped_parts(self._dataset):
            pipeline = getattr(part, "pipeline", ())
            steps = getattr(pipeline, "transforms", pipeline)
            yield from (part, *(steps if isinstance(steps, list) else ()))

    def _attributes(self) -> Iterator[tuple[int, Any, str, Any]]:
        for place, part in enumerate(self._parts()):
            yield from ((place, part, name, value) for name, value in getattr(part, "__dict__", {}).items())

    def structure(self) -> list[Any]:
        return [*self._parts(), *(value for _, _, _, value in self._attributes() if not _is_option(value))]

    def remember(self) -> None:
        """After a change that a resume makes again."""
        self._known_parts = list(self._parts())
        for _, part, name, value in self._attributes():
            if _is_option(value):
                self._first.setdefault((id(part), name), (part, repr(value)))  # The part keeps its id taken.

    def changed_options(self) -> list[tuple[int, str, str, Any]]:
        return [
            (place, type(part).__name__, name, value)
            for place, part, name, value in self._attributes()
            if _is_option(value) and repr(value) != self._first.get((id(part), name), (None, None))[1]
        ]

    def save(self) -> dict[str, Any]:
        # Of the steps alone, since one may fill an attribute of its own when it is first called.
        is_whole = are_same(self._known_parts, list(self._parts()))
        return {"options": self.changed_options(), "is_whole": is_whole}

    def load(self, state: dict[str, Any]) -> None:
        parts = dict(enumerate(self._parts()))
        for place, kind, name, value in state["options"]:
            if type(parts.get(place)).__name__ == kind:
                setattr(parts[place], name, value)
        if not state["is_whole"]:
            _C.log_warning(
                "A step of the training data was replaced within an epoch, so this resume may not be exact; "
                "replace it in before_train_epoch, or set one of its options instead"
            )

    def warn_of_caches(self) -> None:
        for _, part, name, value in self._attributes():
            if "cache" in name and type(value) is list:
                _C.log_warning(f"{type(part).__name__} keeps a cache of samples, so this resume is not exact")
