"""The timer with real torch, on the CPU. `nox -s torch` installs it and runs these."""

import subprocess
import sys
import threading
import time

import pytest

import warpmeter
from tests.support.children import ROOT, child_environment

torch = pytest.importorskip("torch")
functional = torch.nn.functional
N = 128


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def bench(function, **options):
    return warpmeter.bench(function, budget_s=0.05, **options)


def matrices():
    return torch.randn(N, N), torch.randn(N, N)


class Deferred(torch.Tensor):
    """A tensor whose product is only computed when something reads it."""

    @staticmethod
    def __new__(cls, a, b):
        made = torch.Tensor._make_wrapper_subclass(cls, (N, N), dtype=a.dtype)
        made.operands = a, b
        return made

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return operation(torch.mm(*args[0].operands), *args[1:], **kwargs or {})


def caching(key_of):
    seen = {}
    return lambda a, b: seen[key] if (key := key_of(a)) in seen else seen.setdefault(key, a @ b)


def in_another_thread(a, b):
    out = torch.empty(N, N)
    threading.Timer(2e-3, torch.mm, (a, b), {"out": out}).start()
    return out


WRONG = {
    "by address": caching(torch.Tensor.data_ptr),
    "by identity and version": caching(lambda a: (id(a), a._version)),
    "subclass": Deferred,
    "meta": lambda a, b: torch.empty(N, N, device="meta"),
    "bf16": lambda a, b: (a.bfloat16() @ b.bfloat16()).float(),
    "fp16 operands": lambda a, b: a.half().float() @ b.half().float(),
    "another type": lambda a, b: (a @ b).bfloat16(),
    "unwritten": lambda a, b: torch.empty(N, N),
    "spoils its input": lambda a, b: (a @ b, b.zero_())[0],
    "reshapes its input": lambda a, b: (a @ b, b.unsqueeze_(0))[0],
    "another thread": in_another_thread,
}


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_kernel_is_refused(name):
    with pytest.raises(RuntimeError):
        bench(WRONG[name], inputs=matrices, reference=torch.mm)


def eager_attention(q, k, v):
    return torch.softmax(q @ k.mT / q.shape[-1] ** 0.5, -1) @ v


def eager_layer_norm(x):
    return (x - x.mean(-1, keepdim=True)) * torch.rsqrt(x.var(-1, keepdim=True, correction=0) + 1e-5)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize(
    ("function", "reference", "shapes"),
    [
        (eager_attention, functional.scaled_dot_product_attention, [(2, 4, 128, 64)] * 3),
        (eager_layer_norm, lambda x: functional.layer_norm(x, x.shape[-1:]), [(64, 1024)]),
        (lambda x: x.exp() / x.exp().sum(-1, keepdim=True), lambda x: x.softmax(-1), [(64, 1024)]),
        (lambda a, b: (a @ b) * torch.sigmoid(a @ b), lambda a, b: functional.silu(a @ b), [(64, 64)] * 2),
    ],
    ids=["attention", "layer norm", "softmax", "silu"],
)
def test_an_eager_version_agrees_with_the_fused_one_in_every_type(function, reference, shapes, dtype):
    def inputs():
        return [torch.randn(shape, dtype=dtype) for shape in shapes]

    function(*inputs())  # MKL's first `exp` on several threads is sometimes only half as exact
    assert bench(function, inputs=inputs, reference=reference).max_error > 0


def test_tensors_of_every_kind_can_be_arguments():
    layer = torch.nn.Linear(8, 8)

    def inputs():
        x = torch.randn(8, 8, requires_grad=True)
        unusual = (
            torch.randn(8).expand(8, 8),
            torch.randn(8, 8).to_sparse(),
            torch.randn(8, 8, dtype=torch.cfloat),
        )
        return layer, layer.weight, x, 2 * x, *unusual, torch.randn(8).to(torch.float8_e4m3fn), torch.empty(0)

    def function(layer, weight, x, twice, expanded, sparse, z, fp8, empty):
        return (
            (layer(x) + weight + twice + expanded).sort(),
            sparse @ x,
            z.conj(),
            fp8.clone(),
            x.sum().item(),
        )

    assert bench(function, inputs=inputs, reference=function, device=torch.device("cpu")).max_error == 0


def test_a_future_of_torch_is_waited_for():
    def function(a, b):
        future = torch.futures.Future()
        threading.Thread(target=lambda: (time.sleep(2e-3), future.set_result(a @ b))).start()
        return future

    assert bench(function, inputs=matrices, reference=torch.mm).seconds >= 2e-3


def test_verify_may_give_a_tensor():
    assert bench(list, verify=lambda: torch.tensor(True)).seconds > 0
    with pytest.raises(TypeError, match="one boolean"):
        bench(list, verify=lambda: torch.tensor(0.5))


RANK = """
import sys, time, warnings, torch, torch.distributed as dist, warpmeter
warnings.simplefilter("error")
rank = int(sys.argv[1])
dist.init_process_group("gloo", init_method=f"file://{sys.argv[2]}", rank=rank, world_size=2)
pair = dist.new_group([0, 1])
made = []

def reduce(x, group=None):
    made.append(time.sleep(1e-3 * rank))
    return dist.all_reduce(x, group=group, async_op=True)

for group in (None, pair):
    try:
        warpmeter.bench(lambda: reduce(torch.ones(4), group))
    except RuntimeError as error:
        print("calls=" in str(error))
print(warpmeter.bench(torch.ones(4).sum).device)

def reference(x):
    dist.all_reduce(x)

made.clear()
functions = {"world": reduce, "pair": lambda x: reduce(x, pair)}
table = warpmeter.compare(functions, inputs=lambda: torch.randn(64), reference=reference, calls=40)
print(len(made), table.max_error.max())
dist.ProcessGroup._get_sequence_number_for_group = property()
try:
    warpmeter.bench(list)
except UserWarning as warning:
    print("calls=" in str(warning))
dist.destroy_process_group()
"""


@pytest.mark.slow
def test_a_collective_is_refused_without_calls_and_timed_with_it(tmp_path):
    environment = child_environment() | {"PYTHONPATH": str(ROOT), "GLOO_SOCKET_IFNAME": "lo"}
    command = [sys.executable, "-c", RANK]
    ranks = [
        subprocess.Popen(
            [*command, rank, tmp_path / "store"], env=environment, stdout=subprocess.PIPE, text=True
        )
        for rank in "01"
    ]
    try:
        printed = [rank.communicate(timeout=120)[0].split() for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    assert printed == [["True", "True", "cpu", "90", "0.0", "True"]] * 2


def sine_into(x, out):
    return torch.sin(x, out=out)


def sine_of_a_few(x, out):
    torch.sin(x[:100], out=out[:100])
    return out


@pytest.mark.parametrize("reference", [sine_into, lambda x, out: [sine_into(x, out)].clear()])
def test_a_buffer_that_inputs_gives_again_is_not_checked_on_an_earlier_answer(reference):
    x = torch.randn(1000)
    out = torch.zeros(1000)
    options = {"inputs": lambda: (x, out), "reference": reference, "budget_s": 0.05}
    assert len(warpmeter.compare({"one": sine_into, "two": sine_into}, **options)) == 2
    with pytest.raises(RuntimeError, match="900 of its 1,000 values are wrong"):
        warpmeter.compare({"right": sine_into, "too small a grid": sine_of_a_few}, **options)


def test_gradients_are_compared():
    def backward(x):
        loss = (x * x).sum()
        loss.backward()
        return loss.detach()

    def gradient(x):
        backward(x)
        return x.grad

    def inputs():
        return torch.randn(100, requires_grad=True)

    assert bench(gradient, inputs=inputs, reference=gradient).max_error == 0
    with pytest.raises(RuntimeError, match="the gradient of argument 0 after the call is missing"):
        bench(lambda x: (x * x).sum().detach(), inputs=inputs, reference=backward)


@pytest.mark.parametrize("function", [lambda x: x.sum().half().float(), lambda x: x.sum().bfloat16().float()])
def test_a_long_sum_that_is_rounded_to_16_bits_is_refused(function):
    with pytest.raises(RuntimeError, match=r"narrower type|tolerance="):
        warpmeter.bench(function, inputs=lambda: torch.randn(1 << 19), reference=torch.sum, calls=6)


def test_an_additive_mask_hides_no_error():
    mask = torch.full((64, 64), -1e4).triu(1)
    with pytest.raises(RuntimeError, match="values are wrong"):
        bench(
            lambda x: x.bfloat16().float() + mask,
            inputs=lambda: torch.randn(64, 64),
            reference=lambda x: x + mask,
        )


def test_torchs_own_attention_in_bf16_passes():
    def inputs():
        return [torch.randn(1, 8, 256, 64).bfloat16() for _ in "qkv"]

    def plain(q, k, v):
        return (q @ k.mT / 8).softmax(-1) @ v

    assert bench(functional.scaled_dot_product_attention, inputs=inputs, reference=plain).max_error > 0


def test_a_kernel_in_place_that_seldom_changes_anything_passes():
    def clamp(x):
        x.clamp_(max=3)

    assert bench(clamp, inputs=lambda: torch.randn(300), reference=clamp).max_error == 0
