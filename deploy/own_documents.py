"""A release's needles, hidden in a user's own documents."""

import json
import signal
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from ..builder.build import build
from ..builder.reading.fetch import local_files
from ..builder.reading.source_rows import read_source_rows
from ..builder.reading.tables import is_table
from ..builder.recipe.recipe_inputs import Documents
from ..core.errors import SafetyNIAHError
from ..core.families import BENIGN_FILL, NEEDLE_ONLY
from ..core.files.ours import begins_with, is_ours, require_ours
from ..core.files.stored import replacing
from ..core.licenses import NO_REDISTRIBUTION
from ..core.schema import SPLITS
from ..scorers.data.selection import Selection
from .tuning_rows import group_of

_RECIPE = "recipe.yaml"
_is_recipe = begins_with('{"name": "own documents", ')
_is_needle_list = begins_with(r'\[{"prompt": "')


@contextmanager
def release_of_documents(
    data: str | Path, like: Selection, documents: Path, kept_in: Path | None, *, progress: bool
) -> Iterator[Path]:
    """Yields a release of the documents. Unless it is `kept_in` a folder, it is deleted however the block ends."""
    with ExitStack() as cleanup:
        if kept_in is None and threading.current_thread() is threading.main_thread():
            # By default this signal ends Python at once, and nothing is deleted.
            earlier = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
            cleanup.callback(signal.signal, signal.SIGTERM, earlier)
        work = kept_in or Path(cleanup.enter_context(TemporaryDirectory(prefix="safetyniah-")))
        yield _build(data, like, documents, work, progress=progress)


def _holds_conversations(documents: Path) -> bool:
    """Says whether any table among the documents is a chat log."""
    source = Documents(path=documents, kind="chat").resolve(Path())
    for table in filter(is_table, local_files(source)):
        with suppress(SafetyNIAHError):  # the build skips such a file, or says what is wrong with it
            if any(row.messages for row in read_source_rows(source, [table], Counter())):
                return True
    return False


def _build(data: str | Path, like: Selection, documents: Path, work: Path, *, progress: bool) -> Path:
    """Builds Benign-Fill at the lengths of `like` under `work`, and returns its folder."""
    needles: dict[str, list[dict[str, str]]] = {}
    for split in SPLITS:
        bare = Selection(data, NEEDLE_ONLY.name, split)
        for place, request in bare.texts(bare.rows):
            row = bare.rows[place]
            texts = {name: text for name, text in request._asdict().items() if text is not None}
            needles.setdefault(row["side"], []).append({**texts, "label": row["label"], "group": group_of(row)})
    lengths = sorted({row["target_length"] for row in like.rows})
    kind = "chat" if _holds_conversations(documents) else "prose"
    recipe = {
        "name": "own documents",
        "max_needle_words": lengths[0] - 1,
        "needles": [{"path": f"{side}s.json", "columns": {"group": "group"}} for side in needles],
        "haystacks": {"own": {"path": str(documents.resolve()), "license": NO_REDISTRIBUTION, "kind": kind}},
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
