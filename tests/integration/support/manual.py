"""The manual's tables and code blocks, for tests that hold the program to them."""

import re
from pathlib import Path

SOURCE = Path(__file__).parents[3]
BLOCK = re.compile(r"(?:^`([^`\n]+)`:\n\n)?^```\w*\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def text(page):
    return (SOURCE / "docs" / page).read_text()


def sections(page):
    _, *parts = re.split(r"^## (.*)\n", text(page), flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2]))


def blocks(page, heading):
    """Each block below a heading as (name, text). The name is "" unless a line above gives one."""
    return BLOCK.findall(sections(page)[heading])


def rows(markdown):
    """For each piece of code in a table's first column, the other cells of its row."""
    table = [re.split(r" *(?<!\\)\| *", line)[1:-1]
             for line in markdown.splitlines() if line.startswith("| `")]
    return {term.replace("\\|", "|"): cells[1:]
            for cells in table for term in re.findall(r"`(.*?)`", cells[0])}


def type_in(user, page, heading):
    """Saves a section's named blocks as files, runs the others, and gives what they print."""
    printed = ""
    for name, block in blocks(page, heading):
        if name:
            user.write(name, block)
        else:
            result = user.run("bash", "-ec", block)
            assert result.returncode == 0, result.stderr
            printed += result.stdout
    return printed
