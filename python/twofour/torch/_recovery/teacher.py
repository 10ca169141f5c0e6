"""The dense model, which remembers what it has written for its decoder to read."""

import hashlib
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn
from torch.utils._pytree import tree_leaves

from twofour.torch._data.decoder_inputs import completed, lacks_decoder_inputs
from twofour.torch._models.wrappers import has_shards
from twofour.torch._recovery.objective import States, recording
from twofour.torch._recovery.team import Team
from twofour.torch._running.blocks import call, find_blocks
from twofour.torch._running.weights import Weights

_KEPT_BYTES = 2**28


def digest(batches: Any) -> bytes:
    hashed = hashlib.sha256()
    for leaf in tree_leaves(batches):
        if isinstance(leaf, Mapping):  # of a kind that PyTorch does not look into
            hashed.update(digest(dict(leaf)))
        elif torch.is_tensor(leaf):
            hashed.update(repr(leaf.shape).encode())
            hashed.update(leaf.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
        else:
            hashed.update(repr(leaf).encode())
    return hashed.digest()


class Teacher:
    """Writing takes a pass for each token, and little room. Its other results would take gigabytes
    to save one pass, so they are not kept. What is kept is exact: a resumed run can do without."""

    def __init__(self, model: nn.Module, device: torch.device) -> None:
        self.model, self.blocks, self._weights = model, find_blocks(model), Weights(model, device)
        # A sharded model has to run in all processes or in none.
        self._room = 0 if has_shards(model) else _KEPT_BYTES
        self._written: dict[bytes, dict[str, torch.Tensor]] = {}

    @classmethod
    def of(cls, dense: nn.Module, team: Team, is_sharded: bool) -> "Teacher":
        """It leaves `dense` as it is."""
        model = Weights(dense, team.device).independent({}, (), team.shard if is_sharded else None)
        return cls(model, team.device)

    def _completed(self, batch: Any) -> Any:
        if not lacks_decoder_inputs(self.model, batch):
            return batch
        if (key := digest(batch)) in self._written:
            return {**batch, **self._written[key]}
        whole = completed(self._weights, batch)
        if self._room > 0:
            written = self._written[key] = {k: t for k, t in whole.items() if t is not batch.get(k)}
            self._room -= sum(tensor.nbytes for tensor in written.values())
        return whole

    def __call__(self, batch: Any, wants_states: bool) -> tuple[Any, Any, States]:
        """The batch as both models are to get it, then the result and the blocks' outputs."""
        batch = self._completed(batch)
        with recording(self.model, self.blocks if wants_states else []) as states:
            return batch, call(self.model, batch, self._weights.to_device), states
