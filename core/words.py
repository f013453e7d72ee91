"""The word as a unit of length: a whitespace-separated run, where each CJK character counts as one."""

import re

CJK_LETTERS = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff"
_CJK = CJK_LETTERS + "\u3001-\u303f\uff01-\uff60"  # with CJK and full-width punctuation
_HAS_CJK = re.compile(f"[{_CJK}]")

WORD = re.compile(f"[{_CJK}]|[^\\s{_CJK}]+")
SENTENCE_END = (
    # Not after an initial ("J. Smith", "U.S. Army") or a common abbreviation, and not before lower case.
    r"""(?:[!?]|\.(?<!\b[A-Za-z]\.)(?<!\b(?:Mr|Ms|Dr|St|Mt|Jr|No|vs)\.)(?<!\bMrs\.))["'”’)\]]*\s+(?![a-z\s])"""
    r"|[。！？]+[”’」』）]*"
)


def count_words(text: str) -> int:
    """Counts the words of a text, as every length in words is counted."""
    if text.isascii() or not _HAS_CJK.search(text):
        return len(text.split())
    return len(WORD.findall(text))


def would_fuse(left: str, right: str) -> bool:
    """Says whether joining two texts with nothing between them would merge two words into one."""
    if not (left and right):
        return False
    return count_words(left[-1] + right[0]) < count_words(f"{left[-1]} {right[0]}")
