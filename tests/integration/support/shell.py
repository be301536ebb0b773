"""An ordinary user's prompt, which watches all that it prints for sanitizer reports."""

import os
import re
import shlex
import signal

from sandbox.process import wait_until
from sandbox.users import Login

from . import files

SANITIZER_REPORT = re.compile(r"(Address|Leak|Thread|UndefinedBehavior)Sanitizer|: runtime error: ")
USAGE, STAGE_IN_FAILED, STAGE_OUT_FAILED = 64, 74, 75
TSAN_SUPPRESSIONS = """\
# glibc guards its time zone with a lock of its own, which ThreadSanitizer cannot see.
race:tzset_internal
# Nor can it see the atomic flag by which OpenSSL publishes a certificate's parsed extensions.
race:ASN1_STRING_cmp
# Once a file system has hung, we skip the exit handler that joins these threads.
thread:probe_start
"""


def sanitizer_environment(directory):
    """Send reports to files in `directory`, since a helper's stderr is not always kept."""
    directory.mkdir()
    directory.chmod(0o1777)
    common = f"log_path={directory}/report:exitcode=99"
    (suppressions := directory.with_suffix(".tsan")).write_text(TSAN_SUPPRESSIONS)
    return {"ASAN_OPTIONS": common, "TSAN_OPTIONS": f"{common}:suppressions={suppressions}",
            "UBSAN_OPTIONS": f"{common}:halt_on_error=1:print_stacktrace=1"}


def take_reports(directory):
    reports = []
    for path in directory.iterdir():
        reports.append(path.read_text(errors="replace"))
        path.unlink(missing_ok=True)
    return reports


def says(text, *words):
    """Whether one of the helper's messages holds all the words."""
    return any("sstage: " in line and all(str(word) in line for word in words)
               for line in text.splitlines())


def writes(*names):
    """A script that makes `files.named(*names)` in $STAGE_DIR."""
    return "".join(
        f'mkdir -p "$STAGE_DIR"/{shlex.quote(os.path.dirname(name) or ".")}\n'
        f'printf %s {shlex.quote(name)} >"$STAGE_DIR"/{shlex.quote(name)}\n' for name in names)


class Shell(Login):
    """Has its own home, and its own scratch for `sstage run`, both outside `dir`."""

    def __init__(self, user):
        super().__init__(user)
        self.base = self.dir
        self.home, self.scratch, self.dir = map(self.mkdir, ("home", "scratch", "work"))
        self.env |= {"HOME": str(self.home), **sanitizer_environment(self.base / "reports")}
        self._reports = []
        self._processes = []

    def use(self, bucket):
        self.env |= bucket.server.env
        return bucket

    def write_all(self, contents, below=""):
        for name, content in contents.items():
            self.write(os.path.join(below, name), content)
        return contents

    def tree(self, name=""):
        return files.tree(self.dir / name)

    def read(self, name):
        return (self.dir / name).read_text()

    def exists(self, name):
        return os.path.lexists(self.dir / name)

    def wait_for(self, name):
        wait_until(lambda: self.exists(name), f"{name} to appear")

    def start(self, *argv, **options):
        self._processes.append(super().start(*argv, **options))
        return self._processes[-1]

    def finish(self, process, input=None, timeout=120):
        result = super().finish(process, input, timeout)
        self.observe(f"$ {shlex.join(map(str, result.args))}\n"
                     f"{result.stdout or ''}{result.stderr or ''}[status {result.returncode}]")
        return result

    def observe(self, text):
        print(text[-5000:])  # pytest shows it if the test fails.
        if SANITIZER_REPORT.search(text):
            self._reports.append(text)

    def sstage(self, *arguments, status=0, **options):
        result = self.run("sstage", *arguments, **options)
        assert result.returncode == status, result.stderr
        return result

    def cp(self, *arguments, **options):
        return self.sstage("cp", *arguments, **options)

    def run_arguments(self, *rules, script="true"):
        return ["run", f"--scratch={self.scratch}", *rules, "--", "bash", "-ec", script]

    def stage(self, *rules, script="true", **options):
        """`sstage run` around a bash script, which stops at its first failing command."""
        return self.sstage(*self.run_arguments(*rules, script=script), **options)

    def staged(self, *rules, **options):
        """The files that a script finds in $STAGE_DIR."""
        copy = self.mkdir(self.base / f"seen-{len(self._processes)}")
        self.stage(*rules, script=f'cp -r "$STAGE_DIR"/. {shlex.quote(str(copy))}', **options)
        return files.tree(copy)

    @property
    def cache(self):
        """Where `sstage run` keeps its cache."""
        return self.scratch / f"sstage-cache.{self.user.uid}"

    def left_in_scratch(self):
        return [path for path in self.scratch.iterdir() if path != self.cache]

    def kept(self):
        """The contents of all that `sstage run` left in scratch, besides its cache."""
        return {content for path in self.left_in_scratch() for content in files.tree(path).values()}

    def close(self):
        """End what is still running, and return the sanitizers' reports."""
        for process in self._processes:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        return self._reports + take_reports(self.base / "reports")
