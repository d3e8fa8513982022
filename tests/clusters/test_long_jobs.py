"""Copies, resizing, a new coordinator and metrics, with a `sheaf node` for each process."""

import json
import os
import signal
import urllib.parse
import urllib.request

from lab import (
    ENDLESS,
    HOSTS,
    SHEAF,
    ClusterCase,
    hosts,
    ipv6_of,
    job,
    local_predictions,
    predictions,
    run,
    wait_for,
)

NODES = [("worker", "host1"), ("worker", "host1"), ("server", "host2"), ("server", "host3")]
DIRECTLY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class LongJobs(ClusterCase):
    def node(self, role, host, *flags):
        words = [SHEAF, "node", *self.arguments, "--role", role, *flags]
        return self.start(*hosts()[host], *words)

    def start_nodes(self, *settings, coordinator="host1:21000", flags=()):
        self.arguments += [*ENDLESS, "--coordinator", coordinator]
        self.arguments += [f"--set=cluster.{setting}" for setting in settings]
        self.nodes = [self.node("coordinator", "host1", *flags)]
        self.nodes += [self.node(role, host) for role, host in NODES]
        self.wait_for_training()

    def wait_for_status(self, **expected):
        def matches():
            status = json.loads(run(SHEAF, "status", self.out).stdout)
            return status.items() >= {"state": "training", **expected}.items()

        wait_for(matches)

    def kill(self, role):
        listed = self.read("cluster.json")["processes"]
        os.kill(next(p["pid"] for p in listed if p["role"] == role), signal.SIGKILL)

    def stop_and_compare(self):
        """One more step gives the run the same end as a local one. Gives the first summary."""
        run(SHEAF, "stop", self.out)
        for node in self.nodes:
            self.finish(node)
        summary = self.read("summary.json")
        end = (*ENDLESS, "--set", f"train.steps={summary['steps'] + 1}")
        run(SHEAF, "train", job()[0], "--workers=2", *end, "--out", self.out, "--resume")
        self.assertTrue(predictions(self.out) == local_predictions(*end))
        return summary

    def test_a_copy_takes_over_from_a_host_that_is_cut_off_and_is_refilled(self):
        self.start_nodes("replication=2", "peer_timeout=2")
        run("ip", "link", "set", "host3", "nomaster")
        self.wait_for_status(recoveries=1, copies=1)
        run("ip", "link", "set", "host3", "master", "lab")
        self.wait_for_status(copies=2)
        self.kill("server")
        self.wait_for_status(recoveries=2, copies=2)
        self.assertEqual(self.stop_and_compare()["steps_repeated"], 0)

    def test_over_ipv6_a_server_is_added_and_another_leaves(self):
        self.start_nodes("on_term=leave", coordinator=f"[{ipv6_of(HOSTS['host1'])}]:21000")
        self.nodes.append(self.node("server", "host1"))
        run(SHEAF, "resize", self.out, "--servers", 3)
        leaving = self.nodes.pop(3)
        leaving.terminate()
        self.finish(leaving, status=128 + signal.SIGTERM)
        self.wait_for_status(servers=2)
        self.assertEqual(self.stop_and_compare()["steps_repeated"], 0)

    def test_a_killed_coordinator_returns(self):
        self.start_nodes()
        run(SHEAF, "checkpoint", self.out)
        self.kill("coordinator")
        self.wait_for_status(recoveries=1)
        self.stop_and_compare()

    def test_prometheus_scrapes_the_metrics(self):
        self.start_nodes("metrics_port=9400", flags=("--host", HOSTS["host1"]))
        scrape = {"job_name": "sheaf", "static_configs": [{"targets": ["host1:9400"]}]}
        settings = {"global": {"scrape_interval": "1s"}, "scrape_configs": [scrape]}
        (self.folder / "prometheus.yml").write_text(json.dumps(settings))
        flags = "--config.file=prometheus.yml --web.listen-address=127.0.0.1:9090"
        prometheus = self.start(
            "prometheus", *flags.split(), "--storage.tsdb.path=data", cwd=self.folder
        )

        def answers(query):
            address = "http://127.0.0.1:9090/api/v1/query?query=" + urllib.parse.quote(query)
            try:
                with DIRECTLY.open(address) as reply:
                    return len(json.load(reply)["data"]["result"])
            except OSError:
                return 0

        wait_for(lambda: answers("rate(sheaf_examples_total[10s]) > 0"))
        self.assertEqual(answers("sum by (process) (sheaf_rows) > 0"), 2)
        self.assertEqual(answers('sheaf_process_seconds_total{activity="compute"} > 0'), 4)
        with DIRECTLY.open("http://host1:9400/metrics") as reply:
            run("promtool", "check", "metrics", input=reply.read().decode())
        prometheus.terminate()
        self.finish(prometheus)
        self.stop_and_compare()
