"""Builds and audits of GPU kernels, for the tests that read their machine code."""

from tests.support.needs import needs
from warpmeter.kernels._cuda import compilers
from warpmeter.kernels._cuda.backends import backend
from warpmeter.kernels._cuda.build import Build, audit, image_of
from warpmeter.machine_code.tools import find_tool


def _has_audit_tools():
    try:
        compilers.numba_cuda()
        return bool(find_tool("nvdisasm"))
    except ImportError:
        return False


def needs_audit_tools():
    needs(_has_audit_tools(), "the audit needs the cu13 extra")


def build_of(kernel, frontend, arch):
    return Build(kernel, backend(frontend), kernel.target(arch))


def proven(wanted):
    """Compile and audit a build, and return its evidence."""
    return audit(wanted, image_of(wanted))
