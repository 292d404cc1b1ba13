"""The work of the kernels that serve the others. They have no benchmarks."""

SECONDS = {
    "blocking": lambda launch: launch.arguments.ns / 1e9,
    "hold": lambda launch: launch.arguments.timeout_ns / 1e9,  # see `Clocks.notice_releases`
    "timing": lambda launch: launch.cycles_s(32),  # it only reads the clocks
    "fill": lambda launch: launch.traffic_s(4 * launch.arguments.count),
    "link_nodes": lambda launch: launch.traffic_s((4 + 8) * launch.arguments.count),  # an index and a pointer
}
