"""The manual says what the program has and no more, its pages render, and its examples run."""

import json
import re

import pytest
from sandbox import layout
from support import manual
from support.site import set_site, set_stage_yaml

PAGES = {"sstage.1": "sstage.md", "stage.yaml.5": "stage-yaml.md", "sbatch-stage.7": "jobs.md",
         "spank_stage.8": "settings.md"}


def documented(page, heading):
    return {term.split("=")[0] for term in manual.rows(manual.sections(page)[heading])}


def offered(user, command, heading):
    """The names that `sstage COMMAND --help` lists below a heading, or below none."""
    lists = re.findall(r"^(.*)\n((?:  .*\n)+)", user.sstage(command, "--help").stdout, re.MULTILINE)
    return {name for title, entries in lists if title.startswith(heading) and (heading or not title)
            for name in re.findall(r"^  (-*\w[\w-]*)", entries, re.MULTILINE)}


def test_sstages_page_has_each_command_with_its_own_options(user):
    commands = re.findall(r"^  (\w+)", user.sstage("--help").stdout, re.MULTILINE)
    assert list(manual.rows(manual.text("sstage.md").split("\n## ")[0])) == commands
    stage_options = documented("jobs.md", "Options of sbatch")
    for command in commands:
        own = offered(user, command, "") | offered(user, command, "Options, as") - stage_options
        assert {name for name in documented("sstage.md", f"sstage {command}")
                if name.startswith("--")} == own


def test_the_page_of_sbatch_has_each_option_of_a_job_and_of_a_rule(slurm, user):
    options = documented("jobs.md", "Options of sbatch")
    assert set(re.findall(r"--stage-[a-z-]+", user.run("sbatch", "--help").stdout)) == options
    assert offered(user, "run", "Options, as") == options | {"--dry-run"}
    assert offered(user, "run", "Options of a rule") == documented("jobs.md", "Options of a rule")
    rules = manual.rows(manual.sections("jobs.md")["Options of a rule"])
    assert offered(user, "out", "Options of a rule") == {
        term.split("=")[0] for term, (on, _) in rules.items() if on != "in"} - {"env"}


def test_the_plugins_page_has_each_setting_with_its_default_and_reach(user):
    settings = manual.rows(manual.sections("settings.md")["Settings"])
    assert {key.rstrip("=") for key in settings} == offered(user, "config", "Settings")
    for command in ("run", "cp"):
        assert offered(user, command, "Settings") == {
            f"--{key.rstrip('=')}" for key, (_, reach, _) in settings.items() if command in reach}
    shown = user.run("sstage", "config", env={"SLURM_CONF": str(user.write("slurm.conf", ""))})
    defaults = dict(re.findall(r"^([a-z-]+=)(\S+) +default$", shown.stdout, re.MULTILINE))
    assert defaults.pop("helper=") == str(layout.SSTAGE)
    assert defaults == {key: default.strip("`") for key, (default, _, _) in settings.items()
                        if re.fullmatch(r"`[^`]*`", default)}


def test_the_page_of_stage_yaml_has_each_key(user):
    assert documented("stage-yaml.md", "Keys") == offered(user, "config", "Keys")


@pytest.mark.parametrize("page", PAGES)
def test_an_installed_page_renders_without_warnings_and_keeps_every_entry(user, page):
    name, section = page.rsplit(".", 1)
    result = user.run("groff", "-k", "-man", "-ww", "-Tutf8", "-P-cbou",
                      layout.PREFIX / f"share/man/man{section}" / page)
    assert (result.returncode, result.stderr) == (0, "")
    shown = result.stdout.translate(str.maketrans("‐−˜ˆ", "--~^"))
    assert re.search(rf"^NAME\n +{re.escape(name)} - \w", shown, re.MULTILINE)
    terms = manual.rows(manual.text(PAGES[page]))
    assert terms and [term for term in terms if term not in shown] == []


def test_the_example_of_sstages_page_runs(user):
    manual.type_in(user, "sstage.md", "Example")
    assert user.read("words.txt") == "6\n"
    assert "hamlet" in user.run("tar", "--list", "--file=books.tar.zst").stdout


def test_the_example_of_sbatchs_page_runs(slurm, user):
    user.write("books/hamlet", "to be or not to be")
    job = manual.type_in(user, "jobs.md", "Example").split()[-1]
    assert user.read(f"counts/{job}.txt") == "6\n"
    assert json.loads(user.read(f"counts/{job}.done"))["files"] == 1


def first_block(page):
    return manual.BLOCK.search(manual.text(page))[2]


def test_the_examples_of_settings_are_accepted(user):
    _, _, *arguments = first_block("settings.md").split()
    set_site(user, *arguments)
    set_stage_yaml(user, first_block("stage-yaml.md"))
    shown = user.sstage("config").stdout
    assert all(setting in shown for setting in (*arguments, "storage-class=GLACIER"))


def test_every_link_leads_to_a_file_and_a_heading():
    def leads_somewhere(page, link):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        return target.exists() and (not anchor or anchor in {
            re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)})

    pages = [*manual.SOURCE.glob("*.md"), *manual.SOURCE.glob("docs/*.md")]
    links = [(page, link) for page in pages
             for link in re.findall(r"\]\((?!https?:)([^) ]+)\)", page.read_text())]
    assert links and [f"{page.name}: {link}" for page, link in links
                      if not leads_somewhere(page, link)] == []
