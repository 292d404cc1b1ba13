"""Symbols as nvcc and numba make them."""

import pytest

from tests.support.needs import needs
from warpmeter.machine_code.names import name_of, template_of
from warpmeter.machine_code.tools import has_tools

needs(has_tools(), "the extra diff is not installed")


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("plain", "plain"),
        ("_Zbroken", "_Zbroken"),
        ("_Z7softmaxILi1024EEvPfi", "softmax<1024>"),
        ("_ZN33_GLOBAL__N__ad63c04f_4_k_cu_table4anonEPf", "anon"),
        ("__nv_static_22__ad63c04f_4_k_cu_table__Z4statPf", "stat"),
        ("_ZN36_INTERNAL_ad63c04f_4_k_cu_table_12342fnEPf", "fn"),
        ("_ZN3cub17CUB_200802_SM_90011EmptyKernelIvEEvv", "cub::EmptyKernel<void>"),
        ("_ZN8__main__6kernelB2v1B12cw51cXTLSUwvE5ArrayIfLi1E1C7mutable7alignedE", "__main__::kernel"),
        ("_Z5applyPFffEPf", "apply"),
        ("_Z1kIfENSt9enable_ifIXsr3std17is_floating_pointIT_EE5valueEvE4typeEPS1_", "k<float>"),
    ],
)
def test_a_name_has_nothing_of_the_build_in_it(symbol, name):
    assert name_of(symbol) == name


def test_a_template_is_named_without_its_arguments():
    assert template_of("a::b<c<1>, d::e>") == "a::b"
