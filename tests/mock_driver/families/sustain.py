"""The sustained load is another family's kernel."""

from dataclasses import replace

from tests.mock_driver.families import tensor


def load_gflops(case):
    kernel = case.params["kernel"]
    if kernel == "fp32":
        return case.card.gflops("fp32")
    return tensor.VALUES[kernel](replace(case, params={"dtype": "fp16"}))


VALUES = {"load": load_gflops}
