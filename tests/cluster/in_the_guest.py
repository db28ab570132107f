"""Makes the guest a node: containerd and a kubelet run in it, and the control plane outside.

As a program, it keeps such a cluster up until it is interrupted.
"""

import contextlib
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.cluster import lab
from tests.vm.guest_host import Guest
from tests.vm.lab import image
from tests.vm.lab.machine import Machine

NAME = "lab"
KUBELET = """
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: systemd
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: {webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
enableServer: false
registerWithTaints: [{key: %s, effect: NoSchedule}]
runtimeRequestTimeout: 10m
"""
# Any program that waits will do for a pod's sandbox.
CONTAINERD = """
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/tuneprof:pause"
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/usr/lib/cni"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {SystemdCgroup = true}
"""
NETWORK = '{"cniVersion": "0.4.0", "name": "lab", "type": "loopback"}'
UNIT = """[Unit]
After=multi-user.target
[Service]
ExecStartPre=-/sbin/ip address add 10.0.2.15/24 dev {nic}
ExecStartPre=-/sbin/ip link set {nic} up
ExecStart={command}
Delegate=yes
KillMode=process
Restart=always
"""


def parcel(folder):
    """Makes a tar archive of the programs and the images, which the guest unpacks at its root."""
    root, layout = folder / "root", folder / "image"
    shutil.rmtree(folder, ignore_errors=True)
    (root / "usr/local/bin").mkdir(parents=True)
    packages = ["containerd", "runc", "containernetworking-plugins"]
    subprocess.run(["apt-get", "download", "-q", *packages], check=True, cwd=folder)
    for package in folder.glob("*.deb"):
        image.run("dpkg-deb", "-x", package, root)
    shutil.copy(lab.PROGRAMS / "kubelet", root / "usr/local/bin")
    shutil.unpack_archive(lab.CHECKOUT / "dist/tuneprof-image.tar", layout)
    words = ("python3", "-Sc", "import signal; signal.pause()")
    entry = (f"--config.entrypoint={word}" for word in words)
    image.run("umoci", "config", "--image", f"{layout}:latest", "--tag=pause", *entry)
    shutil.make_archive(str(root / "image"), "tar", layout)
    wanted = ("usr/bin/containerd", "usr/bin/containerd-shim-runc-v2", "usr/bin/ctr")
    wanted += ("usr/sbin/runc", "usr/lib/cni/loopback", "usr/local/bin/kubelet", "image.tar")
    image.run("tar", "-cf", folder / "node.tar", "-C", root, *wanted)
    return folder / "node.tar"


def start_the_rest(plane):
    """Without them nothing makes a DaemonSet's pod, or notices that a node has gone silent."""
    common = (f"--kubeconfig={plane.admin}", "--leader-elect=false", "--secure-port=0")
    controllers = "--controllers=daemonset,nodelifecycle,root-ca-cert-publisher,serviceaccount"
    manager = (lab.PROGRAMS / "kube-controller-manager", f"--root-ca-file={plane.certificate}")
    plane.start("manager", *manager, controllers, "--node-monitor-grace-period=2m", *common)
    plane.start("scheduler", lab.PROGRAMS / "kube-scheduler", *common)


def connect(guest, plane):
    """Gives the guest's e1000e a way to the API server, and to nothing else. A reboot ends it."""
    relay = f"tcp:{lab.SERVICE_ADDRESS}:443-cmd:socat - TCP:127.0.0.1:{plane.port}"
    user = {"type": "user", "id": "out", "restrict": True, "guestfwd": [{"str": relay}]}
    for netdev in (user, {"type": "hubport", "id": "uplink", "hubid": 1, "netdev": "out"}):
        assert guest.machine.qmp("netdev_add", **netdev) == {"return": {}}


def join(guest, plane, folder):
    shutil.move(parcel(folder / "parcel"), guest.machine.io)
    config = plane.kubeconfig("kubelet", plane.secret, lab.SERVICE_ADDRESS)
    for path in (config, plane.certificate):
        shutil.copy(path, guest.machine.io)
    guest.sh("tar -xf /io/node.tar -C / && cp /io/kubelet.json /io/certificate /etc")
    guest.put("/etc/kubelet.yaml", KUBELET % lab.TAINT)
    guest.put("/etc/containerd/config.toml", CONTAINERD)
    guest.put("/etc/cni/net.d/lab.conf", NETWORK)
    guest.put("/etc/resolv.conf", "nameserver 127.0.0.1")
    guest.put("/etc/hosts", f"127.0.0.1 localhost {NAME}")
    kubelet = "/usr/local/bin/kubelet --config=/etc/kubelet.yaml --kubeconfig=/etc/kubelet.json"
    kubelet += " --node-ip=10.0.2.15 --node-labels=role=db"
    for name, command in (("containerd", "/usr/bin/containerd"), ("kubelet", kubelet)):
        unit = UNIT.format(nic=guest.e1000e, command=command)
        guest.put(f"/etc/systemd/system/{name}.service", unit)
    connect(guest, plane)
    guest.sh("systemctl daemon-reload; systemctl start containerd")
    importing = "ctr -n k8s.io images import --base-name localhost/tuneprof /image.tar"
    code, output = guest.machine.ask(f"until ctr version; do sleep 1; done; {importing}", 900)
    assert code == 0, output
    guest.sh("sync; systemctl start kubelet")


@contextlib.contextmanager
def cluster(folder):
    subprocess.run(["make", "image"], check=True, cwd=lab.CHECKOUT)
    machine, plane = Machine(), lab.ControlPlane(folder)
    try:
        machine.up()
        guest = Guest(machine)
        plane.up("imagePullPolicy=Never")
        start_the_rest(plane)
        plane.start_controller()
        join(guest, plane, folder)
        yield guest, plane
    finally:
        plane.down()
        machine.down()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with tempfile.TemporaryDirectory() as folder, cluster(Path(folder)) as (_, plane):
        print(f"export KUBECONFIG={plane.admin} PATH={lab.PROGRAMS}:$PATH", flush=True)
        signal.pause()
