"""sstage push, while the script goes on appending to a file."""

from sandbox.process import wait_until
from support.files import MIB
from support.shell import says

# Lines are numbered, so that any stretch that is out of place shows.
WRITER = """
import os, sys, time
with open(sys.argv[1], "wb", buffering=0) as file:
    file.write(sys.argv[2].encode() * (30 << 20))
    open(f"{sys.argv[3]}/writing", "w").close()
    for number in range(1 << 40):
        file.write(b"%d\\n" % number)
        if os.path.exists(f"{sys.argv[3]}/stop"):
            break
        time.sleep(0.001)
"""


def grows(user, name):
    return (f"python3 {user.write('writer.py', WRITER)} {name} x {user.dir} &\n"
            f"until [ -e {user.dir}/writing ]; do sleep 0.01; done\n")


def test_a_growing_log_is_pushed_as_far_as_it_had_got_and_holds_nothing_up(user, place):
    """T10"""
    process = user.start("sstage", *user.run_arguments(
        f"--stage-out=log,to={place.url}/log,when=always",
        f"--stage-out=ckpt,to={place.url}/ckpt,when=always",
        "--stage-chdir", script=f"""{grows(user, "log")}
            for step in 1 2 3; do printf $step >ckpt; sstage push; done
            touch {user.dir}/pushed; wait; cp log {user.dir}/whole"""))
    wait_until(lambda: user.exists("pushed") or process.poll() is not None, "the pushes")
    pushed = place.contents()
    user.write("stop", "")
    assert user.finish(process).returncode == 0
    whole = (user.dir / "whole").read_bytes()
    assert pushed["ckpt"] == b"3" and len(pushed["log"]) >= 30 * MIB
    assert whole.startswith(pushed["log"]) and place.contents()["log"] == whole


def test_the_start_of_a_checkpoint_does_not_replace_a_whole_one(user, place):
    """T10"""
    process = user.start("sstage", *user.run_arguments(
        f"--stage-out=ckpt,to={place.url}/ckpt,when=always", "--stage-chdir",
        script=f"""printf good >ckpt; sstage push
            {grows(user, "ckpt")}
            sstage push 2>{user.dir}/said || true
            touch {user.dir}/pushed; wait"""))
    wait_until(lambda: user.exists("pushed") or process.poll() is not None, "the pushes")
    pushed = place.contents()
    user.write("stop", "")
    assert user.finish(process).returncode == 0
    assert pushed == {"ckpt": b"good"} and says(user.read("said"), "changed while it was read")
