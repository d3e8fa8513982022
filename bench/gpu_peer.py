"""PyTorch on one GPU, for one workload; prints steady-state examples per second.

    python gpu_peer.py DIR WORKLOAD eager|graph|gemm [float32|tf32|bf16]

eager  the model as users write it: sparse embeddings and torch.optim.Adagrad
graph  the same step compiled, with a static-shape sparse Adagrad, replayed as one CUDA graph
gemm   only the step's matrix products, as one CUDA graph: the floor under any trainer

All data and the whole table are on the card before the clock starts, so the peer pays for no input.
"""

import sys
import time
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch_peer import DLRM, DeepFM
from workloads import GPU_WORKLOADS, INITIAL_ACCUMULATOR, LEARNING_RATE, ROWS, Workload

SECONDS = 1.5
Step = Callable[[int], None]


class Given(nn.Module):
    """Stands in for the table when its rows were gathered outside the model."""

    def forward(self, rows: Tensor) -> Tensor:
        return rows


def load(folder: str, workload: Workload) -> tuple[nn.Module, list[Tensor]]:
    data = np.load(f"{folder}/clicks.npz")
    columns = [torch.from_numpy(data[name]).cuda() for name in ("ids", "dense", "label")]
    kind = DLRM if workload.model == "dlrm" else DeepFM
    model = kind(workload, int(columns[0].max()) + 1).cuda()
    if isinstance(model, DLRM):
        model.pairs = model.pairs.cuda()
    return model, columns


def batch_of(columns: list[Tensor], workload: Workload, number: int) -> list[Tensor]:
    start = number * workload.batch % ROWS
    return [column[start : start + workload.batch] for column in columns]


def loss_of(model: nn.Module, half: bool, ids: Tensor, dense: Tensor, label: Tensor) -> Tensor:
    with torch.autocast("cuda", torch.bfloat16, enabled=half, cache_enabled=False):
        logits = model(ids, dense)
    return nn.functional.binary_cross_entropy_with_logits(logits.float(), label)


def captured(call: Callable[[], object]) -> Callable[[], None]:
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            call()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        call()
    return graph.replay


def eager_step(folder: str, workload: Workload, half: bool) -> Step:
    model, columns = load(folder, workload)
    optimizer = torch.optim.Adagrad(
        model.parameters(), LEARNING_RATE, initial_accumulator_value=INITIAL_ACCUMULATOR
    )

    def step(number: int) -> None:
        optimizer.zero_grad()
        loss_of(model, half, *batch_of(columns, workload, number)).backward()
        optimizer.step()

    return step


@torch.compile
def update_dense(weights: list[Tensor], sums: list[Tensor], gradients: list[Tensor]) -> None:
    for weight, total, gradient in zip(weights, sums, gradients, strict=True):
        total += gradient * gradient
        weight -= LEARNING_RATE * gradient / (total.sqrt() + 1e-10)


@torch.compile
def new_rows(table: Tensor, sums: Tensor, merged: Tensor, ids: Tensor) -> tuple[Tensor, Tensor]:
    gradient = merged[ids]
    total = sums[ids] + gradient * gradient
    return table[ids] - LEARNING_RATE * gradient / (total.sqrt() + 1e-10), total


def graph_step(folder: str, workload: Workload, half: bool) -> Step:
    model, columns = load(folder, workload)
    table = model.table.weight.detach()
    model.table = Given()
    table_sums, merged = torch.full_like(table, INITIAL_ACCUMULATOR), torch.zeros_like(table)
    weights = list(model.parameters())
    sums = [torch.full_like(weight, INITIAL_ACCUMULATOR) for weight in weights]
    batch = [column.clone() for column in batch_of(columns, workload, 0)]
    forward = torch.compile(loss_of)

    def whole_step() -> None:
        ids, dense, label = batch
        rows = table[ids].requires_grad_()
        loss = forward(model, half, rows, dense, label)
        of_rows, *of_weights = torch.autograd.grad(loss, [rows, *weights])
        with torch.no_grad():
            update_dense([weight.detach() for weight in weights], sums, of_weights)
            flat = ids.flatten()
            merged.index_add_(0, flat, of_rows.flatten(0, 1))
            # Repeats of an id all write the same row.
            table[flat], table_sums[flat] = new_rows(table, table_sums, merged, flat)
            merged.index_fill_(0, flat, 0)

    replay = captured(whole_step)

    def step(number: int) -> None:
        for fixed, column in zip(batch, batch_of(columns, workload, number), strict=True):
            fixed.copy_(column)
        replay()

    return step


def gemm_step(_: str, workload: Workload, half: bool) -> Step:
    kind = torch.bfloat16 if half else torch.float32
    products = []
    for name, widths in workload.layers().items():
        padded = [width if width == 1 else -(-width // 8) * 8 for width in widths]
        for index, (fan_in, fan_out) in enumerate(pairwise(padded)):
            shapes = (workload.batch, fan_in), (fan_in, fan_out), (workload.batch, fan_out)
            x, w, dy = (torch.rand(shape, dtype=kind, device="cuda") for shape in shapes)
            products += [(x, w, torch.empty_like(dy)), (x.T, dy, torch.empty_like(w))]
            if (name, index) != ("bottom", 0):  # raw numeric input needs no gradient
                products.append((dy, w.T, torch.empty_like(x)))
    replay = captured(lambda: [torch.mm(left, right, out=out) for left, right, out in products])
    return lambda _: replay()


def main(folder: str, name: str, mode: str, precision: str = "float32") -> None:
    torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    workload = GPU_WORKLOADS[name]
    make = {"eager": eager_step, "graph": graph_step, "gemm": gemm_step}[mode]
    step = make(folder, workload, precision == "bf16")
    for number in range(10):
        step(number)
    torch.cuda.synchronize()
    start, steps = time.perf_counter(), 0
    while time.perf_counter() - start < SECONDS:
        for number in range(steps, steps + 50):
            step(number)
        steps += 50
        torch.cuda.synchronize()
    print(round(steps * workload.batch / (time.perf_counter() - start)))


if __name__ == "__main__":
    main(*sys.argv[1:])
