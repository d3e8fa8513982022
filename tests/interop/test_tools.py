"""Other people's tools against a running job."""

import json
import subprocess
import sys
import time
from pathlib import Path

from support import BUILD, ROOT, SheafCase, click_job


class Grpcurl(SheafCase):
    def test_status_and_stop(self):
        self.write_clicks(1000)
        self.write_job(click_job(train={"epochs": 1000000}))
        job = self.enterContext(
            subprocess.Popen(
                [BUILD / "sheaf", "train", "job.yaml", "--workers=2"],
                cwd=self.folder,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
        )
        self.addCleanup(job.kill)
        metrics, deadline = self.folder / "run/metrics.jsonl", time.monotonic() + 60
        while not (metrics.exists() and metrics.read_text()):
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.05)
        address = json.loads((self.folder / "run/cluster.json").read_text())["coordinator"]
        call = [
            Path(sys.executable).with_name("grpcurl"),
            "-plaintext",
            "-import-path",
            ROOT / "rpc",
            "-proto",
            "sheaf.proto",
            address,
        ]
        self.assertIn(
            "Unauthenticated",
            subprocess.run(
                [*call, "sheaf.Coordinator/Stop"], capture_output=True, text=True, check=False
            ).stderr,
        )
        call[1:1] = ["-H", "authorization: Bearer " + (self.folder / "run/token").read_text()]
        status = json.loads(self.command(*call, "sheaf.Coordinator/Status").stdout)
        self.assertEqual((status["state"], status["workers"]), ("training", 2))
        self.command(*call, "sheaf.Coordinator/Stop")
        self.assertEqual(job.wait(60), 0)
