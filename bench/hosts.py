"""Two hosts made of network namespaces, with a slow link between them. It needs root."""

import contextlib
import fcntl
import multiprocessing
import os
import select
import struct
import subprocess
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from program import Summary, finish, start

ADDRESSES = ("10.77.0.1", "10.77.0.2")
TUNSETIFF, IFF_TUN, IFF_NO_PI = 0x400454CA, 0x0001, 0x1000
LARGEST_PACKET = 65535

type Hosts = tuple[int, int]  # each namespace's file descriptor


@contextlib.contextmanager
def inside(namespace: int | None) -> Iterator[None]:
    """What starts meanwhile is in that namespace, or in a new one."""
    with open("/proc/thread-self/ns/net") as home:
        if namespace is None:
            os.unshare(os.CLONE_NEWNET)
        else:
            os.setns(namespace)
        try:
            yield
        finally:
            os.setns(home.fileno())


def run_on(host: int, *lines: str) -> None:
    with inside(host):
        for line in lines:
            subprocess.run(line.split(), check=True)


@contextlib.contextmanager
def unlinked() -> Iterator[Hosts]:
    with inside(None), open("/proc/thread-self/ns/net") as first:  # noqa: SIM117
        with inside(None), open("/proc/thread-self/ns/net") as second:
            yield first.fileno(), second.fileno()


def bring_up(hosts: Hosts, *more: str) -> None:
    for host, address in zip(hosts, ADDRESSES, strict=True):
        run_on(host, "ip link set lo up", f"ip addr add {address}/24 dev wire", *more)
        run_on(host, "ip link set wire up")


@contextlib.contextmanager
def throttled(gigabits: float) -> Iterator[Hosts]:
    with unlinked() as hosts:
        other = f"/proc/{os.getpid()}/fd/{hosts[1]}"
        run_on(hosts[0], f"ip link add wire type veth peer name wire netns {other}")
        bring_up(hosts, f"tc qdisc add dev wire root tbf rate {gigabits}gbit burst 16k limit 8m")
        yield hosts


def relay(ends: list[int], seconds: float) -> None:
    """Passes each packet to the other end, that much later."""
    under_way: deque[tuple[float, int, bytes]] = deque()
    while True:
        pause = max(under_way[0][0] - time.monotonic(), 0) if under_way else None
        for end in select.select(ends, [], [], pause)[0]:
            packet = os.read(end, LARGEST_PACKET)
            under_way.append((time.monotonic() + seconds, ends[end == ends[0]], packet))
        while under_way and under_way[0][0] <= time.monotonic():
            os.write(*under_way.popleft()[1:])


@contextlib.contextmanager
def delayed(seconds: float) -> Iterator[Hosts]:
    """Packets take that long each way. Not every kernel has netem, so a process holds them."""
    with unlinked() as hosts, contextlib.ExitStack() as stack:
        ends = []
        for host in hosts:
            with inside(host):
                ends.append(os.open("/dev/net/tun", os.O_RDWR))
            stack.callback(os.close, ends[-1])
            fcntl.ioctl(ends[-1], TUNSETIFF, struct.pack("16sH22x", b"wire", IFF_TUN | IFF_NO_PI))
        bring_up(hosts, f"ip link set wire mtu {LARGEST_PACKET}")
        carrier = multiprocessing.Process(target=relay, args=(ends, seconds), daemon=True)
        carrier.start()
        stack.callback(carrier.kill)
        yield hosts


def train_across(
    hosts: Hosts, sheaf: Path, job: Path, workers: int, servers: int, *settings: str
) -> Summary:
    """The coordinator and the workers are on one host, and the servers on the other."""
    settings += (f"cluster.workers={workers}", f"cluster.servers={servers}", "runtime.threads=1")
    roles = ["coordinator", *["worker"] * workers, *["server"] * servers]
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        run = Path(folder, "run")
        nodes = []
        for role in roles:
            command = ("node", f"--role={role}", f"--coordinator={ADDRESSES[0]}:7700")
            with inside(hosts[role == "server"]):
                nodes.append(stack.enter_context(start(sheaf, job, run, *settings, how=command)))
        return finish(nodes[0], run)
