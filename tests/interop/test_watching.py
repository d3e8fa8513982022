"""What a run shows of itself: TensorBoard's events, the trace, and where the time went."""

import json
import shutil

import numpy as np
from support import SheafCase, click_job, losses
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


class Watching(SheafCase):
    def setUp(self):
        super().setUp()
        self.write_clicks(2000)
        job = click_job(train={"batch": 100, "epochs": 2, "log_every": 3, "checkpoint_every": 18})
        job["data"]["valid_fraction"] = 0.1
        self.write_job(job)

    def test_tensorboard_has_the_metrics_also_after_a_resume(self):
        for layout in ([], ["--workers=2", "--servers=2"]):
            run = self.train(*layout)
            shutil.rmtree(max((run / "checkpoints").iterdir()))
            self.sheaf("train", "job.yaml", "--out", run, "--resume", *layout)
            events = EventAccumulator(str(run / "tensorboard")).Reload()
            summary = json.loads((run / "summary.json").read_text())
            chart = {tag: events.Scalars(tag) for tag in events.Tags()["scalars"]}

            self.assertEqual([e.step for e in chart["train/loss"]], list(range(3, 37, 3)))
            np.testing.assert_allclose([e.value for e in chart["train/loss"]], losses(run), 1e-6)
            self.assertEqual([e.step for e in chart["valid/auc"]], [18, 36])
            self.assertAlmostEqual(chart["valid/auc"][-1].value, summary["valid"]["auc"], 6)
            self.assertGreater(chart["train/examples_per_second"][0].value, 0)
            self.sheaf("export", run, "--embeddings", "vectors")
            tags = (self.folder / "vectors/tags.jsonl").read_text().count("\n")
            self.assertEqual(chart["rows/bags/table"][-1].value, tags)

    def test_the_trace_has_every_process_and_its_spans_nest(self):
        run = self.train("--workers=2", "--servers=2", "--trace", "--set=runtime.threads=2")
        self.assertEqual(len(list(run.glob("trace*"))), 1)
        events = json.loads((run / "trace.json").read_text())["traceEvents"]
        names = {e["args"]["name"]: e["pid"] for e in events if e["ph"] == "M"}
        self.assertEqual([*names], ["worker:0", "worker:1", "server:0", "server:1"])
        for name, pid in names.items():
            spans = [e for e in events if e["ph"] == "X" and e["pid"] == pid]
            own = {"input", "evaluate"} if "worker" in name else {"checkpoint"}
            kinds = {e["cat"] for e in spans} | {"wait", "help", "idle"}
            self.assertEqual(kinds, {"step", "wait", "compute", "help", "idle"} | own)
            for thread in {e["tid"] for e in spans}:
                ends = []
                for span in sorted(spans, key=lambda e: (e["ts"], -e["dur"])):
                    if span["tid"] == thread:
                        ends = [e for e in ends if e > span["ts"]] + [span["ts"] + span["dur"]]
                        self.assertEqual(min(ends), ends[-1])

        time = json.loads((run / "summary.json").read_text())["time"]
        stepping = sum(e["dur"] for e in events if e["name"] == "step" and e["pid"] <= 2) / 2e6
        waiting = sum(e["dur"] for e in events if e["name"] == "wait" and e["pid"] <= 2) / 2e6
        self.assertAlmostEqual(time["compute"], stepping - waiting, 4)
        self.assertTrue(time["hint"])
