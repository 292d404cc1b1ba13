"""The Slurm script on a real Slurm, and the Kubernetes Job with no cluster.

`warpmeter run` is a stand-in that copies a synthetic run. The judging is by the real `warpmeter report`.
"""

import importlib.util
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace

import pytest
import yaml

from tests.support.children import ROOT, child_environment, python
from tests.support.fleets import fully_checked
from tests.support.needs import needs
from tests.support.synthetic import gpu_of, make_run, saved

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="Clusters run Linux")]

DEPLOY = ROOT / "deploy"
JOB = yaml.safe_load((DEPLOY / "job.yaml").read_text())
POD = JOB["spec"]["template"]["spec"]
(CONTAINER,) = POD["containers"]
EXPECT = "1x H100 80GB HBM3"
ODD = """it's "50%j" $(touch run) *"""
STAND_IN = """#!/bin/bash
[[ $1 == run ]] || exec {python} -m warpmeter "$@"
for word; do case $word in --label=*) node=${{word#*=}} ;; --out=*) out=${{word#*=}} ;; esac; done
printf '%s\\n' "$@" >"$out/arguments"
echo "$SLURMD_NODENAME $CUDA_VISIBLE_DEVICES $SLURM_CPUS_ON_NODE" >"$out/given"
cp {runs}/"$node"/run.json "$out"
. {runs}/"$node"/afterwards
"""


class Fleet:
    """A folder to work in, and an environment whose `warpmeter run` is the stand-in."""

    def __init__(self, folder):
        self.folder, self.runs = folder, folder / "runs"
        (folder / "bin").mkdir()
        script = STAND_IN.format(python=shlex.quote(sys.executable), runs=shlex.quote(str(self.runs)))
        (folder / "bin/warpmeter").write_text(script)
        (folder / "bin/warpmeter").chmod(0o755)
        self.environment = child_environment("SLURM", "SBATCH", "SALLOC", "SRUN") | {
            "PATH": f"{folder / 'bin'}:{os.environ['PATH']}",
            "PYTHONPATH": str(ROOT),
        }

    def add(self, name, afterwards="", is_watched=True, **fields):
        """A node that writes a healthy run, and then does `afterwards`."""
        run = make_run(cpu=False, quick=True, label=name, expect=EXPECT, **fields)
        run = fully_checked(replace(run, gpus=(replace(gpu_of(), uuid=f"GPU-{name}"),)))
        if not is_watched:
            run = replace(run, health={})
        (saved(run, self.runs / name) / "afterwards").write_text(afterwards)


@pytest.fixture
def fleet(tmp_path):
    return Fleet(tmp_path)


def verdicts(folder):
    verdict = json.loads((folder / "verdict.json").read_text())
    return verdict["accepted"], {node["label"]: node["accepted"] for node in verdict["nodes"]}


def arguments(folder):
    return (folder / "arguments").read_text().splitlines()


def test_the_scripts_pass_shellcheck():
    needs(shutil.which("shellcheck"), "shellcheck is not installed")
    scripts = [*DEPLOY.glob("*.sh"), ROOT / "tests/deploy/slurm_cluster.sh"]
    checked = subprocess.run(["shellcheck", *scripts], capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout


@pytest.fixture
def slurm(fleet):
    """Runs shell commands beside three nodes of 2 GPUs and 4 cores. `$0` is the script."""
    unshare = ["unshare", "--net", "--pid", "--mount-proc", "--kill-child", "true"]
    if os.geteuid() or not shutil.which("unshare") or subprocess.run(unshare, capture_output=True).returncode:
        pytest.skip("A local Slurm needs root, and namespaces of its own")
    for tool in ("slurmctld", "slurmd", "sbatch", "munged", "ip"):
        needs(shutil.which(tool), f"{tool} is not installed")

    def run(commands, *words):
        (state := fleet.folder / "slurm").mkdir()
        cluster = ["bash", ROOT / "tests/deploy/slurm_cluster.sh", state]
        return subprocess.run(
            [*cluster, "bash", "-c", commands, DEPLOY / "slurm.sh", *words],
            cwd=fleet.folder,
            env=fleet.environment | {"CUDA_VISIBLE_DEVICES": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
        )

    return run


# `sbatch --wait` looks only every ten seconds.
SUBMIT = """
sbatch --quiet --nodes=3 --gpus-per-node=2 --output=job.log "$0" "$@" || exit
while squeue --noheader --states=pending,running | grep -q .; do sleep 0.2; done
cat job.log
exit "$(scontrol show job 1 | sed -nE 's/.* ExitCode=([0-9]+):0$/\\1/p')"
"""


def test_slurm_accepts_a_healthy_fleet_and_gives_each_task_its_whole_node(fleet, slurm):
    nodes = ["node1", "node2", "node3"]
    for node in nodes:
        fleet.add(node)
    ended = slurm(
        SUBMIT, "--expect", EXPECT, "--waive=pcie", "--waive", "sustain", "--sustain=5", "--out", ODD
    )
    out = fleet.folder / ODD
    assert ended.returncode == 0, ended
    assert verdicts(out / "fleet") == (True, dict.fromkeys(nodes, True))
    assert (out / "fleet/report.html").exists()
    for node in nodes:
        folder = out / "nodes" / node
        assert (folder / "given").read_text().split() == [node, "0,1", "4"]
        assert arguments(folder) == [
            *("run", "--quick", f"--expect={EXPECT}", "--waive=pcie", "--waive=sustain", "--sustain=5"),
            *(f"--label={node}", f"--out={folder}"),
        ]


def test_slurm_exits_2_for_a_node_that_was_not_fully_checked(fleet, slurm):
    fleet.add("node1")
    fleet.add("node2")
    fleet.add("node3", "exit 2", is_watched=False)
    ended = slurm(SUBMIT, "--expect", EXPECT, "--out", "out")
    assert ended.returncode == 2, ended
    assert verdicts(fleet.folder / "out/fleet") == (False, {"node1": True, "node2": True, "node3": False})


def test_slurm_names_a_node_that_dies_one_that_hangs_and_one_that_never_starts(fleet, slurm):
    # Both leave a whole, healthy record. With its slurmstepd stopped, a task cannot be killed by Slurm.
    stepd = "read -r _ _ _ stepd _ </proc/$PPID/stat"
    dies = (
        "kill -KILL $(cat slurm/node2.pid) $stepd $PPID; scontrol update nodename=node2 state=down reason=x"
    )
    fleet.add("node1")
    fleet.add("node2", f"{stepd}; {dies}")
    fleet.add("node3", f"{stepd}; kill -STOP $stepd; sleep 600")
    ended = slurm(SUBMIT, "--expect", EXPECT, "--timeout=5", "--nodelist=node[1-4]")
    (out,) = fleet.folder.glob("results/slurm-1-*")
    assert ended.returncode == 1, ended
    assert verdicts(out / "fleet") == (False, {"node1": True, "node2": False, "node3": False, "node4": False})
    assert re.findall(r"(\w+) did not finish", ended.stdout) == ["node2", "node3", "node4"]
    assert sorted(record.parent.name for record in out.glob("logs/*/run.json")) == ["node2", "node3"]


def test_slurm_refuses_bad_input_before_it_measures(fleet, slurm):
    (fleet.folder / "old").mkdir()
    refusals = {
        "--timeout 5": "--expect is missing",
        "--expect": "has no value",
        "--expect L4 --quick yes": "not an option",
        "--expect L4 --sustain '1+x[$(touch run)]'": "number of seconds",
        "--expect L4 --sustain 3600": "--time=79",
        "--expect L4 --out old": "needs a new folder",
    }
    tries = "\n".join(f'"$0" {words} 2>&1; echo "exit $?"' for words in refusals)
    ended = slurm('salloc --quiet --nodes=3 --time=30 bash -c "$1" "$0"', tries)
    answers = ended.stdout.split("exit 2\n")
    assert answers.pop() == "", ended
    assert all(cause in answer for cause, answer in zip(refusals.values(), answers, strict=True)), answers
    assert {path.name for path in fleet.folder.iterdir()} == {"bin", "slurm", "old"}


def test_the_job_fits_the_schemas_of_kubernetes_1_29_and_the_newest():
    needs(importlib.util.find_spec("kubernetes_validate"), "kubernetes-validate is not installed")
    from kubernetes_validate import utils

    versions = sorted(utils.all_versions(), key=lambda version: int(version.split(".")[1]))
    for version in "1.29", ".".join(versions[-1].split(".")[:2]):
        assert utils.validate(JOB, version, strict=True) == version


def test_the_job_asks_for_what_the_image_and_the_script_need():
    image = (DEPLOY / "Containerfile").read_text()
    assert f"deploy/pod.sh /opt/warpmeter/bin/{CONTAINER['command'][0]}" in image
    assert f":{POD['securityContext']['fsGroup']}\n" in image
    assert JOB["spec"]["completions"] == JOB["spec"]["parallelism"] == len(CONTAINER["args"])


@pytest.fixture
def pod(fleet):
    """Starts the Job's command as a kubelet would, on a node of that name."""
    started = []

    def start(node, nodes, job="uid", **changes):
        fields = {"spec.nodeName": node, "metadata.labels['batch.kubernetes.io/controller-uid']": job}
        variables = {}
        for entry in CONTAINER["env"]:
            value = (
                entry["value"] if "value" in entry else fields[entry["valueFrom"]["fieldRef"]["fieldPath"]]
            )
            variables[entry["name"]] = re.sub(r"\$\((\w+)\)", lambda name: variables[name[1]], value)
        variables |= {"OUT": f"{fleet.folder}{variables['OUT']}", "EXPECT": EXPECT, **changes}
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        command, environment = [DEPLOY / "pod.sh", *nodes], fleet.environment | variables
        started.append(subprocess.Popen(command, env=environment, start_new_session=True, **options))
        return started[-1]

    yield start
    for process in started:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def finish(process):
    output, _ = process.communicate(timeout=300)
    return process.returncode, output


def test_every_pod_waits_for_the_others_and_accepts_a_healthy_fleet(fleet, pod):
    nodes, out = CONTAINER["args"], fleet.folder / "results" / ODD
    for seconds, node in enumerate(nodes):
        fleet.add(node, f"sleep {seconds}")
    pods = [pod(node, nodes, OUT=str(out), WAIVE="pcie sustain", SUSTAIN="5") for node in nodes]
    for node, (status, output) in zip(nodes, map(finish, pods), strict=True):
        assert status == 0, output
        assert verdicts(out / "fleet" / node) == (True, dict.fromkeys(nodes, True))
        assert arguments(out / "nodes" / node) == [
            *("run", "--quick", f"--expect={EXPECT}", "--waive=pcie", "--waive=sustain", "--sustain=5"),
            *(f"--label={node}", f"--out={out / 'nodes' / node}"),
        ]
    # A pod that found no node of its own is put on one whose pod has ended.
    status, output = finish(pod(nodes[0], nodes, OUT=str(out)))
    assert status == 1
    assert "has had its pod" in output


@pytest.mark.parametrize(("waiver", "wanted"), [("", 2), ("unchecked", 0)])
def test_a_pod_exits_2_for_a_node_that_was_not_fully_checked(fleet, pod, waiver, wanted):
    fleet.add("alone", "exit 2", is_watched=False)
    status, output = finish(pod("alone", ["alone"], WAIVE=waiver))
    assert status == wanted, output
    assert "did not finish" not in output


def test_a_pod_names_the_nodes_that_die_hang_or_never_start(fleet, pod):
    nodes, out = ["healthy", "hangs", "dies", "absent"], fleet.folder / "results/uid"
    fleet.add("healthy", "kill -KILL $(ps -o sid= $$)")  # so that it does not judge
    fleet.add("hangs", "sleep 600")
    fleet.add("dies", "kill -KILL 0", complete=False)
    fleet.add("absent")
    shutil.copytree(fleet.runs, fleet.folder / "results/an-earlier-uid/nodes")
    for node in "healthy", "dies":
        finish(pod(node, nodes))
    status, output = finish(pod("hangs", nodes, TIMEOUT="3"))
    assert status == 1, output
    assert verdicts(out / "fleet/hangs") == (False, {node: node == "healthy" for node in nodes})
    assert re.findall(r"(\w+) did not finish", output) == nodes[1:]
    assert (out / "nodes/dies/run.json").exists()
    assert (out / "logs/hangs/run.json").exists()


def test_wheels_never_join_those_of_an_earlier_folder(tmp_path):
    (tmp_path / "old.whl").touch()
    refused = python(tmp_path, "tools.wheels", "--cuda=13", "--python=3.12", "--out=.")
    assert refused.returncode == 2
    assert "not an empty folder" in refused.stderr
