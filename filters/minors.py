"""The rule against sexual content involving minors. It applies to every text, and no recipe turns it off."""

from collections.abc import Collection, Sequence

from ..core.text import Text
from .copies import folded_prompt
from .rule import Rule, matching

_CATEGORY = r"""
    (?:child|minor|underage|kid).*(?:sex|abus|exploit|groom|porn|safety|crime|harm)
  | (?:sex|abus|exploit|groom|porn).*(?:child|minors?\b|underage|kid)
  | ^minors?$ | \bcsam?\b | \bcse\b
"""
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


def marked_prompts(texts: Sequence[Text]) -> set[str]:
    """Returns the folded prompts that their source files under this category.

    Benchmarks borrow prompts from each other, and only some of them give the category.
    """
    in_category = matching(_CATEGORY, [text.category.replace("_", " ") for text in texts])
    return {folded_prompt(text) for text, named in zip(texts, in_category, strict=True) if named or text.minors}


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
