"""A real control plane on loopback. No kubelet and no container runtime runs on this machine."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

from tests.fakehost import FakeHost
from tests.vm.lab import image

CHECKOUT = Path(__file__).resolve().parents[2]
HOME = image.HOME.with_name("tuneprof-kubernetes")
PROGRAMS = HOME / "programs/bin"
ETCD = HOME / "etcd/usr/bin/etcd"
# The first address of the services' range, at which a pod seeks the API server.
SERVICES, SERVICE_ADDRESS = "10.0.2.96/28", "10.0.2.97"
TAINT = "tuneprof.org/untuned"


def install():
    if not (PROGRAMS / "helm").exists():
        packages = ("kubernetes-server=1.34", "kubernetes-client=1.34", "kubernetes-helm")
        image.run("micromamba", "create", "-qy", "-p", PROGRAMS.parent, "-cconda-forge", *packages)
    if not all(map(shutil.which, ("socat", "mmdebstrap", "openssl"))):
        image.apt_install("socat", "mmdebstrap", "openssl", "debian-archive-keyring")
    if not ETCD.exists():  # With Debian 12's or conda-forge's etcd 3.4, watches fail.
        unpack(HOME / "etcd", "trixie", "etcd-server")


def unpack(folder, suite, *packages):
    """Puts Debian's packages in a folder, without installing them."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.parent.mkdir(parents=True, exist_ok=True)
    checks = (f'--aptopt=Acquire::Check-{what} "false"' for what in ("Valid-Until", "Date"))
    source = f"deb [signed-by={image.KEYRING}] {image.MIRROR} {suite} main"
    included = f"--include={','.join(packages)}"
    image.run("mmdebstrap", "-q", "--variant=extract", included, *checks, suite, folder, source)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.3)
    return result


class Process:
    def __init__(self, log, *argv, **environment):
        self.log, self._argv = log, list(map(str, argv))
        self._environment = {**os.environ, **{k: str(v) for k, v in environment.items()}}
        self.start()

    def start(self):
        with self.log.open("a") as log:
            self.child = subprocess.Popen(
                self._argv, stdout=log, stderr=log, env=self._environment, start_new_session=True
            )

    def stop(self, how=signal.SIGKILL):
        if self.child.poll() is None:
            os.killpg(self.child.pid, how)
        return self.child.wait(60)


class ControlPlane:
    """etcd and the API server, with the chart installed."""

    def __init__(self, folder):
        install()
        self.folder, self.port, self.processes = folder, free_port(), []
        self.certificate, self.key = folder / "certificate", folder / "key"
        names = f"subjectAltName=IP:127.0.0.1,IP:{SERVICE_ADDRESS}"
        request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=lab -addext".split()
        files = ("-keyout", self.key, "-out", self.certificate)
        subprocess.run([*request, names, *files], check=True, capture_output=True)
        self.secret = os.urandom(16).hex()
        (folder / "tokens").write_text(f"{self.secret},admin,admin,system:masters\n")
        self.admin = self.kubeconfig("admin", self.secret)

    def start(self, name, *argv, **environment):
        self.processes.append(Process(self.folder / f"{name}.log", *argv, **environment))
        return self.processes[-1]

    def up(self, *values):
        clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self.start(
            "etcd",
            *(ETCD, f"--data-dir={self.folder}/etcd", "--unsafe-no-fsync"),
            *(f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}"),
            f"--listen-peer-urls={peers}",
        )
        self.server = self.start(
            "server",
            *(PROGRAMS / "kube-apiserver", f"--etcd-servers={clients}"),
            *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1"),
            *(f"--secure-port={self.port}", "--endpoint-reconciler-type=none"),
            *(f"--tls-cert-file={self.certificate}", f"--tls-private-key-file={self.key}"),
            *(f"--token-auth-file={self.folder}/tokens", "--authorization-mode=RBAC"),
            *(f"--service-account-{name}-file={self.key}" for name in ("key", "signing-key")),
            *("--service-account-issuer=lab", f"--service-cluster-ip-range={SERVICES}"),
            "--allow-privileged",
        )
        self.wait_until_ready()
        chart = ("tuneprof", CHECKOUT / "kubernetes/chart", f"--set=startupTaint={TAINT}")
        self._run("helm", "install", *chart, *(f"--set={value}" for value in values))

    def wait_until_ready(self):
        wait_for(lambda: self.kubectl("get", "--raw=/readyz", check=False) == "ok", 180)

    def down(self):
        for process in reversed(self.processes):
            process.stop()

    def kubeconfig(self, name, token, address=""):
        server = f"https://{address or f'127.0.0.1:{self.port}'}"
        cluster = {"server": server, "certificate-authority": self.certificate.name}
        config = {
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": name}}],
            "current-context": "lab",
        }
        path = self.folder / f"{name}.json"
        path.write_text(json.dumps(config))
        path.chmod(0o600)
        return path

    def _run(self, program, *words, config=None, text=None, check=True):
        """Gives what it printed. Without `check`, that includes its complaints."""
        argv = [PROGRAMS / program, f"--kubeconfig={config or self.admin}", *words]
        environment = {**os.environ, "HOME": str(self.folder)}
        done = subprocess.run(argv, input=text, capture_output=True, text=True, env=environment)
        assert not (check and done.returncode), done.stderr
        return (done.stdout if check else done.stdout + done.stderr).strip()

    def kubectl(self, *words, **options):
        return self._run("kubectl", *words, **options)

    def apply(self, fields, **options):
        return self.kubectl("apply", "-f-", text=json.dumps(fields), **options)

    def get(self, *words):
        return json.loads(self.kubectl("get", *words, "-ojson", "--ignore-not-found") or "{}")

    def status(self, kind, name):
        """It is empty until it is about the newest spec."""
        stored = self.get(kind, name)
        status = stored.get("status", {})
        is_current = status and status["observedGeneration"] == stored["metadata"]["generation"]
        return status if is_current else {}

    def wait_for_phase(self, kind, name, phase, seconds=90):
        seen = []

        def has_it():
            seen[:] = [self.status(kind, name)]
            return seen[0].get("phase") == phase

        try:
            wait_for(has_it, seconds)
        except AssertionError as error:
            raise AssertionError(f"{kind} {name} is not {phase}: {seen}") from error
        return seen[0]

    def policy(self, name, profile, batch=1, soak="0s", grace="2m", role="db", **more):
        spec = {"nodeSelector": {"matchLabels": {"role": role}}, "profile": profile, **more}
        spec["rollout"] = {"batch": batch, "soak": soak, "grace": grace}
        kind = {"apiVersion": "tuneprof.org/v1alpha1", "kind": "TuningPolicy"}
        return self.apply({**kind, "metadata": {"name": name}, "spec": spec})

    def tuneprof(self, name, config, *words):
        """The controller reads no host, but a test may run tuneprof only under --root."""
        command = (sys.executable, "-m", "tuneprof", "kubernetes", *words)
        return self.start(name, *command, KUBECONFIG=config)

    def start_controller(self):
        config = self.kubeconfig(
            "controller", self.kubectl("create", "token", "tuneprof-controller")
        )
        words = ("controller", f"--taint={TAINT}", "--root", FakeHost(self.folder / "host").root)
        return self.tuneprof("controller", config, *words)

    def agent_token(self, node):
        """One that is bound to a pod on that node, as the kubelet would get it."""
        containers = [{"name": "agent", "image": "none"}]
        spec = {"nodeName": node, "serviceAccountName": "tuneprof-agent", "containers": containers}
        self.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": node}, "spec": spec})
        bound = ("--bound-object-kind=Pod", f"--bound-object-name={node}")
        return self.kubectl("create", "token", "tuneprof-agent", *bound)


def node_object(name, role="db", taints=(), **capacity):
    ready = {"type": "Ready", "status": "True", "lastTransitionTime": "2026-01-01T00:00:00Z"}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {"role": role}},
        "spec": {"taints": [{"key": key, "effect": "NoSchedule"} for key in taints]},
        "status": {"conditions": [ready], "capacity": capacity},
    }


if __name__ == "__main__":
    install()
