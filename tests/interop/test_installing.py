"""The README's quick start, and Sheaf as `make install` and `make deb` leave it."""

import os
import re
import shlex

from support import BUILD, ROOT, SheafCase


class Installing(SheafCase):
    def make(self, *words):
        self.command(
            "env",
            "-u",
            "MAKELEVEL",
            "-u",
            "MAKEFLAGS",
            "make",
            "-C",
            ROOT,
            f"BUILD={os.path.relpath(BUILD, ROOT)}",
            *words,
        )

    def shell(self, prefix, script):
        path = f"PATH={prefix}/bin:{os.environ['PATH']}"
        return self.command("env", path, "bash", "-euc", script).stdout

    def test_the_quick_start_runs_as_it_is_written(self):
        self.make("install", f"DESTDIR={self.folder}/a stage", "PREFIX=/opt/sheaf")
        prefix = self.folder / "a stage/opt/sheaf"
        section = (ROOT / "README.md").read_text().split("## Quick start")[1].split("\n## ")[0]
        (script,) = re.findall("```sh\n(.*?)```", section, re.S)
        self.shell(prefix, script.replace("/usr/local", shlex.quote(str(prefix))))
        self.assertTrue((self.folder / "model.onnx").exists())

    def test_the_package_trains_its_example_and_documents_every_flag(self):
        self.make("deb")
        (package,) = BUILD.glob("sheaf_*.deb")
        self.assertIn("libzmq5", self.command("dpkg-deb", "-f", package, "Depends").stdout)
        self.command("dpkg-deb", "-x", package, "root")
        prefix = self.folder / "root/usr"
        self.shell(prefix, "sheaf train root/usr/share/sheaf/examples/demo.yaml --workers 2")

        def complete(*words):
            return self.shell(
                prefix,
                "source root/usr/share/bash-completion/completions/sheaf\n"
                f"COMP_WORDS=(sheaf {shlex.join(words)}) COMP_CWORD={len(words)}\n"
                '_sheaf sheaf; echo "${COMPREPLY[@]}"',
            ).split()

        self.assertEqual(complete("tr"), ["train"])
        self.assertEqual(complete("train", "job.yaml", "--wo"), ["--workers"])
        page = self.command("zcat", prefix / "share/man/man1/sheaf.1.gz").stdout.replace("\\-", "-")
        for command in complete(""):
            for word in (command, *complete(command, "--")):
                self.assertIn(f"\\fB{word}\\fR", page)
