"""The work of the kernels in `Plan.sources`, which are a user's and not the product's."""

SECONDS = {"saxpy": lambda launch: launch.traffic_s(3 * 4 * launch.threads)}  # two floats in and one out
