import base64
import gzip
import io
import json
import tarfile
import urllib.request
import uuid

import pytest

from support.wheels import serving, write_wheel

pytestmark = pytest.mark.engine
MANIFESTS = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json"


def pushed_blobs(registry, name, reference, skip):
    """Everything that the registry holds for an image: manifests, configuration with history, layers, provenance."""
    request = urllib.request.Request(
        f"http://{registry}/v2/{name}/manifests/{reference}", headers={"Accept": MANIFESTS}
    )
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    yield (raw := direct.open(request).read())
    manifest = json.loads(raw)
    for child in manifest.get("manifests", ()):
        yield from pushed_blobs(registry, name, child["digest"], skip)
    for blob in [*manifest.get("layers", ()), *filter(None, [manifest.get("config")])]:
        if blob["size"] < skip:
            data = direct.open(f"http://{registry}/v2/{name}/blobs/{blob['digest']}").read()
            yield gzip.decompress(data) if blob["mediaType"].endswith("gzip") else data


def test_planted_tokens_work_in_the_build_and_are_found_nowhere(project, tiny, registry, tmp_path):
    tokens = {name: uuid.uuid4().hex for name in ("variable", "file", "proxy", "index")}
    package = f"p{tiny['image'][5:]}"
    write_wheel(tmp_path / "site/simple" / package, package, "1")
    (tmp_path / "token").write_text(tokens["file"])
    with (
        serving(tmp_path / "site", f"u:{tokens['index']}") as index,
        serving(tmp_path / "site", f"u:{tokens['proxy']}") as proxy,
    ):
        fetch = f"python -c \"import urllib.request as r; r.urlopen('http://{index}/simple/')\""
        matrix = {
            **tiny,
            "image": f"{registry}/{tiny['image']}",
            "pip": package,
            # The second step proves the proxy: the index itself would refuse a request with no login.
            "steps": [
                "echo $A $(cat /run/secrets/B) $PIP_INDEX_URL $HTTP_PROXY; echo ${#A} ${#B} > /lengths",
                f"no_proxy= NO_PROXY= {fetch}",
            ],
            "build": {"secrets": {"A": "$TOKEN", "B": str(tmp_path / "token")}},
        }
        project.write("m.yaml", matrix)
        environment = {
            "TOKEN": tokens["variable"],
            "PIP_INDEX_URL": f"http://u:{tokens['index']}@{index}/simple",
            "PIP_EXTRA_INDEX_URL": "",
            "HTTP_PROXY": f"http://u:{tokens['proxy']}@{proxy}",
            "NO_PROXY": "127.0.0.1",
        }
        in_the_matrix = f"--set=build.proxy={environment['HTTP_PROXY']}"
        commands = [
            ["lock"],
            ["build", "--push", "--provenance"],
            ["report"],
            ["render", in_the_matrix],
            ["check", "--json", in_the_matrix],
        ]
        printed = [project.run(*command, "-m", "m.yaml", env=environment).text.encode() for command in commands]

    blobs = list(pushed_blobs(registry, tiny["image"], "latest", skip=20_000_000))
    assert any(b"llbDefinition" in blob for blob in blobs)
    layers = [tarfile.TarFile(fileobj=io.BytesIO(blob)) for blob in blobs if blob[257:262] == b"ustar"]
    assert [layer.extractfile("lengths").read() for layer in layers if "lengths" in layer.getnames()] == [b"32 32\n"]
    assert b"**** ****" in (project / ".imagegen/logs/m.log").read_bytes()
    assert {"m.lock", ".imagegen/last-build.json"} <= project.files()
    for haystack in (*printed, *blobs, *((project / name).read_bytes() for name in project.files())):
        for name, token in tokens.items():
            assert token.encode() not in haystack, name
            assert base64.b64encode(f"u:{token}".encode()) not in haystack, name


def test_a_secret_that_is_not_set_stops_the_build_at_once(project, tiny):
    project.write("m.yaml", {**tiny, "build": {"secrets": ["NOT_SET_ANYWHERE"]}})
    assert "the variable NOT_SET_ANYWHERE is not set" in project.run("build", "-m", "m.yaml", code=3).stderr
