"""Vectors of any width run at the peak of their scalars. The loads are `bandwidth.read_tiles`."""


def vectors(launch):
    """A step advances each component of four vectors."""
    width, steps = launch.template
    return launch.fmas_s(launch.arguments.iterations * steps * 4 * width)


SECONDS = {"vectors": vectors}
VALUES = {
    "arithmetic": lambda case: case.card.gflops("fp32"),
    "loads": lambda case: case.card.dram_gbps,
    "scalar_loads": lambda case: case.card.dram_gbps,
}
