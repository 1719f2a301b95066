"""Where a run computes: its device, its precision, and the other processes that `torchrun` started."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch
from lightning_fabric import Fabric
from lightning_fabric.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from lightning_fabric.strategies import DDPStrategy

from faceproof.errors import TrainingError, UsageError
from faceproof.parallel import memory
from faceproof.parallel.workers import chosen_workers, usable_cores

_DEVICES = ("auto", "cpu", "cuda")
_PRECISIONS = {"float32": "32-true", "bf16": "bf16-mixed", "float16": "16-mixed"}


class Machine:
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
        self._started_together = TorchElasticEnvironment.detect()
        self.rank, self.processes, self._local = (
            int(os.environ[name]) if self._started_together else alone
            for name, alone in (("RANK", 0), ("WORLD_SIZE", 1), ("LOCAL_WORLD_SIZE", 1))
        )
        # Before training, the workers have the machine to themselves. During it, a CPU is busy with the network.
        self.preparers = chosen_workers(workers)
        self.loaders = workers or (max(1, usable_cores() // self._local - 1) if self.device == "cuda" else 1)

    def __str__(self) -> str:
        return f"{self.device.upper()} in {self.precision}" + f", {self.processes} processes" * (self.processes > 1)

    def fabric(self, *, may_skip_parameters: bool) -> Fabric:
        precision = _PRECISIONS[self.precision]
        logging.getLogger("lightning_fabric").setLevel(logging.WARNING)  # it would repeat what `train` announces
        if not self._started_together:
            # Fabric would otherwise take a SLURM job for a request to start processes.
            return Fabric(accelerator=self.device, devices=1, precision=precision, plugins=[LightningEnvironment()])
        strategy = DDPStrategy(
            cluster_environment=TorchElasticEnvironment(), find_unused_parameters=may_skip_parameters
        )
        fabric = Fabric(
            accelerator=self.device,
            strategy=strategy,
            devices=self._local,
            num_nodes=self.processes // self._local,
            precision=precision,
        )
        fabric.launch()
        return fabric

    @contextmanager
    def managing_memory(self) -> Iterator[None]:
        """Faulting each step's activations in again would cost a CPU a tenth of its time."""
        try:
            with memory.keeping_freed_memory(memory.ALL) if self.device == "cpu" else nullcontext():
                yield
        except torch.OutOfMemoryError as error:
            raise TrainingError("The GPU is out of memory. Split each batch into passes, by `accumulate`.") from error

    def _fastest_precision(self) -> str:
        """Emulated bf16 is far slower than float32."""
        if self.device == "cuda":
            return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float16"
        return "bf16" if torch.cpu.get_capabilities().get("avx512_bf16") else "float32"
