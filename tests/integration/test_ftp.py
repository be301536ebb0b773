"""ftp:// sources, on vsftpd."""

import io
import os
import signal
import tarfile
import zipfile
from pathlib import Path

import pytest
from sandbox import vsftpd
from sandbox.process import wait_until
from support.files import MIB, noise
from support.shell import STAGE_IN_FAILED, USAGE, says
from support.site import set_site
from support.stores import write_tree

LARGE = 17 * MIB


@pytest.fixture
def ftp():
    servers = []

    def start(contents, **settings):
        servers.append(vsftpd.start(**settings))
        write_tree(servers[-1].root, contents)
        return servers[-1]

    yield start
    for server in servers:
        server.daemon.stop()


def commands(server, name):
    lines = server.log.read_text().splitlines()
    return [line.split('"')[-2] for line in lines if "FTP command" in line and f'"{name}' in line]


def resumed_at(server):
    return [int(command.split()[1]) for command in commands(server, "REST") if command != "REST 0"]


def sessions(server):
    pid = server.daemon.pid
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def pause_mid_file(server):
    """Stops the session that is sending the file, once some of it has left, and returns it."""
    def sender():
        for pid in sessions(server):
            try:
                for link in Path(f"/proc/{pid}/fd").iterdir():
                    position = Path(f"/proc/{pid}/fdinfo/{link.name}").read_text().split()[1]
                    if os.readlink(link).startswith(str(server.root)) and int(position) > 2 * MIB:
                        return pid
            except (FileNotFoundError, ProcessLookupError):
                continue

    pid = wait_until(sender, "the server to be within the file")
    os.kill(pid, signal.SIGSTOP)
    return pid


def test_files_arrive_with_their_times_and_a_large_one_in_one_stream(user, ftp):
    files = {"empty": b"", "a b.fq": b"reads", "large": noise(LARGE)}
    server = ftp({f"pub/{name}": data for name, data in files.items()})
    os.utime(server.root / "pub/large", (0, 1_000_000_000))
    rules = [f"--stage-in={server.url}/pub/{name}" for name in files]
    assert user.staged(*rules) == files
    assert commands(server, "RETR").count("RETR pub/large") == 1 and resumed_at(server) == []
    user.cp(f"{server.url}/pub/large", ".")
    assert (user.dir / "large").stat().st_mtime == 1_000_000_000
    assert user.sstage("ls", f"{server.url}/pub/large").stdout == f"{LARGE}\tlarge\n"
    assert user.cp(f"{server.url}/pub/a%20b.fq", "-").stdout == "reads"


def tar_of(data):
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w") as archive:
        (member := tarfile.TarInfo("a")).size = len(data)
        archive.addfile(member, io.BytesIO(data))
    return stream.getvalue()


@pytest.mark.parametrize("extracts", [False, True], ids=["a file", "an archive"])
def test_a_broken_transfer_goes_on_where_it_stopped(user, ftp, extracts):
    data = noise(LARGE)
    server = ftp({"a": tar_of(data) if extracts else data}, anon_max_rate=8 * MIB,
                 use_sendfile="NO")
    process = user.start("sstage", "cp", f"{server.url}/a{',extract' * extracts}", "got/")
    os.kill(pause_mid_file(server), signal.SIGKILL)
    assert user.finish(process).returncode == 0
    assert user.tree("got") == {"a": data}
    assert [offset > MIB for offset in resumed_at(server)] == [True]


@pytest.mark.parametrize("then", [signal.SIGKILL, signal.SIGCONT], ids=["broken", "sent on"])
def test_a_file_that_is_rewritten_on_its_way_is_not_mixed(user, ftp, then):
    server = ftp({"a": noise(LARGE)}, anon_max_rate=16 * MIB, use_sendfile="NO")
    os.utime(server.root / "a", (0, 1_000_000_000))
    process = user.start("sstage", "cp", f"{server.url}/a", ".")
    session = pause_mid_file(server)
    with (server.root / "a").open("r+b") as file:
        file.write(noise(LARGE, 1))
    os.kill(session, then)
    assert user.finish(process).returncode == 0
    assert user.tree() == {"a": noise(LARGE, 1)}


def test_a_zip_is_extracted_and_a_cached_file_is_fetched_once(user, ftp):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("inner", "x")
    server = ftp({"a.zip": stream.getvalue(), "ref": b"ref"})
    for _ in range(2):
        assert user.staged(f"--stage-in={server.url}/a.zip,extract",
                           f"--stage-in={server.url}/ref,cache") == {"inner": b"x", "ref": b"ref"}
    assert commands(server, "RETR").count("RETR ref") == 1


def test_a_server_that_allows_one_connection_is_waited_for(user, ftp):
    files = {f"{number}.fq": noise(MIB, number) for number in range(3)}
    server = ftp(files, max_per_ip=1)
    assert user.staged(*(f"--stage-in={server.url}/{name}" for name in files)) == files


def test_what_cannot_be_read_is_named(user, ftp):
    server = ftp({"d/a": b"a", "secret": b"s"})
    (server.root / "secret").chmod(0o600)
    for path, cause in [("typo", "no such file"), ("d,optional", "a directory"),
                        ("d/", "name the file"),
                        ("d/*,optional", "glob"), ("d/a;d/a,optional", "';'"),
                        ("secret,optional", "550")]:
        result = user.stage(f"--stage-in={server.url}/{path},to=x", status=STAGE_IN_FAILED)
        assert says(result.stderr, cause)
    assert user.staged(f"--stage-in={server.url}/typo,optional") == {}
    assert says(user.stage(f"--stage-out=a,to={server.url}/a", status=USAGE).stderr, "read")
    set_site(user, "allow=s3://bucket/")
    assert says(user.run("sstage", "cp", f"{server.url}/d/a", ".").stderr, "allow=")


def test_a_sheet_of_addresses_as_ena_gives_it(user, ftp):
    address = ftp({"a#1.fq": b"1", "b.fq": b"2"}).url.removeprefix("ftp://")
    user.write("one.tsv", f"fastq_ftp\n{address}/a#1.fq\n{address}/b.fq\n")
    user.write("two.tsv", "fastq_ftp\nh/a_1.fq;h/a_2.fq\nh/b_1.fq;h/b_2.fq\n")
    first = {"SLURM_ARRAY_TASK_ID": "1"}
    assert user.staged("--stage-tasks=one.tsv", "--stage-in=ftp://$fastq_ftp", env=first) == {
        "a#1.fq": b"1"}
    assert user.stage("--stage-tasks=two.tsv", script="echo $STAGE_FASTQ_FTP",
                      env=first).stdout == "h/a_1.fq;h/a_2.fq\n"


def test_a_password_comes_from_the_url_or_netrc_and_is_never_shown(user, ftp):
    passwords = user.write(user.base / "passwords", "sesame\n")
    server = ftp({"a": b"a"}, secure_email_list_enable="YES", email_password_file=passwords)
    address = server.url.removeprefix("ftp://")
    refused = user.cp(f"ftp://anonymous:wrong1@{address}/a", "-", status=1).stderr
    assert says(refused, "530", ".netrc") and "wrong1" not in refused
    assert user.cp(f"ftp://anonymous:sesame@{address}/a", "-").stdout == "a"
    user.write(user.home / ".netrc", "machine 127.0.0.1 login anonymous password sesame\n")
    assert user.cp(f"{server.url}/a", "-").stdout == "a"
    user.cp(f"{server.url}/a,anonymous", "-", status=1)
