"""The real start-up script under cloud-init, on the machine that moto says it has launched."""

import json
from contextlib import ExitStack, closing

import pytest

from jupyter_deque.controller.fleet.provisioners.cloud.start_up import OWN
from jupyter_deque.node.cloud.notices import METADATA
from tests.journeys.test_cloud_machines import Laptop
from tests.rig.clouds import moto_server, no_route_out
from tests.rig.guest import Guest
from tests.rig.guest_image import image
from tests.rig.rented import Launched, claim, metadata_service
from tests.support.notebooks import executed, notebook

HEAD = "10.9.0.1"
REACH = f"timeout 10 bash -c ': </dev/tcp/{METADATA}/80'"
NFS = "timeout 10 bash -c ': </dev/tcp/127.0.0.1/2049'"
SECRETS = f"{OWN}/settings.json /var/lib/cloud/instance/user-data.txt /run/cloud-init/instance-data.json"


def boot(stack, folder, launched):
    """QEMU's own network passes the guest's calls on within our namespace, which has no route out."""
    (seed := folder / "seed").mkdir()
    (seed / "user-data").write_text(launched.script)
    (seed / "meta-data").write_text(json.dumps({"instance-id": launched.id, "local-hostname": "gpu1"}))
    (seed / "network-config").write_text("config: disabled\n")
    (seed / "vendor-data").write_text("#cloud-config\nssh_genkeytypes: [ed25519]\nlocale: false\n")  # for speed
    claim(launched.address)
    guest = Guest(folder, extras="cloud")
    guest.options = [
        *("-drive", f"file=fat:{seed},file.label=cidata,format=raw,if=virtio,readonly=on"),
        *("-nic", f"user,model=virtio,net=10.0.0.0/24,ipv6=off,hostfwd=tcp:{launched.address}:22-10.0.0.1:22"),
    ]
    stack.callback(guest.cut_power)
    guest.switch_on().booted()
    guest.until("ip route replace default via 10.0.0.2")
    return guest


def export_a_folder(guest):
    """From the machine itself, with a Linux server's defaults."""
    guest.write("/etc/exports", "/srv/shared localhost(rw,no_subtree_check)\n")
    guest.write("/etc/nfs.conf.d/quick.conf", "[nfsd]\ngrace-time=10\nlease-time=10\n")
    guest("install -d -m 1777 /srv/shared; systemctl restart nfs-server")


def asked_from_a_bridge(guest):
    """Whether a container reaches the metadata service: as the machine is, and without the rule."""
    guest.write("/etc/systemd/network/00-out.network", "[Match]\nName=out in\n[Link]\nUnmanaged=yes\n")
    guest("""
        networkctl reload; ip netns add box; ip link add out type veth peer name in netns box
        ip address add 10.1.0.1/24 dev out; ip link set out up; sysctl net.ipv4.ip_forward=1
        ip -n box address add 10.1.0.2/24 dev in; ip -n box link set in up; ip -n box route add default via 10.1.0.1
        iptables -t nat -A POSTROUTING -s 10.1.0.2 -j MASQUERADE
    """)
    reached = [guest.attempt(f"{first}ip netns exec box {REACH}")[0] == 0 for first in ("", "iptables -t raw -F; ")]
    print(guest("ip address; ip route; iptables-save -c"))
    return reached


@pytest.mark.timeout(1500)
@pytest.mark.parametrize("way", ["ssh", "join_url"])
def test_a_machine_joins_runs_jobs_and_ends_itself(tmp_path, way):
    image("cloud")
    with ExitStack() as stack:
        stack.enter_context(moto_server(stack.enter_context(no_route_out())))
        stack.enter_context(metadata_service())
        claim(HEAD)
        laptop = stack.enter_context(closing(Laptop(tmp_path)))
        laptop.serve(*(["--listen", f"{HEAD}:8470"] if way == "join_url" else []))
        joining = ["--join-url", f"https://{HEAD}:8470"] if way == "join_url" else []
        laptop.rent("--spot", "--idle-period", "1m", "--shared-folder", "127.0.0.1:/srv/shared", *joining)
        shared = f"echo lasts >/shared/result; {NFS} || echo no client of its own"
        laptop.write("job.sh", f"id; {shared}; {REACH} || echo shut out; cat {SECRETS}; sudo -n true || echo no sudo")
        laptop.write("study.ipynb", notebook("import sys; sys.prefix"))
        script, study = (laptop.submit("--pool", "cloud", name) for name in ("job.sh", "study.ipynb"))
        guest = boot(stack, tmp_path, Launched())
        export_a_folder(guest)
        try:
            laptop.until(script, "succeeded", timeout=600)
            ended = laptop.until(study, "succeeded", timeout=300)
        finally:
            print(guest("journalctl -u deque-agent -u deque-watchdog -u ssh | tail -50; tail /var/log/cloud-init-o*"))
        log = laptop.log(script)
        assert log.startswith("uid=60600(deque-root-")
        assert ("shut out" in log, "no sudo" in log, log.count("Permission denied")) == (True, True, 3), log
        assert executed(ended, "study.ipynb").cells[0].outputs[0].data["text/plain"] == "'/opt/deque'"
        assert (guest("cat /srv/shared/result"), "no client of its own" in log) == ("lasts\n", True)
        guest(f"{REACH}; {NFS}; cat {SECRETS}")
        guarded, unguarded = asked_from_a_bridge(guest)
        laptop.kill_controller()
        guest.until_off(240)
        assert (guarded, unguarded) == (False, True)
