"""The errors of the keystore."""

from biokey.errors import BiokeyError, NoMatch, WrongDeviceSecret


class NoKeystore(BiokeyError):
    """There is no keystore at this place."""


class AlreadyExists(BiokeyError):
    """A keystore or a device secret is in the way, and neither is ever overwritten."""


class InvalidKeystore(BiokeyError):
    """The keystore is damaged, altered, of a later format, or not the one expected."""


class DamagedKeystore(InvalidKeystore):
    """The file is not whole. A backup or the recovery phrase restores it."""


class UnexpectedKeystore(InvalidKeystore):
    """The keystore has another root than the one that was named or pinned."""


class NeedsUnlock(InvalidKeystore):
    """Only the root can prove that this is the keystore that was expected."""


class KeychainUnavailable(WrongDeviceSecret):
    """The keychain is locked or out of reach. The device secret may well be in it."""


class InvalidPhrase(BiokeyError):
    """The recovery phrase is mistyped, or belongs to another keystore.

    `position` counts from 1 to the mistaken word, if one word is the fault.
    """

    def __init__(self, message: str, position: int | None = None) -> None:
        super().__init__(message)
        self.position = position


class InvalidPairing(BiokeyError):
    """A recipient is mistyped, or a parcel is damaged or was made for another recipient."""


class NeedsGuard(InvalidPairing):
    """A parcel is from a guarded machine, and nothing was said of a guard for this one."""


class NoSuchSecret(BiokeyError):
    """The keystore holds no secret of this name."""


class UnusedSample(NoMatch):
    """Of several samples, the one at `index`, counted from 0, opened no slot."""

    def __init__(self, message: str, index: int = 0) -> None:
        super().__init__(message)
        self.index = index
