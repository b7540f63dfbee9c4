"""Does `watch` answer within a second while 200 idle connections and 200 slow posts are open?"""

import ssl
import tempfile
import time
from pathlib import Path

import msgspec

from benchmarks import clusters
from tests.support.careless import ASKED, crowd
from tests.support.certificates import Authority
from tests.support.live_kafka import wait_until
from tests.support.operating import running
from tests.support.servers import free_port, http

EACH, ROUNDS, TARGET_SECONDS = 200, 20, 1.0


def seconds_to_answer(url, body, tls):
    """On a new connection, so under TLS with a handshake."""
    began = time.perf_counter()
    status, text = http(url, body, tls)
    assert status == 200, text
    return time.perf_counter() - began


def measured(scheme, flags, tls):
    """For each route, the time of each request: with no other client, and among the slow ones."""
    port = free_port()
    url = f"{scheme}://127.0.0.1:{port}"

    def timed(posts):
        times = {path: [] for path in ASKED}
        for _ in range(ROUNDS):
            for post in posts:
                post.sendall(b" ")
            for path, body in ASKED.items():
                times[path].append(seconds_to_answer(url + path, body, tls))
        return times

    with running("watch", *flags, "--listen", port):
        wait_until(lambda: http(f"{url}/readyz", None, tls)[0] == 200)
        alone = timed([])
        with crowd(port, tls, EACH) as (_, posts):
            return alone, timed(posts)


def rows(_):
    yield "scheme", "route", f"slowest of {ROUNDS}, alone", "among slow clients", "the second over the first", "target"
    with tempfile.TemporaryDirectory() as folder:
        file, authority = Path(folder) / "cluster.json", Authority(Path(folder))
        file.write_bytes(msgspec.json.encode(clusters.cluster(3000, 30)))
        certificate, key = authority.issue("server")
        for scheme, flags, tls in (
            ("http", (), None),
            ("https", ("--tls-cert", certificate, "--tls-key", key), ssl.create_default_context(cafile=authority.file)),
        ):
            alone, crowded = measured(scheme, ("--snapshot", file, *flags), tls)
            for path in ASKED:
                calm, busy = max(alone[path]), max(crowded[path])
                verdict = "met" if busy < TARGET_SECONDS else "MISSED"
                yield (
                    scheme,
                    f"`{path}`",
                    f"{calm * 1000:.0f} ms",
                    f"{busy * 1000:.0f} ms",
                    f"{busy / calm:.1f}",
                    verdict,
                )
