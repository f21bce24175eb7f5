"""A PostgreSQL server of our own, on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def running():
    """Gives the server's URL, without a database's name."""
    with controlled() as (url, _):
        yield url


@contextmanager
def controlled():
    """Also gives a function that takes "stop", "start" or "restart"."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = debian[-1] if debian else shutil.which("initdb")
    assert initdb, "PostgreSQL is not installed."
    user = "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *arguments):
            argv = [Path(initdb).with_name(program), "-D", f"{folder}/data", *arguments]
            subprocess.run(argv, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        if user:
            shutil.chown(folder, user)
        port = free_port()
        run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync")

        def control(action):
            options = f"-h 127.0.0.1 -p {port} -k {folder}"
            run("pg_ctl", "-l", f"{folder}/log", "-o", options, "-m", "immediate", action)

        control("start")
        try:
            yield f"postgresql://postgres@127.0.0.1:{port}", control
        finally:
            control("stop")
