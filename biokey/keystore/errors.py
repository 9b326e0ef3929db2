"""The errors of the keystore."""

from biokey.errors import BiokeyError


class NoKeystore(BiokeyError):
    """There is no file at the keystore's path."""


class InvalidKeystore(BiokeyError):
    """The keystore is damaged, altered, of a later format, or not the one expected."""


class InvalidPhrase(BiokeyError):
    """The recovery phrase is mistyped, or belongs to another keystore."""


class NoSuchSecret(BiokeyError):
    """The keystore holds no secret of this name."""
