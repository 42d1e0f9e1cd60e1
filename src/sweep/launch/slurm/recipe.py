"""What goes into sweep's own image, and the name that follows from it."""

import hashlib
import json
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sweep.core.cluster import Cluster
from sweep.core.errors import InputError

PINS_FILE = "pins.env"
STEP_FILES = ("build.sh", "verify.py")

# As containers/build.sh lays the image out.
IMAGE_PYTHON = "/opt/sweep/venv/bin/python"
TOKEN_MOUNT = "/run/secrets/index_token"


@dataclass(frozen=True)
class Recipe:
    pins: Mapping[str, str]
    steps: Sequence[str]  # the contents of STEP_FILES
    pip: Sequence[str]

    @property
    def base(self) -> str:
        return self.pins["BASE_IMAGE"]

    @property
    def digest(self) -> str:
        """Leaves out csrc/: the image's binaries are used only where their own key matches."""
        text = json.dumps([self.pins, self.steps, self.pip], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def pins_text(self) -> str:
        return "".join(f"{name}={shlex.quote(value)}\n" for name, value in self.pins.items())


def read_recipe(cluster: Cluster, containers: Path) -> Recipe:
    pins = _read_pins(containers / PINS_FILE)
    if cluster.pins:
        pins |= _read_pins(Path(cluster.pins))
    if cluster.index_url:
        pins["PIP_EXTRA_INDEX_URL"] = cluster.index_url
    steps = [(containers / name).read_text("utf-8") for name in STEP_FILES]
    return Recipe(pins, steps, list(cluster.pip))


def image_path(cluster: Cluster, recipe: Recipe, machine: str) -> Path:
    """The name holds only what the build proves, and so not the card that the settings state."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(cluster.image_dir) if cluster.image_dir else cache / "seqsweep" / "images"
    device = "cpu" if cluster.on_cpu else "gpu"
    return folder.absolute() / f"sweep-{device}-{machine}-{recipe.digest}.sqsh"


def _read_pins(path: Path) -> dict[str, str]:
    try:
        pins = parse_pins(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"cluster.pins: {path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"cluster.pins: {path}: {error}") from None
    if (base := pins.get("BASE_IMAGE", "")).endswith(".sqsh"):
        pins["BASE_IMAGE"] = str(path.parent / base)  # pyxis takes a bare name for a registry's
    return pins


def parse_pins(text: str) -> dict[str, str]:
    """NAME=value, quoted as in a shell, with nothing expanded. Runs of white space count as one."""
    pins = {}
    # A `#` starts a comment only at the start of a word, so nvcr.io#nvidia stays whole.
    for word in shlex.split(re.sub(r"(?<!\S)#.*", "", text)):
        name, equals, value = word.partition("=")
        if not equals or not re.fullmatch("[A-Z][A-Z0-9_]*", name):
            raise ValueError(f"{name!r} is not NAME=value. Quote a value that has spaces.")
        pins[name] = " ".join(value.split())
    return pins
