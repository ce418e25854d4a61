"""OpenSSH keys that a test makes for itself."""

import os
import shutil
import subprocess

import pytest

needs_ssh_keygen = pytest.mark.skipif(
    not shutil.which("ssh-keygen") and not os.environ.get("CI"), reason="OpenSSH is not installed"
)


def new_key(path, kind="ed25519", passphrase=""):
    size = ["-b", "2048"] * (kind == "rsa")
    command = ["ssh-keygen", "-q", "-t", kind, *size, "-N", passphrase, "-C", "test", "-f", path]
    subprocess.run(command, check=True)
    return path


def signers_line(key, options=""):
    return f"{key.name}@example.com {options} {key.with_suffix('.pub').read_text().strip()}"
