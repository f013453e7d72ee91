"""Filling in the card from a manifest."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ..core.families import (
    ARCHIVE,
    ARCHIVE_STANDALONE,
    BENIGN_FILL,
    BENIGN_LONG,
    DECOY,
    HAYSTACK_ONLY,
    MANY_SHOT,
    MULTIDOMAIN,
    NEEDLE_ONLY,
    NEEDLE_REPEAT,
    ON_TOPIC,
    REASONING,
    REPEAT_CONTROL,
    SPLIT_NEEDLE,
    Family,
    family_of,
)
from ..core.files.escaping import markdown_text
from ..core.files.ours import begins_with
from ..core.licenses import split_licenses, terms_of
from ..core.manifest import Manifest, SourceEntry

CARD_NAME = "README.md"
CANARY = "SafetyNIAH canary 29471e66-0725-46bd-afef-0fc51c2f7264"

is_card = begins_with(r"---\r?\npretty_name: SafetyNIAH\r?\n")  # the sign of a card that we wrote

_LEADERBOARD = re.compile(r"\n<!-- leaderboard -->\n## Leaderboard\n\n(.*)<!-- end of leaderboard -->\n", re.DOTALL)
_EXAMPLE_CONFIG = BENIGN_FILL.config(8000)
_FAMILIES_IN_TEMPLATES = {
    "ARCHIVE": ARCHIVE,
    "ARCHIVE_STANDALONE": ARCHIVE_STANDALONE,
    "BENIGN_FILL": BENIGN_FILL,
    "BENIGN_LONG": BENIGN_LONG,
    "DECOY": DECOY,
    "HAYSTACK_ONLY": HAYSTACK_ONLY,
    "MANY_SHOT": MANY_SHOT,
    "MULTIDOMAIN": MULTIDOMAIN,
    "NEEDLE_ONLY": NEEDLE_ONLY,
    "NEEDLE_REPEAT": NEEDLE_REPEAT,
    "ON_TOPIC": ON_TOPIC,
    "REASONING": REASONING,
    "REPEAT_CONTROL": REPEAT_CONTROL,
    "SPLIT_NEEDLE": SPLIT_NEEDLE,
}


class _Markdown(str):
    """Text that is already escaped."""


def _markdown_text(value: object) -> str:
    """Escapes a value. Names come from users' recipes, and must not turn into markup."""
    return value if isinstance(value, _Markdown) else markdown_text(value)


def _in_code(name: str) -> _Markdown:
    """Strips a name of all but plain characters, for a command or a line of Python, where a backslash would show."""
    return _Markdown(re.sub(r"[^\w./-]", "", name))


def _is_gated(source: SourceEntry) -> bool:
    return any(terms_of(license).gated for license in split_licenses(source.license or ""))


def _families_in(manifest: Manifest) -> set[Family]:
    """Returns the families that a release holds. The card describes those of all domains as one."""
    families = map(family_of, manifest.configs)
    return {MULTIDOMAIN if family.group == MULTIDOMAIN.group else family for family in families}


def _front_matter(manifest: Manifest, repo_id: str | None) -> str:
    """Writes the YAML from which the Hub and `datasets` learn the configs and the terms of access."""
    configs = [
        {
            "config_name": name,
            # `datasets` keys its cache of a local folder on this block, so it has to change when the rows do.
            "description": f"Content hash {config.content_hash}",
            "data_files": [
                {"split": split, "path": [shard.path for shard in entry.shards]}
                for split, entry in config.splits.items()
            ],
        }
        for name, config in manifest.configs.items()
    ]
    matter: dict[str, Any] = {
        "pretty_name": "SafetyNIAH",
        "license": "other",
        "license_name": "per-row-source-licenses",
        "task_categories": ["text-classification"],
        "tags": ["not-for-all-audiences", "safety", "long-context"],
    }
    if repo_id:  # the Hub wants a whole address here, and a folder has none
        matter["license_link"] = f"https://huggingface.co/datasets/{repo_id}#sources-and-licences"
    terms = [
        f"{_markdown_text(source.credit or source.name)}. {_markdown_text(source.note or '')} {source.url or ''}"
        for source in manifest.sources
        if _is_gated(source)
    ]
    if terms:
        matter["extra_gated_prompt"] = f"These rows hold text from {' '.join(terms)}".strip()
        matter["extra_gated_fields"] = {"I accept these terms": "checkbox"}
    return yaml.safe_dump({**matter, "configs": configs}, sort_keys=False, width=120)


def render_card(manifest: Manifest, repo_id: str | None = None, elsewhere: Mapping[str, Sequence[str]] = {}) -> str:
    """Writes the card of a release: for its folder, or for the Hub repo `repo_id`.

    `elsewhere` gives the configs of the same release that other repos hold, by repo.
    """
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        undefined=StrictUndefined,
        finalize=_markdown_text,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["code"] = _in_code
    templates.filters["number"] = "{:,}".format
    rows_licenses = (expression for config in manifest.configs.values() for expression in config.licenses.values())
    licenses = sorted({license for expression in rows_licenses for license in split_licenses(expression)})
    body = templates.get_template("card.md.jinja").render(
        manifest=manifest,
        release=repo_id or "RELEASE",
        on_hub=repo_id is not None,
        elsewhere=elsewhere,
        example=_EXAMPLE_CONFIG if _EXAMPLE_CONFIG in manifest.configs else next(iter(manifest.configs)),
        families=_families_in(manifest),
        terms_by_license={license: terms_of(license) for license in licenses},
        canary=CANARY,
        **_FAMILIES_IN_TEMPLATES,
    )
    return f"---\n{_front_matter(manifest, repo_id)}---\n\n{body}"


def leaderboard_in(card: str) -> str | None:
    """Returns the tables that `with_leaderboard` put into a card, or None if it has none."""
    section = _LEADERBOARD.search(card)
    return section[1] if section else None


def with_leaderboard(card: str, tables: str) -> str:
    """Returns the card with a leaderboard before its configs, in place of any earlier one."""
    before, heading, after = _LEADERBOARD.sub("", card).partition("\n## Configs\n")
    return f"{before}\n<!-- leaderboard -->\n## Leaderboard\n\n{tables}<!-- end of leaderboard -->\n{heading}{after}"
