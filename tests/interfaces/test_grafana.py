"""Runs the plugin's own tests against a real server, and builds its zip."""

import json
import os
import subprocess
import time
from pathlib import Path
from zipfile import ZipFile

import pytest

from tests.support.server import serving

pytestmark = [pytest.mark.services, pytest.mark.timeout(900)]

FOLDER = Path(__file__).parents[2] / "grafana"


def run(*command, **variables):
    variables = os.environ | {"CGO_ENABLED": "0"} | variables
    done = subprocess.run(command, cwd=FOLDER, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_backend_and_the_frontend(tmp_path):
    run("make", "-C", "..", "grafana/node_modules")
    frames, second = str(tmp_path / "frames.json"), (int(time.time()) - 60) * 10**9
    with serving(tmp_path, command=("demo", "--serve")) as server:
        words = enumerate(("first", "second", "third"), start=second + 1)
        server.append(
            "fine", [{"__time_nano__": t, "message": w, "level": "WARN"} for t, w in words]
        )
        variables = {"OPSQL_URL": server.url, "OPSQL_TOKEN": server.token}
        run("go", "test", "-count=1", "./backend", OPSQL_FRAMES=frames, **variables)
    run("npm", "test", OPSQL_FRAMES=frames)


def test_the_zip_holds_what_plugin_json_names(tmp_path):
    run("make", "-C", "..", "plugin")
    with ZipFile(FOLDER / "dist" / "opsql-datasource.zip") as archive:
        files = {Path(entry.filename).name: entry for entry in archive.infolist()}
        about = json.loads(archive.read(files["plugin.json"]))
        module = archive.read(files["module.js"]).decode()
    assert files["plugin.json"].filename == f"{about['id']}/plugin.json"
    assert set(about["info"]["logos"].values()) <= files.keys()
    [program] = (entry for name, entry in files.items() if name.startswith(about["executable"]))
    assert program.external_attr >> 16 & 0o100
    # Every package is stood in for by one that takes any use, to see that the module loads as AMD.
    loader = """const any = new Proxy(class {}, {
        get: (target, key) => target[key] ?? (key === "then" ? undefined : any),
        apply: () => any, construct: () => any });
    const define = (names, make) => {
        if (!("plugin" in make(...names.map(() => any)))) process.exit(1); };"""
    (tmp_path / "load.cjs").write_text(loader + module)
    run("node", tmp_path / "load.cjs")
