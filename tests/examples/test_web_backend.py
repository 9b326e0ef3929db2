import json
import sqlite3
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cache

import pytest
from werkzeug.serving import make_server

import biokey
from biokey.ink.native import dumps
from biokey.ink.synthetic import SyntheticWriter
from examples.web_backend import app as backend
from tests.browser import until

ADA, BOB = 1, 3  # Synthetic writers.


@cache
def ink(writer, number):
    return SyntheticWriter(writer).sample(number)


def sample(writer, number):
    return json.loads(dumps(ink(writer, number)))


class Service:
    def __init__(self, database):
        self.app, self.database = backend.create_app(biokey.Stretch.TESTING), database

    def post(self, path, name, *samples):
        return self.app.test_client().post(path, json={"name": name, "samples": samples})

    def enroll(self, name, writer):
        return self.post("/enroll", name, *(sample(writer, number) for number in range(6)))

    def unlock(self, name, written):
        return self.post("/unlock", name, written).status_code

    def at_once(self, name, samples):
        gate = threading.Barrier(len(samples))

        def send(written):
            gate.wait()
            return self.unlock(name, written)

        with ThreadPoolExecutor(len(samples)) as pool:
            return Counter(pool.map(send, samples))

    def sql(self, statement):
        with closing(sqlite3.connect(self.database)) as connection, connection:
            return connection.execute(statement).fetchall()


@pytest.fixture
def service(tmp_path, monkeypatch):
    monkeypatch.setenv("DATABASE", str(tmp_path / "users.sqlite"))
    monkeypatch.setenv("DEVICE_SECRET", bytes(range(32)).hex())
    service = Service(tmp_path / "users.sqlite")
    service.ada = service.enroll("ada", ADA).json
    return service


@pytest.fixture
def in_step(monkeypatch):
    """Hold each unlock after its match until another has matched too, so that the two race."""
    gate, match = threading.Barrier(2), backend.match

    def held(*arguments, **options):
        found = match(*arguments, **options)
        gate.wait(60)
        return found

    monkeypatch.setattr(backend, "match", held)
    return lambda: monkeypatch.setattr(backend, "match", match)


def test_each_user_opens_their_own_keys(service):
    bob = service.enroll("bob", BOB).json
    assert service.post("/unlock", "ada", sample(ADA, 6)).json == service.ada != bob
    assert service.post("/unlock", "bob", sample(BOB, 6)).json == bob
    assert service.unlock("bob", sample(ADA, 7)) == 403
    assert service.unlock("nobody", sample(ADA, 7)) == 404
    assert service.enroll("ada", BOB).status_code == 409
    assert service.post("/unlock", "ada", sample(ADA, 7)).json == service.ada


def test_a_row_copied_to_another_user_opens_nothing(service):
    service.sql("INSERT INTO users (name, helper) SELECT 'bob', helper FROM users")
    assert service.unlock("bob", sample(ADA, 6)) == 500


def test_a_recording_is_refused_and_counts_as_a_miss(service):
    recorded = sample(ADA, 6)
    assert service.unlock("ada", recorded) == 200
    moved = recorded | {
        "strokes": [[[2 * x + 9, 2 * y, *rest] for x, y, *rest in s] for s in recorded["strokes"]]
    }
    for again in (recorded, moved, sample(ADA, 0)):
        assert service.unlock("ada", again) == 403
    assert service.sql("SELECT misses FROM users") == [(3,)]
    assert service.unlock("ada", sample(ADA, 7)) == 200
    assert service.sql("SELECT misses FROM users") == [(0,)]


def test_requests_at_once_gain_no_try(service):
    assert service.at_once("ada", [sample(BOB, 0)] * 24) == {403: 5, 429: 19}
    assert Service(service.database).unlock("ada", sample(ADA, 6)) == 429  # After a restart.
    service.sql("UPDATE users SET misses = 0")
    assert service.unlock("ada", sample(ADA, 6)) == 200


def test_a_recording_that_races_its_original_loses(service, in_step):
    assert service.at_once("ada", [sample(ADA, 6)] * 2) == {200: 1, 403: 1}


def test_two_unlocks_at_once_are_both_learned(service, in_step):
    samples = [sample(ADA, 6), sample(ADA, 7)]
    assert service.at_once("ada", samples) == {200: 2}
    in_step()
    assert [service.unlock("ada", written) for written in samples] == [403, 403]


def test_bad_requests_open_no_file_and_cost_no_try(service, tmp_path):
    (tmp_path / "good.json").write_text(dumps(ink(ADA, 6)))
    for written in (str(tmp_path / "good.json"), None, 7, [], {"strokes": "good.json"}):
        assert service.unlock("ada", written) == 400
    for name in ("../ada", "", None, ["ada"], "ada\n"):
        assert service.unlock(name, sample(ADA, 6)) == 400
    client = service.app.test_client()
    for body, status in [("[]", 400), ("{", 400), ("[" * 10**5, 400), (" " * 3 * 10**6, 413)]:
        answer = client.post("/unlock", data=body, content_type="application/json")
        assert (answer.status_code, list(answer.json)) == (status, ["error"])
    assert client.post("/unlock", data="{}", content_type="text/plain").status_code == 415
    assert service.post("/enroll", "bob", *[sample(BOB, 0)] * 6).status_code == 400
    assert service.sql("SELECT name, misses FROM users") == [("ada", 0)]


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)
def test_a_user_enrolls_and_unlocks_in_the_browser(service, tab):
    def press(button, written):
        tab.write(written)
        tab.click(button)
        return until(lambda: "Checking" not in (status := tab.text("status")) and status)

    server = make_server("127.0.0.1", 0, service.app, threaded=True)
    threading.Thread(target=server.serve_forever).start()
    try:
        tab.go(f"http://127.0.0.1:{server.port}/")
        tab.value("document.getElementById('name').value = 'bob'")
        *_, enrolled = (press("#enroll", ink(BOB, number)) for number in range(6))
        assert enrolled.startswith("Enrolled. Your public key: ssh-ed25519 ")
        assert "did not match" in press("#unlock", ink(ADA, 6))
        assert press("#unlock", ink(BOB, 6)) == enrolled.replace("Enrolled", "Unlocked")
    finally:
        server.shutdown()
        server.server_close()
