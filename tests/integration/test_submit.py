"""sstage submit runs an unchanged script, with the plugin and without it."""

import shutil

from sandbox import layout
from sandbox.job import Job
from support.nodes import everywhere, names
from support.shell import STAGE_IN_FAILED, says

COPIES = """#!/bin/bash -e
#SBATCH --time=5 --stage-in "my input" # --stage-in=absent
#SBATCH --stage-o=result,to=result-%x --stage-chdir
cp "$0" copy
{ cat "my input"; printf '[%s]' "$-" "$@"; cat copy; } >result
"""


def submit(slurm, *words, program="sstage", **options):
    result = slurm.shell.run(program, "submit", "--parsable", *words, **options)
    assert result.returncode == 0, result.stderr
    return slurm.adopt(Job(slurm.cluster, result.stdout.strip(), result.stderr))


def test_a_script_runs_as_it_was_submitted_where_there_is_no_plugin(own_slurm, user):
    slurm = own_slurm(plugin=False)
    user.write_all({"my input": "here", "other/my input": "there", "job.sh": COPIES})
    odd = user.mkdir("it's a place") / "sstage"
    shutil.copy(layout.SSTAGE, odd)
    held = [submit(slurm, "-H", "job.sh", "a b", "--help", "--stage-in=x"),
            submit(slurm, "-HJ", "bare", "--export=NIL", "--chd", "other", "job.sh"),
            submit(slurm, "-HJodd", "job.sh", "1", program=odd),
            submit(slurm, "-H", input=COPIES)]
    user.write("job.sh", "#!/bin/sh\nexit 1\n")
    slurm.cluster.admin("scontrol", "release", ",".join(job.id for job in held))
    assert [job.wait().state for job in held] == ["COMPLETED"] * 4
    assert user.read("result-job.sh") == "here[ehB][a b][--help][--stage-in=x]" + COPIES
    assert user.read("other/result-bare") == "there[ehB]" + COPIES
    assert user.read("result-odd") == "here[ehB][1]" + COPIES
    assert user.read("result-sbatch") == "here[ehB]" + COPIES


def test_statuses_signals_and_nodes_are_those_of_a_staged_job(own_slurm, user):
    slurm = own_slurm(nodes=2, plugin=False)
    scratch = layout.NODE_DISK / user.base.name
    for node in slurm.cluster.nodes:
        user.mkdir(node.outside(scratch))
    user.write("a", "a")
    user.write("job.sh", f"""#!/usr/bin/env bash
#SBATCH -N2 --stage-in=a --stage-out=out/,when=always --stage-done=done
{everywhere("echo $STAGE_DIR >out/$NODE; cat a")}
trap 'exit 7' USR1; touch up
while sleep 0.1; do :; done
""")
    job = submit(slurm, f"--scratch={scratch}", "job.sh")
    user.wait_for("up")
    slurm.cluster.admin("scancel", "--batch", "--signal=USR1", job.id)
    assert job.wait().exit_status == 7 and not user.exists("done")
    assert sorted(user.tree("out")) == names(slurm)
    assert all(text.startswith(bytes(scratch)) for text in user.tree("out").values())

    missing = submit(slurm, "--stage-in=absent", "--wrap", "touch ran")
    assert says(missing.sbatch_messages, "warning", "absent does not exist")
    assert missing.wait().exit_status == STAGE_IN_FAILED and not user.exists("ran")
    user.sstage("submit", "--wait", "--stage-in=a", '--wrap=cat "$STAGE_DIR/a" && exit 3', status=3)
    assert "to start at" in user.sstage("submit", "--test-only", "job.sh").stderr

    for words, cause in [(["--array=1-2", "job.sh"], "every task of the array"),
                         (["-n1", ":", "-n1", "job.sh"], "heterogeneous"),
                         (["--stage-inn=a", "job.sh"], "stage-in?"),
                         (["--scratch", "/tmp", "job.sh"], "scratch=DIR"),
                         (["--keep=1h", "job.sh"], "--keep does nothing")]:
        assert says(user.sstage("submit", *words, status=1).stderr.replace("'", ""), cause)


def test_with_the_plugin_it_is_sbatch(slurm, user):
    user.write_all({"my input": "here", "job.sh": COPIES})
    job = submit(slurm, "--stage-in=later", "-H", "job.sh")
    assert job.sbatch_messages.count("later does not exist") == 1
    assert job.field("Command") == str(user.dir / "job.sh")
    job = submit(slurm, input=COPIES).wait()
    assert user.read("result-sbatch") == "here[ehB]" + COPIES and "out=ok" in job.comment
    assert says(user.sstage("submit", "--scratch=/tmp", "job.sh", status=1).stderr, "--scratch")
