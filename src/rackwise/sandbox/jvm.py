"""Java command lines that start quickly.

Most of a node's start goes into loading classes. So the first sandbox of a Kafka version notes which classes its nodes
load, the next one turns that list into a class-data archive in the cache, and from then on every JVM maps the archive
instead of reading the jars. Nothing depends on it: a JVM that cannot use the archive ignores it.
"""

import hashlib
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path

from rackwise.formats.files import write_whole
from rackwise.sandbox.distribution import Distribution, cache_folder

_FLAGS = (
    "-Xms96m",
    "-Xmx384m",
    "-XX:MetaspaceSize=128m",  # or the start is held up by full collections
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
)
# Maven's jars log through slf4j-simple; a release logs through log4j 1 (Kafka 3) or log4j 2 (Kafka 4). One
# logger is named, so that the brokers have a level to set whichever way they log.
_LOG4J = """log4j.rootLogger=${sandbox.log.level}, out
log4j.logger.kafka.server.KafkaConfig=${sandbox.log.level}
log4j.appender.out=org.apache.log4j.ConsoleAppender
log4j.appender.out.Target=System.err
log4j.appender.out.layout=org.apache.log4j.PatternLayout
log4j.appender.out.layout.ConversionPattern=%d{HH:mm:ss.SSS} %p %c - %m%n
"""
_LOG4J2 = """rootLogger.level=${sys:sandbox.log.level}
rootLogger.appenderRef.out.ref=out
logger.config.name=kafka.server.KafkaConfig
logger.config.level=${sys:sandbox.log.level}
appender.out.type=Console
appender.out.name=out
appender.out.target=SYSTEM_ERR
appender.out.layout.type=PatternLayout
appender.out.layout.pattern=%d{HH:mm:ss.SSS} %p %c - %m%n
"""


class Jvm:
    def __init__(self, distribution: Distribution) -> None:
        self.distribution = distribution

    @cached_property
    def cache(self) -> Path:
        """The cache folder for this Java with these jars."""
        files = [Path(self.distribution.java).resolve(), *self.distribution.jars()]
        identity = repr([(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files])
        name = f"{self.distribution.version}-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"
        folder = cache_folder() / "jvm" / name
        folder.mkdir(parents=True, exist_ok=True)
        for file, text in ((folder / "log4j.properties", _LOG4J), (folder / "log4j2.properties", _LOG4J2)):
            if not file.exists():
                write_whole(file, text.encode())
        return folder

    def command(
        self,
        main_class: str,
        *arguments: str,
        log_level: str = "error",
        flags: Sequence[str] = (),
        classpath: Sequence[str] = (),
    ) -> list[str]:
        logging = {
            "org.slf4j.simpleLogger.defaultLogLevel": log_level,
            "org.slf4j.simpleLogger.showDateTime": "true",
            "org.slf4j.simpleLogger.dateTimeFormat": "HH:mm:ss.SSS",
            "sandbox.log.level": log_level,
            "log4j.configuration": (self.cache / "log4j.properties").as_uri(),
            "log4j2.configurationFile": (self.cache / "log4j2.properties").as_uri(),
        }
        archive = [f"-XX:SharedArchiveFile={self._archive}", "-Xlog:disable"] if self._archive.exists() else []
        properties = [f"-D{key}={value}" for key, value in logging.items()]
        java = [self.distribution.java, *_FLAGS, *archive, *properties, *flags]
        return [*java, "-cp", self._classpath(classpath), main_class, *arguments]

    def class_list_flags(self, class_list: Path) -> list[str]:
        """Flags that make a JVM list the classes that it loads, while no such list is known."""
        return [] if self._class_list.exists() else [f"-XX:DumpLoadedClassList={class_list}"]

    def save_class_list(self, class_lists: Iterable[Path]) -> None:
        """Merge the class lists of a sandbox's JVMs. Drop their ids, and each last line, which may be cut short."""
        lines = [line for file in class_lists for line in file.read_text(errors="replace").split("\n")[:-1]]
        classes = dict.fromkeys(line.partition(" id: ")[0] for line in lines if " source: " not in line)
        if classes and not self._class_list.exists():
            write_whole(self._class_list, "".join(f"{line}\n" for line in classes).encode())

    def build_archive(self, progress: Callable[[str], None]) -> None:
        failed = self.cache / "archive.log"
        if self._archive.exists() or failed.exists() or not self._class_list.exists():
            return
        progress("Archiving Kafka's classes, so that nodes start sooner. This happens once.")
        with tempfile.TemporaryDirectory(dir=self.cache) as scratch:
            partial = Path(scratch, "classes.jsa")
            dump = ["-Xshare:dump", f"-XX:SharedClassListFile={self._class_list}", f"-XX:SharedArchiveFile={partial}"]
            command = [self.distribution.java, *dump, "-cp", self._classpath(())]
            ran = subprocess.run(command, cwd=scratch, capture_output=True, check=False)
            if ran.returncode == 0:
                partial.replace(self._archive)
            else:
                failed.write_bytes(ran.stdout + ran.stderr)

    def _classpath(self, extra: Sequence[str]) -> str:
        """Extra entries go last, because the archive holds only while its own classpath is a prefix."""
        return os.pathsep.join([*map(str, self.distribution.jars()), *extra])

    @property
    def _archive(self) -> Path:
        return self.cache / "classes.jsa"

    @property
    def _class_list(self) -> Path:
        return self.cache / "classes.txt"
