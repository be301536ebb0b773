"""A script under `sstage run` that a test feeds line by line, looking outside in between."""

import itertools
import subprocess


def landings(fake):
    """Without repeats: a push that the script's end cuts short may send a file once more."""
    return [key for key, _ in itertools.groupby(fake.landed)]


class Running:
    def __init__(self, user, *rules):
        self.user = user
        self.process = user.start(
            "sstage", "run", f"--scratch={user.scratch}", "--stage-chdir", *rules, "--", "bash",
            stdin=subprocess.PIPE)

    def do(self, commands):
        """Returns their exit status, once they have run."""
        self.process.stdin.write(f"{commands}\necho $?\n")
        self.process.stdin.flush()
        return int(self.process.stdout.readline())

    def put(self, name, content):
        """Writes the file in place, as a program that opens it with O_TRUNC would."""
        source = self.user.write(self.user.base / "content", content)
        assert self.do(f'mkdir -p "$(dirname {name})"; cat {source} >{name}') == 0

    def end(self, code=0, status=None):
        """Ends the script with that code, and returns the job's messages."""
        result = self.user.finish(self.process, input=f"exit {code}\n")
        assert result.returncode == (code if status is None else status)
        return result.stderr
