"""The manifests, through a real API server. It has no kubelet, so the test plays the pods."""

import json
import os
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


class OnKubernetes(ClusterCase):
    def launch(self, *flags, **options):
        return run(SHEAF, "launch", *self.arguments, "--kubernetes", *flags, **options)

    def test_the_api_server_takes_the_manifests_and_would_refuse_a_wrong_field(self):
        manifests = self.launch("--dry-run").stdout
        check = ["kubectl", "create", "--dry-run=server", "--validate=strict", "-f", "-"]
        self.assertEqual(run(*check, input=manifests).stderr, "")
        run(*check, input=manifests.replace("subdomain", "domain"), status=1)

    def test_the_pods_that_it_creates_train(self):
        self.launch(env={**os.environ, "SHEAF_TOKEN": "a $ecret"})
        listed = run("kubectl", "get", "job,configmap,secret", "-o", "json").stdout
        objects = {item["kind"]: item for item in json.loads(listed)["items"]}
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
