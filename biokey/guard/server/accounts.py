"""An account, and how its tries are counted. Each change returns a new account."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from biokey.extractor.guardian import Standing
from biokey.guard.limits import Limits
from biokey.guard.protocol import NO_ID, Machine


class StoredRecord(NamedTuple):
    owner_key: bytes
    request_key: bytes
    version: bytes
    sealed: bytes


@dataclass(frozen=True, repr=False)
class Account:
    id: bytes
    name: str
    last_used: float
    # Replaced at every write, so that a request which names it can take effect only once.
    challenge: bytes = NO_ID
    # The tries that no success has cleared, oldest first. Each counts as a miss from the start.
    receipts: tuple[bytes, ...] = ()
    forgiven: int = 0  # Misses that a lift took off the count, and that are yet to be reported.
    not_before: float = 0.0
    locked: bool = False
    revoked: bool = False
    records: Mapping[bytes, StoredRecord] = field(default_factory=dict)

    @property
    def misses(self) -> int:
        return self.forgiven + len(self.receipts)

    @property
    def machine(self) -> Machine:
        return Machine(self.id, self.name, self.last_used, self.misses)

    def state(self, now: float) -> str:
        if self.revoked or self.locked:
            return "revoked" if self.revoked else "locked"
        return "waiting" if now < self.not_before else "open"

    def is_owned_by(self, key: bytes) -> bool:
        return any(record.owner_key == key for record in self.records.values())

    def standing(self, limits: Limits, now: float) -> Standing:
        # A lock outlasts a restart with a higher limit, and a lower limit applies at once.
        left = 0 if self.locked else max(0, limits.lock_after - len(self.receipts))
        wait = max(0.0, self.not_before - now) if left else 0.0
        return Standing(left, limits.lock_after, self.misses, wait)

    def after_try(self, limits: Limits, now: float) -> Account:
        receipts = (*self.receipts, self.challenge)
        wait = limits.wait(len(receipts))
        return replace(
            self,
            receipts=receipts,
            last_used=now,
            not_before=now + wait if wait else 0.0,
            locked=len(receipts) >= limits.lock_after,
        )

    def after_success(self, receipt: bytes, limits: Limits) -> tuple[Account, int]:
        """The account, and the misses before this try. Later tries stay counted."""
        before = self.receipts.index(receipt)
        later = self.receipts[before + 1 :]
        cleared = replace(
            self,
            receipts=later,
            forgiven=0,
            not_before=self.not_before if limits.wait(len(later)) else 0.0,
            locked=False,
        )
        return cleared, self.forgiven + before

    def lifted(self) -> Account:
        return replace(self, receipts=(), forgiven=self.misses, not_before=0.0, locked=False)

    def after_revocation(self) -> Account:
        return replace(self, records={}, revoked=True)

    def with_record(self, record_id: bytes, record: StoredRecord) -> Account:
        return replace(self, records={**self.records, record_id: record})

    def without(self, record_ids: set[bytes]) -> Account:
        return replace(self, records={i: r for i, r in self.records.items() if i not in record_ids})
