"""A bounded sample of a stream."""

from typing import Generic, TypeVar

T = TypeVar("T")


class Sample(Generic[T]):
    """Evenly spread items of a stream of unknown length: between half of `most` and all of it."""

    def __init__(self, most: int) -> None:
        self.items, self._most, self._stride, self._count = list[T](), most, 1, 0

    def wants_next(self) -> bool:
        self._count += 1
        return (self._count - 1) % self._stride == 0

    def add(self, item: T) -> None:
        self.items.append(item)
        if len(self.items) > self._most:
            self.items, self._stride = self.items[::2], 2 * self._stride
