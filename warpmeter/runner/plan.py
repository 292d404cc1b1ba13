"""The jobs of one `warpmeter run`: which come first, and which may run side by side."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from warpmeter.hardware import host
from warpmeter.hardware.devices import Gpu
from warpmeter.record import Run
from warpmeter.record.model import SUSTAIN
from warpmeter.runner.choices import INTERCONNECT, MEMORY, RunOptions, families
from warpmeter.runner.job import ALONE, DEVICE, NODE, PARTS, Job, own_job, suite_job

WORKER_BYTES = 2 << 30  # of the host's memory


@dataclass(frozen=True)
class RunPlan:
    """A run that is yet to be measured. Its steps follow each other, and a step's jobs run side by side."""

    run: Run  # without results
    options: RunOptions
    shared: Sequence[str] = ()  # the devices that something else is using

    def _on(self, gpu: Gpu | None, job: Job) -> Job:
        """The job on a GPU, or else on the CPU. A user's benchmarks may use the CPU beside the GPU."""
        cpu = self.run.cpu if job.own or gpu is None else None
        return replace(job, cpu=cpu, gpu=gpu, mode=self.run.mode, shared=list(self.shared))

    def _groups(self) -> list[list[Gpu]]:
        """The GPUs that can be measured at once: each on a core of its own, and no two slices of one card."""
        _, available_bytes = host.memory_bytes()
        most = max(1, min(len(self.run.cpu.cores), available_bytes // WORKER_BYTES))
        groups: list[list[Gpu]] = []
        for gpu in self.run.gpus:
            for group in groups:
                if len(group) < most and all(other.pci_bus_id != gpu.pci_bus_id for other in group):
                    group.append(gpu)
                    break
            else:
                groups.append([gpu])
        return groups

    def _between_gpus(self) -> Job:
        """The job of the benchmarks that need all the GPUs. Slices of a card have no links."""
        first, *peers = [gpu for gpu in self.run.gpus if not gpu.is_slice] or self.run.gpus[:1]
        job = replace(suite_job([INTERCONNECT], self.options.keyword), peers=tuple(peers), parts=(NODE,))
        return self._on(first, job)

    def _suite_on_gpus(self, chosen: Sequence[str]) -> Iterator[list[Job]]:
        """The suite's steps on the GPUs. Only for --expect are several measured at once."""
        gpus = self.run.gpus
        if len(gpus) > 1 and INTERCONNECT in chosen:
            yield [self._between_gpus()]
        job = suite_job([*chosen, MEMORY] if self.run.expect else chosen, self.options.keyword)
        groups = self._groups()
        if self.run.expect and len(groups) < len(gpus):
            for gpu in gpus:
                yield [self._on(gpu, replace(job, parts=(ALONE,)))]
            for group in groups:
                yield [self._on(gpu, replace(job, parts=(DEVICE,))) for gpu in group]
        else:
            parts = (ALONE, DEVICE) if len(gpus) > 1 else PARTS
            for gpu in gpus:
                yield [self._on(gpu, replace(job, parts=parts))]

    def benchmark_steps(self) -> Iterator[list[Job]]:
        """The steps that measure the user's benchmarks, or else the suite."""
        options = self.options
        if options.chosen:
            for gpu in self.run.gpus or [None]:
                yield [self._on(gpu, own_job(options.chosen, options.keyword))]
            return
        chosen = families(options.only)
        yield from self._suite_on_gpus(chosen)
        if "cpu" in self.run.devices:
            yield [self._on(None, suite_job(chosen, options.keyword))]

    def _load_on(self, gpu: Gpu | None) -> Job:
        return replace(self._on(gpu, suite_job([SUSTAIN])), mode="default", sustain_s=self.options.sustain_s)

    def steps(self) -> Iterator[list[Job]]:
        """All steps. A sustained load comes last, and beside GPUs the CPU holds one only if it is named."""
        yield from self.benchmark_steps()
        if not self.options.sustain_s:
            return
        if self.run.gpus:
            yield [self._load_on(gpu) for gpu in self.run.gpus]
        if "cpu" in self.options.device_words or not self.run.gpus:
            yield [self._load_on(None)]
