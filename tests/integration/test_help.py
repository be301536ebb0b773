"""--help, and bash's completion, which is made from it."""

import re

import pytest
from support import manual

COMMANDS = ["submit", "run", "cp", "ls", "push", "out", "credentials", "exec", "report", "recover",
            "cache", "scratch", "config"]
COMPLETE = """
    COMP_LINE=$1 COMP_POINT=${#1}
    read -ra COMP_WORDS <<<"$1"
    [[ $1 == *' ' ]] && COMP_WORDS+=('')
    COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
    source completion; _sstage; echo "${COMPREPLY[@]}"
"""


def test_every_command_has_help(user):
    assert re.findall(r"^  (\w+)", user.sstage("--help").stdout, re.MULTILINE) == COMMANDS
    for command in COMMANDS:
        assert user.sstage(command, "--help").stdout.startswith(f"usage: sstage {command}")


@pytest.mark.parametrize("line", ["help report", "report 12 --help", "run --stage-chdir -h"])
def test_help_can_be_asked_for_in_other_places(user, line):
    assert user.sstage(*line.split()).stdout.startswith("usage: sstage r")


@pytest.mark.parametrize("separator", [[], ["--"]], ids=["bare", "after --"])
def test_the_command_of_run_keeps_its_own_help(user, separator):
    assert user.sstage("run", *separator, "echo", "a", "--help").stdout == "a --help\n"


@pytest.mark.parametrize("line, offers", [
    ("sstage re", "report recover"),
    ("sstage cache ", "list prune"),
    ("sstage run --stage-t", "--stage-tasks="),
    ("sstage report --j", "--json"),
    ("sstage run --stage-in=s3://b/a,to=x,op", "x,optional"),
    ("sstage cp a,no", "a,no-clobber"),
    ("sstage out a,de", "a,delete"),
    ("sstage run --stage-file=", ""),
    ("sstage run -- ls --st", ""),
])
def test_bash_completes_commands_and_options_and_leaves_files_to_itself(user, line, offers):
    user.write("completion", (manual.SOURCE / "etc/bash-completion/sstage").read_text())
    assert user.run("bash", "-c", COMPLETE, "bash", line).stdout.strip() == offers


@pytest.mark.parametrize("line, cause", [
    ("recover 1 --del", "unexpected '--del'"),
    ("recover 1 --to", "--to needs a value"),
    ("report 1 --json=yes", "--json takes no value"),
    ("cache list --scr=/tmp", "unexpected '--scr=/tmp'"),
    ("run --stage-ch -- true", "unknown option --stage-ch"),
    ("run --stage-chdir=yes -- true", "--stage-chdir takes no value")])
def test_an_abbreviated_or_misused_option_is_refused_by_name(user, line, cause):
    assert cause in user.sstage(*line.split(), status=64).stderr


def test_srun_and_salloc_say_that_the_options_are_for_sbatch(slurm, user):
    for command in ("srun", "salloc", "sbatch"):
        text = user.run(command, "--help").stdout
        assert text.count("only for sbatch") == (command != "sbatch") * text.count("  --stage-")
        assert "--stage-in" in text
