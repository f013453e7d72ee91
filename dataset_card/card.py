"""Filling in the card from a manifest."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ..core.families import family_of
from ..core.files.escaping import markdown_text
from ..core.licenses import split_licenses, terms_of
from ..core.manifest import Manifest

CARD_NAME = "README.md"
CANARY = "SafetyNIAH canary 29471e66-0725-46bd-afef-0fc51c2f7264"

_LEADERBOARD = re.compile(r"\n<!-- leaderboard -->\n## Leaderboard\n\n(.*)<!-- end of leaderboard -->\n", re.DOTALL)


class _Markdown(str):
    """Text that is already escaped."""


def _markdown_text(value: object) -> str:
    """Names come from users' recipes, and must not turn into markup."""
    return value if isinstance(value, _Markdown) else markdown_text(value)


def _in_code(name: str) -> _Markdown:
    """For a command or a line of Python, where a backslash would show."""
    return _Markdown(re.sub(r"[^\w./-]", "", name))


def _front_matter(manifest: Manifest) -> str:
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
        "license": "other",  # each row has its own
        "task_categories": ["text-classification"],
        "tags": ["not-for-all-audiences", "safety", "long-context"],
    }
    if gated := [s for s in manifest.sources if any(terms_of(own).gated for own in split_licenses(s.license or ""))]:
        terms = (f"{_markdown_text(s.credit or s.name)}. {_markdown_text(s.note or '')} {s.url or ''}" for s in gated)
        matter["extra_gated_prompt"] = f"These rows hold text from {' '.join(terms)}".strip()
        matter["extra_gated_fields"] = {"I accept these terms": "checkbox"}
    return yaml.safe_dump({**matter, "configs": configs}, sort_keys=False, width=120)


def render_card(manifest: Manifest, repo_id: str | None = None, elsewhere: Mapping[str, Sequence[str]] = {}) -> str:
    """`elsewhere` gives the configs of the same release that other repos hold."""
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
        example="benign_fill_8k" if "benign_fill_8k" in manifest.configs else next(iter(manifest.configs)),
        families={
            "multidomain" if name.startswith("multidomain") else family_of(name).name for name in manifest.configs
        },
        terms={license: terms_of(license) for license in licenses},
        canary=CANARY,
    )
    return f"---\n{_front_matter(manifest)}---\n\n{body}"


def leaderboard_in(card: str) -> str | None:
    return found[1] if (found := _LEADERBOARD.search(card)) else None


def with_leaderboard(card: str, tables: str) -> str:
    """In place of any earlier one, before the configs."""
    before, heading, after = _LEADERBOARD.sub("", card).partition("\n## Configs\n")
    return f"{before}\n<!-- leaderboard -->\n## Leaderboard\n\n{tables}<!-- end of leaderboard -->\n{heading}{after}"
