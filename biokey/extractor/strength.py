"""What an enrollment claims, for each kind of theft."""

from typing import NamedTuple

from biokey.extractor.stretch import Stretch

# A 256-bit device secret would allow more, but Ed25519 and X25519 keys offer no more than this.
MAX_BITS = 128.0

# Below this, one computer tries every likely writing within hours, even through Argon2id.
WEAK_BITS = 20.0


class Settings(NamedTuple):
    """The choices on which an enrollment's measured rates and its time to break depend."""

    profile: str  # A built-in profile's name. It is empty for any other, which has no figures.
    strict: bool
    channels: tuple[str, ...]
    stretch: Stretch


class Strength(NamedTuple):
    """Strength in bits: an attacker needs about 2 to that power guesses.

    `handwriting_bits` holds when the helper data and the device secret are both stolen by someone
    who has never seen the writing. `passphrase_bits` is what the caller stated, and 0 otherwise.
    """

    handwriting_bits: float
    passphrase_bits: float = 0.0
    sealed: bool = True
    has_passphrase: bool = False
    settings: Settings | None = None

    @property
    def bits_with_device_secret(self) -> float:
        """If only the helper data is stolen."""
        return MAX_BITS if self.sealed else self.bits_if_both_stolen

    @property
    def bits_if_both_stolen(self) -> float:
        """If the helper data and the device secret are stolen."""
        return min(MAX_BITS, self.handwriting_bits + self.passphrase_bits)

    @property
    def bits_if_seen(self) -> float:
        """If both are stolen by someone who has seen the writing, and can forge it at leisure."""
        return self.passphrase_bits

    @property
    def weak(self) -> bool:
        return self.handwriting_bits < WEAK_BITS

    @property
    def advice(self) -> str:
        """How to get more strength, in plain words."""
        secret = "A secret word protects far more than a signature that others have seen."
        if not self.weak:
            return secret
        remedies = "or add a second writing"
        if not (self.has_passphrase or self.passphrase_bits):
            remedies = "add a second writing, or set a passphrase"
        weak = "This writing is weak on its own."
        if not self.handwriting_bits:
            weak += (
                " Nothing is claimed for writing that is simple or like many people's, or that "
                "may also be enrolled under another profile or with pen pressure."
            )
        return f"{weak} Write something longer and at your usual pace, {remedies}. {secret}"
