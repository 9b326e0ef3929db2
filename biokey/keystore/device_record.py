"""A device secret and the root that it is pinned to, as one line of text."""

from __future__ import annotations

import re
from typing import NamedTuple

from biokey.errors import WrongDeviceSecret
from biokey.extractor.primitives import sha256
from biokey.keystore.format import device_id_of

MAX_FILE = 65536
NOTHING = bytes(16)

_TAG = "biokey-device-secret-1"
_LINE = re.compile(_TAG + ":([0-9a-f]{32}):([0-9a-f]{64}):([0-9a-f]{32}):[0-9a-f]{8}")


class DeviceRecord(NamedTuple):
    """`replaces` is the id of the secret before it, so that a killed rotation can be finished."""

    fingerprint: bytes
    secret: bytes
    replaces: bytes = NOTHING

    @property
    def id(self) -> bytes:
        return device_id_of(self.secret, self.fingerprint)

    def __repr__(self) -> str:
        return "<DeviceRecord>"


def encode(*records: DeviceRecord) -> bytes:
    lines = (":".join([_TAG, *(field.hex() for field in record)]).encode() for record in records)
    return b"".join(b"%s:%s\n" % (line, sha256(line)[:4].hex().encode()) for line in lines)


def decode(data: bytes, source: str = "the file") -> list[DeviceRecord]:
    records = []
    for line in data.decode("utf-8-sig", "replace").lower().split() or [""]:
        match = _LINE.fullmatch(line)
        record = DeviceRecord(*map(bytes.fromhex, match.groups())) if match else None
        if record is None or encode(record).decode() != line + "\n":
            raise WrongDeviceSecret(f"{source} is damaged, or is not a biokey device secret")
        records.append(record)
    return records
