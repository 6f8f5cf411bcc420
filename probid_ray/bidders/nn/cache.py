"""A network's memory between the steps of a day."""

from torch import Tensor


class Cache:
    """Named sequences [B, ..., L, D], such as a layer's keys, that grow by the same length at every step.

    A bidder keeps all of its memory here, so that an exported one can hand it to its caller.
    """

    def __init__(self, steps: int) -> None:
        self._steps = steps
        self._stored: dict[str, Tensor] = {}
        self._length: dict[str, int] = {}

    def __getitem__(self, name: str) -> Tensor:
        return self._stored[name][..., : self._length[name], :]

    def extend(self, name: str, new: Tensor) -> Tensor:
        """Appends [B, ..., n, D] without its gradient, and gives the whole sequence so far."""
        if name not in self._stored:
            self._stored[name] = new.new_empty(*new.shape[:-2], self._steps * new.shape[-2], new.shape[-1])
        first = self._length.get(name, 0)
        self._length[name] = first + new.shape[-2]
        self._stored[name][..., first : self._length[name], :] = new.detach()
        return self[name]
