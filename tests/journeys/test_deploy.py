"""`deque deploy`, as far as that goes with no cloud."""

import json
import subprocess

import pytest
import requests

from jupyter_deque.deploy import aws_templates, gcp_modules
from jupyter_deque.deploy.head import Head
from jupyter_deque.deploy.options import DEFAULTS, Made, Options, Place, Stored, digest_of
from jupyter_deque.transport.certificates import self_signed
from tests.rig.hub import BIN, PROXY
from tests.support import need, wait_for
from tests.support.ports import free_port

pytestmark = pytest.mark.slow
AWS, GCP = (
    Place(provider="aws", name="lab", region="us-east-1"),
    Place(provider="gcp", name="lab", region="us-central1", project="my-project"),
)


def test_the_stacks_pass_cfn_lint(tmp_path):
    for template in (aws_templates.data, aws_templates.running):
        made = template(AWS, Options.parse(DEFAULTS["aws"]), ["us-east-1a", "us-east-1b"], "deque-lab-1-us-east-1")
        (tmp_path / f"{template.__name__}.json").write_text(json.dumps(made))
    done = subprocess.run([need(str(BIN / "cfn-lint")), *tmp_path.iterdir()], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_the_modules_fit_the_providers_schema(tmp_path):
    install = [need("micromamba"), "create", "-yq", "-p", tmp_path / "env", "--override-channels", "-c", "conda-forge"]
    subprocess.run([*install, "terraform", "terraform-provider-google=7"], check=True, capture_output=True)

    def validate(module):
        (tmp_path / "main.tf.json").write_text(json.dumps(module))
        for words in (["init", "-backend=false", "-plugin-dir=env/plugins"], ["validate", "-json"]):
            command = [need("unshare"), "--net", "env/bin/terraform", *words]
            done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        return [found["summary"] for found in json.loads(done.stdout)["diagnostics"]]

    for module in (gcp_modules.data, gcp_modules.running):
        made = module(GCP, Options.parse(DEFAULTS["gcp"]), ["us-central1-a"], "bucket")
        assert validate(made) == []
    made["resource"]["google_compute_instance"]["head"]["colour"] = "red"
    assert validate(made) == ["Extraneous JSON object property"]


def test_the_hub_admits_its_users_by_their_passwords_and_forgets_one_who_is_removed(idle):
    folder, (port, api_port, proxy_port) = idle.work / "hub", [free_port() for _ in range(3)]
    url, pem = f"https://127.0.0.1:{port}/hub/", self_signed(["127.0.0.1"]).decode()
    node = subprocess.check_output([need(str(BIN / "node")), "-p", "process.execPath"], text=True).strip()
    own_lines = {
        "JupyterHub.bind_url": f"https://127.0.0.1:{port}",
        "JupyterHub.hub_bind_url": f"http://127.0.0.1:{api_port}",
        "ConfigurableHTTPProxy.command": [node, need(str(PROXY))],
        "ConfigurableHTTPProxy.api_url": f"http://127.0.0.1:{proxy_port}",
    }
    idle.command = [BIN / "jupyterhub"]

    def start(*users):
        digests = {name: digest_of(f"{name}'s") for name in ("deque-admin", *users)}
        stored = Stored(options=Options.parse(DEFAULTS["aws"]), zones=[], digests=digests, certificate=pem)
        made = Made(address="", other_name="", disk="", nfs="", subnets=[], firewall="")
        is_new, log = not folder.exists(), idle.work / "said"
        Head(place=AWS, stored=stored, made=made, bucket="").write_hub_files(folder)
        with (folder / "jupyterhub_config.py").open("a") as config, log.open("w") as file:
            config.writelines(f"c.{name} = {value!r}\n" for name, value in own_lines.items() if is_new)
            config.flush()
            hub = idle.start(cwd=folder, stdout=file, stderr=file)
        wait_for(lambda: "is now running" in log.read_text() or hub.poll() is not None, log.read_text)
        return hub

    def sign_in(name, password):
        session = requests.Session()
        session.trust_env, session.verify = False, str(folder / "tls.pem")
        session.get(f"{url}login")
        fields = {"username": name, "password": password, "_xsrf": session.cookies["_xsrf"]}
        session.post(f"{url}login", fields, allow_redirects=False)
        return lambda page="home": session.get(url + page, allow_redirects=False).status_code

    hub = start("ada")
    ada, admin = sign_in("Ada", "ada's"), sign_in("deque-admin", "deque-admin's")
    assert (ada(), ada("admin"), admin("admin")) == (200, 403, 200)
    assert [sign_in(*given)() for given in (("ada", "deque-admin's"), ("bob", "bob's"), ("bob", ""))] == [302] * 3
    hub.terminate()
    hub.wait()
    start()
    assert (ada(), admin()) == (302, 200)
