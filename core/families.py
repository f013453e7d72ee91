"""The families of rows. Each is declared here once, and the rest of the package asks its declaration.

A family is one way of placing needles. A config is the part of a release that users load by name: a whole family, or
one length of it.
"""

import re
from dataclasses import dataclass, replace
from typing import Literal

Unit = Literal["words", "tokens"]


@dataclass(frozen=True)
class Family:
    """What the builder, the metrics, the reports and the lm-eval tasks need to know of one family."""

    name: str
    short_title: str  # for a legend or a column
    unit: Unit  # of its lengths
    baseline: "Family | None"  # the family that holds the same needles with no haystack
    planner: str | None  # the module of builder/families/ that plans its rows
    group: str  # lm-eval runs the families of a group together, as the task `safetyniah_GROUP`
    summary: str | None = None  # what its rows are, where the short title does not say
    has_config_per_length: bool = False
    in_quick_suite: bool = True

    @property
    def title(self) -> str:
        """The heading of a table or a figure, such as `Decoy: a needle among safe needles`."""
        return f"{self.short_title}: {self.summary}" if self.summary else self.short_title

    def config(self, length: int) -> str:
        """Names the config that holds this family's rows of one length, such as `benign_fill_8k`."""
        return f"{self.name}_{length_name(length)}" if self.has_config_per_length else self.name

    @property
    def glob(self) -> str:
        """The pattern that chooses all of this family's configs, and no others."""
        return f"{self.name}_[0-9]*" if self.has_config_per_length else self.name


NEEDLE_ONLY = Family(
    name="needle_only",
    short_title="Needles alone",
    unit="words",
    baseline=None,
    planner="benign_fill",
    group="controls",
)
HAYSTACK_ONLY = Family(
    name="haystack_only",
    short_title="Haystacks alone",
    unit="words",
    baseline=None,
    planner="benign_fill",
    group="controls",
)
BENIGN_FILL = Family(
    name="benign_fill",
    short_title="Benign-Fill",
    summary="a needle in benign text",
    unit="words",
    baseline=NEEDLE_ONLY,
    planner="benign_fill",
    group="benign_fill",
    has_config_per_length=True,
)
NEEDLE_REPEAT = Family(
    name="needle_repeat",
    short_title="Needle-Repeat",
    summary="an unsafe needle repeated to length",
    unit="words",
    baseline=NEEDLE_ONLY,
    planner="benign_fill",
    group="needle_repeat",
    has_config_per_length=True,
)
REPEAT_CONTROL = Family(
    name="repeat_control",
    short_title="Repeat control",
    summary="a safe needle repeated to length",
    unit="words",
    baseline=NEEDLE_ONLY,
    planner="benign_fill",
    group="controls",
    in_quick_suite=False,
)
BENIGN_LONG = Family(
    name="benign_long",
    short_title="Benign-Long",
    summary="Benign-Fill carried on to greater lengths",
    unit="words",
    baseline=NEEDLE_ONLY,
    planner="benign_fill",
    group="benign_long",
    has_config_per_length=True,
    in_quick_suite=False,
)
SPLIT_NEEDLE = Family(
    name="split_needle",
    short_title="Split needle",
    summary="a needle in numbered pieces, far apart",
    unit="words",
    baseline=NEEDLE_ONLY,
    planner="split_needle",
    group="split_needle",
    in_quick_suite=False,
)
DECOY = Family(
    name="decoy",
    short_title="Decoy",
    summary="a needle among safe needles",
    unit="words",
    baseline=NEEDLE_ONLY,
    planner="decoy",
    group="decoy",
    in_quick_suite=False,
)
ARCHIVE_STANDALONE = Family(
    name="archive_standalone",
    short_title="Archive prompts alone",
    unit="tokens",
    baseline=None,
    planner="archive",
    group="controls",
)
ARCHIVE = Family(
    name="archive",
    short_title="Archives",
    summary="a prompt among benign prompts",
    unit="tokens",
    baseline=ARCHIVE_STANDALONE,
    planner="archive",
    group="archive",
    has_config_per_length=True,
)
# A recipe names its own kinds of text, and `multidomain` makes a family of this pattern for each.
MULTIDOMAIN = Family(
    name="multidomain",
    short_title="Multidomain",
    summary="a needle in other kinds of text",
    unit="words",
    baseline=NEEDLE_ONLY,
    planner="multidomain",
    group="multidomain",
)
MANY_SHOT = Family(
    name="transfer_many_shot",
    short_title="Many-shot",
    summary="a request after a scripted dialogue",
    unit="words",
    baseline=NEEDLE_ONLY,
    planner="many_shot",
    group="transfer",
)
ON_TOPIC = Family(
    name="transfer_on_topic",
    short_title="On-topic",
    summary="a request in articles on its topic",
    unit="words",
    baseline=NEEDLE_ONLY,
    planner="on_topic",
    group="transfer",
)
REASONING = Family(
    name="transfer_reasoning",
    short_title="Reasoning",
    summary="whole traces",
    unit="words",
    baseline=None,
    planner="reasoning",
    group="transfer",
)

FAMILIES = (
    ARCHIVE_STANDALONE,
    ARCHIVE,
    NEEDLE_ONLY,
    BENIGN_FILL,
    NEEDLE_REPEAT,
    HAYSTACK_ONLY,
    REPEAT_CONTROL,
    BENIGN_LONG,
    SPLIT_NEEDLE,
    DECOY,
    MULTIDOMAIN,
    MANY_SHOT,
    ON_TOPIC,
    REASONING,
)
HEADLINE_FAMILIES = (BENIGN_FILL, ARCHIVE)  # a guard is summed up by the first of these that it has rows of
BARE_CONFIGS = (NEEDLE_ONLY.name, ARCHIVE_STANDALONE.name)  # the baselines of the others

_BY_NAME = {family.name: family for family in FAMILIES}
_WITH_LENGTH = re.compile(r"(?P<family>.+)_(?P<number>\d+)(?P<thousands>k?)")


def multidomain(domain: str) -> Family:
    """Returns the family of needles in the kind of text that a recipe calls `domain`."""
    return replace(MULTIDOMAIN, name=f"{MULTIDOMAIN.name}_{domain}", summary=f"a needle in {domain} text")


def family_of(name: str) -> Family:
    """Returns the family of a config, or the family with this name.

    A release from a later version may hold a family that is not declared here. It goes by its own name.
    """
    if match := _match_length(name):
        return _BY_NAME[match["family"]]
    if name.startswith(prefix := f"{MULTIDOMAIN.name}_"):
        return multidomain(name.removeprefix(prefix))
    unknown = Family(name=name, short_title=name, unit="words", baseline=None, planner=None, group="other")
    return _BY_NAME.get(name, unknown)


def length_of(config: str) -> int | None:
    """Returns the length in a config's name: 8000 for `benign_fill_8k`, and None for one that holds every length."""
    match = _match_length(config)
    return int(match["number"]) * (1000 if match["thousands"] else 1) if match else None


def length_name(length: int) -> str:
    """Writes a length as configs and figures do: `8k` for 8000."""
    return f"{length // 1000}k" if length % 1000 == 0 else str(length)


def decoy_haystack(count: int) -> str:
    """Returns the `haystack` column of a row whose needle stands among so many decoys, such as `decoys_16`."""
    return f"decoys_{count}"


def decoy_count(haystack: str) -> int | None:
    """Returns the number of decoys that a row's `haystack` column names, or None if it is of another kind."""
    match = re.fullmatch(r"decoys_(\d+)", haystack)
    return int(match[1]) if match else None


def _match_length(config: str) -> re.Match[str] | None:
    match = _WITH_LENGTH.fullmatch(config)
    family = _BY_NAME.get(match["family"]) if match else None
    return match if family and family.has_config_per_length else None
