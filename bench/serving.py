"""Measures `sheaf serve` against onnxruntime on the same run's export, and `predict`'s threads.

    python serving.py SHEAF JOB DATA    does so for any job of numbers and categories

Each server gets half of the cores, and the client one of the others. The client keeps two requests
under way for each of the server's cores, which is enough to keep that busy.
"""

import contextlib
import csv
import io
import json
import os
import selectors
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from onnxruntime_server import feeds_of, open_session, split_message
from program import output_of
from reading import children_cpu_seconds

SECONDS = 2
CANDIDATES = 500
DISTINCT_REQUESTS = 16
SHEAF, PEER = "sheaf serve", "onnxruntime behind Python"
CORES = sorted(os.sched_getaffinity(0))
SERVER_CORES = set(CORES[len(CORES) // 2 :])

type Columns = dict[str, tuple[str, list[Any]]]


class Figures(NamedTuple):
    rate: float
    p99_ms: float
    cpu_us: float


def read_columns(sheaf: Path, run: Path, data: Path, session: Any) -> Columns:
    """Gives each input's datatype and cells."""
    numeric = {tensor.name: "float" in tensor.type for tensor in session.get_inputs()}
    kept = output_of([sheaf, "predict", run, data, "--keep", ",".join(numeric)])
    rows = list(csv.DictReader(io.StringIO(kept[: 8 << 20])))[:-1]
    return {
        name: ("FP32", [float(row[name]) if row[name] else None for row in rows])
        if is_number
        else ("BYTES", [row[name] for row in rows])
        for name, is_number in numeric.items()
    }


def bodies_of(columns: Columns, rows: int) -> list[bytes]:
    """The user is the numbers and half of the categories, and each candidate has the other half."""
    categories = [name for name, (datatype, _) in columns.items() if datatype == "BYTES"]
    of_item = categories[len(categories) // 2 :]

    def tensor(name: str, first: int) -> dict[str, Any]:
        datatype, cells = columns[name]
        data = cells[first : first + (rows if name in of_item else 1)]
        return {"name": name, "datatype": datatype, "shape": [len(data)], "data": data}

    return [
        json.dumps({"inputs": [tensor(name, i * rows) for name in columns]}).encode()
        for i in range(DISTINCT_REQUESTS)
    ]


@contextlib.contextmanager
def start_server(*command: object) -> Iterator[tuple[int, int]]:
    """Gives its process and its port."""
    os.sched_setaffinity(0, SERVER_CORES)  # which the child inherits
    with subprocess.Popen([*map(str, command)], stdout=subprocess.PIPE, text=True) as process:
        os.sched_setaffinity(0, CORES[:1])
        try:
            assert process.stdout
            yield process.pid, int(process.stdout.readline().rpartition(":")[2])
        finally:
            process.terminate()
            os.sched_setaffinity(0, CORES)


def cpu_seconds(pid: int) -> float:
    """Of a process and its children."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    own = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
    return own + sum(cpu_seconds(int(child)) for child in children)


class Client:
    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=60)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.buffer = bytearray()

    def send(self, body: bytes) -> None:
        self.sent_at = time.perf_counter()
        head = b"POST /v2/models/sheaf/infer HTTP/1.1\r\nHost: bench\r\nContent-Length: %d\r\n\r\n"
        self.socket.sendall(head % len(body) + body)

    def receive(self) -> bytes:
        while not (body := split_message(self.buffer)):
            self.buffer += self.socket.recv(1 << 16) or sys.exit("The server has hung up.")
        return body if b'"outputs"' in body else sys.exit(f"The server says {body!r}")


def load(pid: int, port: int, bodies: list[bytes], expected: Any) -> Figures:
    clients = [Client(port) for _ in range(2 * len(SERVER_CORES))]
    latencies: list[float] = []
    with selectors.DefaultSelector() as selector:
        for client in clients:
            client.send(bodies[0])
            scores = json.loads(client.receive())["outputs"][0]["data"]
            np.testing.assert_allclose(scores, expected, atol=1e-5)
            selector.register(client.socket, selectors.EVENT_READ, client)
        began, cpu_before = time.perf_counter(), cpu_seconds(pid)
        for client in clients:
            client.send(bodies[0])
        while selector.get_map():
            for key, _ in selector.select():
                key.data.receive()
                latencies.append((now := time.perf_counter()) - key.data.sent_at)
                if now - began < SECONDS:
                    key.data.send(bodies[len(latencies) % len(bodies)])
                else:
                    selector.unregister(key.fileobj)
    cpu = cpu_seconds(pid) - cpu_before
    for client in clients:
        client.socket.close()
    count = len(latencies)
    return Figures(count / (now - began), np.percentile(latencies, 99) * 1e3, cpu / count * 1e6)


def microseconds_alone(session: Any, bodies: list[bytes]) -> float:
    feeds = [feeds_of(body) for body in bodies] * 10
    began = time.process_time()
    for feed in feeds:
        session.run(None, feed)
    return (time.process_time() - began) / len(feeds) * 1e6


def compare_servers(sheaf: Path, run: Path, data: Path, rounds: int) -> None:
    model = run / "model.onnx"
    output_of([sheaf, "export", run, "--onnx", model])
    session = open_session(str(model))
    columns = read_columns(sheaf, run, data, session)
    peer = Path(__file__).with_name("onnxruntime_server.py")
    with (
        start_server(sheaf, "serve", run, "--port=0") as ours,
        start_server(sys.executable, peer, model) as theirs,
    ):
        for rows in (1, CANDIDATES):
            bodies = bodies_of(columns, rows)
            (expected,) = session.run(None, feeds_of(bodies[0]))
            runs = [
                {SHEAF: load(*ours, bodies, expected), PEER: load(*theirs, bodies, expected)}
                for _ in range(rounds)
            ]
            medians = {
                who: Figures(*np.median([run[who] for run in runs], axis=0)) for who in runs[0]
            }
            title = f"{rows} row{'s' * (rows > 1)} a request"
            print(f"\n{title:<28} {'requests/s':>10} {'ratio':>7} {'p99 ms':>8} {'CPU us':>8}")
            for who, (rate, p99_ms, cpu_us) in medians.items():
                ratio = rate / medians[PEER].rate
                print(f"{who:<28} {rate:>10.0f} {ratio:>6.1f}x {p99_ms:>8.2f} {cpu_us:>8.0f}")
            alone = statistics.median(microseconds_alone(session, bodies) for _ in range(rounds))
            print(f"{'onnxruntime without a server':<56} {alone:>8.0f}", flush=True)


def compare_threads(sheaf: Path, run: Path, data: Path, rounds: int) -> None:
    def seconds(command: str, cores: int) -> tuple[float, float]:
        os.sched_setaffinity(0, CORES[:cores])
        began, cpu_before = time.perf_counter(), children_cpu_seconds()
        subprocess.run([sheaf, command, run, data], stdout=subprocess.DEVNULL, check=True)
        os.sched_setaffinity(0, CORES)
        return time.perf_counter() - began, children_cpu_seconds() - cpu_before

    print(f"\n{'scoring the whole file':<28} {'seconds':>10} {'CPU seconds':>12}")
    for command in ("predict", "eval"):
        for cores in (1, len(CORES)):
            wall, cpu = np.median([seconds(command, cores) for _ in range(rounds)], axis=0)
            print(f"{f'{command} on {cores} of the cores':<28} {wall:>10.2f} {cpu:>12.2f}")


def measure_job(sheaf: Path, job: Path, data: Path, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "run")
        output_of([sheaf, "train", job, "--out", run])
        compare_servers(sheaf, run, data, rounds)
        compare_threads(sheaf, run, data, rounds)


def measure(sheaf: Path, data: Path, rounds: int) -> None:
    measure_job(sheaf, data / "light.yaml", data / "clicks.tsv", rounds)


if __name__ == "__main__":
    measure_job(Path(sys.argv[1]).resolve(), Path(sys.argv[2]), Path(sys.argv[3]), rounds=3)
