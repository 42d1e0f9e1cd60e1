"""A stand-in for srun with pyxis: it checks the flags as pyxis does, then calls the real srun.

A container is this machine's root under an overlay, in a mount namespace, with an empty /tmp.
An image is the squashfs magic and then a tar of that overlay. The registry is a folder.

    pyxis_srun.py REAL_SRUN REGISTRY ARGUMENT...
"""

import io
import json
import os
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

MAGIC = b"hsqs"
WITH_A_VALUE = {"image", "mounts", "workdir", "name", "save", "env", "unshare"}
NEGATABLE = {"mount-home", "remap-root", "entrypoint"}
SWITCHES = NEGATABLE | {"writable", "readonly", "entrypoint-log"}
BAD_FLAG = 255


def fail(message, status=1):
    print(f"error: pyxis: {message}", file=sys.stderr)
    sys.exit(status)


def parse(arguments):
    """pyxis's options, srun's own, and the command. srun's must be written as --name=value."""
    options, others = {"mounts": []}, []
    while arguments[0].startswith("-"):
        word, *arguments = arguments
        flag, _, value = word.partition("=")
        name = flag.partition("-container-")[2]
        if not name:
            others.append(word)
        elif flag == f"--no-container-{name}" and name in NEGATABLE and not value:
            options[name] = False
        elif flag == f"--container-{name}" and name in SWITCHES and not value:
            options[name] = True
        elif flag != f"--container-{name}" or name not in WITH_A_VALUE or not value:
            fail(f"bad option {word}", BAD_FLAG)
        elif name == "mounts":
            options["mounts"] += map(parse_mount, value.split(","))
        elif options.setdefault(name, value) != value:
            fail(f"{flag} specified multiple times", BAD_FLAG)
    return options, others, arguments


def parse_mount(text):
    source, *rest = text.split(":", 2)
    target = rest[0] if rest else source
    if not (source.startswith(("/", ".")) and target.startswith(("/", "."))):
        fail(f"could not add mount entry: {text}", BAD_FLAG)
    return source, target, rest[1].split("+") if rest[1:] else []


def mount(*arguments):
    subprocess.run(["mount", *map(str, arguments)], check=True)


def bind(source, root, target, read_only=False):
    point = root / target.lstrip("/")
    (point if Path(source).is_dir() else point.parent).mkdir(parents=True, exist_ok=True)
    if not point.exists():
        point.touch()
    mount("--rbind", source, point)
    if read_only:
        mount("-o", "remount,bind,ro", point)


def unpack(image, registry, upper):
    is_path = image.startswith(("/", "."))
    path = Path(image) if is_path else Path(registry, image.replace("/", "+"))
    if not path.is_file():
        fail(f"no such file: {image}" if is_path else f"failed to import docker image: {image}")
    content = io.BytesIO(path.read_bytes().removeprefix(MAGIC))
    if not tarfile.is_tarfile(content):
        fail("failed to create container filesystem")
    with tarfile.open(fileobj=content) as archive:
        archive.extractall(upper, filter="fully_trusted")


def pack(folder, image):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        archive.add(folder, ".")
    Path(image).write_bytes(MAGIC + buffer.getvalue())


def contain(options, registry, command):
    """Runs as the step's task, in a mount namespace of its own."""
    stage = Path(registry, "stage")
    mount("-t", "tmpfs", "tmpfs", stage)
    upper, work, root = (stage / name for name in ("upper", "work", "root"))
    for folder in (upper, work, root):
        folder.mkdir()
    unpack(options["image"], registry, upper)
    mount("-t", "overlay", "overlay", "-o", f"lowerdir=/,upperdir={upper},workdir={work}", root)
    for folder in ("tmp", "run"):
        mount("-t", "tmpfs", "tmpfs", root / folder)
    for folder in ("/proc", "/sys", "/dev"):
        bind(folder, root, folder)
    for folder in {sys.base_prefix, sys.prefix} - {"/usr", "/usr/local"}:  # perhaps under /tmp
        bind(folder, root, folder, read_only=True)
    for source, target, flags in options["mounts"]:
        if Path(source).exists():
            bind(source, root, target, read_only="ro" in flags)
        elif "nofail" not in flags:
            fail(f"container mount source does not exist: {source}")
    if not options.get("writable"):
        mount("-o", "remount,bind,ro", root)

    def enter():
        os.chroot(root)
        os.chdir(options.get("workdir", "/"))

    # The job's variables pass through, but the image's own come first.
    os.environ["PATH"] = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
    if "save" not in options:
        enter()
        os.execvp(command[0], command)
    signal.signal(signal.SIGTERM, lambda *_: None)
    status = subprocess.run(command, preexec_fn=enter).returncode
    pack(upper, options["save"])  # whatever became of the command
    sys.exit(status if status >= 0 else 128 - status)


def main(real_srun, registry, *arguments):
    if arguments[0] == "--contain":
        contain(json.loads(arguments[1]), registry, arguments[2:])
    if arguments == ("--help",):
        subprocess.run([real_srun, "--help"], check=True)
        print("      --container-image=[USER@][REGISTRY#]IMAGE[:TAG]|PATH")
        return
    options, others, command = parse(list(arguments))
    if "image" in options:
        again = [sys.executable, "-I", __file__, real_srun, registry]
        command = ["unshare", "--mount", *again, "--contain", json.dumps(options), *command]
    elif options != {"mounts": []}:
        print("pyxis: ignoring the container flags, since no image is set", file=sys.stderr)
    os.execv(real_srun, [real_srun, *others, *command])


if __name__ == "__main__":
    main(*sys.argv[1:])
