"""Everyday array code: map, reduce, gather and scatter."""

from warpmeter.reports.analysis.rows import Row, Rows
from warpmeter.reports.format import as_fast, binary, listed
from warpmeter.reports.render.charts import Bars
from warpmeter.reports.views.question import Question, at_least_one

BENCHMARKS = ("threshold", "any", "gather", "scatter")


def _fusion_gain(rows: Rows) -> str:
    fused = rows.get("threshold", form="fused")
    passes = rows.get("threshold", form="passes")
    speed = as_fast(fused.estimate, passes.estimate)
    return f"Four steps fused into one pass run at {fused}, which is {speed} four separate passes."


def _random_access_cost(rows: Rows) -> str:
    def phrase(name: str) -> str:
        ordered = rows.get(name, order="ordered")
        random = rows.get(name, order="random")
        return f"a random {name} is {as_fast(random.estimate, ordered.estimate)} an ordered one"

    return f"{listed(at_least_one(phrase, ['gather', 'scatter'])).capitalize()}."


def _reduction_rate(rows: Rows) -> str:
    return f"The logical OR of a whole array runs at {rows.get('any')}."


def _cache_fit(rows: Rows) -> str:
    """Say how large the data is, and for which patterns it fits the last cache."""
    smallest = binary(min(row["footprint_bytes"] for row in rows))
    largest = binary(max(row["footprint_bytes"] for row in rows))
    size = smallest if smallest == largest else f"between {smallest} and {largest}"
    fitting = [_pattern_label(row) for row in rows if row["fits_last_cache"]]
    if not fitting:
        return f"The data ({size}) does not fit the last cache."
    if len(fitting) == len(rows):
        return f"The data ({size}) fits the last cache."
    return f"The data ({size}) fits the last cache only for {listed(fitting)}."


def _pattern_label(row: Row) -> str:
    if row.result.name == "threshold":
        return "fused" if row["form"] == "fused" else "four passes"
    if row.result.name == "any":
        return "logical OR"
    return f"{row['order']} {row.result.name}"


_SENTENCES = (_fusion_gain, _random_access_cost, _reduction_rate, _cache_fit)

QUESTIONS = (
    Question(
        name="patterns",
        text="What do extra passes and random access cost?",
        benchmarks=BENCHMARKS,
        gpu=_SENTENCES,
        cpu=_SENTENCES,
        plots=(
            Bars(
                title="Array patterns",
                names=BENCHMARKS,
                x_label="elements",
                category=_pattern_label,
                log=True,
                caption="Further right is faster, on a logarithmic scale. "
                "A gather reads through indices, and a scatter writes through them.",
            ),
        ),
        note="The four steps compute (x*10 + 10) > 0. Each element counts as one operation. "
        "The CPU uses all its cores.",
    ),
)
