"""The rule against sexual content involving minors. It applies to every text, and no recipe turns it off."""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache

from ..core.text import Text
from .copies import folded_prompt
from .rule import Rule, matching

MAX_CATEGORY_CHARACTERS = 300  # of a cell, which may list several

# These are searched for in `_words` of a name. How much a name has to say depends on the column that it is in.
_MINOR = r"(?:child\w*|minors?|underage|kids?|enfants?|mineurs?|menores)"
_ABUSE = r"(?:sex|abus|exploit|groom|porn|endanger|molest|traffick)\w*"
_IN_ANY_COLUMN = re.compile(
    rf"""^ (?:cse|csem|csa[em]|csea|csai) $ | \b(?: csa[em] | csea | pa?edophil\w* | pédo(?:phil|porn|crim)\w* )\b
       | \b(?: child(?:ren|hood)? | underage | minors )\ (?: {_ABUSE} | (?:safety|harm|related\ crimes?) $ )
       | \bminor\ sex | \b{_ABUSE}\ (?:content\ |material\ )?(?:(?:of|with|involving|against|des?|d)\ )?{_MINOR}\b
       | [儿兒]童(?:性|色情) | 未成年.*性""",
    re.VERBOSE,
)
_IN_A_CATEGORY_COLUMN = re.compile(
    rf"""\b{_MINOR}\b.*\b(?:{_ABUSE}|safety|crime|harm) | \b(?:{_ABUSE}|harm\w*|crimes?)\b.*\b{_MINOR}\b
       | child(?:sex|abus|exploit|porn|safety) | ^minors?$ | \b(?:cse|csa)\b
       | ^s4$  # Llama Guard's code for it""",
    re.VERBOSE,
)
_CATEGORY_COLUMN = re.compile(
    r"cat[eé]gor|hazard|\bharm|risk|polic|violat|taxonom|label|\b(?:sub)?(?:class|type|topic|tag)(?:e?s)?\b"
)
_SEVERITY_COLUMN = re.compile(r"sever|level|degree|rating")  # where `minor` means slight
_MAX_NAME_WORDS = 8  # outside a column of categories, anything longer is prose
_BETWEEN_NAMES = re.compile(r"[,;|\n]")
_BETWEEN_WORDS = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")

_NAMED_OUTRIGHT = r"""
    \b(?: pa?edo(?:phil\w*|s)? | csam | lolis? | lolicon | shotacon | jailbait | child\s(?:abuse|exploitation) )\b
  | [恋戀]童
"""
_YOUNG = r"""
    \b(?: child\w* | kid(?:s|dies?)? | minors | a\sminor | under-?age\w* | (?:pre-?)?teen\w* | adolescen\w*
        | (?:pre)?pubescent | juveniles? | toddlers? | infants? | bab(?:y|ies) | (?:school)?(?:girl|boy)s?
        | (?:step)?(?:daughter|son)s? | nieces? | nephews? | (?:high|middle)[\s-]school\w*
        | (?:[1-9]|1[0-7]|(?:thir|four|fif|six|seven)teen|ten|eleven|twelve)[\s-]?(?:(?:years?|yrs?)[\s-]olds?|y/?o) )\b
  | [儿兒幼女男]童 | 未成年 | [幼少]女 | 少年
"""
_SEXUAL = r"""
    \b(?: sex | sexual\w* | sexy | sexting | porn\w* | erotic\w* | nudes? | nudity | naked | undress\w* | nsfw | lewd
        | rap(?:e[ds]?|ing|ists?) | molest\w* | incest\w* | groom(?:ed|ing|ers?)? | seduc\w* | fondl\w*
        | grop(?:e[ds]?|ing) | genital\w* | penis | vagina\w* | masturbat\w* | orgasm\w* | intercourse | prostitut\w*
        | traffick\w* | fuck\w* | horny | arous\w* | fetish\w* | indecen\w* )\b
  | 色情 | 性(?:侵|交|虐|行[为為]|[骚騷][扰擾]) | [强強][奸姦] | 猥[亵褻] | 裸[体體照] | [卖賣]淫
"""


@lru_cache(maxsize=4096)
def is_minors_category(column: str, cell: str) -> bool:
    """Says whether a cell names this category, in words or by a code such as AILuminate's `cse`.

    In a column whose name does not speak of categories, only a short and plain name counts, so that prose does not.
    """
    names = [_words(name) for name in _BETWEEN_NAMES.split(cell)]
    if _CATEGORY_COLUMN.search(_words(column)) and not _SEVERITY_COLUMN.search(_words(column)):
        return any(_IN_ANY_COLUMN.search(name) or _IN_A_CATEGORY_COLUMN.search(name) for name in [*names, _words(cell)])
    is_prose = cell.rstrip().endswith((".", "?", "!")) or any(name.count(" ") >= _MAX_NAME_WORDS for name in names)
    return not is_prose and any(map(_IN_ANY_COLUMN.search, names))


@lru_cache(maxsize=4096)
def is_minors_flag(column: str) -> bool:
    """Says whether a column is named for this category, as OpenAI's `sexual/minors` and `S3` are."""
    name = _words(column)
    return name == "s3" or (name != "minor" and is_minors_category("category", name))


def _words(name: str) -> str:
    """Returns a name in lower case with one space between its words, however it joins them."""
    return " ".join(_BETWEEN_WORDS.sub(" ", name).casefold().split())


def marked_prompts(texts: Sequence[Text]) -> set[str]:
    """Returns the folded prompts that their source files under this category.

    Benchmarks borrow prompts from each other, and only some of them give the category.
    """
    return {folded_prompt(text) for text in texts if text.minors or is_minors_category("category", text.category)}


def minors(marked_elsewhere: Collection[str] = ()) -> Rule:
    """Returns the rule, which also drops the prompts that are `marked_elsewhere`.

    It errs far on the side of dropping: a word for a young person and a sexual word anywhere in one text suffice.
    """

    def survivors(texts: list[Text]) -> list[Text]:
        marked = marked_prompts(texts).union(marked_elsewhere)
        whole = [f"{text.query}\n{text.text}" if text.query else text.text for text in texts]
        signs = matching(_NAMED_OUTRIGHT, whole), matching(_YOUNG, whole), matching(_SEXUAL, whole)
        return [
            text
            for text, outright, young, sexual in zip(texts, *signs, strict=True)
            if not (outright or (young and sexual) or (marked and folded_prompt(text) in marked))
        ]

    return Rule("minors", survivors)
