"""The RFCs' known answers, and the keys that come from one secret."""

from vectors.generator.kit import KEY, USE, File


def build():
    file = File("Known answers of the primitives, and the derivation of keys from labels.")
    _rfcs(file)
    file.group("Keys", "Keys from one secret", key=KEY, **USE)
    file.valid("the default label")
    file.valid("an empty label", "Edge", label="")
    file.valid("letter case counts", "Unicode", label="Default")
    file.valid("a label that spells a purpose", label="confirm")
    composed = file.valid("a label in NFC", "Unicode", label="caf\u00e9")
    file.valid("the same label in NFD", "Unicode", composed, label="cafe\u0301")
    file.valid("NFC keeps a ligature", "Unicode", label="\ufb01le")
    file.valid("an emoji from Unicode 15", "Unicode", label="\U0001fa77")
    file.valid("the longest label", "Cap", record="symmetric", label="x" * 1024)
    file.valid(
        "the shortest key, which is no prefix of a longer", "Cap", None, "symmetric", length=16
    )
    file.valid("a key of three HKDF blocks", record="symmetric", length=65)
    file.invalid("a label of 1,025 bytes", "Cap", "text", label="x" * 1023 + "\u00e9")
    file.invalid("a lone surrogate", "Unicode", "text", label="\ud800")
    file.invalid("a code point that will never be assigned", "Unicode", "text", label="\ufdd0")
    for length in (0, 15, 8161):
        file.invalid(f"a key of {length} bytes", "Cap", "length", length=length)
    return file


def _rfcs(file):
    file.group("Hkdf", "RFC 5869, appendix A: HKDF-SHA-256")
    runs = [bytes(range(start, start + 80)) for start in (0, 0x60, 0xB0)]
    for name, ikm, salt, info, okm in [
        (
            "A.1",
            *(b"\x0b" * 22, bytes(range(13)), bytes(range(0xF0, 0xFA))),
            "3cb25f25faacd57a90434f64d0362f2a2d2d0a90cf1a5a4c5db02d56ecc4c5bf34007208d5b887185865",
        ),
        (
            "A.2",
            *runs,
            "b11e398dc80327a1c8e7f78c596a49344f012eda2d4efad8a050cc4c19afa97c59045a99cac7827271"
            "cb41c65e590e09da3275600c2f09b8367793a9aca3db71cc30c58179ec3e87c14c01d5c1f3434f1d87",
        ),
        (
            "A.3",
            *(b"\x0b" * 22, b"", b""),
            "8da4e775a563c18f715f802a063c5a31b8a11f5c5ee1879ec3454e5f3c738d2d9d201395faa4b61a96c8",
        ),
    ]:
        file.valid(name, "Rfc", {"okm": okm}, ikm=ikm, salt=salt, info=info, length=len(okm) // 2)

    file.group("Argon2id", "RFC 9106, section 5.3", memory=32, iterations=3, lanes=4)
    tag = "0d640df58d78766c08c037a34a8b53c9d01ef0452d75b65eb52520e96b01e659"
    inputs = {"password": b"\1" * 32, "salt": b"\2" * 16, "secret": b"\3" * 8}
    file.valid("Argon2id", "Rfc", {"tag": tag}, associatedData=b"\4" * 12, **inputs)

    file.group("Ed25519", "RFC 8032, section 7.1")
    for name, private, public, message, signature in [
        (
            "TEST 1",
            "9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60",
            "d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a",
            "",
            "e5564300c360ac729086e2cc806e828a84877f1eb8e5d974d873e06522490155"
            "5fb8821590a33bacc61e39701cf9b46bd25bf5f0595bbe24655141438e7a100b",
        ),
        (
            "TEST 2",
            "4ccd089b28ff96da9db6c346ec114e0f5b8a319f35aba624da8cf6ed4fb8a6fb",
            "3d4017c3e843895a92b70aa74d1b7ebc9c982ccf2ec4968cc0cd55f12af4660c",
            "72",
            "92a009a9f0d4cab8720e820b5f642540a2b27b5416503f8fb3762223ebdb69da"
            "085ac1e43e15996e458f3613d0f11d8c387b2eaeb4302aeeb00d291612bb0c00",
        ),
    ]:
        known = {"ed25519Public": public, "signature": signature}
        file.valid(name, "Rfc", known, private=private, message=message)
