"""YAML in our dialect and Determined's, conda YAML and git URLs."""

import pytest

from jupyter_deque.formats.environments import read_definition
from jupyter_deque.formats.spec_file import read_spec_file
from jupyter_deque.formats.trace import read_trace
from jupyter_deque.formats.yaml_file import write_yaml
from jupyter_deque.model.errors import Invalid, TooLarge
from jupyter_deque.model.git_url import split_ref
from jupyter_deque.model.spec import Spec, merge

EVERYTHING = """\
resources:
  cpus: 500m
  memory: 16 gb
  gpus: 2
  gpu_model: a100
  gpu_memory: 40Gi
  shm: 2G
  hpus: 1
  custom: {rdma/hca: 1}
  hugepages: 1Gi
  devices: [/dev/fuse]
placement:
  labels: {Zone: "1"}
  tolerations: [gpu=yes:NoSchedule, {key: spot, operator: exists}]
environment:
  image: python:3.12
  variables: {Version: 1.10, Flag: no, Time: 2:30, Empty: }
bind_mounts:
  - /data:/data:ro
  - {host_path: "/scratch/{user}", container_path: /scratch/}
security_context:
  capabilities: {add: [ipc_lock]}
parameters: {lr: 1e-3, tag: "007", big: true}
time_limit: 1:30:00
idle_timeout: 20m
"""


def read(text):
    spec, warnings = read_spec_file(Spec, text, "t.yaml")
    return spec.given(), warnings


def test_every_field_is_read_and_written_back():
    spec, warnings = read(EVERYTHING)
    assert spec["resources"] == {
        "cpus": 0.5, "memory": "16GB", "gpus": 2, "gpu_model": "a100", "gpu_memory": "40GiB", "shm": "2GB", "hpus": 1,
        "custom": {"rdma/hca": 1}, "hugepages": {"2Mi": "1GiB"}, "devices": [{"host_path": "/dev/fuse"}],
    }  # fmt: skip
    assert spec["environment"]["variables"] == {"Version": "1.10", "Flag": "no", "Time": "2:30", "Empty": ""}
    assert spec["bind_mounts"][0] == {"host_path": "/data", "container_path": "/data", "read_only": True}
    assert spec["placement"]["tolerations"][1] == {"key": "spot", "operator": "Exists"}
    assert spec["parameters"] == {"lr": 0.001, "tag": "007", "big": True}
    assert (spec["security_context"], spec["time_limit"], warnings) == ({"capabilities": ["IPC_LOCK"]}, "1h30m", [])
    assert read(write_yaml(spec))[0] == spec


def test_case_hyphens_line_ends_and_trailing_blanks_make_no_difference():
    messy = (
        EVERYTHING.replace("resources", "RESOURCES")
        .replace("gpu_model", "Gpu-Model")
        .replace("bind_mounts", "bindMounts")
    )
    assert read("\ufeff" + messy.replace("\n", " \t\r\n")) == read(EVERYTHING)


def test_mounts_merge_by_their_place_in_the_container():
    weak, strong = (read(f"bind_mounts: {mounts}")[0] for mounts in ('["/a:/x", "/b:/y"]', '["/c:/x/"]'))
    assert [mount["host_path"] for mount in merge(weak, strong)["bind_mounts"]] == ["/c", "/b"]


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("name: a\nresources:\n  gpu: 1", 'line 3: resources.gpu: there is no such field. Did you mean "gpus"?'),
        ("\ngpus: 1", 'line 2: gpus: there is no such field. Did you mean "resources.gpus"?'),
        ("time_limit: 2:30", "line 1: time_limit: \"2:30\" is ambiguous"),
        ("resources:\n  slots: many", "line 2: resources.gpus: this must be a whole number"),
        ("resources:\n  slots: 1\n  gpus: 2", "given too. Keep one."),
        ("name: a\nName: b", "given twice"),
        ("resources:\n\tgpus: 1", "line 2: this is not YAML"),
        ("name: !!python/object/apply:os.system [ls]", "is not read"),
        ("# nothing", "is empty"),
        ("- a", "is not a map"),
        ("name: a\n---\nname: b", "several documents"),
    ],
)  # fmt: skip
def test_mistakes_are_named_with_file_and_line(text, says):
    with pytest.raises(Invalid) as refusal:
        read(text)
    assert says in str(refusal.value)


@pytest.mark.parametrize(
    "text",
    [
        "a: " + "[" * 100_000,
        "a: &a [*a]",
        "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 20)),
        "a0: &a0 {}\n" + "".join(f"a{n}: &a{n} {{<<: [{f'*a{n - 1}, ' * 9}]}}\n" for n in range(1, 20)),
        "#" * 2**21,
    ],
    ids=["deep", "circular", "aliases", "merges", "large"],
)
def test_yaml_past_a_limit_is_refused(text):
    with pytest.raises(TooLarge):
        read(text)


def test_determineds_smallest_template_loads_with_its_one_slot():
    text = "resources:\n  agent_label: ''\n  devices: null\n  resource_pool: compute-pool\n"
    assert read(text) == ({"resources": {"gpus": 1}, "placement": {"pool": "compute-pool"}}, [])


def test_determined_keeps_its_units_and_what_is_dropped_is_named():
    spec, warnings = read("""\
resources: {slots: 0, shm_size: 1.5G, priority: 10, devices: ["/dev/a:/dev/b:r"]}
environment:
  image: {cpu: small, gpu: large}
  environment_variables: [A=1, A=b=c]
  add_capabilities: [IPC_LOCK]
  registry_auth: {password: hunter2}
  force_pull_image: false
bind_mounts: [{host_path: /a, container_path: data, propagation: shared}]
work_dir: /home/$AGENT_USER
idle_timeout: 1m30s
entrypoint: [python, x.py]
""")
    assert spec == {
        "resources": {"gpus": 0, "shm": "1536MiB",
                      "devices": [{"host_path": "/dev/a", "container_path": "/dev/b", "mode": "r"}]},
        "environment": {"image": "small", "variables": {"A": "b=c"}},
        "security_context": {"capabilities": ["IPC_LOCK"]},
        "bind_mounts": [{"host_path": "/a", "container_path": "data"}],
        "work_dir": "/home/{user}", "idle_timeout": "1m30s", "command": ["python", "x.py"],
    }  # fmt: skip
    named = [warning.split("Determined's ")[1].split()[0] for warning in warnings]
    assert named == [
        "resources.priority",
        "environment.registry_auth",
        "environment.image.gpu",
        "bind_mounts.0.propagation",
    ]
    assert warnings[1].startswith("t.yaml, line 6: ")
    assert "hunter2" not in str(warnings)


def test_definitions_that_mean_the_same_read_the_same():
    plain = read_definition("channels: [a]\ndependencies:\n- python=3.10\n- pip: [x]\n", "e.yml")
    assert read_definition("Name: b\r\nChannels:\r\n - a \r\nDependencies: [python=3.10, {PIP: [x]}]", "e.txt") == plain
    assert read_definition("# mine\r\n\r\na==1  # old \r\n", "r.txt") == ("requirements", "a==1\n", [])
    with pytest.raises(Invalid, match=r'line 1: dependancies is not honoured\. Did you mean "dependencies"'):
        read_definition("dependancies: [a]", "e.yml")


@pytest.mark.parametrize(
    ("url", "ref"),
    [("https://u:p@host/a.git", None), ("https://u@host/a", "feature/x"), ("git@host:a/b.git", None),
     ("git@host:a", "v1"), ("ssh://git@host/a", "main"), ("/srv/@scope/a", None), ("../a", "abc123")],
)  # fmt: skip
def test_a_ref_is_told_from_a_login(url, ref):
    assert split_ref(f"{url}@{ref}" if ref else url) == (url, ref)


@pytest.mark.parametrize("rows", ["1.500;1;60", "1.500;1;60,5\n2.25;1;1"])
def test_a_point_that_may_mark_thousands_is_not_guessed_at(rows):
    with pytest.raises(Invalid, match=r'line 2: submit_s is "1\.500", whose point could mark thousands'):
        read_trace(f"submit_s;gpus;run_s\n{rows}", "t.csv")


@pytest.mark.parametrize("text", ["submit_s,gpus,run_s\n1.500,1,60", "submit_s;gpus;run_s\n1.500;1;0.25"])
def test_a_point_that_can_only_be_a_decimal_one_is_read(text):
    assert read_trace(text, "t.csv")[0].submit_s == 1.5
