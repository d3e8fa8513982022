"""`sheaf launch --hosts` and mpirun, through a real sshd on each host."""

import os
import signal
import time

from lab import ENDLESS, SHEAF, ClusterCase, run, ssh

LONGER = ("--set", "train.epochs=20", "--set", "train.checkpoint_every=500")


class OverSsh(ClusterCase):
    def launch(self, *flags, hosts="host1 role=worker\nhost2\nhost3 role=server\n"):
        (self.folder / "hosts").write_text(hosts)
        words = [SHEAF, "launch", *self.arguments, "--hosts", self.folder / "hosts", *flags]
        return self.start(*words, env={**os.environ, "SHEAF_SSH": ssh()})

    def test_three_hosts_give_the_local_result(self):
        self.finish(self.launch())
        self.assert_as_locally()

    def test_the_first_host_may_be_an_alias(self):
        self.finish(self.launch(hosts="head role=worker\nhost2\nhost3 role=server\n"))
        self.assert_as_locally()

    def test_a_coordinator_that_the_hosts_cannot_resolve_is_named_at_once(self):
        said = self.finish(self.launch("--coordinator", "head:21000"), status=1)
        self.assertIn("cannot resolve head", said)
        self.assertNotIn("join_timeout", said)

    def test_launch_ends_when_the_coordinators_host_falls_silent(self):
        impatient = ("--set", "cluster.peer_timeout=2", "--set", "cluster.join_timeout=4")
        job = self.launch(*ENDLESS, *impatient, hosts="host1 slots=2\n")
        self.wait_for_training()
        run("ip", "link", "set", "host1", "nomaster")
        self.addCleanup(self.reconnect, "host1")
        self.assertIn("the coordinator on host1: ssh failed", self.finish(job, status=1))

    def reconnect(self, host):
        run("ip", "link", "set", host, "master", "lab")
        run(SHEAF, "stop", self.out, status=None)

    def test_encrypted(self):
        self.finish(self.launch("--set", "cluster.encrypt=true"))
        self.assert_as_locally()

    def test_a_network_cut_that_heals_changes_no_bit(self):
        for host in ["host3", "host1"]:  # a server alone, and the coordinator with a worker
            with self.subTest(host):
                self.setUp()
                job = self.launch(*LONGER, "--set", "cluster.peer_timeout=2")
                self.wait_for_training()
                run("ip", "link", "set", host, "nomaster")
                time.sleep(4)
                run("ip", "link", "set", host, "master", "lab")
                self.assertIn("has been silent", self.finish(job))
                self.assertGreater(self.read("summary.json")["recoveries"], 0)
                self.assert_as_locally(*LONGER)

    def test_a_killed_server_is_named_with_its_host_and_replaced(self):
        job = self.launch(*LONGER)
        self.wait_for_training()
        os.kill(self.read("cluster.json")["processes"][-1]["pid"], signal.SIGKILL)
        self.assertIn("server:1 on host3 was killed", self.finish(job))
        self.assert_as_locally(*LONGER)

    def test_a_killed_coordinators_node_is_started_again(self):
        job = self.launch(*LONGER)
        self.wait_for_training()
        coordinator = self.read("cluster.json")["processes"][0]["pid"]
        os.kill(int(run("ps", "-o", "ppid=", coordinator).stdout), signal.SIGKILL)
        self.assertIn("lost the coordinator's node on host1", self.finish(job))
        self.assert_as_locally(*LONGER)

    def test_a_host_that_cannot_be_reached_is_named(self):
        said = self.finish(self.launch(hosts="host1\n10.77.0.99\n"), status=1)
        self.assertIn("on 10.77.0.99: ssh failed", said)

    def mpirun(self, *flags):
        options = "--allow-run-as-root --bind-to none --mca oob_tcp_if_include 10.77.0.0/24"
        return self.start(
            "mpirun",
            *options.split(),
            *["--mca", "plm_rsh_agent", ssh(), "--host", "host1:2,host2,host3", "-n", 4],
            *[SHEAF, "node", *self.arguments, *flags],
        )

    def test_mpirun(self):
        self.finish(self.mpirun())
        self.assert_as_locally()

    def test_sigusr2_to_mpirun_saves(self):
        job = self.mpirun(*ENDLESS)
        self.wait_for_training()
        job.send_signal(signal.SIGUSR2)
        self.finish(job)
        self.assert_saved_as_it_stopped()
