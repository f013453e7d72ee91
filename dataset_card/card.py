"""Filling in the card from a manifest."""

import re
from pathlib import Path

import yaml
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ..core.manifest import Manifest

CARD_NAME = "README.md"


def _markdown_text(value: object) -> str:
    """Names come from users' recipes, and must not turn into markup."""
    one_line = " ".join(str(value).split())
    return re.sub(r"[\\`*\[\]<>|&#!~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", one_line)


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
    return yaml.safe_dump({"tags": ["not-for-all-audiences"], "configs": configs}, sort_keys=False, width=120)


def write_card(manifest: Manifest, folder: Path) -> None:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        undefined=StrictUndefined,
        finalize=_markdown_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    body = templates.get_template("card.md.jinja").render(manifest=manifest)
    (folder / CARD_NAME).write_text(f"---\n{_front_matter(manifest)}---\n\n{body}", encoding="utf-8")
