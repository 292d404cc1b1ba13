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
from warpmeter.reports.warps.model import plan, threads_of

app = typer.Typer()
app.command()(warps)


def run_warps(line, *more, columns=80):
    """Run the command in a terminal this wide, and give what it prints."""
    arguments = [*line.split(), *map(str, more)]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False, env={"COLUMNS": str(columns)})
    assert result.exit_code == 0, result.output
    return result.output


def in_three_dimensions(shape):
    return (*shape, 1, 1)[:3]


def brute_force(size, block, warp):
    """Count the blocks, and list for each warp whether each of its threads is inside, in CUDA's order."""
    width, height, depth = in_three_dimensions(size)
    block_width, block_height, block_depth = in_three_dimensions(block)
    corners = list(
        itertools.product(
            range(0, depth, block_depth), range(0, height, block_height), range(0, width, block_width)
        )
    )
    warps = defaultdict(list)
    for z0, y0, x0 in corners:
        for z, y, x in itertools.product(range(block_depth), range(block_height), range(block_width)):
            thread = x + block_width * (y + block_height * z)
            inside = x0 + x < width and y0 + y < height and z0 + z < depth
            warps[z0, y0, x0, thread // warp].append(inside)
    return len(corners), list(warps.values())


def test_counts_lists_and_maps_agree_with_brute_force():
    generator = random.Random(4)
    for _ in range(300):
        size = tuple(generator.randint(1, 11) for _ in range(generator.randint(1, 3)))
        block = tuple(generator.randint(1, 6) for _ in range(generator.randint(1, 3)))
        warp = generator.choice([1, 3, 8, 32, 64])
        flat = generator.random() < 0.3
        if flat:
            blocks, lanes = brute_force((math.prod(size),), (math.prod(block),), warp)
        else:
            blocks, lanes = brute_force(size, block, warp)
        divergent = [number for number, inside in enumerate(lanes) if any(inside) and not all(inside)]
        idle = [inside for inside in lanes if not any(inside)]
        assert astuple(plan(size, block, warp, flat).counts()) == (
            blocks,
            len(lanes),
            len(divergent),
            len(idle),
        )
        launch = plan(size, block, warp, flat)
        assert [found.number for found in launch.divergent(5)] == divergent[:5]
        threads = list(threads_of(launch, size))
        assert [thread.inside for thread in threads] == list(itertools.chain(*lanes))
        assert len({thread.place for thread in threads}) == len(threads)


@pytest.mark.parametrize(
    ("line", "counts"),
    [
        *((f"--size {size} --block 4x4 --warp 8", (6, 12, 6, 2)) for size in ("7x9", "7X9", "7,9", "7*9")),
        ("--size 7x9 --block 4x4 --warp 8 --flat", (4, 8, 1, 0)),
        ("--size 100001x100000 --block 16x16", (6251 * 6250, 6251 * 50000, 50000, 0)),
    ],
)
def test_json(line, counts):
    keys = ("blocks", "warps", "divergent", "idle")
    assert json.loads(run_warps(line, "--json")) == dict(zip(keys, counts, strict=True))


def test_the_text_echoes_maps_lists_and_explains():
    text = run_warps("--size 7x9 --block 4x4 --warp 8")
    for phrase in ("7 wide, 9 high", "6 divergent, 2 idle", "bounds check", "thread ids", " 10  10  10  10."):
        assert phrase in text
    assert "warp 10: in block 5 at (1, 2), 3 of 8 threads inside" in text
    assert max(map(len, text.splitlines())) <= 80


def test_maps_that_do_not_fit_are_left_out():
    assert "do not fit" in run_warps("--size 30x4 --block 8x4")
    assert "do not fit" not in run_warps("--size 30x4 --block 8x4", columns=200)
    assert "and 49,976 more" in run_warps("--size 100001x100000 --block 16x16")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--size 0x9 --block 4", "a length of 0"),
        ("--size -7 --block 4", "a length of -7"),
        ("--size 7x --block 4", "is not a shape"),
        ("--size 7.5 --block 4", "is not a shape"),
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
        run_warps(line)


def test_the_picture(tmp_path):
    run_warps("--size 7x9 --block 4x4 --warp 8 --draw", tmp_path / "warps.svg")
    assert "6 of 12 warps diverge" in (tmp_path / "warps.svg").read_text(encoding="utf-8")
