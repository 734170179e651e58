#!/usr/bin/env python3
"""A local PostgreSQL with pgvector, for tests and trials. It listens on loopback only.

    export ROBOTMEM_TEST_POSTGRES=$(python scripts/postgres.py start)
    python scripts/postgres.py stop

An installed PostgreSQL is used if it has pgvector. Otherwise conda-forge's is fetched once.
"""

import argparse
import os
import pwd
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

HOME = Path(tempfile.gettempdir()) / f"robotmem-postgres-{os.getuid()}"
# PostgreSQL refuses to run as root.
OWNER = pwd.getpwnam("nobody") if os.getuid() == 0 else None


def own_folder(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():
        sys.exit(f"Expected {folder} to be yours, found that it is another user's.")
    folder.chmod(0o755)
    return folder


def has_pgvector(programs: Path) -> bool:
    if not ((programs / "initdb").exists() and (programs / "pg_config").exists()):
        return False
    shared = subprocess.check_output([programs / "pg_config", "--sharedir"], text=True)
    return Path(shared.strip(), "extension", "vector.control").exists()


def find_programs() -> Path:
    fetched = own_folder(HOME) / "programs"
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    for programs in (fetched / "bin", *map(Path, os.get_exec_path()), *debian):
        if has_pgvector(programs):
            return programs.resolve()
    conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if conda is None:
        sys.exit("Expected PostgreSQL with pgvector, or micromamba to fetch it, found neither.")
    command = [conda, "create", "-qy", "-p", fetched, "--override-channels", "-c", "conda-forge"]
    subprocess.run([*command, "postgresql", "pgvector"], check=True, stdout=sys.stderr)
    return fetched / "bin"


class Server:
    def __init__(self, folder: Path) -> None:
        self._programs = find_programs()
        self._private = own_folder(folder) / "server"
        self._data = self._private / "data"
        self._url = self._private / "url"
        self._log = self._private / "log"

    def start(self, fsync: bool) -> str:
        if not self._url.exists():
            self._create()
        if not self._is_running():
            options = () if fsync else ("-o", "-c fsync=off -c full_page_writes=off")
            self._must("pg_ctl", "start", "-D", self._data, "-l", self._log, *options)
        return self._url.read_text()

    def stop(self, mode: str) -> None:
        if self._is_running():
            self._must("pg_ctl", "stop", "-D", self._data, "-m", mode)

    def _create(self) -> None:
        self._private.mkdir(mode=0o700, exist_ok=True)
        password, password_file = secrets.token_hex(12), self._private / "password"
        password_file.write_text(password)
        if OWNER:
            for path in (self._private, password_file):
                os.chown(path, OWNER.pw_uid, OWNER.pw_gid)
        login = ("-U", "robotmem", "-A", "scram-sha-256", "--pwfile", password_file)
        self._must("initdb", "-D", self._data, "-E", "UTF8", "--no-locale", "--no-sync", *login)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        with (self._data / "postgresql.conf").open("a") as settings:
            print(f"listen_addresses = '127.0.0.1'\nport = {port}", file=settings)
            print("unix_socket_directories = ''\nmax_connections = 200", file=settings)
        self._url.write_text(f"postgresql://robotmem:{password}@127.0.0.1:{port}/postgres")

    def _is_running(self) -> bool:
        return self._run("pg_ctl", "status", "-D", self._data).returncode == 0

    def _must(self, program: str, *arguments: str | Path) -> None:
        done = self._run(program, *arguments)
        if done.returncode:
            log = self._log.read_text()[-2000:] if self._log.exists() else ""
            sys.exit(f"{program} failed:\n{done.stdout}{done.stderr}{log}")

    def _run(self, program: str, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [self._programs / program, *arguments],
            # The other user may not be able to enter the clone, and PG* variables are for clients.
            cwd="/",
            env={name: value for name, value in os.environ.items() if not name.startswith("PG")},
            user=OWNER and OWNER.pw_uid,
            group=OWNER and OWNER.pw_gid,
            extra_groups=OWNER and [],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "action",
        choices=["start", "stop", "crash"],
        help="start prints the URL; crash stops at once, so that the next start has to recover",
    )
    parser.add_argument(
        "--dir", type=Path, default=HOME, help="where the data is kept (default: %(default)s)"
    )
    parser.add_argument(
        "--no-fsync", action="store_true", help="faster, for data that a power cut may ruin"
    )
    asked = parser.parse_args()
    os.umask(0o022)
    server = Server(asked.dir.absolute())
    if asked.action == "start":
        print(server.start(fsync=not asked.no_fsync))
    else:
        server.stop("fast" if asked.action == "stop" else "immediate")


if __name__ == "__main__":
    main()
