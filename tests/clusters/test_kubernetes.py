"""The manifests, under a real API server and Job controller. The test plays the kubelets."""

import json
import os
import re
import time
from pathlib import Path

from lab import HOME, HOSTS, SHEAF, ClusterCase, daemon, hosts, run, wait_for

BIN = Path(os.environ["SHEAF_KUBERNETES"])


def setUpModule():
    hosts()
    key = HOME / "accounts.pem"
    run("ssh-keygen", "-t", "rsa", "-m", "PEM", "-N", "", "-f", key)
    (HOME / "tokens").write_text("letmein,admin,1,system:masters\n")
    daemon(BIN / "etcd", "--data-dir", HOME / "etcd")
    daemon(
        BIN / "kube-apiserver",
        "--etcd-servers=http://127.0.0.1:2379",
        "--bind-address=127.0.0.1",
        "--advertise-address=10.77.0.1",
        f"--cert-dir={HOME}",
        f"--token-auth-file={HOME}/tokens",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
        "--service-account-issuer=lab",
    )
    os.environ.update(
        KUBECONFIG=f"{HOME}/kubeconfig",
        KUBECACHEDIR=f"{HOME}/cache",
        PATH=f"{os.environ['PATH']}:{BIN}",
    )
    for line in [
        "set-cluster lab --server=https://127.0.0.1:6443",
        f"set-cluster lab --certificate-authority={HOME}/apiserver.crt",
        "set-credentials admin --token=letmein",
        "set-context lab --cluster=lab --user=admin",
        "use-context lab",
    ]:
        run("kubectl", "config", *line.split())
    wait_for(lambda: not run("kubectl", "get", "namespace", "default", status=None).returncode)
    daemon(
        BIN / "kube-controller-manager",
        f"--kubeconfig={HOME}/kubeconfig",
        "--controllers=job,serviceaccount",
        "--leader-elect=false",
        "--secure-port=0",
    )
    wait_for(lambda: listed("serviceaccount"))


def listed(kinds):
    return json.loads(run("kubectl", "get", kinds, "-o", "json").stdout)["items"]


def waiting_pods():
    return [p["metadata"] for p in listed("pod") if p["status"]["phase"] == "Pending"]


def end_pod(pod, status, conditions=()):
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    state = {"terminated": {"exitCode": status, "finishedAt": now}}
    container = {"name": "sheaf", "image": "sheaf", "imageID": "", "state": state}
    report = {"phase": "Failed", "containerStatuses": [container], "conditions": conditions}
    patch = ["--subresource=status", "--type=merge", "-p", json.dumps({"status": report})]
    run("kubectl", "patch", "pod", pod["name"], *patch)


def has_failed():
    conditions = listed("job")[0]["status"].get("conditions", [])
    return any(condition["type"] in ("FailureTarget", "Failed") for condition in conditions)


class OnKubernetes(ClusterCase):
    def tearDown(self):
        ours = "--selector=app.kubernetes.io/name=sheaf"
        run("kubectl", "delete", "job,pod,service,configmap,secret", ours)

    def launch(self, *flags, **options):
        return run(SHEAF, "launch", *self.arguments, "--kubernetes", *flags, **options)

    def test_the_api_server_takes_the_manifests_and_would_refuse_a_wrong_field(self):
        manifests = self.launch("--dry-run").stdout
        check = ["kubectl", "create", "--dry-run=server", "--validate=strict", "-f", "-"]
        self.assertEqual(run(*check, input=manifests).stderr, "")
        run(*check, input=manifests.replace("subdomain", "domain"), status=1)

    def test_an_eviction_costs_each_pod_one_delay_and_no_retry(self):
        self.launch("--workers", 9, "--set", "cluster.max_restarts=0")
        wait_for(lambda: len(waiting_pods()) == 12)
        evicted, *others = waiting_pods()
        end_pod(evicted, 137, [{"type": "DisruptionTarget", "status": "True"}])
        for pod in others:
            end_pod(pod, 143)
        wait_for(lambda: len(waiting_pods()) == 12)  # twelve delays in a row would be 10 minutes
        self.assertFalse(has_failed())
        end_pod(waiting_pods()[0], 1)
        wait_for(has_failed)

    def test_the_largest_job_that_sheaf_sends_fits_a_config_map(self):
        def with_label(length):
            (self.folder / "job.yaml").write_text(
                f"data: {{train: t, categorical: [c], label: {'y' * length}}}\nmodel: lr\n"
            )
            return [SHEAF, "launch", self.folder / "job.yaml", "--kubernetes"]

        said = run(*with_label(1 << 20), status=2).stderr
        excess = int(re.search(r"has (\d+) bytes", said)[1]) - (1 << 20)
        run(*with_label((1 << 20) - excess))

    def test_the_pods_that_it_creates_train(self):
        self.launch(env={**os.environ, "SHEAF_TOKEN": "a $ecret"})
        objects = {item["kind"]: item for item in listed("job,configmap,secret")}
        self.assertIn("token", objects["Secret"]["data"])
        (self.folder / "job.json").write_text(objects["ConfigMap"]["data"]["job.json"])
        spec = objects["Job"]["spec"]
        container = spec["template"]["spec"]["containers"][0]
        arguments = [
            word.replace("$$", "$").replace("/etc/sheaf", str(self.folder))
            for word in container["args"]
        ]
        address = container["env"][0]["value"]
        pods = []
        for index in range(spec["completions"]):
            variables = {
                "JOB_COMPLETION_INDEX": str(index),
                "SHEAF_COORDINATOR": address,
                "SHEAF_TOKEN": "a $ecret",
            }
            pods.append(
                self.start(*hosts()[f"host{index % 3 + 1}"], SHEAF, *arguments, env=variables)
            )
        wait_for((self.out / "cluster.json").exists)
        with open("/etc/hosts", "a") as names:  # as in a cluster, the name resolves late
            names.write(f"{HOSTS['host1']} {address.split(':')[0]}\n")
        for pod in pods:
            self.finish(pod)
        self.assert_as_locally()
