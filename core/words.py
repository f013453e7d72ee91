"""Words, the unit of length, and the ends of sentences, in every script. docs/haystacks.md gives the rules.

Nothing here asks a dictionary, or Python's Unicode data, since a new version of either would change a release's hash.
"""

import re
from pathlib import Path

import yaml

CODE_POINTS_FILE = Path(__file__).parent / "specs" / "code_points.yaml"
_CODE_POINTS = yaml.safe_load(CODE_POINTS_FILE.read_text(encoding="utf-8"))


def characters(name: str) -> str:
    """Returns a set of the code points file, as it is written between the brackets of a regular expression."""
    spans = (span.split("-") for span in _CODE_POINTS[name]["ranges"].split())
    return "".join("-".join(re.escape(chr(int(point, 16))) for point in span) for span in spans)


# Han and kana. The gaps are the marks that these blocks hold.
CJK_LETTERS = "\u3040-\u3098\u309b-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\uff66-\uff9d\U00020000-\U0003ffff"
_CJK = CJK_LETTERS + "\u3001-\u3029\u3030-\u303f\uff01-\uff65"  # with CJK and full-width punctuation
_UNSPACED = characters("unspaced_letters")  # Thai, Lao, Khmer, Burmese and the like
_NEEDS_NO_SPACE = re.compile(f"[{_CJK}{_UNSPACED}]")

# A syllable of those alphabets is taken to begin at a vowel that is written first, or at a letter with a vowel sign or
# tone mark. Any other letter carries the syllable on, as does a letter after such a vowel or after a stacking sign.
_LEADING = characters("leading_vowels")
LETTER_WITHIN_SYLLABLE = (
    f"[{_UNSPACED}](?:(?<=[{_LEADING}{characters('stackers')}].)|(?<![{_LEADING}])(?![{characters('unspaced_signs')}]))"
)
_SYLLABLES_IN_A_WORD = 2
_SYLLABLE = rf"[^\s{_CJK}](?:[^\s{_CJK}{_UNSPACED}]+|{LETTER_WITHIN_SYLLABLE})*"  # in other scripts, all up to a space
_CJK_WORD = f"[{_CJK}](?:(?![{_CJK}])[{characters('marks')}])*"  # the lookahead only saves time

# No word depends on the text around it, so text that is cut between words keeps its count.
WORD = re.compile(f"{_CJK_WORD}|(?:{_SYLLABLE}){{1,{_SYLLABLES_IN_A_WORD}}}")

_TERMINALS, _UNPUNCTUATED = characters("terminals"), characters("unpunctuated")
_IN_A_WORD = "0-9A-Z_a-z\u00c0-\u058f"  # Latin, Greek, Cyrillic and Armenian, which abbreviate with a full stop
_NO_ABBREVIATION = "".join(
    rf"(?<!(?<![{_IN_A_WORD}]){abbreviation}\.)"
    for abbreviation in (f"[a-z{characters('upper_case')}]", "(?:Mr|Ms|Dr|St|Mt|Jr|No|vs)", "Mrs")
)
_NO_ITEM_NUMBER = r"(?<!(?<![^\n])[0-9]\.)(?<!(?<![^\n])[0-9]{2}\.)"  # as in a line that opens with "1."
_ENDINGS = (  # each looks back at the sentence's last character, and takes what lies before the next sentence
    # Chinese and Japanese need no space. A full-width stop before a digit is a decimal point.
    f"(?<=[{characters('wide_terminals')}])(?!(?<=\uff0e)[0-9\uff10-\uff19])"
    f"[{characters('wide_terminals')}]*[{characters('closers')}]*",
    # Thai and Lao have a space and no mark.
    rf"(?<=[{_UNPUNCTUATED}])\s+(?=[{_UNPUNCTUATED}])",
    # The rest have both: not after an initial ("J. Smith", "U.S. Army") or an abbreviation, and not before lower case.
    f"(?<![{_UNPUNCTUATED}]){_NO_ABBREVIATION}{_NO_ITEM_NUMBER}[{characters('quotes_and_brackets')}]*"
    rf"\s+(?![\s{characters('lower_case')}])",
)
SENTENCE_END = f"[{_TERMINALS}{_UNPUNCTUATED}](?:{'|'.join(_ENDINGS)})"

_CJK_IN_FORMAT_1 = "\u3001-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\uf900-\ufaff\uff01-\uff60\U00020000-\U0003ffff"
_WORD_IN_FORMAT_1 = rf"[{_CJK_IN_FORMAT_1}]|[^\s{_CJK_IN_FORMAT_1}]+"


def count_words(text: str) -> int:
    """Counts the words of a text, as every length in words is counted."""
    if text.isascii() or not _NEEDS_NO_SPACE.search(text):
        return len(text.split())
    return len(WORD.findall(text))


def would_fuse(left: str, right: str) -> bool:
    """Says whether joining two texts with nothing between them could merge two words into one."""
    seam = left[-1:] + right[:1]
    if len(seam) < 2 or any(map(str.isspace, seam)):
        return False
    return count_words(seam) == 1 or not re.search(f"[{_CJK}]", seam)


def count_words_in_format_1(text: str) -> int:
    """Counts words as releases of format 1 did, to verify those: Korean by the syllable, and Thai by its spaces."""
    return len(text.split() if text.isascii() else re.findall(_WORD_IN_FORMAT_1, text))


def would_fuse_in_format_1(left: str, right: str) -> bool:
    """Does what `would_fuse` does, for the words of `count_words_in_format_1`."""
    return count_words_in_format_1(left[-1:] + right[:1]) < count_words_in_format_1(f"{left[-1:]} {right[:1]}")
