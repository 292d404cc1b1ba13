import torch

N = 4096


def matrices():
    return [torch.randn(N, N, device="cuda", dtype=torch.bfloat16) for _ in range(2)]


def transposed_twice(a, b):
    return (b.T @ a.T).T


def bench_matmul(measure):
    measure(transposed_twice, inputs=matrices, reference=torch.mm, flop=2 * N**3, dtype=torch.bfloat16)


def bench_sort_on_a_side_stream(measure):
    values, stream = torch.rand(1 << 24, device="cuda"), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())

    def sort():
        with torch.cuda.stream(stream):
            return values.sort()

    measure(sort)
