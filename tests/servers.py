"""Real servers on loopback, which end with the test that started them."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from tests.driver import Api


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError, ConnectionError):
            if found := condition():
                return found
        time.sleep(0.03)
    pytest.fail(f"not within {seconds} s")


class _Process:
    def kill(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


class Server(_Process):
    def __init__(self, folder, *arguments, program=("-m", "leastwise"), **options):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._log, self.scratch = folder / f"{self.port}.log", folder / f"{self.port}.tmp"
        self.scratch.mkdir()
        settings = {f"LEASTWISE_{name.upper()}": str(value) for name, value in options.items()}
        folders = {"TMPDIR": str(self.scratch), "XDG_DATA_HOME": str(folder)}
        self._environment = os.environ | settings | folders
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [sys.executable, *program, "serve", "--port", str(self.port), *arguments],
                env=self._environment,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.api = Api(base_url=self.url, timeout=120, trust_env=False)
        eventually(lambda: self.process.poll() is not None or self.api.get("/healthz").is_success)

    def __exit__(self, *_):
        self.api.close()
        self.kill()

    def command(self, *arguments):
        """Run `leastwise` with this server's settings."""
        line = [sys.executable, "-m", "leastwise", *arguments]
        return subprocess.run(line, env=self._environment, capture_output=True, text=True)

    def peak_bytes(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1024 * int(status.partition("VmHWM:")[2].split()[0])

    @property
    def log(self):
        return self._log.read_text()


class RedisServer(_Process):
    def __init__(self, folder):
        if not shutil.which("redis-server"):
            pytest.skip("needs redis-server on the PATH")
        self.port, self._folder = free_port(), folder
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.start()

    def start(self):
        options = f"--bind 127.0.0.1 --port {self.port} --appendonly yes --appendfsync always"
        self.process = subprocess.Popen(
            ["redis-server", *options.split()],
            cwd=self._folder,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        )
        eventually(self._answers)

    def _answers(self):
        with socket.create_connection(("127.0.0.1", self.port)) as connection:
            connection.sendall(b"DBSIZE\r\n")
            return connection.recv(64).startswith(b":")


_NGINX = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off; {temporary}
    server {{
        listen 127.0.0.1:{port};
        proxy_set_header Host $http_host;
        location /tools/fit/ {{ proxy_pass {upstream}; {extra} }}
    }}
}}
"""


class Nginx(_Process):
    """Serves `upstream` under /tools/fit/. With `announce`, a header tells the service so."""

    def __init__(self, folder, upstream, *, announce, timeout=60):
        if not shutil.which("nginx"):
            pytest.skip("needs nginx on the PATH")
        port, kinds = free_port(), ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        self.url = f"http://127.0.0.1:{port}/tools/fit/"
        headers = (
            "proxy_set_header Host $http_host; proxy_set_header X-Forwarded-Prefix /tools/fit;"
        )
        configuration = _NGINX.format(
            port=port,
            temporary=" ".join(f"{kind}_temp_path {kind};" for kind in kinds),
            upstream=upstream,
            extra=f"proxy_read_timeout {timeout}s; {headers * announce}",
        )
        (folder / "nginx.conf").write_text(configuration)
        self.process = subprocess.Popen(
            ["nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"], start_new_session=True
        )
        eventually(lambda: httpx.get(f"{self.url}readyz", trust_env=False).is_success)


class PostgresServer(_Process):
    """It refuses to run as root, so root runs it as nobody, in a folder of its own."""

    def __init__(self):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        if not (initdb := shutil.which("initdb") or (debian and debian[-1])):
            pytest.skip("needs PostgreSQL")
        self.port, self._folder = free_port(), tempfile.mkdtemp()
        self.url = f"postgresql://tester@127.0.0.1:{self.port}/postgres"
        started = {"cwd": self._folder, "user": "nobody" if os.geteuid() == 0 else None}
        started |= {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if started["user"]:
            shutil.chown(self._folder, started["user"])
        setup = "-D data -U tester -A trust -E UTF8 --no-locale --no-sync"
        subprocess.run([initdb, *setup.split()], check=True, **started)
        options = f"-D data -h 127.0.0.1 -p {self.port} -k . -F"
        postgres = Path(initdb).resolve().with_name("postgres")
        self.process = subprocess.Popen(
            [postgres, *options.split()], start_new_session=True, **started
        )
        ready = [postgres.with_name("pg_isready"), "-q", "-d", self.url]
        eventually(lambda: subprocess.run(ready).returncode == 0)

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGINT)  # its children have process groups of their own
        self.process.wait(30)
        shutil.rmtree(self._folder)
