"""`warpmeter warps`, held to brute force."""

import itertools
import json
import math
import random
from collections import defaultdict
from dataclasses import astuple

import pytest
import typer
from typer.testing import CliRunner

from warpmeter.cli.warps import warps
from warpmeter.errors import InputError
from warpmeter.reports.warps.model import count_warps, plan, threads_of

app = typer.Typer()
app.command()(warps)


def say(line, *more, columns=80):
    arguments = [*line.split(), *map(str, more)]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False, env={"COLUMNS": str(columns)})
    assert result.exit_code == 0, result.output
    return result.output


def brute_force(size, block, warp):
    """Whether each thread of each warp is inside, as CUDA numbers them."""
    (sx, sy, sz), (bx, by, bz) = (*size, 1, 1)[:3], (*block, 1, 1)[:3]
    lanes = defaultdict(list)
    for z0, y0, x0 in itertools.product(range(0, sz, bz), range(0, sy, by), range(0, sx, bx)):
        for z, y, x in itertools.product(range(bz), range(by), range(bx)):
            lanes[z0, y0, x0, (x + bx * (y + by * z)) // warp].append(
                x0 + x < sx and y0 + y < sy and z0 + z < sz
            )
    return len({key[:3] for key in lanes}), list(lanes.values())


def test_counts_lists_and_maps_agree_with_brute_force():
    pick = random.Random(4)
    for _ in range(300):
        size = tuple(pick.randint(1, 11) for _ in range(pick.randint(1, 3)))
        block = tuple(pick.randint(1, 6) for _ in range(pick.randint(1, 3)))
        warp, flat = pick.choice([1, 3, 8, 32, 64]), pick.random() < 0.3
        shapes = ((math.prod(size),), (math.prod(block),)) if flat else (size, block)
        blocks, lanes = brute_force(*shapes, warp)
        split = [number for number, inside in enumerate(lanes) if any(inside) and not all(inside)]
        idle = sum(not any(inside) for inside in lanes)
        assert astuple(count_warps(size, block, warp, flat)) == (blocks, len(lanes), len(split), idle)
        launch = plan(size, block, warp, flat)
        assert [launch.number(found) for found in launch.divergent(5)] == split[:5]
        threads = list(threads_of(launch, size))
        assert [t.inside for t in threads] == list(itertools.chain(*lanes))
        assert len({t.place for t in threads}) == len(threads)


@pytest.mark.parametrize(
    ("line", "counts"),
    [
        *((f"--size {size} --block 4x4 --warp 8", (6, 12, 6, 2)) for size in ("7x9", "7X9", "7,9", "7*9")),
        ("--size 7x9 --block 4x4 --warp 8 --flat", (4, 8, 1, 0)),
        ("--size 100001x100000 --block 16x16", (6251 * 6250, 6251 * 50000, 50000, 0)),
    ],
)
def test_json(line, counts):
    assert json.loads(say(line, "--json")) == dict(
        zip(("blocks", "warps", "divergent", "idle"), counts, strict=True)
    )


def test_the_text_echoes_maps_lists_and_explains():
    text = say("--size 7x9 --block 4x4 --warp 8")
    for phrase in ("7 wide, 9 high", "6 divergent, 2 idle", "bounds check", "thread ids", " 10  10  10  10."):
        assert phrase in text
    assert "warp 10: in block 5 at (1, 2), 3 of 8 threads inside" in text
    assert max(map(len, text.splitlines())) <= 80


def test_maps_that_do_not_fit_are_left_out():
    assert "do not fit" in say("--size 30x4 --block 8x4")
    assert "do not fit" not in say("--size 30x4 --block 8x4", columns=200)
    assert "and 49,976 more" in say("--size 100001x100000 --block 16x16")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--size 0x9 --block 4", "a length of 0"),
        ("--size -7 --block 4", "a length of -7"),
        ("--size 7x --block 4", "is no shape"),
        ("--size 7.5 --block 4", "is no shape"),
        ("--size 1,024 --block 4", "thousands"),
        ("--size 2x2x2x2 --block 4", "4 dimensions"),
        ("--size 9999999x9999999x9999999 --block 4", "absurdly large"),
        pytest.param(f"--size {'9' * 5000} --block 4", "absurdly large", id="5000 digits"),
        ("--size 7 --block 64x64", "at most 1,024"),
        ("--size 7 --block 4 --warp 0", "--warp 0"),
        ("--size 7 --block 4 --draw picture.txt", "ends in .png"),
        ("--size 7000x7000 --block 4 --draw picture.png", "too many to draw"),
    ],
)
def test_refusals(line, message):
    with pytest.raises(InputError, match=message):
        say(line)


def test_the_picture(tmp_path):
    say("--size 7x9 --block 4x4 --warp 8 --draw", tmp_path / "warps.svg")
    assert "6 of 12 warps diverge" in (tmp_path / "warps.svg").read_text(encoding="utf-8")
