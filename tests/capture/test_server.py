"""The server's guards, tried on a server that the test starts."""

import http.client
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from biokey.capture.assets import TYPES, read_asset
from biokey.capture.conversation import Cancelled, Conversation
from biokey.capture.flows import capture_ink
from biokey.capture.server import Server
from biokey.errors import InvalidArgument
from biokey.ink.limits import MAX_BYTES


@pytest.fixture
def server():
    with Server(Conversation(print)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def request(server, method, name="", *, token=None, body=None, **headers):
    headers = {"Host": server.host, "Origin": f"http://{server.host}", **headers}
    connection = http.client.HTTPConnection(server.host, timeout=10)
    path = f"/{server.conversation.token if token is None else token}/{name}"
    connection.request(method, path, body, {k: v for k, v in headers.items() if v is not None})
    with connection.getresponse() as response:
        response.body = response.read() if name != "steps" else response.readline()
        return response


def test_it_serves_the_page_on_loopback_under_a_strict_policy(server):
    response = request(server, "GET", Origin=None)
    assert server.server_address[0] == "127.0.0.1"
    assert (response.status, response.body) == (200, read_asset("index.html"))
    policy = response.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy
    assert response.headers["Cache-Control"] == "no-store"


@pytest.mark.parametrize("name", TYPES)
def test_the_page_names_no_other_site(name):
    assert b"://" not in read_asset(name)


@pytest.mark.parametrize(("method", "name"), [("GET", ""), ("GET", "steps"), ("POST", "open")])
@pytest.mark.parametrize(
    "wrong",
    [
        {"token": ""},
        {"token": "x" * 32},
        {"Host": "pad.example"},
        {"Origin": "http://pad.example"},
        {"Origin": "null"},
    ],
)
def test_a_wrong_token_host_or_origin_is_refused(server, method, name, wrong):
    token = server.conversation.token
    assert request(server, method, name, **wrong).status == 403
    assert server.conversation.token == token


def test_a_post_needs_an_origin(server):
    assert request(server, "POST", "open", Origin=None).status == 403


def test_the_token_works_once(server):
    first = server.conversation.token
    second = request(server, "POST", "open").body.decode()
    assert request(server, "GET", token=second).status == 200
    assert request(server, "POST", "open", token=first).status == 403
    assert request(server, "GET", token=first).status == 403


def test_of_two_pages_that_race_for_the_printed_address_only_one_goes_on(server):
    first = server.conversation.token
    tokens = [request(server, "POST", "open").body.decode() for _ in range(2)]
    statuses = [request(server, "GET", token=token).status for token in [*tokens, first]]
    assert statuses == [403, 200, 403]


def test_a_reload_that_never_hears_the_answer_to_open_keeps_its_address(server):
    for _ in range(2):  # At the printed address, then at its successor.
        address = server.conversation.token
        request(server, "POST", "open")
        assert request(server, "GET", token=address).status == 200
        successor = request(server, "POST", "open").body.decode()
        assert request(server, "GET", token=successor).status == 200


@pytest.mark.parametrize("name", ["../server.py", "static/pad.js", "nothing"])
def test_only_the_pages_own_files_are_served(server, name):
    assert request(server, "GET", name).status == 404


@pytest.mark.parametrize(("length", "status"), [(MAX_BYTES + 1, 413), (-1, 411), ("many", 411)])
def test_a_bad_length_is_refused_before_any_body_is_read(server, length, status):
    headers = {"Content-Length": str(length)}
    assert request(server, "POST", "1/submit", **headers).status == status


def test_only_the_current_step_takes_an_answer_and_only_once(server):
    with ThreadPoolExecutor() as pool:
        asked = pool.submit(server.conversation.ask, {"actions": {"submit": "Done"}}, 10)
        next(filter(None, server.conversation.steps(server.conversation.token)))
        names = ["2/submit", "1/restart", "1/submit", "1/submit"]
        statuses = [request(server, "POST", name, body=b"ink").status for name in names]
        assert statuses == [409, 409, 200, 409]
        assert asked.result() == ("submit", b"ink")


def test_a_time_out_ends_the_call_and_the_server(capsys):
    addresses, before = [], set(threading.enumerate())
    with pytest.raises(Cancelled, match="timed out"):
        capture_ink(timeout=0.1, browser=addresses.append)
    for thread in set(threading.enumerate()) - before:
        thread.join(5)
        assert not thread.is_alive()
    out, err = capsys.readouterr()
    assert out == ""
    assert addresses[0] in err


@pytest.mark.parametrize("bad", [{"count": 0}, {"count": 101}, {"timeout": 0}, {"timeout": "soon"}])
def test_bad_arguments_open_no_browser(bad):
    with pytest.raises(InvalidArgument):
        capture_ink(**bad, browser=pytest.fail)
