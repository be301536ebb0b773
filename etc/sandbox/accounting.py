"""slurmdbd on a private MariaDB."""

from pathlib import Path

from .process import Daemon, reserve_ports


def _start_mariadb(directory: Path, port: int) -> Daemon:
    options = ["--no-defaults", f"--datadir={directory}/mariadb", "--innodb-log-file-size=8M",
               "--innodb-flush-log-at-trx-commit=0", "--innodb-flush-method=nosync",
               "--debug-no-sync"]
    # The empty database too: with MariaDB 11.8.9, the slurmdbd that creates it cannot use it.
    (directory / "mariadb/slurm_acct_db").mkdir(parents=True)
    # Without grant tables it needs no system database, which takes seconds to make. Only the
    # sandbox can reach it.
    daemon = Daemon.start(
        ["mariadbd", *options, "--user=root", "--skip-grant-tables", "--bind-address=127.0.0.1",
         f"--port={port}", f"--socket={directory}/mariadb.socket"], directory / "mariadbd.log")
    daemon.wait_for_port(port)
    return daemon


def start(directory: Path, port: int) -> dict[str, Daemon]:
    """Start both for the cluster whose slurm.conf is in `directory`."""
    database_port = reserve_ports()
    mariadb = _start_mariadb(directory, database_port)
    configuration = directory / "slurmdbd.conf"
    configuration.touch(0o600)
    configuration.write_text(f"""\
DbdHost=localhost
DbdPort={port}
SlurmUser=root
PidFile={directory}/slurmdbd.pid
LogFile=/dev/null
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StoragePort={database_port}
StorageUser=root
""")
    slurmdbd = Daemon.start(["slurmdbd", "-D"], directory / "slurmdbd.log",
                            {"SLURM_CONF": str(directory / "slurm.conf")})
    slurmdbd.wait_for_port(port)
    return {"mariadbd": mariadb, "slurmdbd": slurmdbd}
