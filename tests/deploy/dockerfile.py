"""Carries out the Dockerfile's steps in a folder, for machines that have no Docker engine.

It knows only the instructions that the Dockerfile uses. The folder stands in for the image's own top-level
folders, and a new environment of Debian's Python for the base image.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from tests.support.programs import ROOT

SYSTEM_PYTHON = "/usr/bin/python3"
IMAGE_PATHS = re.compile(r"(?<![\w.])/(?=(?:opt/demur|build|models|store)\b)")
# What pip needs to find this machine's package index.
INDEX_VARIABLES = re.compile(r"PIP_\w+|SSL_CERT_\w+|(?:HTTPS?|NO)_PROXY|HOME", re.IGNORECASE)


def read_stages():
    """Each stage's instructions, those of the stages that it starts from included."""
    text = re.sub(r"^ *#.*\n", "", (ROOT / "Dockerfile").read_text(), flags=re.MULTILINE).replace("\\\n", "")
    stages = {}
    for instruction, rest in (line.split(maxsplit=1) for line in text.splitlines() if line):
        if instruction == "FROM":
            parent, _, name = rest.split()
            steps = stages[name] = list(stages.get(parent, [("FROM", parent)]))
        else:
            steps.append((instruction, rest))
    return stages


def copy_context(folder):
    """What .dockerignore admits, less what git ignores and a fresh clone would lack."""
    admitted = re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *admitted]
    for name in subprocess.check_output(command, cwd=ROOT, text=True).split("\0")[:-1]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)


@dataclass
class Image:
    workspace: Path
    variables: dict = field(default_factory=dict)
    user: str = "0:0"
    command: list = field(default_factory=list)
    health_check: list = field(default_factory=list)

    @classmethod
    def build(cls, target, workspace):
        if not (workspace / "context").exists():
            copy_context(workspace / "context")
        image = cls(workspace)
        steps = read_stages()[target]
        for earlier in {name for _, rest in steps for name in re.findall(r"^--from=(\w+)", rest)}:
            # Every stage is built at the same path, which scripts' first lines record.
            cls.build(earlier, workspace).root.rename(workspace / earlier)
        for instruction, rest in steps:
            print(f"[{target}] {instruction} {rest}")
            getattr(image, f"_{instruction.lower()}")(IMAGE_PATHS.sub(f"{image.root}/", rest))
        return image

    @property
    def root(self):
        return self.workspace / "root"

    def start(self, command, **variables):
        """Run a command as a container would: as the image's user, with only the image's variables."""
        user, group = map(int, self.user.split(":"))
        identity = {"user": user, "group": group, "extra_groups": []} if os.geteuid() == 0 else {}
        environment = {"HOME": str(self.root), **self.variables, **variables}
        return subprocess.Popen(command, cwd=self.root, env=environment, stdout=subprocess.PIPE, **identity)

    def _from(self, base):
        subprocess.run([SYSTEM_PYTHON, "-m", "venv", self.root / "usr" / "local"], check=True)
        wanted = re.match(r"python:(\d+\.\d+)\.\d+-slim-\w+$", base)[1]
        assert (self.root / "usr/local/lib" / f"python{wanted}").is_dir(), f"{SYSTEM_PYTHON} isn't {wanted}"
        self.variables["PATH"] = f"{self.root}/usr/local/bin:/usr/bin:/bin"
        self._folder = self.root

    def _env(self, pairs):
        for pair in shlex.split(pairs):
            name, value = pair.split("=", 1)
            self.variables[name] = value.replace("$PATH", self.variables["PATH"])

    def _workdir(self, path):
        self._folder = self._inside(path)
        self._folder.mkdir(exist_ok=True)

    def _copy(self, arguments):
        *sources, target = arguments.split()
        origin = self.workspace / "context"
        if sources[0].startswith("--from="):
            origin = self.workspace / sources.pop(0).removeprefix("--from=")
            sources = [Path(source).relative_to(self.root) for source in sources]
        destination = self._inside(target)
        for source in (origin / source for source in sources):
            (destination if target.endswith("/") else destination.parent).mkdir(parents=True, exist_ok=True)
            if source.is_dir():
                # Unlike shutil, cp replaces a symbolic link that is already there, as Docker does.
                subprocess.run(["cp", "-a", "--remove-destination", f"{source}/.", destination], check=True)
            else:
                shutil.copy(source, destination)

    def _run(self, script):
        index = {name: value for name, value in os.environ.items() if INDEX_VARIABLES.fullmatch(name)}
        subprocess.run(script, shell=True, cwd=self._folder, env=index | self.variables, check=True)

    def _user(self, user):
        self.user = user

    def _cmd(self, command):
        self.command = json.loads(command)

    def _healthcheck(self, options):
        self.health_check = json.loads(options.partition(" CMD ")[2])

    def _expose(self, port):
        assert port == self.variables["DEMUR_PORT"]

    def _inside(self, path):
        path = self._folder / path
        assert path.is_relative_to(self.root), f"add {path} to IMAGE_PATHS"
        return path
