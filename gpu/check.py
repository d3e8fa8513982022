"""Checks Sheaf on this host's card against Sheaf on its CPU, and against PyTorch's results.

    python3 check.py SHEAF [--data DIR] [--seeds N] [CHECK ...]

DIR has onnx-cases/ and data/criteo/, without which two checks are skipped. It needs nothing but
Python, prints one line for each thing that it checks, and exits with 1 if any has failed.
"""

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

Job = dict[str, Any]
ON_CARD = "--set=runtime.device=cuda"
LAYOUTS: tuple[list[str], ...] = ([], ["--workers=2", "--servers=2"])
STEPS, BATCH = 50, 40
LOSS_GAP, AUC_GAP = 1e-4, 1e-3

OPTIMIZERS: list[Job] = [
    {"type": "sgd", "lr": 0.1, "momentum": 0.9},
    {"type": "adagrad", "lr": 0.05, "initial_accumulator": 0.01},
    {"type": "adam"},
    {"type": "adamw", "clip_value": 0.01},
    {"type": "ftrl", "l1": 0.0001},
    {"type": "rowwise_adagrad", "weight_decay": 0.01, "initial_accumulator": 0.01},
]


class Failure(Exception):
    pass


class Skipped(Exception):
    pass


def write_clicks(path: Path) -> None:
    draw = random.Random(1)
    lines = ["clicked,stars,genre,user,item,history,price"]
    for _ in range(STEPS * BATCH - BATCH + 1):  # the last step has one row
        user, item = int(300 ** draw.random()), int(900 ** draw.random())
        history = "|".join(f"i{int(900 ** draw.random())}" for _ in range(draw.randrange(5)))
        clicked = int(draw.random() < 0.2 + 0.5 * (user % 2 == item % 2))
        lines.append(
            f"{clicked},{draw.randrange(5) / 4},{'abc'[item % 3]},u{user},i{item},{history},"
            f"{draw.random():.3f}"
        )
    path.write_text("\n".join(lines) + "\n")


def click_job(model: str, optimizer: Job) -> Job:
    history = {"type": "list", "separator": "|", "table": "items"}
    job: Job = {
        "data": {"train": "../clicks.csv", "label": "clicked"},
        "features": {
            "user": "category",
            "item": {"type": "category", "table": "items"},
            "history": history,
            "price": "number",
        },
        "model": {"type": model, "embedding_dim": 6, "hidden": [19, 8], "bottom": [9]},
        "optimizer": optimizer,
        "train": {"batch": BATCH, "log_every": 1},
    }
    if model == "wide_deep":
        history |= {"pooling": "attention", "query": "item"}
    if model == "dcn_v2":
        job["model"] |= {"dropout": 0.2, "batch_norm": True}
        job["train"] |= {"batch": BATCH - 1, "steps": STEPS}
    if model == "mmoe":
        del job["data"]["label"]
        job["tasks"] = {
            "click": {"label": "clicked"},
            "stars": {"label": "stars", "loss": "mse"},
            "genre": {"label": "genre", "loss": "softmax", "classes": list("abc")},
        }
    if model == "two_tower":
        del job["data"]["label"]
        job["model"] |= {"query": ["user", "history"], "item": ["item", "price"]}
    return job


def largest_gap(ours: list[float], theirs: list[float]) -> float:
    return max(abs(a - b) for a, b in zip(ours, theirs, strict=True))


def within(limit: float, gaps: list[float]) -> str:
    said = ", ".join(f"{gap:.1e}" for gap in gaps)
    if not all(gap < limit for gap in gaps):
        raise Failure(f"{said}, but the limit is {limit}")
    return said


@dataclass
class Checker:
    sheaf: Path
    folder: Path
    data: Path | None
    seeds: int

    def call(self, *words: object, under: tuple[str, ...] = ()) -> str:
        command = [*under, *map(str, (self.sheaf, *words))]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
        if done.returncode:
            raise Failure(f"{' '.join(command)}\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
        return done.stdout

    def write(self, job: Job) -> Path:
        path = Path(tempfile.mkdtemp(dir=self.folder), "job.yaml")
        path.write_text(json.dumps(job))
        return path

    def train(self, job: Path, *flags: str, under: tuple[str, ...] = ()) -> Path:
        run = Path(tempfile.mkdtemp(dir=self.folder), "run")
        self.call("train", job, "--out", run, "--set=runtime.threads=2", *flags, under=under)
        return run

    def losses(self, run: Path) -> list[float]:
        lines = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
        return [line["loss"] for line in lines if "loss" in line]

    def predictions(self, run: Path, rows: Path) -> list[float]:
        return [float(line) for line in self.call("predict", run, rows, "--raw").split()[1:]]

    def require_whole_step_on_card(self, job: Path) -> None:
        for line in self.call("plan", job, ON_CARD).splitlines():
            if "in mid-step" in line:
                raise Failure(line)

    def against_cpu(self, model: str, optimizer: Job) -> str:
        """The median over seeds, since rounding can flip a ReLU; alone and then on 2 + 2."""
        job = self.write(click_job(model, optimizer))
        self.require_whole_step_on_card(job)
        gaps = []
        for seed in (f"--set=train.seed={n + 1}" for n in range(self.seeds)):
            on_cpu = self.losses(self.train(job, seed))
            runs = (self.train(job, seed, ON_CARD, *layout) for layout in LAYOUTS)
            gaps.append([largest_gap(self.losses(run), on_cpu) for run in runs])
        return within(LOSS_GAP, [statistics.median(each) for each in zip(*gaps, strict=True)])

    def against_pytorch(self, folder: Path, export: str) -> str:
        case = json.loads((folder / "case.json").read_text())
        rows, gaps = folder / "train.csv", []
        for expected, layout in zip(case["runs"].values(), LAYOUTS[::-1], strict=True):
            schedule = {"batch": case["batch"], "epochs": case["epochs"], "shuffle": False}
            optimizer = {key.removesuffix("_value"): x for key, x in expected["optimizer"].items()}
            job = self.write(
                {
                    "data": {"train": str(rows), "label": "label"},
                    "model": {"onnx": str(folder / export), "inputs": case["inputs"]},
                    "loss": case["loss"],
                    "optimizer": optimizer,
                    "train": schedule | {"log_every": 1},
                }
            )
            self.require_whole_step_on_card(job)
            run = self.train(job, ON_CARD, *layout)
            gaps.append(largest_gap(self.losses(run), expected["losses"]))
            gaps.append(largest_gap(self.predictions(run, rows), expected["predictions"]))
        return within(LOSS_GAP, [max(gaps)])

    def same_bits(self, *flags: str) -> str:
        job = self.write(click_job("deepfm", OPTIMIZERS[2]))
        runs = [self.train(job, ON_CARD, *flags) for _ in range(2)]
        first, second = (self.predictions(run, self.folder / "clicks.csv") for run in runs)
        if first != second:
            raise Failure(f"predictions differ by {largest_gap(first, second):.1e}")
        return "equal"

    def sanitized(self, tool: str) -> str:
        if not shutil.which("compute-sanitizer"):
            raise Skipped("compute-sanitizer is not on the PATH")
        under = ("compute-sanitizer", f"--tool={tool}", "--error-exitcode=9")
        for model in ("deepfm", "dcn_v2", "dlrm", "two_tower"):
            job = self.write(click_job(model, OPTIMIZERS[2]))
            self.train(job, ON_CARD, "--set=train.steps=6", under=under)
        return "clean"

    def shared(self, name: str) -> Path:
        if not self.data:
            raise Skipped("it needs --data")
        return self.data / name

    def criteo_auc(self, *flags: str) -> str:
        job = self.shared("data/criteo/job.yaml")
        runs = self.train(job), self.train(job, ON_CARD, *flags)
        cpu, card = (json.loads((r / "summary.json").read_text())["valid"]["auc"] for r in runs)
        return f"{card:.4f}, a gap of {within(AUC_GAP, [abs(card - cpu)])}"

    def checks(self) -> Iterator[tuple[str, Callable[[], str]]]:
        for model in ("lr", "fm", "wide_deep", "deepfm", "dcn_v2", "dlrm", "mmoe", "two_tower"):
            yield f"model {model}", partial(self.against_cpu, model, OPTIMIZERS[1])
        for optimizer in OPTIMIZERS:
            yield f"optimizer {optimizer['type']}", partial(self.against_cpu, "deepfm", optimizer)
        if not self.data:
            yield "onnx", lambda: str(self.shared("onnx-cases"))
        for file in sorted(self.data.glob("onnx-cases/*/model*.onnx") if self.data else []):
            name = f"onnx {file.parent.name}/{file.name}"
            yield name, partial(self.against_pytorch, file.parent, file.name)
        yield "bits alone", self.same_bits
        yield "bits on 2 + 2", partial(self.same_bits, *LAYOUTS[1])
        yield (
            "bits with a cache",
            partial(self.same_bits, "--servers=2", "--set=cluster.cache_rows=200"),
        )
        for tool in ("memcheck", "initcheck"):
            yield f"sanitizer {tool}", partial(self.sanitized, tool)
        yield "criteo on 2 + 2", partial(self.criteo_auc, *LAYOUTS[1])
        for precision in ("float32", "tf32", "bf16"):
            yield (
                f"criteo {precision}",
                partial(self.criteo_auc, f"--set=runtime.precision={precision}"),
            )


def outcome_of(check: Callable[[], str]) -> tuple[str, str]:
    try:
        return "ok", check()
    except Skipped as reason:
        return "skipped", str(reason)
    except (Failure, subprocess.TimeoutExpired) as cause:
        return "FAILED", str(cause)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sheaf", type=Path, help="the program")
    parser.add_argument("only", nargs="*", metavar="CHECK", help="how a line starts (all)")
    parser.add_argument("--data", type=lambda text: Path(text).resolve())
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_intermixed_args()
    at_once = max(len(os.sched_getaffinity(0)) // 4, 2)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(at_once) as pool:
        write_clicks(Path(folder, "clicks.csv"))
        checker = Checker(options.sheaf.resolve(), Path(folder), options.data, options.seeds)
        checks = {n: c for n, c in checker.checks() if n.startswith(tuple(options.only or [""]))}
        if not checks:
            parser.error("no check has such a name")
        failed = False
        for name, (verdict, said) in zip(
            checks, pool.map(outcome_of, checks.values()), strict=True
        ):
            print(f"{verdict:<8}{name:<36}{said}", flush=True)
            failed |= verdict == "FAILED"
    sys.exit(failed)


if __name__ == "__main__":
    main()
