"""Jobs that init drafts for a data frame, saved in each way that pandas offers."""

import json

import numpy as np
import pandas as pd
from support import SheafCase

ROWS = 2000


def clicks():
    draw = np.random.default_rng(1)
    seconds = np.sort(draw.integers(0, 30 * 86400, ROWS))
    seen = pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds, unit="s")
    return pd.DataFrame(
        {
            "item": draw.integers(0, 100, ROWS),
            "history": [draw.integers(0, 100, draw.integers(1, 6)).tolist() for _ in seconds],
            "content": [draw.normal(size=3).astype("float32").tolist() for _ in seconds],
            "seen": seen,
            "side": draw.choice(["left", "right"], ROWS),
            "clicked": draw.random(ROWS) < np.where(seen.hour < 12, 0.1, 0.8),
        }
    )


class Init(SheafCase):
    def draft_and_train(self, data):
        job = self.sheaf("init", data, "--label", "clicked").stdout
        (self.folder / "job.yaml").write_text(job)
        summary = json.loads((self.train("--set", "train.epochs=3") / "summary.json").read_text())
        self.assertGreater(summary["valid"]["auc"], 0.75)  # only the hour says anything
        return job

    def test_every_format_gives_the_same_features(self):
        frame = clicks()
        frame.to_csv(self.folder / "rows.csv", index=False)
        frame.to_parquet(self.folder / "rows.parquet")
        frame.to_parquet(self.folder / "parts", partition_cols=["side", "clicked"])
        frame.to_json(self.folder / "rows.jsonl", orient="records", lines=True, date_format="iso")
        jobs = [
            self.draft_and_train(d) for d in ["rows.csv", "rows.parquet", "rows.jsonl", "parts"]
        ]
        self.assertEqual(len({job.partition("features:")[2] for job in jobs}), 1)
        self.assertIn("history: {type: list, length: 5, table: item}", jobs[0])
        self.assertIn("content: {type: vector, length: 3}", jobs[0])

    def test_declared_types_count(self):
        frame = clicks().assign(ward=[str(i % 7) for i in range(ROWS)], image=b"\xff\xd8")
        frame.to_parquet(self.folder / "rows.parquet")
        job = self.draft_and_train("rows.parquet")
        self.assertIn("ward: {type: category}", job)
        self.assertIn("image: its cells are neither text nor numbers", job)
