"""The project's own files, without the experiments that a user has added to this clone."""

import shutil
import subprocess

from support.releases import FOLDERS, REPOSITORY


def users_files():
    """`sweep new` writes beside the bundled experiments. Only git can tell the two apart."""
    untracked = ["git", "-C", REPOSITORY, "ls-files", "-z", "--others", "sweeps"]
    names = subprocess.run(untracked, capture_output=True, text=True).stdout.split("\0")
    return {REPOSITORY / name for name in names if name}


def bundled_experiments():
    return sorted(path.stem for path in set(REPOSITORY.glob("sweeps/*.yaml")) - users_files())


def clone(folder):
    """Returns the folder to import sweep from."""
    for name in FOLDERS:
        shutil.copytree(REPOSITORY / name, folder / name)
    for path in users_files():
        (folder / path.relative_to(REPOSITORY)).unlink()
    return folder / "src"
