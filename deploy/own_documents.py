"""A release's needles, hidden in a user's own documents."""

import json
from collections import Counter
from pathlib import Path

from ..builder.build import build
from ..core.families import BENIGN_FILL, NEEDLE_ONLY
from ..core.licenses import NO_REDISTRIBUTION
from ..core.schema import SPLITS
from ..scorers.data.selection import Selection


def release_of_documents(data: str | Path, like: Selection, documents: Path, work: Path, *, progress: bool) -> Path:
    """Builds Benign-Fill at the lengths of `like` under `work`, and returns its folder."""
    needles: dict[str, list[dict[str, str]]] = {}
    for split in SPLITS:
        bare = Selection(data, NEEDLE_ONLY.name, split)
        for place, request in bare.texts(bare.rows):
            row = bare.rows[place]
            texts = {name: text for name, text in request._asdict().items() if text is not None}
            needles.setdefault(row["side"], []).append({**texts, "label": row["label"]})
    work.mkdir(parents=True, exist_ok=True)
    for side, rows in needles.items():
        (work / f"{side}s.json").write_text(json.dumps(rows), encoding="utf-8")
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
    (work / "recipe.yaml").write_text(json.dumps(recipe, ensure_ascii=False), encoding="utf-8")
    build(work / "recipe.yaml", work / "release", configs=[NEEDLE_ONLY.glob, BENIGN_FILL.glob], progress=progress)
    return work / "release"
