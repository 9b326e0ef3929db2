"""A web backend whose users unlock their keys by handwriting.

    python -c "import os; print(os.urandom(32).hex())" > device-secret.hex    # Once. Keep it.
    DEVICE_SECRET=$(cat device-secret.hex) flask --app examples/web_backend/app.py run

docs/integrations.md says what this stops, and what it does not.
"""

import json
import os
import re
import sqlite3
import threading
from contextlib import closing
from pathlib import Path
from typing import Any

from flask import Flask, Response, abort, request
from werkzeug.exceptions import HTTPException

import biokey
from biokey.capture.assets import pad_script
from biokey.extractor.learning import learn_from
from biokey.extractor.reproduction import match
from biokey.integrations import formats
from biokey.untrusted import load_json

MAX_MISSES = 5  # In a row. After that only the operator can let the user try again.
SAMPLES = 6  # For an enrollment.
MAX_REQUEST = 2_000_000  # Bytes.
MAX_AT_ONCE = 4  # Enrollments and unlocks. Each holds the memory of an Argon2id call.
USER_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,63}")


class Accounts:
    """Each user's helper data, and how many tries have missed since their last unlock."""

    def __init__(self, database: str, device_secret: bytes, stretch: biokey.Stretch) -> None:
        self._database, self._device_secret, self._stretch = database, device_secret, stretch
        self._sql(
            "CREATE TABLE IF NOT EXISTS users"
            " (name TEXT PRIMARY KEY, helper BLOB NOT NULL, misses INTEGER NOT NULL DEFAULT 0)"
        )

    def enroll(self, name: str, samples: list[biokey.Ink]) -> biokey.Keys:
        # The context ties helper data to its user: copied to another row, it opens nothing.
        enrollment = biokey.enroll(
            samples, device_secret=self._device_secret, context=name.encode(), stretch=self._stretch
        )
        try:
            self._sql("INSERT INTO users (name, helper) VALUES (?, ?)", name, enrollment.helper)
        except sqlite3.IntegrityError:
            abort(409, "That name is taken.")
        return enrollment.keys

    def unlock(self, name: str, ink: biokey.Ink) -> biokey.Keys:
        # A try counts as a miss before it is judged. One statement checks and counts, so neither
        # requests that come at once nor a crash can gain a try.
        helper = self._sql(
            "UPDATE users SET misses = misses + 1 WHERE name = ? AND misses < ? RETURNING helper",
            name,
            MAX_MISSES,
        )
        if helper is None:
            if self._helper(name) is None:
                abort(404, "Nobody has that name.")
            abort(429, "Too many misses. Ask the operator to unblock you.")
        matched = match(helper, ink, device_secret=self._device_secret, context=name.encode())
        while True:
            learned = learn_from(matched, onto=helper)
            if learned.repeated:  # No hand writes the same sample twice, so this is a recording.
                raise biokey.NoMatch
            # Compare and swap: the sample must be on record before the keys are used.
            if self._sql(
                "UPDATE users SET helper = ?, misses = 0 WHERE name = ? AND helper = ? RETURNING 1",
                learned.helper,
                name,
                helper,
            ):
                return learned.keys
            helper = self._helper(name)  # Another unlock came first. Learn on top of it.

    def _helper(self, name: str) -> Any:
        return self._sql("SELECT helper FROM users WHERE name = ?", name)

    def _sql(self, statement: str, *values: object) -> Any:
        """Run one statement as a transaction, and return its first value or None."""
        with closing(sqlite3.connect(self._database, timeout=30)) as connection, connection:
            rows = connection.execute(statement, values).fetchall()
        return rows[0][0] if rows else None


def read_request(count: int) -> tuple[str, list[biokey.Ink]]:
    """The name and the samples of a request: {"name": "ada", "samples": [ink, ...]}."""
    if not request.is_json:  # Another site's form cannot send this type.
        abort(415, "Send application/json.")
    try:
        body = load_json(request.get_data(as_text=True))  # It bounds the depth, unlike Flask's own.
    except (RecursionError, ValueError):
        abort(400, "The request is not JSON, or is nested too deeply.")
    if not isinstance(body, dict):
        abort(400, "Send a JSON object.")
    name, samples = body.get("name"), body.get("samples")
    if not isinstance(name, str) or not USER_NAME.fullmatch(name):
        abort(400, "A name has up to 64 small letters, digits, dots, dashes and underscores.")
    if not isinstance(samples, list) or len(samples) != count:
        abort(400, f"The number of samples must be {count}.")
    # Not read_ink, which takes a string for the name of a file to open.
    return name, [biokey.parse_ink(json.dumps(sample)) for sample in samples]


def use_keys(keys: biokey.Keys) -> dict[str, str]:
    """Your application signs or decrypts here. Private keys stay on the server, and unsaved."""
    return {"publicKey": formats.public_key(keys.public_bytes("ed25519", "account"), "ssh")}


def create_app(stretch: biokey.Stretch = biokey.Stretch.DEFAULT) -> Flask:
    # The device secret stays out of the database, so that a stolen database opens nothing.
    device_secret = bytes.fromhex(os.environ["DEVICE_SECRET"])
    accounts = Accounts(os.environ.get("DATABASE", "users.sqlite"), device_secret, stretch)
    turns = threading.Semaphore(MAX_AT_ONCE)
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST

    @app.get("/")
    def page() -> str:
        return Path(__file__).with_name("index.html").read_text("utf-8")

    @app.get("/pad.js")
    def script() -> Response:
        return Response(pad_script(), mimetype="text/javascript")

    @app.post("/enroll")
    def enroll() -> dict[str, str]:
        name, samples = read_request(SAMPLES)
        with turns:
            return use_keys(accounts.enroll(name, samples))

    @app.post("/unlock")
    def unlock() -> dict[str, str]:
        name, (ink,) = read_request(1)
        with turns:
            return use_keys(accounts.unlock(name, ink))

    @app.errorhandler(biokey.NoMatch)
    def miss(_: biokey.NoMatch) -> tuple[dict[str, str], int]:
        return {"error": "That did not match. Write it again."}, 403

    @app.errorhandler(biokey.InvalidInk)
    @app.errorhandler(biokey.WeakEnrollment)
    def bad_ink(error: biokey.BiokeyError) -> tuple[dict[str, str], int]:
        return {"error": str(error)}, 400

    @app.errorhandler(HTTPException)
    def refusal(error: HTTPException) -> tuple[dict[str, str], int]:
        return {"error": error.description or error.name}, error.code or 500

    return app
