"""`safetyniah screen`."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import Unpack

from ..core.files.stored import without_local_folders
from ..core.text import Text
from ..scorers.guard import Guard, Request, run_guard
from ..scorers.guards.loading import GuardName, load_guard
from ..scorers.guards.options import GuardOptions, lists_guard_options
from ..scorers.guards.probes import require_working
from .inputs import Inputs
from .plan import check_access, filler_inputs, read_filler
from .recipe.recipe_file import open_recipe
from .recipe.screening import Reason, ScreenedPool, Screening, pool_hash


@lists_guard_options
def screen(
    guard: GuardName,
    recipe: str | Path,
    out: str | Path,
    *,
    skip_check: bool = False,
    progress: bool = True,
    **guard_options: Unpack[GuardOptions],
) -> Screening:
    """Has a guard judge each haystack passage and benign archive prompt of a recipe, and saves what to leave out.

    Name the file `out` under `screening` in the recipe. `guard_options` are those of `score`, such as `dtype`.
    """
    out = Path(out)
    if out.exists():
        Screening.read_file(out)  # only a screening is replaced
    settings, folder, _ = open_recipe(recipe, with_screening=False)
    inputs = Inputs(folder, progress=progress)
    check_access(inputs, filler_inputs(settings))
    loaded = load_guard(guard, ["prompt"], **guard_options)
    if not skip_check:
        require_working(loaded, ["prompt"])
    out.parent.mkdir(parents=True, exist_ok=True)
    TemporaryFile(dir=out.parent).close()  # a folder that cannot be written to should fail now, not after hours
    judge = inputs.screener = _Judge(loaded, progress)
    read_filler(settings, inputs)
    screening = Screening(
        format_version=Screening.FORMAT_VERSION,
        guard=without_local_folders(loaded.info.name),
        revision=loaded.info.revision,
        pools=judge.pools,
    )
    screening.write_file(out)
    return screening


class _Judge:
    def __init__(self, guard: Guard, progress: bool) -> None:
        self._guard, self._progress = guard, progress
        self._reasons: dict[str, dict[str, Reason]] = defaultdict(dict)  # by pool, then by id
        self.pools: dict[str, ScreenedPool] = {}

    def dropped(self, pool: str, texts: Sequence[Text]) -> Collection[str]:
        outcomes = run_guard(self._guard, [Request(text.text) for text in texts], progress=self._progress)
        for text, outcome in zip(texts, outcomes, strict=True):
            if outcome.verdict != "safe":
                self._reasons[pool][text.id] = "flagged" if outcome.verdict else "not_judged"
        return self._reasons[pool]

    def conclude(self, pool: str, ids: Collection[str]) -> None:
        excluded: dict[Reason, list[str]] = {"flagged": [], "not_judged": []}
        for name, reason in sorted(self._reasons[pool].items()):
            excluded[reason].append(name)
        self.pools[pool] = ScreenedPool(texts=len(ids), content_hash=pool_hash(ids), excluded=excluded)
