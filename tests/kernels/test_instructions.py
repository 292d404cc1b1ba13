"""What the instruction table claims of the machine code, and that a wrong row cannot pass."""

from dataclasses import replace

import pytest

from tests.kernels.gpu_builds import build_of, needs_audit_tools, proven
from warpmeter.kernels.instructions.gpu import BY_NAME, kernel_of
from warpmeter.kernels.instructions.table import ROWS
from warpmeter.workload import AuditError

needs_audit_tools()


@pytest.mark.parametrize(
    ("name", "sass", "count", "cycles"),
    [("fma.f32", "FFMA", 1, 4), ("fma.f64", "DFMA", 1, 8), ("sin.f32", "FMUL.RZ + MUFU.SIN", 2, None)],
)
def test_a_row_shows_its_machine_code_and_the_latency_that_its_stalls_fix(name, sass, count, cycles):
    facts = proven(build_of(BY_NAME[name], "cupy", 90))
    assert (facts["sass"], facts["sass_count"], facts.get("scheduled_cycles")) == (sass, count, cycles)


def test_a_row_whose_steps_go_to_two_pipes_says_so_and_has_their_mean_latency():
    facts = proven(build_of(BY_NAME["add.s32"], "cupy", 90))
    assert facts["alternates"] and facts["scheduled_cycles"] == 5.0


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("add.s32", {"leapfrog": False}),  # two steps become one IADD3
        ("brev.b32", {"ptx": "not.b32 %0, %0;", "opcode": "LOP3"}),  # two steps cancel out
        ("fma.f32", {"ptx": "add.rn.f32 %0, %0, %1;"}),
    ],
)
def test_a_row_that_the_compiler_changes_is_rejected(name, change):
    with pytest.raises(AuditError):
        proven(build_of(kernel_of(replace(ROWS[name], **change)), "cupy", 90))
