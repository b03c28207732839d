"""Reduce text to what a person means by it, whatever the case, accents and apostrophes."""

import re
from unicodedata import normalize

# Accents, Hebrew and Arabic vowel points, invisible marks and apostrophes. The marks of kana and
# of Indic scripts make other letters, and stay.
_IGNORED = re.compile(
    "[\u0300-\u036f\u1ab0-\u1aff\u1dc0-\u1dff\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u064b-\u065f"
    "\u0670\u0640\u00ad\u200b-\u200f\ufe00-\ufe0f'`‘’ʻʼ′]"
)
# Punctuation and signs, but for the underscore, which joins the words of an OpenStreetMap value.
_BREAKS = re.compile("[\x00-/:-@[-^{-\xbf\u060c\u2010-\u205f\u3000-\u3003\u3008-\u301f\u30fb]+")
# Letters that Unicode does not take apart.
_PLAIN = {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "ı": "i", "æ": "ae", "œ": "oe"}


def fold(text: str) -> str:
    if text.isascii():
        return text.lower().replace("'", "").replace("`", "")
    text = normalize("NFKD", text.replace("´", "")).casefold()
    for letter, plain in _PLAIN.items():
        text = text.replace(letter, plain)
    return normalize("NFC", _IGNORED.sub("", text))


def spaced(text: str) -> str:
    """Put one space for whatever separates words."""
    return _BREAKS.sub(" ", text)


def fold_bytes(text: bytes) -> bytes:
    """Fold UTF-8, and keep the bytes that are not, such as the index's separators."""
    return fold(text.decode(errors="surrogateescape")).encode(errors="surrogateescape")
