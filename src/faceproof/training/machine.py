"""Where a run computes: its device, its precision, and the other processes that `torchrun` started.

It is the first module that needs PyTorch when a run starts, so importing it names the `train` extra if that is missing.
"""

# ruff: noqa: E402
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from faceproof.errors import TrainingError, UsageError, require_extra

require_extra("train", "torch", "lightning_fabric", "safetensors", "tensorboard", "onnxscript")

import torch
from lightning_fabric import Fabric
from lightning_fabric.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from lightning_fabric.strategies import DDPStrategy
from torch import nn

from faceproof.parallel import memory
from faceproof.parallel.workers import chosen_workers, usable_cores

_DEVICES = ("auto", "cpu", "cuda")
_PRECISIONS: dict[str, Any] = {"float32": "32-true", "bf16": "bf16-mixed", "float16": "16-mixed"}


class Machine:
    """The device and precision that "auto" comes to here, and this process's place among those of `torchrun`.

    Attributes:
        rank: This process's number, from 0.
        processes: The number of training processes on all machines.
        setup_workers: The workers that align and render before training.
        loaders: The number of processes that make batches during training.
    """

    def __init__(self, device: str, precision: str, workers: int | None) -> None:
        for name, value, known in (("device", device, _DEVICES), ("precision", precision, ("auto", *_PRECISIONS))):
            if value not in known:
                raise UsageError(f'There is no {name} "{value}". Choose from {", ".join(known)}.')
        if device == "cuda" and not torch.cuda.is_available():
            raise UsageError("PyTorch sees no GPU. Install a CUDA build of it, or leave out --device.")
        self.device = "cuda" if device != "cpu" and torch.cuda.is_available() else "cpu"
        if precision == "float16" and self.device == "cpu":
            raise UsageError("float16 needs a GPU. On a CPU, choose bf16 or float32.")
        self.precision = self._fastest_precision() if precision == "auto" else precision
        self._under_torchrun = TorchElasticEnvironment.detect()
        environment = os.environ if self._under_torchrun else {}
        self.rank = int(environment.get("RANK", 0))
        self.processes = int(environment.get("WORLD_SIZE", 1))
        self._local = int(environment.get("LOCAL_WORLD_SIZE", 1))
        # Before training, the workers have the machine to themselves. During it, a CPU is busy with the network.
        self.setup_workers = chosen_workers(workers)
        spare_cores = max(1, usable_cores() // self._local - 1)
        self.loaders = workers or (spare_cores if self.device == "cuda" else 1)

    def __str__(self) -> str:
        text = f"{self.device.upper()} in {self.precision}"
        return f"{text}, {self.processes} processes" if self.processes > 1 else text

    def fabric(self, *, may_skip_parameters: bool) -> Fabric:
        precision = _PRECISIONS[self.precision]
        logging.getLogger("lightning_fabric").setLevel(logging.WARNING)  # It would repeat what `train` announces.
        if not self._under_torchrun:
            # Fabric would otherwise take a SLURM job for a request to start processes.
            return Fabric(accelerator=self.device, devices=1, precision=precision, plugins=[LightningEnvironment()])
        ddp = DDPStrategy(cluster_environment=TorchElasticEnvironment(), find_unused_parameters=may_skip_parameters)
        nodes = self.processes // self._local
        fabric = Fabric(
            accelerator=self.device, strategy=ddp, devices=self._local, num_nodes=nodes, precision=precision
        )
        fabric.launch()
        return fabric

    @contextmanager
    def managing_memory(self) -> Iterator[None]:
        """Keep freed memory on a CPU, where page faults would take a tenth of the time, and explain a full GPU."""
        try:
            with memory.keeping_freed_memory(memory.ALL) if self.device == "cpu" else nullcontext():
                yield
        except torch.OutOfMemoryError as error:
            raise TrainingError("The GPU is out of memory. Raise `accumulate` to split each batch.") from error

    def _fastest_precision(self) -> str:
        """Choose bf16 only where the hardware has it, as its emulation is far slower than float32."""
        if self.device == "cuda":
            return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float16"
        return "bf16" if torch.cpu.get_capabilities().get("avx512_bf16") else "float32"


def move_to(module: nn.Module, device: torch.device | str, layout: torch.memory_format) -> nn.Module:
    """This is `module.to`, whose type hints lack the memory format."""
    return module.to(device, memory_format=layout)  # type: ignore[call-overload]
