"""Jars from Maven Central, kept in `.services`."""

import fcntl
import shutil
import subprocess

from tests.support.services import SERVICES

POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>opsql</groupId><artifactId>jars</artifactId><version>1</version>{}</project>"""


def class_path(name, dependencies):
    folder = SERVICES / name
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "jars").is_dir():
            if not (shutil.which("mvn") and shutil.which("java")):
                raise RuntimeError(f"Maven and Java 25 must be on PATH, to run {name}")
            (folder / "pom.xml").write_text(POM.format(dependencies))
            copy = ["mvn", "--batch-mode", "--quiet", "dependency:copy-dependencies"]
            options = ["-DincludeScope=runtime", "-DoutputDirectory=partial"]
            subprocess.run([*copy, *options], cwd=folder, check=True)
            (folder / "partial").rename(folder / "jars")
    return f"{folder}/jars/*"
