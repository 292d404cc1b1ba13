"""What barriers, fences and atomics cost."""

from warpmeter.reports.analysis.rows import Rows
from warpmeter.reports.format import as_fast, counted, listed, number
from warpmeter.reports.render.charts import Bars, Curve, Sweep
from warpmeter.reports.views.question import Question, at_least_one, result_value

SPACES = {"shared_atomic": "shared memory", "global_atomic": "global memory"}
FENCES = {"threadfence": "__threadfence()", "fence": "A fence.acq_rel"}
SCOPES = {"block": "the block", "gpu": "the GPU", "system": "the system"}


def _barrier_cost(rows: Rows) -> str:
    few, many = rows.ends("block_threads", "barrier")
    return (
        f"__syncthreads() takes {few} in a block of {few['block_threads']} threads, and {many} in one of "
        f"{number(many['block_threads'])}."
    )


def _fence_costs(rows: Rows) -> str:
    def sentence(name: str) -> str:
        phrases = at_least_one(lambda scope: f"{rows.get(name, scope=scope)} for {SCOPES[scope]}", SCOPES)
        return f"{FENCES[name]} takes {listed(phrases)}."

    return " ".join(at_least_one(sentence, FENCES))


def _gpu_atomic_contention(rows: Rows) -> str:
    def sentence(name: str) -> str:
        apart, together = rows.ends("sharers", name)
        return (
            f"In {SPACES[name]}, atomic adds by {number(together['sharers'])} threads on one word are "
            f"{as_fast(together.estimate, apart.estimate)} they are with {apart['sharers']} on each word, "
            f"where they reach {apart}."
        )

    return " ".join(at_least_one(sentence, SPACES))


def _cpu_atomic_contention(rows: Rows) -> str:
    sweep = rows.along("threads", "atomic")
    fewest = sweep[0]
    most = sweep[-1]
    sentence = f"An atomic add takes {fewest} on {counted(fewest['threads'], 'core')}"
    if most is not fewest:
        sentence += f", and {most} with {most['threads']} on the same word"
    return f"{sentence}."


def _core_to_core_latency(rows: Rows) -> str:
    pairs = rows.on_most_threads("core_to_core")
    nearest = str(min(pairs, key=result_value))
    farthest = str(max(pairs, key=result_value))
    latency = nearest if nearest == farthest else f"{nearest} to {farthest}"
    return f"Another core sees a store after {latency}."


_WAIT_PLOTS = (
    Curve(
        title="A barrier, by the size of the block",
        name="barrier",
        x=Sweep("block_threads", "threads in the block"),
        y_label="time",
        caption="Lower is faster. A barrier waits for every warp of its block.",
    ),
    Bars(
        title="A fence, by its scope",
        names=tuple(FENCES),
        x_label="time",
        category=lambda row: f"{FENCES[row.result.name].split()[-1]}, {row['scope']}",
        caption="Shorter is faster. No store was waiting, so this is the least that a fence costs.",
    ),
    Bars(
        title="CPU: from the first core to another",
        names=("core_to_core",),
        x_label="time",
        category=lambda row: f"a store, to core {row['core']}",
        caption="Shorter is faster. A longer bar is a core behind another cache or on another socket.",
    ),
)
_ATOMIC_PLOTS = (
    Curve(
        title="Atomic adds, by how many threads share a word",
        name=tuple(SPACES),
        x=Sweep("sharers", "threads on each word", "count"),
        log_y=True,
        variant=lambda row: SPACES[row.result.name],
        caption="Higher is faster. Adds to one word take turns, so a line falls as more threads share.",
    ),
    Bars(
        title="CPU: an atomic add",
        names=("atomic",),
        x_label="time",
        category=lambda row: f"atomic add, {counted(row['threads'], 'core')}",
        caption="Shorter is faster. Cores that add to one word pass its cache line between them.",
    ),
)
QUESTIONS = (
    Question(
        name="sync",
        text="What does it cost threads to wait for each other?",
        cpu_text="How long until one core sees another's store?",
        benchmarks=("barrier", *FENCES, "core_to_core"),
        gpu=(_barrier_cost, _fence_costs),
        cpu=(_core_to_core_latency,),
        plots=_WAIT_PLOTS,
    ),
    Question(
        name="sync-atomics",
        text="What does it cost when atomics share an address?",
        benchmarks=(*SPACES, "atomic"),
        gpu=(_gpu_atomic_contention,),
        cpu=(_cpu_atomic_contention,),
        plots=_ATOMIC_PLOTS,
    ),
)
