"""One set of credentials serves a job's staging, commands, programs, nodes and epilog."""

import json
import time

import pytest
from sandbox import layout
from sandbox.job import Job
from sandbox.process import wait_until
from support.fake_s3 import faults
from support.files import tree
from support.identity_service import HOUR, MARK, process_profile, role_profile, serve
from support.shell import STAGE_OUT_FAILED, USAGE, says, writes

INPUT = "--stage-in=s3://bucket/a"
OUTPUT = "--stage-out=out,to=s3://bucket/out"
PAUSE = "touch ready; until [ -e go ]; do sleep 0.05; done\n"
SESSIONS = """\
import sys, boto3
print(*{boto3.Session().get_credentials().access_key for _ in range(int(sys.argv[1]))})
"""


@pytest.fixture
def service(user, fake):
    user.write("sessions.py", SESSIONS)
    yield from serve(user, fake)


@pytest.fixture
def instance(user, service):
    user.env |= service.as_metadata
    return service


def configure(user, text):
    user.write(user.home / ".aws/config", text)


def outlive(grant):
    wait_until(lambda: time.time() > grant.expires, f"{grant.key} to expire")


def deposits(node):
    return b"".join(tree(node.run).values()) if node.run.exists() else b""


@pytest.mark.slow
def test_1000_objects_200_boto3_sessions_and_a_stage_out_fetch_the_role_once(
        slurm, user, fake, instance):
    fake.prefill("d/", 1000)
    slurm.run("--stage-in=s3://bucket/d/", OUTPUT, script="""
        srun python3 sessions.py 100 >>"$STAGE_DIR/out"
        srun --export=AWS_EC2_METADATA_DISABLED=true /usr/bin/python3 sessions.py 100 \
            >>"$STAGE_DIR/out" """)
    assert fake.get("out") == b"KEY1X\nKEY1X\n"
    assert (len(instance.grants), len(instance.calls)) == (1, 3)


def test_three_nodes_assume_a_role_once(slurm, user, fake, service):
    configure(user, role_profile())
    slurm.run("--nodes=3", INPUT, "--stage-out=out/,to=s3://bucket/out/", script="""
        srun bash -ec 'sstage cp s3://bucket/a "$STAGE_DIR/out/$SLURMD_NODENAME"
                       sstage credentials' >printed""")
    assert len(fake.keys("out/")) == user.read("printed").count('"KEY1X"') == 3
    assert len(service.calls) == 1


def test_three_nodes_renew_a_role_once(slurm, user, fake, service):
    configure(user, role_profile())
    service.lifetimes = [3, HOUR]
    job = slurm.submit("--nodes=3", INPUT, "--stage-out=out/,to=s3://bucket/out/", script=PAUSE
                       + """srun bash -c 'touch "$STAGE_DIR/out/$SLURMD_NODENAME"'""")
    user.wait_for("ready")
    outlive(service.grants[0])
    user.write("go", "")
    assert job.wait().state == "COMPLETED"
    assert len(fake.keys("out/")) == 3 and len(service.calls) == 2


def test_each_node_fetches_its_own_instance_role_once(slurm, user, instance):
    slurm.run("--nodes=3", INPUT, script="srun python3 sessions.py 3 >keys")
    assert sorted(user.read("keys").split()) == ["KEY1X", "KEY2X", "KEY3X"]
    assert len(instance.grants) == 3


def test_commands_in_a_job_use_its_credentials_unless_given_others(user, fake, service):
    configure(user, role_profile())
    fake.heal()
    user.stage(INPUT, script="""
        for n in 1 2 3; do sstage cp "$STAGE_DIR/a" s3://bucket/shared; done
        AWS_ACCESS_KEY_ID=own AWS_SECRET_ACCESS_KEY=x sstage cp "$STAGE_DIR/a" s3://bucket/own""")
    assert [put.access_key for put in fake.requests("PutObject")] == ["KEY1X"] * 3 + ["own"]
    assert len(service.calls) == 1


def test_sstage_credentials_is_a_credential_process_for_boto3(user, service):
    configure(user, role_profile() + "[profile job]\ncredential_process = sstage credentials\n")
    result = user.stage(INPUT, script="""
        test -z "$AWS_CONTAINER_CREDENTIALS_FULL_URI"; AWS_PROFILE=job python3 sessions.py 3""")
    assert result.stdout == "KEY1X\n" and len(service.calls) == 1


@pytest.mark.parametrize("rules, role", [
    ([], "default"),
    ([f"{INPUT},profile=lab"], "lab"),
    ([f"{INPUT},profile=lab,to=b", INPUT], "default"),
])
def test_sstage_credentials_gives_the_rules_identity_whatever_ran_before(
        user, service, rules, role):
    configure(user, role_profile() + role_profile("lab") + role_profile("other"))
    result = user.stage(*rules, script="sstage credentials other; sstage credentials")
    roles = {grant.key: grant.call.fields["RoleArn"].split("/")[1] for grant in service.grants}
    assert [roles[json.loads(line)["AccessKeyId"]] for line in result.stdout.splitlines()] == [
        "other", role]


def test_sstage_credentials_says_why_it_has_none(user, service):
    assert says(user.sstage("credentials", status=1).stderr, "only inside a staged job")
    assert says(user.stage(script="sstage credentials", status=1).stderr, "no AWS credentials")
    user.sstage("credentials", "a", "b", status=USAGE)


def test_a_credential_process_can_be_run_while_the_script_runs(user, service):
    configure(user, "".join(process_profile(user, service).replace("default", f"profile p{number}")
                            for number in range(10)))
    user.stage(script="for n in {0..9}; do sstage credentials p$n; done")
    assert len(service.calls) == 10


def test_a_modules_libraries_reach_a_credential_process_and_not_the_agent(slurm, user, service):
    profile = process_profile(user, service).replace("= ", "= sh needs-module ")
    configure(user, profile)
    user.write("needs-module", 'echo "$LD_LIBRARY_PATH" >seen; exec "$@"')
    user.write("module/libcurl.so.4", b"")
    user.env["LD_LIBRARY_PATH"] = str(user.dir / "module")
    slurm.run(INPUT)
    assert user.read("seen").strip() == user.env["LD_LIBRARY_PATH"]


def test_a_stage_out_long_after_the_first_credentials_expired_is_never_refused(
        user, fake, service):
    configure(user, process_profile(user, service))
    service.lifetimes = [2, HOUR]
    process = user.start("sstage", *user.run_arguments(OUTPUT, script=PAUSE + writes("out")))
    user.wait_for("ready")
    wait_until(lambda: len(service.grants) == 2, "a renewal that nobody asked for")
    outlive(service.grants[0])
    refused = service.refusals.hits
    user.write("go", "")
    assert user.finish(process).returncode == 0
    assert fake.get("out") == b"out"
    assert (service.refusals.hits, len(service.grants)) == (refused, 2)


def test_the_epilog_has_renewed_credentials_and_removes_them(own_slurm, user, fake, service):
    slurm = own_slurm()
    (node,) = slurm.cluster.nodes
    configure(user, role_profile())
    service.lifetimes = [2, HOUR]
    job = slurm.submit(f"{OUTPUT},when=always", script=f"{writes('out')}{PAUSE}kill -KILL $PPID")
    user.wait_for("ready")
    wait_until(lambda: b"KEY2X" in deposits(node), "the new keys to be deposited")
    outlive(service.grants[0])
    user.write("go", "")
    assert says(job.wait().log, "the epilog goes on")
    assert fake.get("out") == b"out" and len(service.calls) == 2
    assert MARK.encode() not in deposits(node)


def test_the_epilog_can_deliver_a_rule_added_for_a_new_store(slurm, user, fake, service):
    configure(user, role_profile("lab"))
    service.before_answer = lambda call: time.sleep(0.5)  # Slower than the kill.
    slurm.submit("--stage-out=unused,optional", script=f"""{writes("out")}
        sstage out out,to=s3://bucket/out,when=always,profile=lab,endpoint={fake.server.endpoint}
        kill -KILL $PPID""").wait()
    assert fake.get("out") == b"out" and len(service.calls) == 1


@pytest.mark.parametrize("wrapper", ["", "sstage run --"], ids=["directly", "from sstage run"])
def test_a_child_job_does_not_inherit_the_token(slurm, user, instance, wrapper):
    slurm.run(INPUT, script=f"env >parent; {wrapper} sbatch --parsable --wrap='env >child' >id")
    slurm.adopt(Job(slurm.cluster, user.read("id").strip())).wait()
    assert "AWS_CONTAINER_AUTHORIZATION_TOKEN=" in user.read("parent")
    assert "AWS_CONTAINER" not in user.read("child")


def test_a_step_keeps_a_container_service_that_the_script_chose(slurm, user, instance):
    slurm.run(INPUT, script=f"""
        export AWS_CONTAINER_CREDENTIALS_FULL_URI={instance.url}/container
        AWS_CONTAINER_AUTHORIZATION_TOKEN=own srun python3 sessions.py 1 >key""")
    assert user.read("key") == "KEY2X\n"


def test_a_second_user_gets_nothing_from_the_agent(user, other_user, instance):
    user.scratch.chmod(0o755)
    process = user.start("sstage", *user.run_arguments(INPUT, script=f"env -0 >env; {PAUSE}"))
    user.wait_for("ready")
    env = dict(pair.split("=", 1) for pair in user.read("env").split("\0") if pair)
    url, token = (env[f"AWS_CONTAINER_{name}"]
                  for name in ("CREDENTIALS_FULL_URI", "AUTHORIZATION_TOKEN"))
    ask = ("import sys, urllib.request as web\n"
           "headers = {'Authorization': sys.argv[2]} if sys.argv[2] else {}\n"
           "print(web.urlopen(web.Request(sys.argv[1], headers=headers)).read())")
    assert MARK in user.run("python3", "-c", ask, url, token).stdout
    for wrong in ("", "0" * len(token)):
        assert "403" in other_user.run("python3", "-c", ask, url, wrong).stderr
    said = other_user.sstage("credentials", env={"STAGE_DIR": env["STAGE_DIR"]}, status=1)
    assert says(said.stderr, "cannot reach the job's agent") and not said.stdout
    user.write("go", "")
    assert user.finish(process).returncode == 0


def test_planted_secrets_are_in_no_argv_log_record_or_kept_file(slurm, user, fake, instance):
    configure(user, role_profile("lab"))
    at = f"endpoint={fake.server.endpoint}"
    user.env |= {"AZURE_STORAGE_SAS_TOKEN": f"sig={MARK}", "URL": f"{fake.server.endpoint}"
                 f"/bucket/a?X-Amz-Signature={MARK}"}
    fake.heal()
    fake.on("PutObject", faults.denied)
    job = slurm.submit(
        "--nodes=2", INPUT, f"{INPUT},to=b,profile=lab", f"--stage-in=gs://bucket/a,to=c,{at}",
        f"--stage-in=az://bucket@lab/a,to=d,{at}", "--stage-in=$URL,to=e", OUTPUT, script=f"""
        {writes("out")}
        printf %s "$AWS_CONTAINER_AUTHORIZATION_TOKEN" >token
        sstage cp az://bucket@lab/absent,{at} absent || true
        cat /proc/[0-9]*/cmdline >argv || true
        echo "$STAGE_DIR" >where""").wait()
    assert job.exit_status == STAGE_OUT_FAILED
    wait_until(lambda: "out=failed" in job.accounted("Comment"), "the job to reach accounting")
    directory = user.read("where").strip().rpartition("/")[0]
    places = {"log": job.log, "syslog": layout.SYSLOG.read_text(errors="replace"),
              "scontrol": slurm.cluster.admin("scontrol", "-dd", "show", "job", job.id),
              "sacct": slurm.cluster.admin("sacct", "-P", "--format=ALL", f"--jobs={job.id}"),
              # Other tests' command lines are there too.
              "argv": (user.dir / "argv").read_text(errors="replace").replace(f"echo\0{MARK}", ""),
              **{log: log.read_text(errors="replace") for log in slurm.cluster.logs()}}
    assert b"out" in tree(job.node.outside(directory)).values()
    for node in slurm.cluster.nodes:
        places |= {(node.name, name): content.decode(errors="replace")
                   for name, content in tree(node.outside(directory)).items()}
    token = user.read("token")
    assert token and [name for name, text in places.items() if MARK in text or token in text] == []
