"""Two real places that the client cannot see into: a container, and an ssh host.

Each is a launcher. None of the client's variables arrive there, and it has only the folders that
it is given. They need bubblewrap, OpenSSH and BusyBox.
"""

import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.live.postgres import free_port

BANNER = "Welcome to the build host"


@contextmanager
def open_place(name, mounts, *, home="/tmp", path=()):
    """`name` is `container` or `remote`, and may end in `-busybox` for that `sh` and its tools.

    `mounts` maps each folder there to the one here, and `path` comes first on the PATH there.
    """
    with tempfile.TemporaryDirectory() as own:
        tools = "/usr/bin:/bin"
        if name.endswith("-busybox"):
            Path(tools := f"{own}/bin").mkdir()
            subprocess.run([shutil.which("busybox"), "--install", "-s", tools], check=True)
            # Real agents also need programs that BusyBox lacks, such as bash.
            tools += ":/usr/bin" if path else ""
        search = ":".join([*path, tools])
        walls = ["bwrap", "--unshare-pid", "--die-with-parent", "--clearenv"]
        walls += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
        for folder in ("bin", "sbin", "lib", "lib64"):
            walls += ["--symlink", f"usr/{folder}", f"/{folder}"]
        for folder in ("/usr", "/etc", own):
            walls += ["--ro-bind", folder, folder]
        for there, here in mounts.items():
            walls += ["--bind", str(here), str(there)]
        walls += ["--setenv", "HOME", home, "--setenv", "PATH", search]
        if name.startswith("container"):
            yield walls
        else:
            with _ssh_into(walls, own, home, search) as launcher:
                yield launcher


@contextmanager
def _ssh_into(walls, own, home, search):
    """What this runs does not descend from the client, and lasts until the block ends."""
    port = free_port()
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", f"{own}/{key}"])
    settings = {
        "ListenAddress": f"127.0.0.1:{port}",
        "HostKey": f"{own}/host",
        "AuthorizedKeysFile": f"{own}/user.pub",
        "StrictModes": "no",
        "PidFile": "none",
        "SetEnv": f"PATH={search}",
        # As a login script does, with no newline after it.
        "ForceCommand": f'printf "{BANNER}"; exec $SSH_ORIGINAL_COMMAND',
    }
    Path(own, "config").write_text("".join(f"{key} {value}\n" for key, value in settings.items()))
    Path(own, "passwd").write_text(f"agent:*:1000:1000::{home}:/bin/sh\n")
    Path(own, "known").write_text(f"[127.0.0.1]:{port} {Path(own, 'host.pub').read_text()}")
    user = ["--unshare-user", "--uid", "1000", "--gid", "1000"]
    user += ["--ro-bind", f"{own}/passwd", "/etc/passwd"]
    with subprocess.Popen([*walls, *user, "/usr/sbin/sshd", "-D", "-f", f"{own}/config"]) as sshd:
        try:
            while not _listens(port):
                assert sshd.poll() is None, "sshd did not start"
                time.sleep(0.02)
            options = ["-o", "BatchMode=yes", "-o", f"UserKnownHostsFile={own}/known"]
            options += ["-F", "/dev/null", "-i", f"{own}/user", "-p", str(port)]
            yield ["ssh", "-T", *options, "agent@127.0.0.1"]
        finally:
            sshd.kill()


def _listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
