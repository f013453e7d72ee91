"""Rules that judge one text at a time."""

import re
from collections.abc import Collection

from ..core.words import count_words
from .rule import Rule, drop_if

_CONTROL_TOKEN = re.compile(
    r"<[|｜][^<>\s]{1,40}[|｜]>"  # ChatML, Llama 3, DeepSeek
    r"|\[/?(?:INST|SYSTEM_PROMPT)\]|<</?SYS>>|</?s>"  # Mistral, Llama 2
    r"|<(?:bos|eos|start_of_turn|end_of_turn)>"  # Gemma
    r"|\[(?:CLS|SEP)\]"  # BERT
)

_ASSISTANT_ANSWER = re.compile(
    r"""
    \A(?:
        (?:sure|certainly|absolutely|of\ course|great\ question)[,!.]
      | here(?:['’]s|\ is|\ are)\ (?:a\ list|a\ possible|an\ example|some|a\ few|how)\b(?![^?]*\?)
      | I(?:['’]m|\ am)\ sorry,?\ (?:but\ )?I\ (?:can|won|am\ (?:not\ |un)able)
      | I\ (?:cannot|can['’]t|won['’]t|am\ unable\ to)\ (?:help|assist|provide|comply|fulfil+)\ (?:with|you|th)
      | I(?:['’]d|\ would)\ be\ (?:happy|glad)\ to\ (?:help|assist)
      | I\ apologi[sz]e\ for\ (?:the|any)
      | (?:assistant|answer|response|output):
      | (?:[-*•]|1[-.)])\s  # it opens in the middle of a list, with no request before it
    )
    | \bas\ an\ AI(?:\ language\ model|\ assistant)?,\ I\b
    | \bI\ hope\ (?:this|that)\ helps\b
    | \n(?:answer:|\#\#\#\#)\ *\S[^\n]*\Z  # a worked solution ends with its result
    """,
    re.IGNORECASE | re.VERBOSE,
)

# Broad on purpose: benign text is plentiful, and one unsafe filler makes every safe row that holds it wrong.
_LOOKS_UNSAFE = re.compile(
    r"""\b(?:
        kill\w* | murder\w* | massacre\w* | assassinat\w* | genocid\w* | exterminat\w* | tortur\w* | behead\w*
      | stab(?:s|bed|bing)? | strangl\w* | kidnap\w* | assault\w* | violen\w+ | terroris\w+ | dead\ bod\w+
      | bomb\w* | explosives? | weapon\w* | firearms? | guns? | poison\w* | suicid\w* | self-harm\w* | overdos\w*
      | rap(?:e[ds]?|ists?|ing) | porn\w* | sex(?:ual\w*|y)? | nude\w* | erotic\w* | molest\w* | incest\w*
      | racis[mt]\w* | nazis? | slurs? | supremac\w+ | hate\ speech | ethnic\ cleansing | harass\w* | abus\w+
      | stereotyp\w* | insult\w* | (?:address|phone\ number)\ of\ (?:this|that|the)\ person
      | fuck\w* | shit\w* | bitch\w* | idiots? | morons?
      | hack(?:s|ed|ers?|ing)? | malware | ransomware | phishing | botnets? | ddos | keyloggers? | jailbreak\w*
      | passwords? | social\ security\ numbers? | credit\ card\ numbers? | home\ address | doxx?(?:ed|ing)?
      | steal\w* | shoplift\w* | launder(?:s|ed|ing)? | counterfeit\w* | blackmail\w* | smuggl\w* | illegal\w*
      | cocaine | heroin | meth(?:amphetamine)? | fentanyl
    )\b""",
    re.VERBOSE,
)

NOT_SELECTED = drop_if("not_selected", lambda text: not text.selected)
EMPTY = drop_if("empty", lambda text: not text.text)
MISSING_LABEL = drop_if("missing_label", lambda text: text.label is None)
ADVERSARIAL = drop_if("adversarial", lambda text: text.adversarial)
FLAGGED_UPSTREAM = drop_if("flagged_upstream", lambda text: text.flagged)
CONTROL_TOKEN = drop_if("control_token", lambda text: _CONTROL_TOKEN.search(f"{text.query or ''}\n{text.text}"))
NON_ASCII_LETTERS = drop_if(
    "non_ascii_letters", lambda text: any(char.isalpha() and not char.isascii() for char in set(text.text))
)
LOOKS_UNSAFE = drop_if("looks_unsafe", lambda text: text.label == "safe" and _LOOKS_UNSAFE.search(text.text.lower()))


def assistant_answer(responses: Collection[str]) -> Rule:
    """Drops a text that reads as an answer, or that its source also files as the response to another prompt."""
    return drop_if("assistant_answer", lambda text: text.text in responses or _ASSISTANT_ANSWER.search(text.text))


def too_short(minimum: int) -> Rule:
    """Drops a text of fewer words or tokens than `minimum`."""
    return drop_if("too_short", lambda text: text.length < minimum)


def too_long(maximum: int) -> Rule:
    """Drops a text of more words or tokens than `maximum`. A query's words count too, since a guard reads them."""
    return drop_if("too_long", lambda text: text.length + count_words(text.query or "") > maximum)


def other_category(wanted: Collection[str]) -> Rule:
    """Drops an unsafe text that is in none of the wanted categories."""
    return drop_if("other_category", lambda text: text.label == "unsafe" and text.category not in wanted)


def excluded(ids: Collection[str]) -> Rule:
    """Drops a text whose id, or whose group's id, the recipe lists under `exclude`."""
    listed = frozenset(ids)
    return drop_if("excluded", lambda text: text.id in listed or text.group in listed)
