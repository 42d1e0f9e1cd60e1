"""The loader's rules, with a stand-in for nvcc that notes its calls and copies its inputs."""

import dataclasses
import fcntl
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from sweep.backends import Backend
from sweep.ops import build
from sweep.ops.dispatch.availability import load_failure
from sweep.ops.loading import loader
from sweep.ops.loading.library import Library, ensure_built
from sweep.ops.loading.toolchain import BuildError, find_toolchain, toolchain_failure

NVCC = """#!/bin/sh
if [ "$1" = --version ]; then echo "Cuda compilation tools, release $RELEASE"; exit; fi
for argument; do output=$argument; done
for argument; do
  case $argument in
    *.cu) echo compile >> "$0.calls"; sleep 0.1; cat "$argument" > "$output" ;;
    *.o) [ "$argument" = "$output" ] || cat "$argument" >> "$output" ;;
  esac
done
if grep -q broken "$output"; then echo "kernel.cu(1): error: broken"; exit 2; fi
"""
FILES = {
    "one/kernel.cu": '#include <cstdint>\n#include "near.h"',
    "one/near.h": '#if A\n  # include "common/shared.cuh"\n#endif',
    "common/shared.cuh": '#include "../one/near.h"',
    "other/kernel.cu": '#include "other/own.cuh"',
    "other/own.cuh": "",
}


@pytest.fixture
def nvcc(tmp_path, monkeypatch):
    path = tmp_path / "cuda home" / "bin" / "nvcc"
    path.parent.mkdir(parents=True)
    path.write_text(NVCC)
    path.chmod(0o755)
    monkeypatch.setenv("CUDA_HOME", str(path.parents[1]))
    monkeypatch.setenv("NVCC_CCBIN", str(path))
    monkeypatch.setenv("RELEASE", "13.0")
    monkeypatch.setenv("SWEEP_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("SWEEP_PREBUILT_DIR", raising=False)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    return path


@pytest.fixture
def library(tmp_path, nvcc):
    csrc = tmp_path / "csrc"
    for name, text in FILES.items():
        (csrc / name).parent.mkdir(parents=True, exist_ok=True)
        (csrc / name).write_text(text)
    return Library(csrc, "one", ("90a",), find_toolchain())


@pytest.fixture
def registered(library, monkeypatch):
    """The binaries that a fresh loader hands to torch. The library `other` is specialised."""
    (library.csrc / "other/samples.txt").write_text("# why\nsize=8 type=half\n\nsize=16 type=half")
    paths = []
    for name, value in {"_origins": {}, "_ops": {}, "_used": set()}.items():
        monkeypatch.setattr(loader, name, value)
    monkeypatch.setattr(loader, "bundled", lambda _: library.csrc)
    monkeypatch.setattr(build, "bundled", lambda _: library.csrc)
    monkeypatch.setattr(loader, "present_architectures", lambda: ("90a",))
    monkeypatch.setattr(torch.ops, "load_library", paths.append)
    return paths


def sized(size):
    return (("type", "half"), ("size", size))


def compilations(nvcc):
    return len(nvcc.with_suffix(".calls").read_text().split())


@pytest.mark.parametrize(
    ("edited", "changes"),
    [
        ("one/kernel.cu", True),
        ("one/near.h", True),
        ("common/shared.cuh", True),
        ("other/kernel.cu", False),
        ("other/own.cuh", False),
    ],
)
def test_the_key_follows_the_librarys_sources_and_what_they_include(library, edited, changes):
    before = library.file_name()
    (library.csrc / edited).write_text("edited")
    assert (library.file_name() != before) == changes


@pytest.mark.parametrize(("name", "value"), [("RELEASE", "13.1"), ("NVCC_APPEND_FLAGS", "-G")])
def test_the_key_follows_the_toolchain(library, name, value, monkeypatch):
    monkeypatch.setenv(name, value)
    changed = dataclasses.replace(library, toolchain=find_toolchain())
    assert changed.file_name() != library.file_name()


def test_the_key_follows_the_architecture_but_not_the_sources_place(library, tmp_path):
    moved = shutil.copytree(library.csrc, tmp_path / "frozen")
    assert dataclasses.replace(library, csrc=moved).file_name() == library.file_name()
    assert dataclasses.replace(library, architectures=("100a",)).file_name() != library.file_name()


def test_callers_at_the_same_time_share_one_compilation(library, nvcc):
    with ThreadPoolExecutor(4) as pool:
        texts = list(pool.map(lambda _: loader.locate(library)[0].read_text(), range(4)))
    assert texts == [FILES["one/kernel.cu"]] * 4
    assert compilations(nvcc) == 1


def test_a_lock_that_is_never_released_or_cannot_be_had_stops_no_build(
    library, tmp_path, monkeypatch
):
    monkeypatch.setattr("sweep.ops.loading.library.LOCK_WAIT_S", 0.1)
    with (tmp_path / library.file_name()).with_suffix(".lock").open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert ensure_built(library, tmp_path).exists()
    monkeypatch.setattr("sweep.ops.loading.library.has_flock", lambda _: False)
    built = ensure_built(library, tmp_path / "noflock")
    assert list(built.parent.iterdir()) == [built]


def test_a_failed_build_gives_the_compilers_words_and_leaves_no_binary(library):
    (library.csrc / "one/kernel.cu").write_text("broken")
    with pytest.raises(BuildError, match=r"kernel.cu\(1\): error: broken"):
        loader.locate(library)
    assert {path.suffix for path in loader.cache_folder().iterdir()} <= {".lock"}


def test_a_build_removes_what_killed_ones_left_and_nothing_that_may_be_in_use(library, tmp_path):
    cache = tmp_path / "shared"
    hours_since_writes = {
        ".building-killed": (30, 30),
        ".building-suspended": (8, 8),
        ".building-writing": (30, 0),
        "mine": (30, 30),
    }
    for name, ages in hours_since_writes.items():
        (cache / name).mkdir(parents=True)
        (cache / name / "0.o").touch()
        for path, hours in zip((cache / name, cache / name / "0.o"), ages, strict=True):
            os.utime(path, (time.time() - 3600 * hours,) * 2)
    (cache / ".building-link").symlink_to(cache / "mine")
    (cache / ".building-gone").symlink_to(cache / "gone")
    assert ensure_built(library, cache).exists()
    left = {name for name in hours_since_writes if (cache / name / "0.o").exists()}
    assert left == hours_since_writes.keys() - {".building-killed"}
    assert not (cache / ".building-killed").exists()


def test_a_prebuilt_binary_is_used_only_while_its_key_matches(library, nvcc, tmp_path, monkeypatch):
    prebuilt = ensure_built(library, tmp_path / "prebuilt")
    monkeypatch.setenv("SWEEP_PREBUILT_DIR", str(prebuilt.parent))
    contents = set(prebuilt.parent.iterdir())
    assert loader.locate(library) == (prebuilt, "prebuilt")
    assert compilations(nvcc) == 1

    (library.csrc / "common/shared.cuh").write_text("edited")
    path, origin = loader.locate(library)
    assert (path.parent, origin) == (loader.cache_folder(), "source")
    assert set(prebuilt.parent.iterdir()) == contents


def test_a_cache_that_cannot_be_written_is_named(library, tmp_path):
    (tmp_path / "cache").write_text("a file")
    with pytest.raises(BuildError, match=r"cannot build kernels in .*cache"):
        loader.locate(library)


def test_the_cache_is_under_xdg_by_default(monkeypatch):
    monkeypatch.delenv("SWEEP_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", "/somewhere")
    assert loader.cache_folder() == Path("/somewhere/seqsweep")


def test_a_missing_nvcc_comes_with_the_way_to_get_it(nvcc, monkeypatch):
    assert toolchain_failure() is None
    monkeypatch.delenv("CUDA_HOME")
    monkeypatch.setenv("PATH", str(nvcc.parent))
    assert toolchain_failure() is None
    monkeypatch.setenv("PATH", os.devnull)
    assert "Install the CUDA toolkit 13.0" in toolchain_failure()
    assert "nvcc is not on PATH" in load_failure(Backend("b", "", library="absent"))


def test_an_nvcc_of_another_cuda_than_torchs_is_refused(nvcc, monkeypatch):
    monkeypatch.setenv("RELEASE", "12.8")
    assert "is of CUDA 12.8, but torch is of CUDA 13.0" in toolchain_failure()


def test_a_half_installed_package_gives_its_real_error_and_is_tried_once(tmp_path, monkeypatch):
    module = tmp_path / "half_installed.py"
    module.write_text("raise OSError('libcute.so is missing')")
    monkeypatch.syspath_prepend(tmp_path)
    backend = Backend("b", "", imports=("json", "half_installed"))
    failure = load_failure(backend)
    assert failure == "import half_installed failed: OSError: libcute.so is missing"
    module.write_text("")
    assert load_failure(backend) == failure


def test_the_command_builds_every_library_for_every_architecture(
    library, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(build, "bundled", lambda _: library.csrc)
    assert build.main(["--arch", "90a", "100a", "--out", str(tmp_path / "out")]) == 0
    built = [Path(line) for line in capsys.readouterr().out.splitlines()]
    assert [path.name.rpartition("-")[0] for path in built if path.exists()] == [
        "one-sm90a",
        "one-sm100a",
        "other-sm90a",
        "other-sm100a",
    ]
    assert build.main(["--arch", "100a", "90a", "--together", "--only", "one"]) == 0
    assert Path(capsys.readouterr().out).name.startswith("one-sm90a_100a-")
    (library.csrc / "other/kernel.cu").write_text("broken")
    assert build.main(["--arch", "90a"]) == 1
    assert "error: broken" in capsys.readouterr().err


def test_constants_reach_the_compiler_and_the_key_in_any_order(library):
    eight = dataclasses.replace(library, constants=sized(8))
    assert {"-DSEQSWEEP_SIZE=8", "-DSEQSWEEP_SUFFIX=__size_8__type_half"} < set(eight.flags)
    assert dataclasses.replace(library, constants=sized(8)[::-1]).file_name() == eight.file_name()
    with pytest.raises(ValueError, match="whole numbers from 0 or names"):
        dataclasses.replace(library, constants=sized(-1)).file_name()


def test_only_the_sizes_asked_for_are_compiled_and_each_is_loaded_once(registered, nvcc):
    loader.prepare("other")
    assert (registered, loader.origin("other")) == ([], None)
    loader.load("other", sized(32), sized(64), sized(32)[::-1])
    loader.load("other", sized(64))
    assert [Path(path).name.partition("-")[0] for path in registered] == [
        "other__size_32__type_half",
        "other__size_64__type_half",
    ]
    assert compilations(nvcc) == 2


def test_the_origin_is_that_of_the_sizes_last_used(registered, tmp_path, monkeypatch):
    assert build.main(["--arch", "90a", "--only", "other", "--out", str(tmp_path / "image")]) == 0
    assert len(list((tmp_path / "image").glob("*.so"))) == 2
    monkeypatch.setenv("SWEEP_PREBUILT_DIR", str(tmp_path / "image"))
    for size in (8, 32):
        packet = SimpleNamespace(default=size)
        monkeypatch.setattr(torch.ops.seqsweep, f"f__size_{size}__type_half", packet, raising=False)
    for sizes, expected in [([32], "source"), ([8], "prebuilt"), ([32, 8], "source")]:
        loader.forget_uses()
        assert [loader.op("other", "f", sized(size)) for size in sizes] == sizes
        assert loader.origin("other") == expected


def test_torch_traces_an_op_that_only_writes_without_a_fake():
    fragment = torch.library.Library("seqsweep", "FRAGMENT")
    fragment.define("only_writes(Tensor(a!) out) -> ()")
    with torch._subclasses.FakeTensorMode():
        assert torch.ops.seqsweep.only_writes(torch.empty(3)) is None


def test_the_command_refuses_what_is_no_architecture(capsys):
    with pytest.raises(SystemExit, match="2"):
        build.main(["--arch", "hopper"])
    assert "'hopper' is no architecture" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("word", "libraries"),
    [
        ("long_conv/tiled", {"long_conv/tiled/columns", "long_conv/tiled/rows"}),
        ("causal_conv1d", {"short_conv"}),
        ("conv", {"low_precision/conv"}),
        ("fused_conv", {"long_conv/fused"}),
        ("gemm", {"low_precision/gemm"}),
        ("hyena", {"long_conv/cufft"}),
        ("tiled_columns", {"long_conv/tiled/columns"}),
        ("tiled_layer", {"hyena/forward"}),
        ("tiled_rows", {"long_conv/tiled/rows"}),
    ],
)
def test_only_takes_a_folder_or_a_released_name(nvcc, monkeypatch, word, libraries):
    built = set()
    monkeypatch.setattr(build, "ensure_built", lambda library, _: built.add(library.name))
    assert build.main(["--arch", "90a", "--only", word]) == 0
    assert libraries <= built and "low_precision/conv" not in built - libraries


def test_only_names_the_nearest_library(nvcc, capsys):
    assert build.main(["--arch", "90a", "--only", "shortconv"]) == 1
    assert "Did you mean short_conv?" in capsys.readouterr().err
