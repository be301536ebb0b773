"""What sbatch refuses, warns of and lets pass."""

import pytest
from sandbox import layout
from support.files import noise
from support.shell import USAGE, says, writes
from support.site import set_stage_yaml

SIGNED = "https://127.0.0.1/a?X-Amz-Signature=0123abcd"


@pytest.mark.parametrize("option, named", [
    ("--stage-in=a,optoinal", "optoinal"),
    ("--stage-in=a,when=always", "when"),
    ("--stage-out=a,when=sometimes", "sometimes"),
    ("--stage-in=a,connections=many", "connections"),
    ("--stage-in=a,env=NOT-A-NAME", "NOT-A-NAME"),
    ("--stage-in=a,to=../outside", "../outside"),
    ("--stage-out=../outside", "../outside"),
    ("--stage-out=/absolute", "/absolute"),
    ("--stage-in=%q", "%q"),
    ("--stage-in=s3://", "s3://"),
    ("--stage-in=gopher://bucket/a", "gopher"),
    ("--stage-in=", "stage-in"),
    ("--stage-skip-done", "--stage-done"),
    ("--stage-out=a,cache", "cache"),
    ("--stage-out=a,split", "split"),
    ("--stage-out=a.tar,extract", "extract"),
    ("--stage-in=a,pack", "pack"),
    ("--stage-file=absent.yaml", "absent.yaml"),
    ("--stage-tasks=absent.csv", "absent.csv"),
    ("--stage-report=s3://bucket/report", "stage-report"),
])
def test_a_malformed_option_is_refused_by_name(slurm, option, named):
    assert says(slurm.refusal(option), named)


def test_an_option_too_long_for_linux_is_refused_as_such(slurm):
    script = f"#!/bin/sh\n#SBATCH --stage-in={'a' * (200 << 10)}\ntrue"
    assert says(slurm.refusal(script=script), "128 KiB")


@pytest.mark.parametrize("habit", ["out:s3://bucket/out", "OUT=s3://bucket/out"])
def test_another_tools_spelling_is_answered_with_ours(slurm, habit):
    assert "to=s3://bucket/out" in slurm.refusal(f"--stage-out={habit}")


def test_the_spelling_of_pbs_is_answered_with_ours(slurm):
    assert "write --stage-in=/data/a,to=in.dat\n" in slurm.refusal("--stage-in=in.dat@host:/data/a")


def test_a_malformed_directive_is_refused_even_if_a_good_option_follows(slurm):
    script = "#!/bin/sh\n#SBATCH --stage-in=a,optoinal\ntrue\n"
    assert says(slurm.refusal("--stage-in=b", script=script), "optoinal")


def test_a_heterogeneous_job_is_refused(slurm):
    script = "#!/bin/sh\n#SBATCH -n1 --stage-out=a\n#SBATCH hetjob\n#SBATCH -n1\ntrue\n"
    assert "heterogeneous" in slurm.refusal(script=script)


@pytest.mark.parametrize("rules", [1, 1000], ids=["one huge option", "many options"])
def test_a_plan_too_large_for_slurm_is_refused(slurm, rules):
    names = [noise(120, seed).hex() for seed in range(1000)]  # These do not compress enough.
    paths = names if rules > 1 else ["/".join(names)]
    lines = "".join(f"#SBATCH --stage-in={path},optional\n" for path in paths)
    assert says(slurm.refusal(script=f"#!/bin/sh\n{lines}true\n"), "too large" if rules > 1 else "")


def test_a_signed_url_is_refused_and_not_repeated(slurm):
    message = slurm.refusal(f"--stage-in={SIGNED}")
    assert "signed" in message and "0123abcd" not in message


def test_a_marker_that_all_tasks_of_an_array_would_share_is_refused(slurm):
    assert says(slurm.refusal("--array=1-2", "--stage-done=finished"), "finished")


def test_an_output_that_all_tasks_of_an_array_would_share_is_warned_of(slurm):
    job = slurm.submit("--hold", "--array=1-2", "--stage-out=a.txt", "--stage-out=results",
                       "--stage-out=b.txt,to=%a/", "--stage-out=*.log", "--stage-out=.")
    assert says(job.sbatch_messages, "a.txt", "%a") and job.sbatch_messages.count("\n") == 1


def test_a_mistake_in_stage_yaml_is_refused_if_the_job_uses_a_store(slurm, user):
    set_stage_yaml(user, "s3://bucket/:\n  regoin: here\n")
    assert says(slurm.refusal("--stage-out=a,to=s3://bucket/a"), "stage.yaml", "regoin")
    slurm.submit("--hold", "--stage-out=a")


def test_the_sites_stage_yaml_may_exist_on_the_nodes_alone(own_slurm, fake):
    slurm = own_slurm(plugin_arguments=(f"config={layout.NODE_DISK}/stage.yaml",))
    (slurm.cluster.nodes[0].disk / "stage.yaml").write_text("s3://:\n  storage-class: GLACIER\n")
    slurm.run("--stage-out=a,to=s3://bucket/a", script=writes("a"))
    assert fake.requests("PutObject")[0].headers["x-amz-storage-class"] == "GLACIER"


def test_stage_chdir_is_refused_beside_a_container_that_would_undo_it(user):
    script = user.write("job.sh", "#!/bin/sh\n#SBATCH --container-image=debian\n")
    # The shell stands for sbatch, which also has an option -s.
    result = user.run("sh", "-s", script, input="printf %s --stage-chdir | sstage plan; exit\n")
    assert result.returncode == USAGE and says(result.stderr, "container", "--stage-chdir")


def test_a_missing_local_source_is_only_a_warning(slurm, user):
    job = slurm.submit("--hold", "--stage-in=later", script='cp "$STAGE_DIR/later" copy')
    assert says(job.sbatch_messages, "later")
    user.write("later", "made since")
    slurm.cluster.admin("scontrol", "release", job.id)
    assert job.wait().state == "COMPLETED"
    assert user.read("copy") == "made since"


def test_submission_makes_no_request_and_gives_slurm_no_secret(slurm, fake):
    job = slurm.submit("--hold", "--stage-in=s3://bucket/a", "--stage-out=b,to=s3://bucket/b",
                       "--stage-done=s3://bucket/done", "--stage-skip-done")
    assert (job.sbatch_messages, fake.record) == ("", [])
    assert fake.server.secret_key not in slurm.cluster.admin("scontrol", "-dd", "show", "job",
                                                             job.id)
