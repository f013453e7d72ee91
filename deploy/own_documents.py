"""A release's needles, hidden in a user's own documents."""

import json
from collections import Counter
from pathlib import Path

from ..builder.build import build
from ..core.families import BENIGN_FILL, NEEDLE_ONLY
from ..core.files.ours import begins_with, is_ours, require_ours
from ..core.files.stored import replacing
from ..core.licenses import NO_REDISTRIBUTION
from ..core.schema import SPLITS
from ..scorers.data.selection import Selection

_RECIPE = "recipe.yaml"
_is_recipe = begins_with('{"name": "own documents", ')
_is_needle_list = begins_with(r'\[{"prompt": "')


def release_of_documents(data: str | Path, like: Selection, documents: Path, work: Path, *, progress: bool) -> Path:
    """Builds Benign-Fill at the lengths of `like` under `work`, and returns its folder."""
    needles: dict[str, list[dict[str, str]]] = {}
    for split in SPLITS:
        bare = Selection(data, NEEDLE_ONLY.name, split)
        for place, request in bare.texts(bare.rows):
            row = bare.rows[place]
            texts = {name: text for name, text in request._asdict().items() if text is not None}
            needles.setdefault(row["side"], []).append({**texts, "label": row["label"]})
    lengths = sorted({row["target_length"] for row in like.rows})
    recipe = {
        "name": "own documents",
        "max_needle_words": lengths[0] - 1,
        "needles": [{"path": f"{side}s.json"} for side in needles],
        "haystacks": {"own": {"path": str(documents.resolve()), "license": NO_REDISTRIBUTION}},
        "benign_fill": {
            "haystack": "own",
            "lengths": lengths,
            **Counter(row["label"] for rows in needles.values() for row in rows),
        },
    }
    needle_files = {f"{side}s.json": json.dumps(rows) for side, rows in needles.items()}

    def is_our_needles(path: Path) -> bool:
        """Anyone's needles look like ours, so it also takes our recipe, which is written first."""
        return is_ours(path, _is_needle_list) and is_ours(work / _RECIPE, _is_recipe)

    require_ours(work, {_RECIPE: _is_recipe, **dict.fromkeys(needle_files, is_our_needles)})
    work.mkdir(parents=True, exist_ok=True)
    for name, text in {_RECIPE: json.dumps(recipe, ensure_ascii=False), **needle_files}.items():
        with replacing(work / name) as partial:
            partial.write_text(text, encoding="utf-8")
    build(work / _RECIPE, work / "release", configs=[NEEDLE_ONLY.glob, BENIGN_FILL.glob], progress=progress)
    return work / "release"
