"""How a job hands out independent pieces of work. `jobs/` supplies the Ray version."""

from collections.abc import Callable, Iterable, Sequence
from typing import Protocol, TypeVar

Item = TypeVar("Item")
Piece = TypeVar("Piece")
Result = TypeVar("Result")


class Workers(Protocol):
    def map(self, work: Callable[[Item], Result], items: Sequence[Item], label: str) -> list[Result]:
        """Results come in the order of the items."""


class StreamingWorkers(Workers, Protocol):
    def map_expanded(
        self,
        expand: Callable[[Item], Iterable[Piece]],
        work: Callable[[Piece], Result],
        items: Sequence[Item],
        label: str,
    ) -> list[Result]:
        """One worker expands an item while others work on its pieces. Results come in any order."""


class InProcess:
    def map(self, work: Callable[[Item], Result], items: Sequence[Item], label: str) -> list[Result]:
        return [work(item) for item in items]

    def map_expanded(
        self,
        expand: Callable[[Item], Iterable[Piece]],
        work: Callable[[Piece], Result],
        items: Sequence[Item],
        label: str,
    ) -> list[Result]:
        return [work(piece) for item in items for piece in expand(item)]
