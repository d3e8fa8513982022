"""Three hosts made of namespaces, on a bridge, which share the file system. See run.sh."""

import functools
import json
import os
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = (ROOT / os.environ["SHEAF_BUILD"]).resolve()
SHEAF = BUILD / "sheaf"
HOSTS = {"host1": "10.77.0.11", "host2": "10.77.0.12", "host3": "10.77.0.13"}
SCRATCH = tempfile.TemporaryDirectory()
HOME = Path(SCRATCH.name)


def run(*words, status=0, **options):
    done = subprocess.run(
        list(map(str, words)), capture_output=True, text=True, timeout=120, **options
    )
    assert status in (None, done.returncode), f"{words} gave {done.returncode}: {done.stderr}"
    return done


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


daemons = []


def daemon(*words):
    with (HOME / "daemons.log").open("a") as log:
        daemons.append(subprocess.Popen(list(map(str, words)), stdout=log, stderr=log))
    return daemons[-1]


def ipv6_of(address):
    return f"fd77::{address.split('.')[-1]}"


def add_host(name, address):
    """Its first interface leads nowhere, as a cluster's management network may."""
    holder = daemon("unshare", "--net", "--uts", "sleep", "infinity")
    wait_for(lambda: Path(f"/proc/{holder.pid}/comm").read_text() == "sleep\n")
    enter = ["nsenter", "--target", holder.pid, "--net", "--uts"]
    run(*enter, "hostname", name)
    run(*enter, "ip", "link", "add", "dead", "type", "veth", "peer", "name", "end")
    run(*f"ip link add {name} master lab up type veth peer name eth0 netns {holder.pid}".split())
    for line in [
        "addr add 10.66.0.1/24 dev dead",
        f"addr add {address}/24 dev eth0",
        f"addr add {ipv6_of(address)}/64 dev eth0 nodad",
    ]:
        run(*enter, "ip", *line.split())
    for interface in ["lo", "dead", "end", "eth0"]:
        run(*enter, "ip", "link", "set", interface, "up")
    return enter


@functools.cache
def hosts():
    """Gives the words that run a command on each host. The tests themselves are on `login`."""
    assert os.getpid() == 1, "run these with `make clusters`"
    names = {"localhost": "127.0.0.1", "login": "10.77.0.1", **HOSTS}
    (HOME / "hosts").write_text("".join(f"{ip} {name}\n" for name, ip in names.items()))
    run("mount", "--bind", HOME / "hosts", "/etc/hosts")
    run("mount", "-t", "tmpfs", "none", "/run")
    run("hostname", "login")
    for line in ["link set lo up", "link add lab up type bridge", "addr add 10.77.0.1/24 dev lab"]:
        run("ip", *line.split())
    run(*f"ip addr add {ipv6_of(names['login'])}/64 dev lab nodad".split())
    return {name: add_host(name, address) for name, address in HOSTS.items()}


@functools.cache
def ssh():
    """Starts sshd on each host, and gives the command that logs in."""
    entrances = hosts()
    key = HOME / "key"
    Path("/run/sshd").mkdir()
    run("ssh-keygen", "-t", "ed25519", "-N", "", "-f", key)
    (HOME / "sshd_config").write_text(
        f"HostKey {key}\nAuthorizedKeysFile {key}.pub\nStrictModes no\nPidFile none\nUsePAM yes\n"
    )
    (HOME / "known").write_text("* " + key.with_suffix(".pub").read_text())
    (HOME / "ssh_config").write_text(
        f"IdentityFile {key}\nUserKnownHostsFile {HOME}/known\nHost head\n  HostName host1\n"
    )
    command = ["ssh", "-F", str(HOME / "ssh_config")]
    for name, enter in entrances.items():
        daemon(*enter, "/usr/sbin/sshd", "-D", "-e", "-f", HOME / "sshd_config")
        wait_for(lambda name=name: not run(*command, name, "true", status=None).returncode)
    return " ".join(command)


@functools.cache
def job():
    """The Criteo job where SHEAF_TEST_DATA has it, and else the demo's. Gives it and some rows."""
    if "SHEAF_TEST_DATA" in os.environ:
        folder = Path(os.environ["SHEAF_TEST_DATA"]).resolve() / "data/criteo"
        return folder / "job.yaml", folder / "valid.tsv"
    (HOME / "generated_clicks.csv").write_text(
        run(BUILD / "examples/generate_clicks", 50000).stdout
    )
    (HOME / "job.yaml").write_text((ROOT / "examples/demo.yaml").read_text())
    return HOME / "job.yaml", HOME / "generated_clicks.csv"


LAYOUT = ("--workers", "2", "--servers", "2", "--set", "runtime.threads=1")
ENDLESS = ("--set", "train.epochs=1000000")


def predictions(folder):
    return run(SHEAF, "predict", folder, job()[1]).stdout


@functools.cache
def local_predictions(*flags):
    hosts()
    folder = tempfile.mkdtemp(dir=HOME)
    run(SHEAF, "train", job()[0], *LAYOUT, *flags, "--out", folder)
    return predictions(folder)


class ClusterCase(unittest.TestCase):
    def setUp(self):
        hosts()
        self.folder = Path(tempfile.mkdtemp(dir=HOME))
        self.out = self.folder / 'it\'s a "$run" 100%j'
        self.arguments = [job()[0], *LAYOUT, "--out", self.out]

    def start(self, *words, **options):
        process = subprocess.Popen(
            list(map(str, words)),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            **options,
        )
        self.addCleanup(process.kill)
        return process

    def finish(self, process, status=0):
        said = process.communicate(timeout=120)[0]
        self.assertEqual(process.returncode, status, said)
        return said

    def wait_for_training(self):
        metrics = self.out / "metrics.jsonl"
        wait_for(lambda: metrics.exists() and metrics.stat().st_size)

    def assert_saved_as_it_stopped(self):
        """The job must not have been told to save on the way."""
        self.assertEqual(len(list(self.out.glob("checkpoints/*/manifest.json"))), 1)
        predictions(self.out)

    def read(self, name):
        return json.loads((self.out / name).read_text())

    def assert_as_locally(self, *flags, on=HOSTS):
        self.assertTrue(predictions(self.out) == local_predictions(*flags))
        self.assertEqual({p["host"] for p in self.read("cluster.json")["processes"]}, set(on))
        wait_for(
            lambda: run("pgrep", "--runstates", "R,S,D,T", "-x", "sheaf", status=None).returncode,
            10,
        )
