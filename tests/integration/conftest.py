"""Fixtures. Tests run as root inside the sandbox, and act through ordinary users."""

import pickle
import shutil
import uuid

import pytest
from sandbox import azurite, disks, layout, minio, nginx, swift
from sandbox.cluster_config import ClusterSpec
from sandbox.process import call, locked
from sandbox.s3_client import Bucket
from sandbox.users import ALICE, BOB

pytest.register_assert_rewrite("support")

from support import results, stores  # noqa: E402
from support.fake_gcs import FakeGcs  # noqa: E402
from support.fake_s3 import FakeS3  # noqa: E402
from support.shell import Shell  # noqa: E402
from support.slurm import Slurm, start_cluster  # noqa: E402
from support.web import Web  # noqa: E402

REAL_SERVERS = {"swift": swift.start}
if minio.available():
    REAL_SERVERS = {"minio": minio.start, "minio-tls": lambda: minio.start(tls=True),
                    **REAL_SERVERS}

OBJECT_STORES = stores.OBJECT_STORES


def pytest_addoption(parser):
    parser.addoption("--crash-points", type=int, default=8,
                     help="how often the crash test kills a stage-out, for each destination")
    parser.addoption("--crash-seed", type=int, default=0, help="the crash test's first seed")
    parser.addoption("--litter", type=int, default=20000,
                     help="how many files the clean-up test leaves in scratch")
    parser.addoption("--churn-rounds", type=int, default=4,
                     help="how often the cache's churn test runs a job of each user")
    parser.addoption("--churn-seed", type=int, default=0, help="the churn test's seed")
    parser.addoption("--soak-jobs", type=int, default=20, help="how many jobs the soak submits")
    parser.addoption("--soak-seed", type=int, default=0, help="the soak's seed")
    parser.addoption("--neighbour-jobs", type=int, default=20,
                     help="how many jobs the soak with a hostile neighbour submits, on each disk")
    parser.addoption("--neighbour-any-time", action="store_true",
                     help="the neighbour takes a whole disk in one call even while others run")
    parser.addoption("--differential-runs", type=int, default=100,
                     help="how many random scripts run both directly and staged")
    parser.addoption("--differential-seed", type=int, default=0, help="the first script's seed")
    parser.addoption("--node-failures", type=int, default=0,
                     help="how often each two-node training loop loses a node, in a long run")
    parser.addoption("--preemptions", type=int, default=3,
                     help="how often each training loop is requeued")
    parser.addoption("--scripts", help="a directory of job scripts to submit both by sbatch and by "
                                       "sstage submit")
    parser.addoption("--preemption-seed", type=int, default=0, help="the seed of those moments")


def pytest_configure():
    if not layout.SYSLOG.exists():
        raise pytest.UsageError("these tests need the sandbox: start them with tests/run")


def pytest_report_header():
    return (f"S3 servers: {', '.join(REAL_SERVERS)}; conformance: {', '.join(OBJECT_STORES)}; "
            f"proctrack/{ClusterSpec().proctrack}")


def pytest_collection_modifyitems(items):
    """Start slow tests first, and far enough apart that xdist gives them to different workers."""
    slow = [item for item in items if item.get_closest_marker("slow")]
    items[:] = [item for item in items if item not in slow]
    for number, item in enumerate(slow):
        items.insert(number * len(items) // (2 * len(slow)), item)


def shared(name, start):
    """Start something when it is first needed, once for all of pytest's workers."""
    with locked(name) as state:
        if not state.stat().st_size:
            state.write_bytes(pickle.dumps(start()))
        return pickle.loads(state.read_bytes())


def fail_on(problems):
    if problems:
        pytest.fail("\n\n".join(problems), pytrace=False)


def login(user):
    shell = Shell(user)
    yield shell
    reports = shell.close()
    shutil.rmtree(shell.base, ignore_errors=True)
    fail_on(reports)


@pytest.fixture
def user():
    """alice, in an empty working directory. A sanitizer report fails the test."""
    yield from login(ALICE)


@pytest.fixture
def other_user():
    yield from login(BOB)


@pytest.fixture
def slurm(user):
    """The cluster that tests share: three nodes and accounting. A drained node fails the test."""
    session = Slurm(shared("cluster", lambda: start_cluster(ClusterSpec(accounting=True), "n")),
                    user)
    yield session
    fail_on(session.close())


@pytest.fixture
def own_slurm(user):
    """Starts a cluster for this test alone, from ClusterSpec's fields; one node by default."""
    sessions = []

    def start(**fields):
        sessions.append(Slurm(start_cluster(ClusterSpec(**{"nodes": 1, **fields})), user))
        return sessions[-1]

    yield start
    problems = [problem for session in sessions for problem in session.close()]
    for session in sessions:
        session.cluster.stop()
    fail_on(problems)


def real_bucket(user, server):
    bucket = Bucket(shared(server, REAL_SERVERS[server]), f"b{uuid.uuid4().hex[:12]}")
    yield user.use(bucket)
    bucket.close()


@pytest.fixture
def bucket(user):
    """An empty bucket on a real server, at which the user's environment points."""
    yield from real_bucket(user, next(iter(REAL_SERVERS)))


@pytest.fixture(params=REAL_SERVERS)
def each_bucket(request, user):
    """The same, once on each real server."""
    yield from real_bucket(user, request.param)


@pytest.fixture(params=["files", "s3"])
def place(request, user):
    """An empty directory, and then an empty prefix on a real server."""
    if request.param == "files":
        return results.Directory(user)
    return results.Prefix(request.getfixturevalue("bucket"))


@pytest.fixture(params=["sstage run", "two nodes"])
def runner(request, user):
    """Runs a job in each of these ways. A test may also ask for "one node"."""
    if request.param == "sstage run":
        return results.SstageRun(user)
    nodes = {"one node": 1, "two nodes": 2}[request.param]
    return results.Sbatch(request.getfixturevalue("slurm"), nodes)


@pytest.fixture(params=["disk", "tmpfs"])
def each_scratch(request, user, small_disk):
    """Puts the scratch of `sstage run` on each. On tmpfs, a mapped write may change no time."""
    if request.param == "tmpfs":
        user.scratch = small_disk(user.base / "memory", "256m")


@pytest.fixture
def new_fake():
    """Starts another scriptable S3, at which nothing points."""
    fakes = []

    def start(kind=FakeS3):
        fakes.append(kind())
        return fakes[-1]

    yield start
    for fake in fakes:
        fake.heal()
        fake.down()
        for request in fake.record[-40:]:
            print(request.operation, repr(request.key), request.query, "->", request.status)
    fail_on([crash for fake in fakes for crash in fake.crashes])


@pytest.fixture
def fake(user, new_fake):
    """A scriptable S3 with the one bucket s3://bucket, at which the user's environment points."""
    return user.use(new_fake())


@pytest.fixture
def web():
    """Starts a web server that answers by the function given."""
    servers = []

    def start(answer):
        servers.append(Web(answer))
        return servers[-1]

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
    fail_on([crash for server in servers for crash in server.crashes])


@pytest.fixture
def open_store(user, new_fake):
    """Makes an empty place on the store named, at which the user's environment points."""
    def start(name):
        if name == "files":
            store = stores.FileStore(user)
        elif name == "gcs":
            store = stores.GcsStore(new_fake(FakeGcs))
        elif name == "nginx":
            store = stores.NginxStore(shared(name, nginx.start))
        elif name == "azurite":
            store = stores.AzureStore(shared(name, azurite.start))
        else:
            store = stores.S3Store(shared(name, (stores.S3_SERVERS | REAL_SERVERS)[name]), name)
        user.env |= store.env
        return store

    return start


@pytest.fixture(params=OBJECT_STORES)
def object_store(request, open_store):
    return open_store(request.param)


@pytest.fixture(params=[*OBJECT_STORES, "files"])
def writable_store(request, open_store):
    return open_store(request.param)


@pytest.fixture(params=[*OBJECT_STORES, "files", "nginx"])
def any_store(request, open_store):
    return open_store(request.param)


@pytest.fixture(params=[name for name in OBJECT_STORES if name == "azurite"])
def azure(request, open_store):
    return open_store(request.param)


@pytest.fixture
def small_disk(user):
    """Mounts a file system of a given size, such as "1m", in the user's working directory."""
    mounted = []

    def mount(name, size):
        path = user.mkdir(name)
        owner = user.user.uid
        call("mount", "-t", "tmpfs", "-o", f"size={size},uid={owner},gid={owner},mode=755", "tmpfs",
             path)
        mounted.append(path)
        return path

    yield mount
    for path in mounted:
        call("umount", "--lazy", path)


@pytest.fixture
def small_scratch(user):
    """Makes the scratch of the user's `sstage run` a small disk. See disks.mount_small."""
    def mount(size, **options):
        disks.mount_small(user.scratch, size, **options)
        user.user.own(user.scratch)

    yield mount
    if user.scratch.is_mount():
        disks.unmount(user.scratch)
