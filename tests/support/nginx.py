"""nginx on loopback, in front of servers that a test started."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest

_TEMPORARY = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
_CONFIG = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
  access_log off; {temporary}
  upstream replicas {{ {balancing} {replicas} }}
  server {{
    listen 127.0.0.1:{port} {ssl};
    proxy_set_header Host $http_host; {settings}
    location / {{ proxy_pass http://replicas; }}
  }}
}}
"""


@contextmanager
def nginx(*urls, settings="proxy_http_version 1.1;", balancing="", certificate=None):
    """Yields its URL. `certificate` is a file with a key and its chain."""
    if not (program := shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("nginx is not installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    if certificate:
        settings += f"ssl_certificate {certificate}; ssl_certificate_key {certificate};"
    config = _CONFIG.format(
        temporary="".join(f"{kind}_temp_path {kind};" for kind in _TEMPORARY),
        replicas="".join(f"server {urlsplit(url).netloc};" for url in urls),
        ssl="ssl" * bool(certificate),
        port=port,
        settings=settings,
        balancing=balancing,
    )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "nginx.conf").write_text(config, encoding="utf-8")
        command = [program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
        with subprocess.Popen(command) as process:
            try:
                while not _listens(port):
                    assert process.poll() is None, "nginx did not start"
                    time.sleep(0.02)
                yield f"http{'s' * bool(certificate)}://127.0.0.1:{port}{urlsplit(urls[0]).path}"
            finally:
                process.kill()


def _listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False
