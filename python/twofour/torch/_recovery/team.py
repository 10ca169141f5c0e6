"""The processes of one run, as torchrun or `accelerate launch` started them; or the only one."""

import contextlib
import datetime
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import distributed, nn

from twofour.torch._running.arithmetic import fastest_type, find_device, memory_of

T = TypeVar("T")
_PATIENCE = datetime.timedelta(days=7)  # the others wait while the first prunes


def accelerate_asks(setting: str) -> bool:
    return os.environ.get(setting, "").lower() == "true"


@dataclass(frozen=True)
class Team:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    @property
    def memory(self) -> int:
        """Of this process, in bytes."""
        sharing = 1 if self.device.type == "cuda" else int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        return memory_of(self.device) // sharing

    @property
    def batch_scale(self) -> int:
        """Over calibration's batches, which would leave an accelerator idle."""
        return 1 if self.device.type == "cpu" else 8

    def sums(self, *values: float) -> list[float]:
        """Over all processes, which thereby wait for each other."""
        if self.size == 1:
            return list(values)
        has_gloo = "gloo" in distributed.get_backend_config()
        device = "cpu" if has_gloo else self.device
        distributed.all_reduce(totals := torch.tensor(values, dtype=torch.float64, device=device))
        return totals.tolist()

    def wait(self) -> None:
        self.sums(0)

    def from_first(self, value: T) -> T:
        values = [value]
        if self.size > 1:
            distributed.broadcast_object_list(values)
        return values[0]

    def replicated(self, model: nn.Module) -> nn.Module:
        if self.size == 1:
            return model
        return nn.parallel.DistributedDataParallel(model, find_unused_parameters=True)

    def shard(self, module: Any) -> None:
        """Leaves each process its share of the parameters that no child has shared out."""
        from torch.distributed import device_mesh, fsdp

        dtype = fastest_type(self.device)
        fsdp.fully_shard(
            module,
            mesh=device_mesh.init_device_mesh(self.device.type, (self.size,)),
            mp_policy=fsdp.MixedPrecisionPolicy(dtype, torch.float32),
            reshard_after_forward=True,
        )
        if hasattr(module, "generate"):
            fsdp.register_fsdp_forward_method(module, "generate")


@contextlib.contextmanager
def joined(device_name: str | torch.device) -> Iterator[Team]:
    device, was_joined = find_device(device_name), distributed.is_initialized()
    if not was_joined and int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Team(device)
        return
    if device.type == "cuda":
        own = int(os.environ.get("LOCAL_RANK", 0)) if device.index is None else device.index
        torch.cuda.set_device(device := torch.device("cuda", own))
    if not was_joined:
        backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
        distributed.init_process_group(backend, timeout=_PATIENCE)
    yield Team(device, distributed.get_rank(), distributed.get_world_size())
    if not was_joined:  # after an error, the launcher ends the others
        distributed.destroy_process_group()
