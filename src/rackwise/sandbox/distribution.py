"""Finding Java and Kafka's jars: in KAFKA_HOME, else through Maven into the user's cache."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from rackwise.model.errors import BadInput, Unfinished
from rackwise.model.release import Release

DEFAULT_VERSION = "4.4.0"
ZOOKEEPER_VERSION = "3.9.2"  # Kafka 4 has no ZooKeeper mode
_KNOWN_VERSIONS = ("3.7.2", "3.8.1", ZOOKEEPER_VERSION, "4.0.1", "4.1.1", "4.2.0", "4.3.1", DEFAULT_VERSION)
OLDEST_JAVA = 17
_POM = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>rackwise</groupId><artifactId>sandbox</artifactId><version>1</version>
  <dependencies>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{0}</version></dependency>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka-tools</artifactId><version>{0}</version></dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
  </dependencies>
</project>
"""


class Unavailable(Unfinished):
    """Java or Kafka's jars cannot be had. The message says what to install."""


class Distribution(Struct, frozen=True):
    java: str
    libs: str
    version: str

    @property
    def numbers(self) -> tuple[int, ...]:
        return _numbers(self.version)

    def jars(self) -> list[Path]:
        jars = sorted(Path(self.libs).glob("*.jar"))
        if not jars:
            raise Unavailable(f"Kafka's jars are gone from {self.libs}. Take the sandbox down and up again.")
        if any(jar.name.startswith("slf4j-simple") for jar in jars):  # with two bindings, every tool prints a warning
            return [jar for jar in jars if not jar.name.startswith(("slf4j-reload4j", "slf4j-log4j", "log4j-slf4j"))]
        return jars


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "rackwise"


def full_version(release: Release) -> str:
    """The version that a sandbox runs for a release: KAFKA_HOME's if that is one of it, or else a known one."""
    home = os.environ.get("KAFKA_HOME")
    for version in filter(None, (_version_in(Path(home) / "libs") if home else None, *_KNOWN_VERSIONS)):
        if Release.named(version) == release:
            return version
    oldest, newest = Release.named(_KNOWN_VERSIONS[0]), Release.named(DEFAULT_VERSION)
    raise BadInput(f"The sandbox knows no version of Kafka {release}. Give a release from {oldest} to {newest}.")


def find_distribution(version: str | None, zookeeper: bool, progress: Callable[[str], None]) -> Distribution:
    if zookeeper and version and not _has_zookeeper(version):
        raise BadInput(f"Kafka {version} has no ZooKeeper mode. Use --kafka {ZOOKEEPER_VERSION}.")
    java = _find_java()
    if home := os.environ.get("KAFKA_HOME"):
        libs = Path(home).absolute() / "libs"
        installed = _version_in(libs)
        if installed is None:
            raise Unavailable(f"KAFKA_HOME is {home}, but {libs} holds no Kafka. Correct the variable or unset it.")
        if version in (None, installed) and (not zookeeper or _has_zookeeper(installed)):
            return Distribution(java, str(libs), installed)
    version = version or (ZOOKEEPER_VERSION if zookeeper else DEFAULT_VERSION)
    libs = cache_folder() / "kafka" / version
    if _version_in(libs) is None:
        _fetch(version, libs, progress)
    return Distribution(java, str(libs), version)


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def _has_zookeeper(version: str) -> bool:
    return _numbers(version)[0] < 4


def _version_in(libs: Path) -> str | None:
    found = (re.fullmatch(r"kafka_2\.\d+-(\d+\.\d+\.\d+).*\.jar", jar.name) for jar in libs.glob("kafka_2*.jar"))
    return next((match[1] for match in found if match), None)


def _find_java() -> str:
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=f"{home}/bin") if home else None
    java = java or shutil.which("java")
    advice = f"Install Java {OLDEST_JAVA} or later (openjdk-{OLDEST_JAVA}-jre-headless on Debian), or set JAVA_HOME."
    if java is None:
        raise Unavailable(f"The sandbox needs Java, and there is none. {advice}")
    said = subprocess.run([java, "-version"], capture_output=True, text=True, errors="replace", check=False).stderr
    match = re.search(r'version "(?:1\.)?(\d+)', said)
    if match is None:
        raise Unavailable(f"The sandbox needs Java, and {java} does not run. {advice}")
    if int(match[1]) < OLDEST_JAVA:
        raise Unavailable(f"{java} is Java {match[1]}, which is too old for the sandbox. {advice}")
    return str(Path(java).absolute())


def _fetch(version: str, libs: Path, progress: Callable[[str], None]) -> None:
    maven = shutil.which("mvn")
    if maven is None:
        raise Unavailable(
            f"The sandbox needs the jars of Kafka {version}. Install Maven (the package `maven`), which fetches them, "
            "or unpack that Kafka release and set KAFKA_HOME to its folder."
        )
    progress(f"Fetching Kafka {version} through Maven. This happens once.")
    libs.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=libs.parent) as scratch:
        Path(scratch, "pom.xml").write_text(_POM.format(version))
        goal = ["dependency:copy-dependencies", "-DoutputDirectory=libs", "-DincludeScope=runtime"]
        ran = subprocess.run(
            [maven, "--quiet", "--batch-mode", *goal],
            cwd=scratch,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
        if ran.returncode:
            log = libs.parent / "maven.log"
            log.write_bytes(ran.stdout + ran.stderr)
            raise Unavailable(
                f"Maven could not fetch Kafka {version}; {log} says why. Check the version and the network, "
                "or unpack that Kafka release and set KAFKA_HOME to its folder."
            )
        if _version_in(libs) is None:  # another sandbox may have fetched them meanwhile
            shutil.rmtree(libs, ignore_errors=True)
            Path(scratch, "libs").rename(libs)
