"""BIP-39 phrases, as people write them down."""

import re
import unicodedata

from mnemonic import Mnemonic

from biokey.errors import InvalidArgument

MAX_PHRASE = 4096  # Characters, with any numbering.
LENGTHS = (12, 15, 18, 21, 24)  # In words.


def split_phrase(text: str) -> tuple[list[str], list[int]]:
    """The words of a text, and the numbers that stand among them."""
    tokens = re.findall(
        r"[0-9]+|[^\s0-9!-/:-@\[-`{-~\ufeff]+", unicodedata.normalize("NFKD", text.lower())
    )
    words = [token for token in tokens if not token.isdecimal()]
    return words, [int(token) for token in tokens if token.isdecimal()]


def parse_phrase(text: str) -> str:
    """The phrase in BIP-39's own form, from text in any case, separated or numbered in any way.

    Messages give a word's place and not the word, because they may end up in a log.
    """
    if not isinstance(text, str):
        raise InvalidArgument(f"a wallet phrase is a str, not {type(text).__name__}")
    if len(text) > MAX_PHRASE:
        raise InvalidArgument(f"a wallet phrase has at most {MAX_PHRASE} characters")
    words, numbers = split_phrase(text)
    if len(words) not in LENGTHS:
        raise InvalidArgument(f"a wallet phrase has 12, 15, 18, 21 or 24 words, not {len(words)}")
    if numbers:
        # A card in two columns reads 1, 7, 2, 8. In that order, 1 phrase in 16 would still pass.
        if sorted(numbers) != list(range(1, len(words) + 1)):
            raise InvalidArgument(f"the phrase's numbers are not 1 to {len(words)}, each once")
        words = [word for _, word in sorted(zip(numbers, words, strict=True))]
    phrase = " ".join(words)
    if Mnemonic("english").check(phrase):
        return phrase
    # The library's Russian and Turkish lists are not in the normal form that it checks against.
    languages = [
        Mnemonic(name, [unicodedata.normalize("NFKD", word) for word in Mnemonic(name).wordlist])
        for name in Mnemonic.list_languages()
    ]
    if any(language.check(phrase) for language in languages):
        return phrase
    unknown = min(
        ([n for n, word in enumerate(words, 1) if word not in each.wordlist] for each in languages),
        key=len,
    )
    if unknown:
        raise InvalidArgument(f"word {unknown[0]} of the phrase is not in BIP-39's list")
    raise InvalidArgument("the phrase's checksum is wrong: a word is mistaken or out of order")
