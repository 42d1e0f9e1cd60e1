"""Asks a registry, as an anonymous user, whether it has an image."""

import json
import os
import re
from http import HTTPStatus
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

PATIENCE_S = 5
DOCKER_HUB = "registry-1.docker.io"

# A registry answers 404 for a manifest of a type that was not asked for.
_MANIFEST_TYPES = (
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.oci.image.manifest.v1+json",
)


def manifest_address(image: str) -> str | None:
    """Reads a name as enroot does. None for one that needs a login or a local daemon."""
    name, is_pinned, digest = image.removeprefix("docker://").partition("@sha256:")
    if "://" in name or "@" in name:
        return None
    host = DOCKER_HUB
    if named := re.fullmatch(r"([^#]+)#(.+)", name) or re.fullmatch(r"([^/]*[.:][^/]*)/(.+)", name):
        host, name = named.groups()
    name, _, tag = name.partition(":")
    if host in ("docker.io", "index.docker.io", DOCKER_HUB):
        host, name = DOCKER_HUB, name if "/" in name else f"library/{name}"
    return f"{host}/v2/{name}/manifests/{f'sha256:{digest}' if is_pinned else tag or 'latest'}"


def lacks(image: str) -> bool:
    """Only a plain 404 counts: the nodes may have a route or a login that this host has not."""
    if (address := manifest_address(image)) is None:
        return False
    scheme = "http" if os.environ.get("ENROOT_ALLOW_HTTP") else "https"
    request = Request(f"{scheme}://{address}", method="HEAD")
    request.add_header("Accept", ", ".join(_MANIFEST_TYPES))
    try:
        status, challenge = _ask(request)
        if status == HTTPStatus.UNAUTHORIZED and challenge.startswith('Bearer realm="http'):
            request.add_unredirected_header("Authorization", f"Bearer {_token(challenge)}")
            status, _ = _ask(request)
    except (OSError, HTTPException, ValueError, LookupError, TypeError):
        return False
    return status == HTTPStatus.NOT_FOUND


def _ask(request: Request) -> tuple[int, str]:
    try:
        answer = urlopen(request, timeout=PATIENCE_S)
    except HTTPError as refusal:
        answer = refusal
    with answer:
        return answer.status, answer.headers.get("WWW-Authenticate", "")


def _token(challenge: str) -> str:
    """Most registries want one even for a public image, and give it to anyone."""
    fields = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
    realm = fields.pop("realm")
    with urlopen(f"{realm}?{urlencode(fields)}", timeout=PATIENCE_S) as answer:
        granted = json.load(answer)
    return str(granted["token" if "token" in granted else "access_token"])
