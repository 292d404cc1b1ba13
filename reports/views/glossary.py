"""The words of the field that a page uses, at its end."""

import re
from dataclasses import replace

from warpmeter.reports.render.document import Page, Section, text_table

TERMS = {
    "atomic": "A read, a change and a write of one word, which no other thread can come between.",
    "bank": "One of the 32 slices of shared memory. Lanes that want different words of one bank take turns.",
    "burst": "The rate just after a rest, before the power limit has lowered the clock.",
    "chain": "Operations of which each needs the result of the one before it.",
    "cuBLAS": "NVIDIA's library of matrix products.",
    "cupy, numba": "Two ways to run a kernel from Python: cupy compiles CUDA C++, and numba compiles Python.",
    "datasheet, spec": "The figures that NVIDIA publishes for a model.",
    "divergence": "The lanes of one warp taking different branches, which then run one after another.",
    "DRAM": "The device's main memory.",
    "FMA": "A fused multiply-add, a x b + c, which counts as two operations.",
    "footprint": "The amount of memory that a benchmark touches.",
    "fp32, fp64, fp16, bf16, tf32, fp8": "Types of floating-point number. "
    "fp32 is a float, and fp64 a double.",
    "interval": "The range that holds the true median with 95% confidence. "
    "Plots draw it as a band or a thin line.",
    "kernel": "A function that many threads run at once. To start one is to launch it.",
    "L1, L2, L3": "The caches, from the smallest and fastest outwards.",
    "lane": "One thread of a warp, or one element of a CPU's vector.",
    "latency": "The time from starting one operation until its result can be used.",
    "mma.sync, wgmma": "Tensor-core instructions. One warp issues the first, and four together the second.",
    "NVML": "The driver's library for reading clocks, power and errors.",
    "PCIe, NVLink": "PCIe joins a GPU to the host. NVLink is a faster link between GPUs.",
    "peak": "The best rate. The theoretical peak is what the units could do at the clock that we measured.",
    "pinned, pageable": "Host memory that the GPU may read directly, and ordinary memory, which it may not.",
    "pointer chase": "Loads of which each reads the address of the next, so that none overlap.",
    "predication": "Running both sides of a branch, while each lane keeps only its own side's results.",
    "roofline": "A plot of the two limits on a kernel: memory bandwidth, and arithmetic.",
    "shared memory": "Fast memory inside an SM, which the threads of one block share.",
    "SIMD": "One CPU instruction working on a whole vector of numbers.",
    "SM": "A streaming multiprocessor: one of the GPU's cores, which runs many warps in turn.",
    "tensor": "Tensor cores are the units of an SM that multiply small matrices.",
    "TFLOP/s, GFLOP/s, GOP/s": "Operations a second: T is 10^12, G is 10^9, and a FLOP is a "
    "floating-point one.",
    "TLB": "The cache of translations from addresses to pages of memory.",
    "triad": "The loop a[i] = b[i] x s + c[i], which reads two arrays and writes one.",
    "warp": "The 32 threads that an SM runs together, one instruction at a time.",
}


def _is_used(words: str, text: str) -> bool:
    """Whether the text has any of a term's comma-separated words, in the singular or the plural."""
    alternatives = "|".join(re.escape(word) for word in words.split(", "))
    return re.search(rf"\b({alternatives})s?\b", text) is not None


def with_glossary(page: Page) -> Page:
    """The page, ending with a glossary of the terms in its prose and its tables, if it has any."""
    tables = [section.table for section in (*page.glance, *page.sections) if section.table is not None]
    text = " ".join([*page.prose, *(table.to_csv() for table in tables)])
    records = [
        {"Word": words, "Meaning": meaning} for words, meaning in TERMS.items() if _is_used(words, text)
    ]
    if not records:
        return page
    glossary = Section(
        name="glossary",
        question="What do the words mean?",
        answer=[],
        table=text_table(records),
        open_rows=len(records),  # since the link at the top of the page leads here
        in_markdown=False,
    )
    return replace(page, sections=[*page.sections, glossary])
