"""Run the Dockerfile's steps without Docker, with its directories moved under one root."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from string import Template

from numba.core.caching import UserProvidedCacheLocator

from kinfill.engine.core.jit import get_cache_directory

REPOSITORY = Path(__file__).parents[2]
_IMAGE_PATH = re.compile(r"(?<![\w.])(/src|/opt/kinfill|/var/\w+/kinfill|/tmp/worker-health)\b")


def copy_compiled_kernels(package, cache, new_package, new_cache):
    """Spare a copy of the package minutes of compiling. numba still checks each source's hash."""
    get_entry_name = UserProvidedCacheLocator.get_suitable_cache_subpath
    for source in package.rglob("__init__.py"):
        new_name = get_entry_name(new_package / source.relative_to(package))
        for entry in cache.glob(f"*/{get_entry_name(source)}"):
            shutil.copytree(entry, new_cache / entry.parent.name / new_name)


class Image:
    def __init__(self, root):
        self.root = root
        self.user = "root"
        self.workdir = root
        # `python` is the interpreter without this checkout's packages, as in the base image.
        base = root / "base"
        subprocess.run([sys.executable, "-m", "venv", base], check=True)
        (root / "tmp").mkdir()
        self.env = os.environ | {"PATH": f"{base}/bin:{os.defpath}"}
        self.env.pop("PYTHONPATH", None)
        text = (REPOSITORY / "Dockerfile").read_text().replace("\\\n", " ")
        for line in text.splitlines():
            if line and not line.startswith("#"):
                self._run_instruction(*line.split(maxsplit=1))

    def relocate(self, text):
        return _IMAGE_PATH.sub(lambda path: f"{self.root}{path[0]}", text)

    def run(self, command):
        done = subprocess.run(
            command, shell=True, cwd=self.workdir, env=self.env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def _run_instruction(self, instruction, argument):
        argument = self.relocate(argument)
        match instruction:
            case "WORKDIR":
                self.workdir = Path(argument)
                self.workdir.mkdir(parents=True, exist_ok=True)
            case "ENV":
                name, value = argument.split("=", 1)
                self.env[name] = Template(value).substitute(self.env)
            case "USER":
                self.user = argument
            case "COPY" if argument.startswith("--from="):
                shutil.rmtree(self.workdir)  # the sources stay behind with the first stage
            case "COPY":
                self._copy_files(*shlex.split(argument))
            case "RUN" if "warm_training" in argument:
                (installed,) = self.root.glob("opt/kinfill/lib/*/site-packages/kinfill")
                cache = Path(self.env["KINFILL_CACHE_DIR"])
                copy_compiled_kernels(
                    REPOSITORY / "app/kinfill", get_cache_directory(), installed, cache
                )
                self.run(argument)
            case "RUN" if not argument.startswith("useradd"):
                self.run(argument)
            case _:
                assert instruction in ("FROM", "RUN", "EXPOSE", "CMD"), instruction

    def _copy_files(self, *paths):
        *sources, target = paths
        sent = (REPOSITORY / ".dockerignore").read_text().split()
        for source in sources:
            assert f"!{source}" in sent
            copy = shutil.copytree if (REPOSITORY / source).is_dir() else shutil.copy
            copy(REPOSITORY / source, self.workdir / target)
