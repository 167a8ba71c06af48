"""Building and running the image with buildah, which needs no engine and no registry.

A small Debian with Python stands in for the base image, under its name.
"""

import json
import os
import re
import resource
import subprocess
from contextlib import suppress

import psutil

from tests.support.programs import ROOT, require_program

BASE = re.search(r"^FROM (python:\S+)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)[1]
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
# What pip needs to find this machine's package index.
INDEX_VARIABLES = re.compile(r"PIP_(INDEX_URL|TRUSTED_HOST|DEFAULT_TIMEOUT)")
# buildah would raise these limits, which a sandbox may forbid.
LIMITS = [
    f"--ulimit={name}={hard}:{hard}"
    for name, limit in (("nofile", resource.RLIMIT_NOFILE), ("nproc", resource.RLIMIT_NPROC))
    for _, hard in [resource.getrlimit(limit)]
]
LIKE_THE_BASE = (
    'chroot "$1" python3 -m venv /usr/local',
    f'cp {CERTIFICATES} "$1"{CERTIFICATES}',
    f'printf "[global]\\ncert = {CERTIFICATES}\\n" > "$1"/etc/pip.conf',
)


class Builder:
    def __init__(self, folder):
        storage = ["--storage-driver=vfs", f"--root={folder}/images", f"--runroot={folder}/run"]
        self.command = [require_program("buildah"), *storage]
        (policy := folder / "policy.json").write_text('{"default": [{"type": "insecureAcceptAnything"}]}')
        self._policy = f"--signature-policy={policy}"
        container = self._run("from", self._policy, "scratch")
        hooks = [f"--customize-hook={hook}" for hook in LIKE_THE_BASE]
        contents = ["--variant=essential", "--include=ca-certificates,libstdc++6,python3-venv", *hooks]
        root = self._run("mount", container)
        subprocess.run([require_program("mmdebstrap"), *contents, "bookworm", root], check=True)
        index = [
            f"--env={name}={text}" for name, text in os.environ.items() if INDEX_VARIABLES.fullmatch(name)
        ]
        self._run("config", "--env=PATH=/usr/local/bin:/usr/sbin:/usr/bin:/bin", *index, container)
        self._run("commit", self._policy, "--rm", container, f"docker.io/library/{BASE}")

    def build(self, target):
        options = ["--isolation=chroot", *LIMITS, "--pull=never", "--format=docker", f"--target={target}"]
        print(self._run("build", self._policy, *options, f"--tag=localhost/demur:{target}", ROOT))
        container = self._run("from", self._policy, *LIMITS, "--pull=never", f"localhost/demur:{target}")
        return Image(self.command, container, json.loads(self._run("inspect", container))["Docker"]["config"])

    def _run(self, *arguments):
        return subprocess.check_output([*self.command, *arguments], text=True).strip()


class Image:
    def __init__(self, buildah, container, config):
        self._run, self._container = [*buildah, "run", "--isolation=chroot"], container
        self.user, self.command = config["User"], config["Cmd"]
        self.variables = dict(pair.split("=", 1) for pair in config["Env"])
        self.health_check = config["Healthcheck"]["Test"][1:]

    def start(self, command, **variables):
        options = [f"--env={name}={value}" for name, value in variables.items()]
        return subprocess.Popen(
            [*self._run, *options, self._container, "--", *command], stdout=subprocess.PIPE
        )


def terminate(started):
    """As an engine would: the signal goes to the container's first process, and not to buildah."""
    with suppress(psutil.NoSuchProcess, StopIteration):
        inside = psutil.Process(started.pid).children(recursive=True)
        next(each for each in inside if not each.cmdline()[0].startswith("buildah")).terminate()
