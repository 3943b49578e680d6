"""Builds and runs the Java program in tests/dl4j-java. It needs Maven and a JDK, 11 or later.

`python tests/dl4j_java.py [CASE...]` records the fixtures of tests/formats/dl4j/recorded anew.
"""

import os
import platform
import subprocess
import sys
from pathlib import Path

PROGRAM = Path(__file__).resolve().parent / "dl4j-java"
RECORDED = PROGRAM.parent / "formats" / "dl4j" / "recorded"

RELEASES = {
    "1.0.0-beta6": {"openblas.version": "0.3.7-1.5.2", "left.out": "**/Newer.java"},
    "1.0.0-M2.1": {"openblas.version": "0.3.19-1.5.7", "left.out": "nothing"},
}


def native_platform():
    """This machine as the classifiers of DL4J's native libraries name it."""
    system = {"Darwin": "macosx"}.get(platform.system(), platform.system().lower())
    machine = {"aarch64": "arm64", "amd64": "x86_64"}.get(platform.machine().lower(), platform.machine())
    return f"{system}-{machine}"


def command(release):
    """Build the program against a release of DL4J, and give the command line that runs it."""
    build = PROGRAM / "build" / release
    listing = build / "classpath.txt"
    sources = [PROGRAM / "pom.xml", *PROGRAM.glob("src/**/*.java")]
    if not listing.exists() or listing.stat().st_mtime < max(path.stat().st_mtime for path in sources):
        listing.unlink(missing_ok=True)
        settings = {"dl4j.version": release, "platform": native_platform(), "mdep.outputFile": listing}
        defined = [f"-D{name}={value}" for name, value in (settings | RELEASES[release]).items()]
        goals = ["compile", "dependency:build-classpath"]
        subprocess.run(["mvn", "-B", "-q", *defined, *goals], cwd=PROGRAM, check=True, stdout=sys.stderr)
    classpath = os.pathsep.join([str(build / "classes"), listing.read_text()])
    return ["java", "--add-opens=java.base/java.nio=ALL-UNNAMED", "-cp", classpath, "lamella.Main"]


def run(release, *arguments, threads=1):
    """Run one of the program's commands and give its standard output."""
    environment = os.environ | {"OMP_NUM_THREADS": str(threads), "OPENBLAS_NUM_THREADS": str(threads)}
    line = [*command(release), *map(str, arguments)]
    return subprocess.run(line, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout


if __name__ == "__main__":
    for name in RELEASES:
        (RECORDED / name).mkdir(parents=True, exist_ok=True)
        print(run(name, "record", RECORDED / name, *sys.argv[1:]), end="")
