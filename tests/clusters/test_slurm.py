"""srun, sbatch and `sheaf launch --slurm`, with a real slurmd on each host."""

import os
import shlex
import signal

from lab import ENDLESS, HOME, HOSTS, SHEAF, ClusterCase, daemon, hosts, job, run, wait_for

# No host resolves the nodes' names.
CONFIGURATION = f"""
ClusterName=lab
SlurmctldHost=login
SlurmUser=root
AuthInfo=socket=/run/munge.sock
StateSaveLocation={HOME}/slurm
SlurmdSpoolDir={HOME}/slurm/%n
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd-%n.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
NodeName=node[1-3] NodeHostname=host[1-3] NodeAddr=10.77.0.[11-13] CPUs=2
PartitionName=main Nodes=ALL Default=YES
"""


def setUpModule():
    entrances = hosts()
    (HOME / "slurm").mkdir()
    (HOME / "slurm.conf").write_text(CONFIGURATION)
    os.environ["SLURM_CONF"] = str(HOME / "slurm.conf")
    run("/usr/sbin/mungekey", "-c", "-k", HOME / "munge.key")
    files = {
        "key-file": HOME / "munge.key",
        "socket": "/run/munge.sock",
        "pid-file": "/run/munge.pid",
        "seed-file": "/run/munge.seed",
    }
    daemon(
        "/usr/sbin/munged", "-F", "--force", *(f"--{flag}={path}" for flag, path in files.items())
    )
    wait_for(lambda: os.path.exists("/run/munge.sock"))
    daemon("/usr/sbin/slurmctld", "-D", "-c")
    for enter in entrances.values():
        daemon(*enter, "/usr/sbin/slurmd", "-D")
    wait_for(lambda: run("sinfo", "-hN", "-o", "%t", status=None).stdout == "idle\n" * len(HOSTS))


class UnderSlurm(ClusterCase):
    def test_srun(self):
        run("srun", "--nodes=3", "--ntasks=4", SHEAF, "node", *self.arguments)
        self.assert_as_locally()

    def test_sbatch_with_a_task_for_the_coordinator(self):
        script = "#!/bin/sh\n" + shlex.join(map(str, ["srun", SHEAF, "node", *self.arguments]))
        run("sbatch", "--wait", "--nodes=3", "--ntasks=5", input=script, cwd=self.folder)
        self.assert_as_locally()

    def test_launch_saves_on_a_signal_and_resumes(self):
        longer = ("--set", "train.epochs=20")
        words = [SHEAF, "launch", *self.arguments, *longer, "--slurm", "--sbatch=--nodes=3"]
        launcher = self.start(*words)
        self.wait_for_training()
        launcher.send_signal(signal.SIGINT)
        self.assertIn("Stopped after", self.finish(launcher, status=130))
        self.assertIn("Resuming after step", run(*words, "--resume").stderr)
        self.assert_as_locally(*longer)

    def assert_scancel_saves(self, *flags):
        wide = ("--set", "model.hidden=[2048, 2048]")  # so that saving takes a while
        launcher = self.start(SHEAF, "launch", *self.arguments, *ENDLESS, *wide, "--slurm")
        wait_for(lambda: '"training"' in run(SHEAF, "status", self.out, status=None).stdout)
        run("scancel", *flags, *run("squeue", "--noheader", "--format=%i").stdout.split())
        launcher.communicate(timeout=120)
        wait_for(lambda: not run("squeue", "--noheader").stdout)
        self.assertIn("Stopped after", (self.out / "logs/slurm.log").read_text())
        self.assert_saved_as_it_stopped()

    def test_a_plain_scancel_saves(self):
        self.assert_scancel_saves()

    def test_a_sigterm_to_the_script_and_its_children_saves(self):
        self.assert_scancel_saves("--full", "--signal=TERM")

    def test_a_sigterm_to_the_script_alone_saves(self):
        self.assert_scancel_saves("--batch", "--signal=TERM")

    def test_launch_gives_the_jobs_status(self):
        absent = ("--set", "data.train=absent.csv")
        done = run(SHEAF, "launch", *self.arguments, *absent, "--slurm", status=None)
        self.assertIn("no such file", done.stderr)
        self.assertNotEqual(done.returncode, 0)

    def test_more_tasks_than_cpus(self):
        done = run(SHEAF, "launch", job()[0], "--workers", 6, "--out", self.out, "--slurm")
        self.assertIn("too few CPUs", done.stderr)
        self.assertEqual(len(self.read("cluster.json")["processes"]), 8)
