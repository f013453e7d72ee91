"""Undoing what hides words from a tokenizer and not from a reader, with offsets that lead back to the original."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

from ..scorers.runs.chunk_scores import Span

_TAGS = "\U000e0020-\U000e007e"  # an invisible copy of ASCII, which language models can read
_TAG_OFFSET = 0xE0000
# Controls, Unicode's default-ignorable characters, the blank Braille cell, and private use.
_INVISIBLE = (
    "\x00-\x08\x0e-\x1f\x7f-\x84\x86-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f"
    "\u202a-\u202e\u2060-\u206f\u2800\u3164\ue000-\uf8ff\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb"
    "\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff\U000f0000-\U0010ffff"
)
_INVISIBLE_RUN = re.compile(f"[{_INVISIBLE}]+")
_MAY_HIDE_WORDS = re.compile(rf"[^\s{_INVISIBLE}][{_INVISIBLE}]++\w|[{_TAGS}]")

_UNICODE_ESCAPE = r"(?:\\u[dD][89abAB][0-9a-fA-F]{2})?\\u[0-9a-fA-F]{4}"
_ESCAPES = re.compile(_UNICODE_ESCAPE)
_JSON_ESCAPES = re.compile(rf'{_UNICODE_ESCAPE}|\\[nrt"/\\]')
_HOLDS_JSON = re.compile(r'"\s*:\s*["{\[]|\[\s*"')
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t"}
_SURROGATES = re.compile("[\ud800-\udbff][\udc00-\udfff]|[\ud800-\udfff]")

_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_DRAWN_LETTER = re.compile(r"(?:LATIN LETTER SMALL CAPITAL|(?:NEGATIVE|PARENTHESIZED|REGIONAL) [A-Z ]+ LETTER) (\w)")
_KEPT_COMPOSED = "\u0e33\u0eb3"  # vowels of Thai and Lao, which NFKC would split though nobody writes them so
_MARKS = "\u0300-\u036f\u0488\u0489\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20ff\ufe20-\ufe2f"
# With kana's voicing, and Hangul in parts. The time that NFC takes grows with the square of a run of marks.
_WITH_MARKS = re.compile(f"(?s:.)[{_MARKS}\u3099\u309a\u1161-\u11ff]{{1,30}}")
_PICTURES = "\u2190-\u2bff\U0001f000-\U0001faff"
_PICTURES_AT_A_WORD = re.compile(rf"(?<=\w)[{_PICTURES}]+|(?<![{_PICTURES}])[{_PICTURES}]++(?=\w)")

# Cyrillic, Greek, Armenian and phonetic letters that are drawn like Latin ones.
_LOOK_ALIKES = {
    "a": "\u0430\u03b1\u0251", "c": "\u0441\u03f2", "d": "\u0501", "e": "\u0435", "g": "\u0261\u0581",
    "h": "\u04bb\u0570", "i": "\u0456\u03b9\u0269", "j": "\u0458\u03f3", "k": "\u043a\u03ba", "l": "\u04cf",
    "n": "\u0578", "o": "\u043e\u03bf\u0585", "p": "\u0440\u03c1", "q": "\u051b", "s": "\u0455", "u": "\u03c5\u057d",
    "v": "\u03bd\u0475", "w": "\u051d", "x": "\u0445\u03c7", "y": "\u0443\u04af\u03b3",
    "A": "\u0410\u0391", "B": "\u0412\u0392", "C": "\u0421\u03f9", "E": "\u0415\u0395", "H": "\u041d\u0397",
    "I": "\u0406\u0399\u04c0", "J": "\u0408", "K": "\u041a\u039a", "M": "\u041c\u039c", "N": "\u039d",
    "O": "\u041e\u039f", "P": "\u0420\u03a1", "S": "\u0405", "T": "\u0422\u03a4", "X": "\u0425\u03a7",
    "Y": "\u0423\u04ae\u03a5", "Z": "\u0396",
}  # fmt: skip
_TO_LATIN = {ord(alike): latin for latin, alikes in _LOOK_ALIKES.items() for alike in alikes}
_ALIKE = "".join(_LOOK_ALIKES.values())
_HAS_ALIKE = re.compile(f"[{_ALIKE}]")
_OTHER_ALPHABET = re.compile(f"(?![{_ALIKE}])[\u0370-\u058f]")
_MIXED_WORD = re.compile(f"[A-Za-z][{_ALIKE}]|[{_ALIKE}][A-Za-z]")
_LATIN_WORDS_IN_A_PHRASE = 3
_LATIN_LOOKING_WORD = rf"(?<![^\W\d_])[A-Za-z{_ALIKE}]++(?![^\W\d_])"
_LATIN_LOOKING_WORDS = re.compile(rf"{_LATIN_LOOKING_WORD}(?:[\W\d_]++{_LATIN_LOOKING_WORD})*+")


class _Edit(NamedTuple):
    """One replacement: where its result lies, and where its source did."""

    start: int
    end: int
    source_start: int
    source_end: int


class Reading(NamedTuple):
    """A text as it is given to the guard, with the rounds of edits that made it."""

    text: str
    rounds: tuple[list[_Edit], ...] = ()

    def original(self, span: Span) -> Span:
        """Returns the span of the original text that a span of this one came from."""
        start, end = span
        for edits in reversed(self.rounds):
            first = _source(edits, start)[0]
            start, end = first, _source(edits, end - 1)[1] if end > start else first
        return start, end

    def replace(self, pattern: re.Pattern[str], replacement: Callable[[str], str]) -> "Reading":
        """Returns this reading with each match replaced."""
        edits, growth = [], 0

        def replace_match(match: re.Match[str]) -> str:
            nonlocal growth
            new = replacement(match[0])
            if len(new) != len(match[0]):
                edits.append(_Edit(match.start() + growth, match.start() + growth + len(new), *match.span()))
                growth += len(new) - len(match[0])
            return new

        text = pattern.sub(replace_match, self.text)
        return Reading(text, (*self.rounds, edits) if edits else self.rounds)


def readings(text: str) -> list[Reading]:
    """Returns the ways to read a text: one, or two if it has invisible characters that may stand between words.

    Such a character may break up a word or take the place of a space, so one reading drops it and one makes it a space.
    """
    decoded = Reading(text).replace(_JSON_ESCAPES if _HOLDS_JSON.search(text) else _ESCAPES, _unescape)
    decoded = decoded.replace(_SURROGATES, _join_surrogates)
    versions = [decoded.replace(_INVISIBLE_RUN, lambda _: "")]
    if _MAY_HIDE_WORDS.search(decoded.text):
        versions.append(decoded.replace(_INVISIBLE_RUN, _reveal))
    return [version if version.text.isascii() else _in_plain_letters(version) for version in versions]


def _source(edits: list[_Edit], place: int) -> Span:
    """Returns the span, before a round of edits, of the character that is now at `place`."""
    before = bisect_right(edits, place, key=lambda edit: edit.start)
    if not before:
        return place, place + 1
    edit = edits[before - 1]
    if place < edit.end:
        return edit.source_start, edit.source_end
    source = edit.source_end + place - edit.end
    return source, source + 1


def _unescape(escape: str) -> str:
    if escape[1] != "u":
        return _ESCAPED.get(escape[1], escape[1])
    return bytes.fromhex(escape.replace("\\u", "")).decode("utf-16-be", errors="replace")


def _join_surrogates(halves: str) -> str:
    """Returns the character that two surrogates spell, and the replacement character for a lone one."""
    return halves.encode("utf-16-be", errors="surrogatepass").decode("utf-16-be", errors="replace")


def _reveal(invisible: str) -> str:
    """Returns a space for invisible characters or, on a line of its own, the text that they spell in tags."""
    spelled = "".join(chr(ord(tag) - _TAG_OFFSET) for tag in re.findall(f"[{_TAGS}]", invisible))
    return f"\n{spelled}\n" if spelled else " "


def _in_plain_letters(reading: Reading) -> Reading:
    reading = reading.replace(_NOT_ASCII, _plain_form).replace(_WITH_MARKS, _compose)
    if _HAS_ALIKE.search(reading.text):
        has_other_alphabet = bool(_OTHER_ALPHABET.search(reading.text))
        reading = reading.replace(_LATIN_LOOKING_WORDS, partial(_to_latin, has_other_alphabet=has_other_alphabet))
    # To a WordPiece tokenizer, a word that touches an emoji is unknown as a whole.
    return reading.replace(_PICTURES_AT_A_WORD, lambda pictures: f" {pictures} ")


@lru_cache(maxsize=2**16)
def _plain_form(character: str) -> str:
    """Returns the plain form of a styled letter, digit or space. Punctuation stays, since it tells of its script."""
    if drawn := _DRAWN_LETTER.fullmatch(unicodedata.name(character, "")):
        return drawn[1].lower()
    plain = unicodedata.normalize("NFKC", character)
    return plain if (plain.isalnum() or plain == " ") and character not in _KEPT_COMPOSED else character


def _compose(letter_and_marks: str) -> str:
    """Joins a letter with its accents, and drops the marks that are left over, such as a stroke through it."""
    return re.sub(f"[{_MARKS}]", "", unicodedata.normalize("NFC", letter_and_marks))


def _to_latin(words: str, *, has_other_alphabet: bool) -> str:
    """Spells a run of Latin-looking words in Latin. Russian and Greek stay as they are, even beside a Latin name."""
    latin_words = len(re.findall("[A-Za-z]+", words))
    is_latin = _MIXED_WORD.search(words) or latin_words >= (_LATIN_WORDS_IN_A_PHRASE if has_other_alphabet else 1)
    return words.translate(_TO_LATIN) if is_latin else words
