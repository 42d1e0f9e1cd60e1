"""Runs in containers. A test that takes `containers` also runs on the real pyxis, if installed."""

import base64
import functools
import http.server
import shutil
import threading

import pytest

from support.pyxis import write_wheel
from support.slurm_login import NOT_YET
from sweep.core.resources import PACKAGE, bundled

TOKEN = 's3cret"to#ken\\$HOME'
KERNEL = 'extern "C" __attribute__((visibility("default"))) const char* note() { return "%s"; }\n'


@pytest.fixture
def private_index(tmp_path_factory):
    """Serves one wheel, to those who have the token."""
    root = tmp_path_factory.mktemp("index")
    write_wheel(root / "sweep-test-private", "sweep_test_private", version="1.0+private")
    expected = "Basic " + base64.b64encode(f"__token__:{TOKEN}".encode()).decode()

    class Guarded(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.headers["Authorization"] == expected:
                super().do_GET()
            else:
                self.send_error(401)

    handler = functools.partial(Guarded, directory=root)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def install_with_one_kernel(login):
    """A copy of the product, for the test to edit. Returns the kernel's source."""
    package = login.cwd / "product/sweep"
    shutil.copytree(PACKAGE, package)
    for name in ("configs", "sweeps", "containers", "jobs"):
        shutil.copytree(bundled(name), package / name, dirs_exist_ok=True)
    shutil.rmtree(package / "csrc", ignore_errors=True)
    login.env["PYTHONPATH"] = str(package.parent)
    return login.write("product/sweep/csrc/small/kernel.cu", KERNEL % "the first kernel")


def test_two_runs_share_one_build_and_an_edited_kernel_needs_no_other(containers, private_index):
    login = containers
    kernel = install_with_one_kernel(login)
    login.write("token", f"{TOKEN}\r\n")
    data = login.write("data/set.txt", "").parent
    write_wheel(login.cwd / "wheels", "staged")
    leaks = {"LD_LIBRARY_PATH": "/host/lib", "VIRTUAL_ENV": "/host/env", "CUDA_HOME": "/host/cuda"}
    login.env |= leaks
    paths = [
        str(login.run),
        str(login.run / "code"),
        "/data",
        "/opt/sweep",
        str(login.cwd / "token"),
    ]
    arguments = [
        *login.probe("kernels", look_at=paths, imports=["staged", "sweep_test_private"]),
        *login.own_image([f"{data}:/data:ro"], KERNEL_ARCHITECTURES="90a"),
        *(f"cluster.index_url={private_index}", "cluster.token_file=token"),
        *("cluster.pip=['sweep-test-private==1.0+private']", "cluster.wheel_dir=wheels"),
    ]

    login(*arguments, "cluster.sbatch_args=[--hold]")
    kernel.write_text(KERNEL % "an edited kernel")
    login(*arguments, "output=edited")

    (build,) = login.slurm.jobs("image")
    for run in ("run", "edited"):
        first, second, *_ = login.json("status", run)["jobs"]
        assert (first["role"], first["id"]) == ("image", build)
        assert second["role"] == "canary"
    on_the_controller = login.slurm("scontrol", "show", "job")
    login.slurm("scontrol", "release", ",".join(login.slurm.jobs()))
    login.slurm.await_idle(timeout=1200)

    (image,) = login.images()
    for run in ("run", "edited"):
        assert [(row["status"], row["image"]) for row in login.results(run)] == [("ok", str(image))]
    seen = login.seen("kernels")
    assert seen["kernels"] == {"origin": "prebuilt", "edited": False}
    assert login.seen("kernels", "edited")["kernels"] == {"origin": "source", "edited": True}
    assert len(list(image.parent.glob("kernels/*.so"))) == 1

    assert seen["file"] == str(login.run / "code/probes.py")
    assert seen["writable"] == dict(zip(paths, [True, False, False, False], strict=False))
    assert not any("/host/" in value or "/product" in value for value in seen["env"].values())
    assert seen["env"]["PYTHONNOUSERSITE"] == "1"
    assert seen["imported"]["staged"].startswith(seen["env"]["SWEEP_SCRATCH"])

    written = [path for path in login.cwd.rglob("*") if path.is_file() and path != image]
    assert [path.name for path in written if b"s3cret" in path.read_bytes()] == ["token"]
    assert "s3cret" not in on_the_controller
    assert not login.site.holds(image, "s3cret")


def test_a_failed_build_leaves_no_image_and_the_run_says_why(containers):
    login = containers
    older = login.write("images/sweep-cpu-0123456789abcdef.sqsh", "an older image")

    login(*login.probe("first"), *login.own_image(TORCH_BUILD="cu999"))
    login.slurm.await_idle()

    assert "but torch is pinned to cu999" in login.faults()
    assert [row["status"] for row in login.results("run")] == ["pending"]
    assert [log.name for log in (login.run / "logs").iterdir()] == ["launch-1-collate.log"]
    assert login.images() == [older]
    assert older.read_text() == "an older image"


def test_a_container_that_does_not_start_stops_the_run_at_the_canary(containers):
    login = containers
    login.write("broken.sqsh", "hsqs, and nothing after it")

    login(*login.probe("first"), "cluster.image=broken.sqsh")
    login.slurm.await_idle()

    (login.run / "results.parquet").unlink()  # as on nodes that cannot run the submitter's Python
    faults = login.faults()
    assert "The canary failed" in faults
    assert "pyxis: " in faults
    assert [row["status"] for row in login.results("run")] == ["pending"]


def test_a_required_backend_whose_staged_wheel_does_not_load_stops_the_run(stand_in):
    write_wheel(stand_in.cwd / "wheels", "nvsubquadratic", "raise OSError('undefined symbol')")
    stand_in.write(
        "sweeps/peer.yaml",
        """
        workloads: {hyena: peer_first}
        chains: {peer_first: [nvsubq, torch_fft]}
        require: [nvsubq]
        params: {resolution: 16, hidden_dim: 8}
        cluster: {device: cpu, wheel_dir: wheels}
        """,
    )
    image = f"cluster.image={stand_in.site.base_file}"

    printed = stand_in("+experiment=peer", image, "output=run", "wait=true", status=1).stderr

    assert "nvsubq does not load" in printed
    assert "undefined symbol" in printed
    assert stand_in.lines("run") == []


def test_cancel_ends_a_build_only_once_no_other_run_waits_for_it(stand_in):
    arguments = [*stand_in.probe("first"), *stand_in.own_image(), NOT_YET]
    stand_in(*arguments)
    stand_in(*arguments, "output=other")

    stand_in("cancel", "run")
    assert len(stand_in.slurm.jobs("image")) == 1
    stand_in.slurm("scancel", *stand_in.slurm.jobs("canary"))
    stand_in("cancel", "run")
    assert stand_in.slurm.jobs("image") == []


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("cluster.image=absent.sqsh", "absent.sqsh: No such file"),
        ("cluster.image=probes.py.sqsh", "is not a squashfs image"),
        ("cluster.mounts=[/absent]", "cluster.mounts: /absent does not exist"),
        ("cluster.wheel_dir=sweeps", "holds no .whl file"),
    ],
)
def test_a_wrong_image_or_mount_is_refused_before_anything_is_written(stand_in, setting, message):
    stand_in.write("probes.py.sqsh", "text")
    arguments = [*stand_in.probe("first"), f"cluster.image={stand_in.site.base_file}", setting]
    assert message in stand_in(*arguments, status=2).stderr
    assert not stand_in.run.exists()
