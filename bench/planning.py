"""Times `sheaf plan` on a large cluster and on large graphs."""

import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

WIDTH, NODES_PER_BLOCK = 4, 5


def write_deep_job(folder: Path, nodes: int) -> Path:
    """A residual network with two parameters in each block."""
    made, weights = [], []
    for i in range(nodes // NODES_PER_BLOCK):
        weights += [
            numpy_helper.from_array(np.eye(WIDTH, dtype="f"), f"w{i}"),
            numpy_helper.from_array(np.zeros(WIDTH, "f"), f"b{i}"),
        ]
        made += [
            helper.make_node("Gemm", [f"x{i}", f"w{i}", f"b{i}"], [f"h{i}"]),
            helper.make_node("Relu", [f"h{i}"], [f"r{i}"]),
            helper.make_node("Sigmoid", [f"x{i}"], [f"s{i}"]),
            helper.make_node("Mul", [f"r{i}", f"s{i}"], [f"m{i}"]),
            helper.make_node("Add", [f"m{i}", f"x{i}"], [f"x{i + 1}"]),
        ]
    made.append(helper.make_node("ReduceMax", made[-1].output, ["y"], axes=[1]))
    x, y = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in ("x0", "y")
    )
    graph = helper.make_graph(made, "deep", [x], [y], weights)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), folder / "deep.onnx"
    )
    model = {"onnx": "deep.onnx", "inputs": {"x0": [f"c{i}" for i in range(WIDTH)]}}
    job = folder / "deep.yaml"
    job.write_text(json.dumps({"data": {"train": "none", "label": "y"}, "model": model}))
    return job


def seconds_to_plan(sheaf: Path, job: Path, workers: int, servers: int, rounds: int) -> float:
    times = []
    for _ in range(rounds):
        started = time.perf_counter()
        command = [str(sheaf), "plan", str(job), f"--workers={workers}", f"--servers={servers}"]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True, timeout=600)
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def measure(sheaf: Path, data: Path, rounds: int) -> None:
    print("\nsheaf plan")
    seconds = seconds_to_plan(sheaf, data / "deepfm.yaml", 1024, 128, rounds)
    print(f"deepfm, 1,024 workers + 128 servers {seconds:>13.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        for nodes in (12_500, 25_000, 50_000):
            seconds = seconds_to_plan(sheaf, write_deep_job(Path(folder), nodes), 2, 2, rounds)
            print(f"{nodes:,} ONNX nodes, 2 + 2 {seconds:>24.2f} s", flush=True)
