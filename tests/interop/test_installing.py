"""The README's quick start, and Sheaf as `make install`, `make deb` and `make dist` leave it."""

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

    def test_the_quick_start_and_the_tutorial_run_as_they_are_written(self):
        self.make("install", f"DESTDIR={self.folder}/a stage", "PREFIX=/opt/sheaf")
        prefix = self.folder / "a stage/opt/sheaf"
        section = (ROOT / "README.md").read_text().split("## Quick start")[1].split("\n## ")[0]
        for name, page in (
            ("start", section),
            ("tutorial", (ROOT / "docs/tutorial.md").read_text()),
        ):
            script = "".join(re.findall("```sh\n(.*?)```", page, re.S))
            script = script.replace("/usr/local", shlex.quote(str(prefix)))
            self.shell(prefix, f"mkdir {name}; cd {name}\n{script}")
            self.assertTrue((self.folder / name / "model.onnx").exists())

    def assert_reads_json_lines(self, prefix):
        (self.folder / "rows.jsonl").write_text('{"y": 1, "id": "a"}\n{"y": 0, "id": "b"}\n')
        data = {"train": "rows.jsonl", "label": "y", "categorical": ["id"]}
        self.write_job({"data": data, "model": {"type": "fm"}})
        self.shell(prefix, "sheaf train job.yaml --workers 2 --out from-json")
        self.assertIn("DuckDB", (prefix / "share/doc/sheaf/licences/duckdb").read_text())

    def test_the_archive_brings_its_libraries(self):
        self.make("dist")
        (archive,) = BUILD.glob("sheaf-*-linux-*.tar.gz")
        self.assertLess(archive.stat().st_size, 50e6)
        prefix = self.folder / "any where"
        prefix.mkdir()
        self.command("tar", "-xzf", archive, "-C", prefix, "--strip-components=1")
        listing = self.command("ldd", prefix / "bin/sheaf").stdout
        for name, path in re.findall(r"(\S+)\.so\S* => (.*)", listing):
            if not path.startswith(str(prefix)):
                self.assertRegex(name, r"^lib(c|m|dl|rt|pthread|resolv|stdc\+\+|gcc_s)$")
        self.assert_reads_json_lines(prefix)

    def test_the_package_trains_its_example_and_documents_every_flag(self):
        self.make("deb")
        (package,) = BUILD.glob("sheaf_*.deb")
        self.assertIn("libzmq5", self.command("dpkg-deb", "-f", package, "Depends").stdout)
        self.command("dpkg-deb", "-x", package, "root")
        prefix = self.folder / "root/usr"
        self.shell(prefix, "sheaf train root/usr/share/sheaf/examples/demo.yaml --workers 2")
        self.assert_reads_json_lines(prefix)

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
