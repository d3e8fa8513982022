"""The checks of `make gpu-test`, with one seed, on the mock of CUDA."""

import os
import subprocess
import sys
import unittest

from support import BUILD, ROOT


@unittest.skipUnless((BUILD / "nvcc-found").exists(), "the build had no nvcc")
class Card(unittest.TestCase):
    def check(self, *words, **variables):
        return subprocess.run(
            [sys.executable, ROOT / "gpu/check.py", BUILD / "sheaf", "--seeds=1", *words],
            env=os.environ | {"LD_LIBRARY_PATH": str(BUILD / "tests/mock")} | variables,
            capture_output=True,
            text=True,
            timeout=300,
        )

    def assert_passes(self, lines, *words):
        done = self.check(*words)
        verdicts = [line.split()[0] for line in done.stdout.splitlines()]
        self.assertEqual(
            (done.returncode, verdicts), (0, ["ok"] * lines), done.stdout + done.stderr
        )

    def test_every_model_and_optimizer_trains_as_on_the_cpu(self):
        self.assert_passes(17, "model", "optimizer", "bits")

    @unittest.skipUnless("SHEAF_TEST_DATA" in os.environ, "SHEAF_TEST_DATA is unset")
    def test_the_onnx_cases_match_pytorch_and_criteo_keeps_its_auc_in_bf16(self):
        self.assert_passes(
            21, "--data", ROOT / os.environ["SHEAF_TEST_DATA"], "onnx", "criteo bf16"
        )

    def test_a_host_without_a_card_fails_the_checks(self):
        done = self.check("bits alone", SHEAF_MOCK_CARDS="0")
        self.assertEqual(done.returncode, 1)
        self.assertIn("finds no usable card", done.stdout)
