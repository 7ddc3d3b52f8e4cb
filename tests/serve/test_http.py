import gzip
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from driftcr.errors import InputError
from driftcr.serve.http import Server, probe, scrape

SCRAPE = b"some_metric 1\n" * 1000


def server(port=0, metrics=lambda: SCRAPE, **options):
    routes = {
        "/metrics": lambda _: scrape(metrics()),
        "/healthz": lambda _: probe(None),
        "/readyz": lambda _: probe("the broker is down"),
    }
    return Server("127.0.0.1", port, routes, **options)


def ask(running, path, method="GET", headers=None):
    with closing(HTTPConnection(urlsplit(running.url).netloc, timeout=60)) as connection:
        connection.request(method, path, headers=headers or {})
        response = connection.getresponse()
        return response.status, response.headers, response.read()


def connect(running):
    return socket.create_connection(("127.0.0.1", urlsplit(running.url).port), timeout=60)


def test_probes_give_the_problem():
    with server() as running:
        assert ask(running, "/healthz")[::2] == (200, b"ok\n")
        assert ask(running, "/readyz?verbose")[::2] == (503, b"the broker is down\n")


def test_only_known_paths_are_served_and_only_for_reading():
    with server() as running:
        for path in "/", "/health", "/metrics/more":
            assert ask(running, path)[0] == 404
        for method in "POST", "PUT", "PATCH", "DELETE":
            status, headers, _ = ask(running, "/metrics", method)
            assert (status, headers["Allow"]) == (405, "GET, HEAD")
        status, headers, body = ask(running, "/metrics", "HEAD")
        assert (status, int(headers["Content-Length"]), body) == (200, len(SCRAPE), b"")


@pytest.mark.parametrize(
    ("accepted", "compressed"),
    [("gzip", True), ("br, GZIP;q=0.5", True), ("gzip;q=0", False), ("identity", False)],
)
def test_compression_is_the_clients_choice(accepted, compressed):
    with server() as running:
        _, headers, body = ask(running, "/metrics", headers={"Accept-Encoding": accepted})
    assert headers["Content-Encoding"] == ("gzip" if compressed else None)
    assert (gzip.decompress(body) if compressed else body) == SCRAPE


def test_a_failing_route_is_a_logged_500_and_the_rest_goes_on(caplog):
    with server(metrics=lambda: 1 / 0) as running:
        assert ask(running, "/metrics")[::2] == (500, b"Internal Server Error\n")
        assert ask(running, "/healthz")[0] == 200
    assert "ZeroDivisionError" in caplog.text


def test_slow_clients_hold_up_neither_others_nor_the_shutdown():
    big = b"#" * 20_000_000
    with ExitStack() as clients, server(metrics=lambda: big, client_timeout_s=600) as running:
        # They say nothing, stop halfway through the request, or never read the answer.
        for sent in [b"", b"GET /metrics HT", b"GET /metrics HTTP/1.0\r\n\r\n"] * 10:
            clients.enter_context(connect(running)).sendall(sent)
        assert ask(running, "/healthz")[0] == 200
        assert ask(running, "/metrics")[2] == big


def test_any_number_of_slow_clients_take_a_bounded_number_of_files():
    big = b"#" * 20_000_000
    with ExitStack() as clients, server(metrics=lambda: big, client_timeout_s=600) as running:
        before = len(list(Path("/dev/fd").iterdir()))
        kinds = [b"", b"GET /metrics HT", b"GET /metrics HTTP/1.0\r\n\r\n"] * 100
        for sent in kinds:
            clients.enter_context(connect(running)).sendall(sent)
        # This one is behind them all in the queue.
        assert ask(running, "/healthz")[0] == 200
        assert len(list(Path("/dev/fd").iterdir())) - before - len(kinds) <= 64


def test_a_silent_client_is_dropped():
    with server(client_timeout_s=0.1) as running, connect(running) as client:
        assert client.recv(1) == b""


def test_scrapes_are_served_side_by_side():
    all_inside = threading.Barrier(16, timeout=60)

    def metrics():
        all_inside.wait()
        return SCRAPE

    with server(metrics=metrics) as running, ThreadPoolExecutor(16) as pool:
        assert set(pool.map(lambda _: ask(running, "/metrics")[2], range(16))) == {SCRAPE}


def test_a_taken_port_is_refused_with_the_way_out():
    with server() as running, pytest.raises(InputError, match=r"in use.*--listen"):
        server(urlsplit(running.url).port)
