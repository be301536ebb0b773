"""A script reaches Slurm with the same options through sstage submit as through sbatch.

--scripts=DIRECTORY compares each file there too.
"""

import re
from collections import Counter
from pathlib import Path

STAGE_OPTION = "--stage-out=result,optional"
SH = "#!/bin/sh\n"
PARTITION = re.compile(rb"^#(?:SBATCH +(?:-p|--partition)|PBS +-q)[ =]*(\w+)", re.MULTILINE)
# The script's name, its text, and sbatch's options. Without a name it comes on standard input.
ACCEPTED = [
    ("quotes", SH + """#SBATCH --comment="a # 'b'" -J 'c\\'d' # -t 1\n#SBATCH -t5#6\n""", []),
    ("empty word", SH + '#SBATCH -t 5 "" --stage-in=s3:// -J lost\n#SBATCH-n2\n', []),
    ("value below", SH + "#SBATCH --comment\n#SBATCH --stage-in=s3://\n", []),
    ("below a command", SH + "\n  # a\n #SBATCH -t1\n#SLURM -t2\nid\n#SBATCH --stage-in=:\n", []),
    ('a "b\\c #', SH + "#SBATCH --mem 1G --tasks-per 2 --exclusive --nice\n", ["--time", "7"]),
    ("letters", SH + "#SBATCH -OsJname -k\n", ["-Oc", "2", "-k", "--comm", "--stage-chdir"]),
    ("pbs", SH + "#PBS -N named -v A=1\n#SBATCH -J other\nid\n#PBS -l walltime=0:09:00\n", []),
    ("bsub", SH + "#BSUB -J named\n#BSUB -q short\n#PBS -N other\n", []),
    ("ignored", SH + "#PBS -N named\n#SBATCH --ignore-pbs -D /tmp -o %x.out", ["--export=NONE"]),
    ("array", "#!/usr/bin/env python3\n#SBATCH -a 1-9:2%2 --gres=gpu:1 -C rhel8\n", ["--"]),
    (None, SH + "#SBATCH --signal=B:USR1@30 -p debug\n", []),
    (None, "", ["--wrap", "#SBATCH -t 1\n#PBS -N lost\nid"]),
]
REFUSED = [
    ("dos", "#!/bin/sh\r\n#SBATCH -t 5\r\n", []),
    ("no interpreter", "#SBATCH -t 5\nid\n", []),
    ("nul", SH + "id\n\0\n", []),
    ("unmatched", SH + "#SBATCH --comment=it's\n", []),
    ("stray word", SH + "#SBATCH -J two words\n", []),
    ("unknown", SH + "#SBATCH --no-such=1\n", ["--neither"]),
    ("partition", SH + "#SBATCH -p absent\n", []),
    ("wrap and script", SH, ["--wrap=id"]),
]
# They tell one submission from the next, or name the file that sbatch read.
VARYING = re.compile(r"\b(Command=.*|SubmitLine=.*(\n\S.*)*|(Submit|LastSched)\w+=\S+"
                     r"|(Sid|SLUID)=\S+)")


def outcome(slurm, command, name, text, options):
    """All that Slurm shows of the held job, or else the refusal."""
    user = slurm.shell
    if name:
        user.write(name, text)
    result = user.run(*command, "--parsable", "--hold", *options, *([name, "-x"] if name else []),
                      input="" if name else text.decode())
    if result.returncode != 0:
        return "refused", result.returncode, re.sub(r"line \d+", "line", result.stderr)
    number = result.stdout.strip()
    shown = slurm.cluster.admin("scontrol", "show", "job", number)
    shown = VARYING.sub("", shown).replace(number, "ID")
    stored = user.run("scontrol", "write", "batch_script", number, "-").stdout
    assert ("sstage batch\n" in stored) == (command[0] == "sstage")
    return "accepted", shown.split(), result.stderr


def compare(slurm, name, text, options, as_directive):
    expected = outcome(slurm, ["sbatch"], name, text, options)
    first, newline, rest = text.partition(b"\n")
    if as_directive and newline:
        text = first + f"\n#SBATCH {STAGE_OPTION}\n".encode() + rest
    else:
        options = [STAGE_OPTION, *options]
    assert outcome(slurm, ["sstage", "submit"], name, text, options) == expected, name
    return expected[0]


def test_slurm_gets_the_same_job_or_gives_the_same_refusal(own_slurm, request):
    directory = request.config.getoption("--scripts", None)
    more = {path.name: path.read_bytes() for path in Path(directory).iterdir()} if directory else {}
    partitions = {b"debug", b"short", *PARTITION.findall(b"\n".join(more.values()))} - {b"main"}
    slurm = own_slurm(
        nodes=4, plugin=False, settings={"GresTypes": "gpu", "FirstJobId": "7654000"},
        node_settings="Gres=gpu:a100:2,gpu:h100:2 Features=rhel8,"
        + ",".join(f"quest{n}" for n in range(8, 13)),
        files={"gres.conf": "Name=gpu Type=a100 File=/dev/null,/dev/zero\n"
                            "Name=gpu Type=h100 File=/dev/random,/dev/urandom\n"},
        lines=tuple(f"PartitionName={name.decode()} Nodes=ALL" for name in partitions))
    for cases, verdict in ((ACCEPTED, "accepted"), (REFUSED, "refused")):
        for n, (name, text, options) in enumerate(cases):
            assert compare(slurm, name, text.encode(), options, n % 2) == verdict, name
    counts = Counter(compare(slurm, name, more[name], [], n % 2)
                     for n, name in enumerate(sorted(more)))
    print(f"{directory}: {dict(counts)}")
    assert counts["accepted"] >= counts["refused"]
