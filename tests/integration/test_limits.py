"""The limits of docs/limits.md: what is past one is refused by name, and cheaply."""

import pytest
from support.archives import link, packed, piped, tar_entry, tar_of
from support.files import KIB, MIB, named
from support.shell import STAGE_IN_FAILED, USAGE, says

# Many times what a refusal takes, and a fraction of what accepting the input would.
CPU_SECONDS = 30
MEMORY_MIB = 768


def capped(user, *arguments, status, env=None):
    """A sanitizer maps terabytes, so it holds the process to the cap on memory itself."""
    options = f"{user.env['ASAN_OPTIONS']}:quarantine_size_mb=8:hard_rss_limit_mb={MEMORY_MIB}"
    result = user.run("prlimit", f"--cpu={CPU_SECONDS}", "sstage", *arguments,
                      env={"ASAN_OPTIONS": options, **(env or {})})
    assert result.returncode == status, result.stderr[-2000:]
    return result.stderr


def refusal(user, *rules, status=USAGE, env=None):
    return capped(user, *user.run_arguments(*rules), status=status, env=env)


def cases(**by_name):
    return pytest.mark.parametrize("make, words", by_name.values(), ids=list(by_name))


CHOICES = "{a,b}" * 10


@cases(rule=(lambda: "in=a" + ",include=a" * 2000, "the limit is 16384 bytes"),
       source=(lambda: "in=" + "a/" * 2048, "longer than 4095 bytes"),
       key=(lambda: "in=s3://b/" + "a/" * 2048, "longer than 4095 bytes"),
       to=(lambda: "in=a,to=" + "a/" * 2048, "longer than 4095 bytes"),
       output=(lambda: "out=" + "a/" * 2048 + ",to=b", "longer than 4095 bytes"),
       alternatives=(lambda: "in=" + "{a,b}" * 3000, "alternatives"),
       short_alternatives=(lambda: "in=" + "{a,b}" * 12, "more than 2048 alternatives"),
       filters=(lambda: "in=a" + f",include={CHOICES}" * 250, "more than 4.0 MiB"),
       braces=(lambda: "in=" + "{" * 16000 + CHOICES, "more than 16 deep"),
       glob_depth=(lambda: "in=" + "*/" * 63, "more than 62 directories"))
def test_a_rule_past_a_limit_is_refused(user, make, words):
    assert says(refusal(user, f"--stage-{make()}"), words)


def test_a_rule_at_the_limits_of_globs_works(user):
    files = user.write_all(named("ab" * 5 + "a" + "/d" * 61))
    assert user.staged("--stage-in=" + "{a,b}" * 11 + "/*" * 61,
                       "--stage-in=" + "{x," * 16 + "y" + "}" * 16 + ",optional") == files


def test_variables_that_multiply_are_refused(user):
    stderr = refusal(user, "--stage-in=a,include=" + "$V" * 8000, env={"V": "v" * 120000})
    assert says(stderr, "longer than 65536 bytes")


def doubling(levels):
    return "a0: &a0 [x, x]\n" + "".join(
        f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]\n" for n in range(levels))


def long_list_in_every_rule():
    values = ", ".join(["a" * 16000] * 256)
    return f"in:\n- &r {{path: a, include: [{values}]}}\n" + "- *r\n" * 9999


@cases(size=(lambda: "#" * (16 * MIB + 1), "larger than 16.0 MiB"),
       nesting=(lambda: "in: " + "[" * MIB, "more than 16 levels"),
       anchors=(lambda: "in:\n" + "".join(f"- &a{n} a\n" for n in range(200000)), "1000 anchors"),
       values=(lambda: "in: [" + "a," * (8 * MIB - 4) + "]", "more than 1000000 keys and values"),
       aliases_of_aliases=(lambda: doubling(12), "aliases expand"),
       alias_of_itself=(lambda: "in: &a [*a]", "aliases expand"),
       aliases_of_long_lists=(long_list_in_every_rule, "aliases expand"),
       rules=(lambda: "in:\n" + "- a\n" * 10001, "at most 10000 rules"),
       value=(lambda: "in: " + "a" * 17000, "the limit is 16384 bytes"),
       repeats=(lambda: "in: {path: a, include: [" + "a," * 257 + "]}", "more than 256 values"),
       options=(lambda: "".join("-" * n + "chdir: on\n" for n in range(65)), "than 64 options"),
       globs=(lambda: "in:\n" + f"- 'x{'y' * 1000}{CHOICES}'\n" * 10000, "more than 64.0 MiB"))
def test_a_stage_file_past_a_limit_is_refused(user, make, words):
    user.write("rules.yaml", make())
    assert says(refusal(user, "--stage-file=rules.yaml"), "rules.yaml", words)


def test_stage_yaml_has_the_same_limits(user, fake):
    user.write(user.home / ".config/slurm-stage/stage.yaml", doubling(12))
    assert says(capped(user, "cp", "s3://bucket/a", "a", status=1), "stage.yaml", "aliases expand")


@cases(rows=(lambda: "a\n" * (20 * MIB), "more than 5000000 rows"),
       columns=(lambda: "a," * MIB + "\n" + "b," * MIB, "more than 1000 columns"))
def test_a_sheet_past_a_limit_is_refused(user, make, words):
    user.write("sheet.csv", make())
    assert says(refusal(user, "--stage-tasks=sheet.csv"), "sheet.csv", words)


def test_a_sheet_without_end_is_refused(user):
    assert says(refusal(user, "--stage-tasks=/dev/zero"), "larger than 256.0 MiB")


def test_a_long_cell_fails_only_its_own_task(user):
    user.write("sheet.csv", f"a\n{'x' * 64 * KIB}\n{'x' * (64 * KIB + 1)}\n")
    user.stage("--stage-tasks=sheet.csv", env={"SLURM_ARRAY_TASK_ID": "1"})
    assert says(refusal(user, "--stage-tasks=sheet.csv", env={"SLURM_ARRAY_TASK_ID": "2"}),
                "row 2", "longer than 65536 bytes")


@cases(size=(lambda: "#" * (4 * MIB + 1), "larger than 4.0 MiB"),
       key=(lambda: "[default]\n" + "k" * MIB + " =\n" + " a=b\n" * 500000, "longer than 256"),
       value=(lambda: "[default]\nk = v\n" + " v\n" * MIB, "more than 16384 bytes"))
def test_an_aws_file_past_a_limit_is_refused(user, fake, make, words):
    user.write(user.home / ".aws/config", make())
    assert says(capped(user, "cp", "s3://bucket/a", "a", status=1), ".aws/config", words)


def test_an_aws_file_of_very_many_profiles_is_read(user, fake):
    inherited = "".join(f"key{n} = value\n" for n in range(1000))
    profiles = "".join(f"[p{n}]\naws_access_key_id=k{n}\naws_secret_access_key=s\n"
                       for n in range(50000))
    user.write(user.home / ".aws/credentials", f"[DEFAULT]\n{inherited}{profiles}")
    fake.put("a", "a")
    capped(user, "cp", "s3://bucket/a,profile=p7", "a", status=0)
    assert fake.record[0].access_key == "k7"


@cases(name=(lambda: tar_of(tar_entry("a/" * 400000 + "a")), "longer than 4095 bytes"),
       link=(lambda: tar_of(link("a", "a/" * 400000)), "File name too long"))
def test_an_entry_past_a_limit_is_refused(user, make, words):
    user.write("a.tar", make())
    assert says(refusal(user, "--stage-in=a.tar,extract", status=STAGE_IN_FAILED), words)


def test_an_archive_stops_expanding_at_the_free_space(user, small_disk):
    user.scratch = small_disk("disk", "16m")
    header = tar_entry("a", size=7 << 30)[0].tobuf()
    start, zeros = (piped(data, "zstd") for data in (header, bytes(16 * MIB)))
    user.write("a.tar.zst", start + zeros * 448)
    assert says(refusal(user, "--stage-in=a.tar.zst,extract", status=STAGE_IN_FAILED),
                "No space left in scratch")


def test_a_tree_deeper_than_a_path_can_name_is_refused(user):
    user.run("mkdir", "-p", f"{'d' * 100}/" * 45)
    assert says(capped(user, "cp", "d" * 100, "copy", status=1), "File name too long")


def test_a_tree_of_a_thousand_levels_is_staged_in_and_out_and_removed(user):
    name = "d/" * 1000 + "a"
    user.write("a.tar", packed(named(name)))
    user.stage("--stage-in=a.tar,extract", "--stage-out=d,to=copy")
    assert user.read(f"copy/{name[2:]}") == name and not user.left_in_scratch()
    user.run("rm", "-r", "copy")  # Too deep for Python.
