"""Slurm's commands, in a shell and in a job. A real Slurm is the referee of what they print."""

import re
from pathlib import Path

import pytest

from jupyter_deque.client.connection import Connection
from jupyter_deque.model.errors import Forbidden, Unauthenticated
from tests.rig.slurm import slurm
from tests.support import wait_for
from tests.support.lab import public_deque
from tests.support.packages import wheel
from tests.support.slurm_shell import SlurmShell

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("slurm-commands")]


@pytest.fixture(scope="module")
def shell(common):
    return SlurmShell(common)


@pytest.fixture
def sh(shell):
    yield shell
    shell("scancel --me")
    wait_for(lambda: not shell.deque.api("GET", "jobs?state=pending,starting,running,stopping"), "every job to end")


@pytest.fixture
def public():
    with public_deque() as deque:
        yield deque


SUBMISSIONS = {
    "ONE": "-J a-long-name --gres=gpu:1 --mem=1G -c2 -t 90 --wrap 'sleep 600'",
    "MANY": "-a 0-9%2 -t 1-2 --mem=512 --wrap 'sleep 600'",
    "HELD": "-H -a 1,2,3,7 -t 5 --mem=512 --wrap true",
    "LATER": "-b $(($(date +%Y) + 2))-03-01T09:30 -t 5 --mem=512 --wrap true",
    "AFTER": "-d afterok:$ONE -t 5 --mem=512 --wrap true",
}
QUESTIONS = """
squeue -j $ONE -o '%.18i %.8j %.8u %.2t %.6D %R|%T|%l|%C|%m|%b|%r|%Z|%o|%K|%B'
squeue -j $MANY -S t,i -o '%i %F %K %T %.9l %r'
squeue -hj ${MANY}_5,${MANY}_0 -S t -o '%i %t'
squeue -t PD -j $HELD,$AFTER -S i -o '%i %E %R'
squeue -hj $LATER -o '%t %r %R %S'
scontrol show job $LATER | grep -oE '\\b(Reason|EligibleTime|StartTime)=\\S*'
squeue -rh -j $HELD -S i -o %K
squeue -n a-long-name -O name:8,state:.10,numcpus,tres-per-node:.20'|'
squeue -j 999999 2>&1 | grep -o 'Invalid job id specified'
squeue -l -n nothing | tail -1; squeue --start -n nothing; squeue -n nothing
scontrol show job $ONE | grep -oE '\\b(JobName|JobState|Restarts|TimeLimit|NumCPUs|CPUs/Task|WorkDir|StdOut)=\\S*'
scontrol show hostnames 'n[01-03,7],a'; SLURM_NODELIST=a,b scontrol show hostname
scontrol show hostlist n1,n2,n3,n05,n06,a,n9,n10,n4; scontrol show hostlistsorted n3,n1,n2,a
sinfo -o '%D %t %T %c %m %C %F %a %l'; sinfo | head -1; sinfo -s | head -1
sinfo -l | sed -n 2p; sinfo -Nl | sed -n 2p | xargs; sinfo -R
scontrol show partition | grep -m1 -oE 'MaxTime=\\S*'; scontrol -dd show job $ONE | grep -o 'JobState=RUNNING'
scancel ${MANY}_[4-5] 999999; squeue -ht PD -j $MANY -o %i
scontrol update JobId=$AFTER TimeLimit=20; squeue -hj $AFTER -o %l
"""


def answers(run, names):
    """With names in place of ids, which Slurm and Deque count differently."""
    ids = {}
    for name, options in SUBMISSIONS.items():
        ids[name] = re.fullmatch(r"Submitted batch job (\d+)\n", run(f"sbatch {options}", ids))[1]
    waiting = "squeue -h -o %r -S i -j $ONE,$MANY,$AFTER,$LATER | sort | xargs"
    wait_for(
        lambda: run(waiting, ids) == "BeginTime Dependency JobArrayTaskLimit None None None\n",
        lambda: run("squeue", ids),
    )
    said = "".join(run(question, ids) for question in QUESTIONS.strip().splitlines())
    for name, number in ids.items():
        said = re.sub(rf"(?m)(?:^ *|(?<=afterok:)|(?<=slurm-)){number}(?=[ _.(](?!mix))", name, said)
    return re.sub(rf"(?m)(?<=^MANY_)(\S+) {ids['MANY']} ", r"\1 MANY ", said).replace(names, "NODE")


def test_they_print_what_slurms_own_print(sh):
    with slurm(nodes=1) as real:
        theirs = answers(lambda line, ids: real("bash", "-c", line, env=ids, cwd=sh.deque.work), "node1")
    ours = answers(lambda line, ids: sh(line, **ids), sh("sinfo -h -o %N").strip())
    assert "MANY_[2-3,6-9%2]" in theirs
    assert ours.splitlines() == theirs.splitlines()


def test_sbatch_waits_and_sacct_tells_how_each_ended(sh):
    said = sh("""printf '#!/bin/sh\\n#SBATCH --parsable\\nexit $SLURM_ARRAY_TASK_ID' | sbatch -W -a 0,3; echo $?""")
    array, code = said.split()
    assert code == "3"
    assert sh(f"sacct -j {array} -o JobID,JobName,State,ExitCode --parsable2").splitlines() == [
        "JobID|JobName|State|ExitCode",
        f"{array}_0|sbatch|COMPLETED|0:0",
        f"{array}_3|sbatch|FAILED|3:0",
    ]
    assert sh("sacct -s F -S now-1hour -o jobname%4,state") == "Job+      State \n---- ---------- \nsba+     FAILED \n"


def test_srun_outside_a_job_shows_its_tasks_and_has_their_code(sh):
    result = sh.call("srun -n2 -l sh -c 'echo $SLURM_JOB_NAME; exit $((SLURM_PROCID * 5))'")
    assert ({"0: sh", "1: sh"} <= set(result.stdout.splitlines()), result.returncode) == (True, 5), result
    said = sh(
        "srun -J waiter sh -c 'touch up; sleep 600' & until [ -e up ]; do sleep 0.1; done; kill $!; wait $!; echo $?"
    )
    assert (said.split()[-1], sh("sacct -nP --name waiter -o state")) == ("143", "CANCELLED\n")


def test_a_trap_that_requeues_its_job_never_leaves_it_unfinished(sh):
    script = """#!/bin/bash
#SBATCH --signal=B:USR1@60 --open-mode=append -o trap.out
trap 'scontrol requeue $SLURM_JOB_ID; exit 0' USR1
scontrol write batch_script $SLURM_JOB_ID kept.sh
echo "run ${SLURM_RESTART_COUNT:-0}"
[ -n "$SLURM_RESTART_COUNT" ] || { sleep 600 & wait; }
"""
    sh.deque.write("trap.sh", script)
    job_id = int(sh("sbatch --parsable trap.sh; rm trap.sh"))
    sh.deque.until_logged(job_id, "run 0")
    sh.deque.until(job_id, "running")
    sh(f"scancel --batch --signal=USR1 {job_id}")
    job = sh.deque.until(job_id, "succeeded")
    assert [attempt["outcome"] for attempt in job["attempts"]] == ["requeued", "succeeded"]
    assert re.findall(r"run \d", (sh.deque.work / "trap.out").read_text()) == ["run 0", "run 1"]
    assert (sh.deque.work / "kept.sh").read_text() == script


def test_the_command_and_python_requeue_any_batch_job(sh):
    job_id = sh.deque.submit("--", "echo attempt $DEQUE_ATTEMPT; [ $DEQUE_ATTEMPT = 3 ] || sleep 600")
    sh.deque.until_logged(job_id, "attempt 1")
    assert "is requeued" in sh.deque.call("requeue", job_id).stderr
    sh.deque.until_logged(job_id, "attempt 2")
    sh(f"python -c 'import jupyter_deque; jupyter_deque.Client().job({job_id}).requeue()'")
    attempts = sh.deque.until(job_id, "succeeded")["attempts"]
    assert [attempt["outcome"] for attempt in attempts] == ["requeued", "requeued", "succeeded"]


def test_a_jobs_token_is_good_for_its_owners_jobs_while_it_runs_and_through_a_restart(public):
    deque = public.serve("--shared", "--shared-account", "nobody")
    sh, line = SlurmShell(deque), "env; cp $DEQUE_JOB_TOKEN_FILE token; echo up"
    job_id = int(sh(f"sbatch --parsable --wrap '{line}; {deque.gate('go')}; squeue -h -o state=%T'"))
    deque.until_logged(job_id, "\nup\n")
    others = Connection(deque.api("GET", "status")["url"], deque("token", "create", "--user", "bob").strip())
    theirs = others.request("POST", "jobs", {"command": f"scancel {job_id}", "slurm": {"output": "/dev/null"}})["id"]
    assert (deque.until(theirs)["state"], f"Job {job_id} is root's" in deque.log(theirs)) == ("failed", True)
    deque.kill_controller()
    deque.serve("--shared")
    as_job = Connection(deque.api("GET", "status")["url"], token := (deque.work / "token").read_text())
    assert (deque.api("GET", "status")["admin"], as_job.request("GET", "status")["admin"]) == (True, False)
    refused = [f"POST jobs/{theirs}/cancel", f"GET jobs/{theirs}/logs", f"POST jobs/{job_id}/share", "POST tokens"]
    for route in [*refused, "POST stop", "PUT templates/it", "PUT environments/it", "GET backup"]:
        with pytest.raises(Forbidden):
            as_job.request(*route.split(), {})
    shown = deque("show", job_id, "--json") + deque.log(job_id) + deque("token", "list")
    assert token.rpartition("_")[2] not in shown
    deque.open("go")
    deque.until(job_id, "succeeded")
    assert "state=RUNNING" in deque.log(job_id)
    with pytest.raises(Unauthenticated):
        as_job.request("GET", "status")


def test_a_job_that_requeues_itself_while_the_controller_is_away_runs_again(deque):
    line = f'[ -n "$SLURM_RESTART_COUNT" ] || {{ {deque.gate("go")}; scontrol requeue $SLURM_JOB_ID & }}'
    wait = 'until grep -qs requeue "$DEQUE_REPORTS" || [ -n "$SLURM_RESTART_COUNT" ]; do sleep 0.1; done; touch left'
    job_id = int(SlurmShell(deque)(f"sbatch --parsable --wrap '{line}; {wait}'"))
    deque.until(job_id, "running")
    deque.kill_controller()
    deque.open("go")
    wait_for((deque.work / "left").exists, "the script to end")
    assert [attempt["outcome"] for attempt in deque.serve().until(job_id)["attempts"]] == ["requeued", "succeeded"]


def test_they_are_on_no_other_jobs_path(sh):
    assert sh.deque.succeed("--", "command -v sbatch; echo $DEQUE_JOB_TOKEN_FILE") == "/usr/bin/sbatch\n\n"


def test_a_sites_module_works(sh):
    sh.deque.write("site/tool/1.2", "#%Module\nsetenv TOOL 1.2\n")
    sh.deque.write(
        "site.sh", '#!/bin/bash -e\nmodule purge\nml tool\nsrun bash -c "module is-loaded tool && echo $TOOL"'
    )
    result = sh.call(". /usr/share/modules/init/bash; module use site; sbatch -W -o site.out site.sh")
    assert (result.returncode, result.stderr, (sh.deque.work / "site.out").read_text()) == (0, "", "1.2\n")


@pytest.mark.parametrize("interpreter", ["bash", "sh"], ids=["beside the node's own module", "without one"])
def test_a_module_is_the_environment_of_its_name_and_one_with_none_is_reported(sh, interpreter):
    assert Path("/etc/profile.d/modules.sh").exists()
    wheel(sh.deque.work / "wheels", "tiny")
    sh.deque("environment", "set", "tiny", sh.deque.write("tiny.txt", "--no-index\n--find-links wheels\ntiny"))
    lines = (
        "module purge && module load Tiny/2.1 && python -c 'import tiny; print(tiny.VERSION)'\nml cuda\necho code $?"
    )
    sh.deque.write("load.sh", f"#!/bin/{interpreter}\n{lines}")
    warnings = sh.call("sbatch -W -o load.out load.sh").stderr
    assert 'module load Tiny/2.1 gives the environment "tiny", whichever version' in warnings
    assert "There is no environment for these modules: cuda." in warnings
    assert re.fullmatch(r"1\.0\n.*error.*cuda.*\ncode 1\n", (sh.deque.work / "load.out").read_text().lower())


@pytest.mark.parametrize(
    ("start", "submit"),
    [("#!/bin/bash -l", "sbatch"), ("#!/bin/bash -l", "deque submit"), ("#!/bin/bash\n. /etc/profile", "sbatch")],
)
def test_a_login_shell_keeps_the_jobs_environment_and_commands(sh, start, submit):
    wheel(sh.deque.work / "wheels", "tiny")
    sh.deque("environment", "set", "tiny", sh.deque.write("tiny.txt", "--no-index\n--find-links wheels\ntiny"))
    lines = "module load tiny\nsrun python -c \"import tiny; print(tiny.VERSION, '$1')\""
    sh.deque.write("login.sh", f"{start}\n{lines}")
    sh.deque.until(job_id := int(sh(f"{submit} login.sh given").split()[-1]), "succeeded")
    assert sh.deque.log(job_id).endswith("1.0 given\n")


def test_deque_takes_what_sbatch_made(sh):
    array = int(sh("printf '#!/bin/sh\\necho task $SLURM_ARRAY_TASK_ID' | sbatch --parsable -W -a 3,5"))
    assert sh.deque("logs", f"{array}_5") == "task 5\n"
    for command in ("wait", "cancel"):
        assert f"write s{array}." in sh.deque.call(command, array).stderr
    sh.deque.until(again := int(sh.deque("rerun", f"{array}_5")), "succeeded")
    assert sh.deque.log(again) == "task 5\n"
    assert "Use --mem=" in sh.call("sbatch --mem=900G --wrap true").stderr
