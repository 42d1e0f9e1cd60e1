"""A registry's image is looked up at submission. The registry here is a mock on loopback."""

import http.server
import threading

import pytest

from support.slurm_login import NOT_YET
from sweep.launch.slurm.registry import lacks, manifest_address


class Registry(http.server.BaseHTTPRequestHandler):
    """Has team/base:1, keeps team/secret from anonymous users, and drops calls for team/flaky."""

    def do_GET(self):
        self.send_response(200 if self.path == "/token?scope=pull" else 400)
        self.end_headers()
        self.wfile.write(b'{"token": "anonymous"}')

    def do_HEAD(self):
        if "/flaky/" in self.path:
            return
        if self.headers["Authorization"] != "Bearer anonymous" or "/secret/" in self.path:
            realm = f"http://{self.headers['Host']}/token"
            self.send_response(401)
            self.send_header("WWW-Authenticate", f'Bearer realm="{realm}",scope="pull"')
        else:
            self.send_response(200 if self.path == "/v2/team/base/manifests/1" else 404)
        self.end_headers()


@pytest.fixture
def registry(monkeypatch):
    monkeypatch.setenv("ENROOT_ALLOW_HTTP", "y")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Registry) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    ("image", "address"),
    [
        ("ubuntu", "registry-1.docker.io/v2/library/ubuntu/manifests/latest"),
        ("docker.io#ubuntu:22.04", "registry-1.docker.io/v2/library/ubuntu/manifests/22.04"),
        ("team/base:1.0", "registry-1.docker.io/v2/team/base/manifests/1.0"),
        ("host.test#a/b:1", "host.test/v2/a/b/manifests/1"),
        ("docker://host:5000/a/b", "host:5000/v2/a/b/manifests/latest"),
        ("host.test#a:1@sha256:0f", "host.test/v2/a/manifests/sha256:0f"),
        ("me@host.test#a/b:1", None),
        ("dockerd://base", None),
    ],
)
def test_a_name_is_read_as_enroot_reads_it(image, address):
    assert manifest_address(image) == address


def test_only_a_plain_no_counts_against_an_image(registry):
    names = ["base:1", "base:2", "secret:1", "flaky:1"]
    assert [name for name in names if lacks(f"{registry}#team/{name}")] == ["base:2"]


def test_an_image_that_its_registry_lacks_is_refused_before_anything_is_written(stand_in, registry):
    stand_in.env |= {"ENROOT_ALLOW_HTTP": "y", "no_proxy": "127.0.0.1"}
    arguments, wrong = stand_in.probe("first"), f"cluster.image='{registry}#team/base:2'"

    assert "registry has no" in stand_in(*arguments, wrong, status=2).stderr
    assert not stand_in.run.exists()
    assert "registry has no" in stand_in("doctor", "cluster=gb200", wrong, status=1).stdout
    stand_in(*arguments, f"cluster.image='{registry}#team/base:1'", NOT_YET)
