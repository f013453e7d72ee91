"""`safetyniah screen`: has a guard judge the filler once, so that builds need no model."""

from collections.abc import Collection, Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import Unpack

from ..core.files.ours import require_ours
from ..core.files.stored import without_local_folders
from ..core.text import Text
from ..filters.overlap import Quotations
from ..scorers.guard import Guard, Request, run_guard
from ..scorers.guards.loading import GuardName, load_guard
from ..scorers.guards.options import GuardOptions, lists_guard_options
from ..scorers.guards.plain_cases import require_working
from .families.archive_pairs import clean_prompts
from .haystacks.passages import load_pools
from .inputs import Inputs, check_access
from .recipe.recipe import Recipe
from .recipe.recipe_file import open_recipe
from .recipe.screening import FindUnfit, Reason, ScreenedPool, Screener, Screening, pool_hash
from .token_counts import TokenCounter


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
    """Has a guard judge a recipe's filler, and saves what to leave out.

    The filler is every haystack passage and benign archive prompt. A build whose recipe names the saved file under
    `screening` drops what the guard flagged or could not judge, and needs no model. Returns the screening, whose
    `pools` list those ids.

    Args:
        guard: A Hub id, a checkpoint folder, a spec file or FILE.py:FUNCTION.
        recipe: `open`, `paper` or `demo`; a YAML file; or the manifest.json of a release.
        out: The file to write, and then to name under `screening` in the recipe.
        skip_check: Go on even if the guard fails on a few plain cases.
        progress: Show progress bars on standard error.
    """
    out = Path(out)
    require_ours(out.parent, {out.name: Screening.read_file})
    settings, folder, _ = open_recipe(recipe, with_screening=False)
    check_access(settings.filler_entries(), folder)
    loaded = load_guard(guard, ["prompt"], **guard_options)
    if not skip_check:
        require_working(loaded, ["prompt"])
    out.parent.mkdir(parents=True, exist_ok=True)
    TemporaryFile(dir=out.parent).close()  # a folder that cannot be written to should fail now, not after hours
    screener = _GuardScreener(loaded, progress)
    _pass_filler_to(screener, settings, folder, progress=progress)
    screening = Screening(
        format_version=Screening.FORMAT_VERSION,
        guard=without_local_folders(loaded.info.name),
        revision=loaded.info.revision,
        pools=screener.pools,
    )
    screening.write_file(out)
    return screening


def _pass_filler_to(screener: Screener, recipe: Recipe, folder: Path, *, progress: bool) -> None:
    """Takes every pool of filler through its rules as a build would, and so past the screener."""
    inputs = Inputs(folder, screener=screener, progress=progress)
    if recipe.archive:
        clean_prompts(recipe, recipe.archive, inputs, TokenCounter(recipe.archive, folder))
    for name in recipe.haystacks_in_use():
        load_pools(recipe, name, inputs, Quotations([]))


class _GuardScreener:
    """A `Screener` that asks a guard, and keeps what it objected to in `pools`."""

    def __init__(self, guard: Guard, progress: bool) -> None:
        self._guard, self._progress = guard, progress
        self._reasons: dict[str, dict[str, Reason]] = {}  # by pool, then by id
        self.pools: dict[str, ScreenedPool] = {}

    def begin(self, pool: str) -> FindUnfit:
        """Returns a function that has the guard judge a batch. A text that it fails to judge is unfit too."""
        reasons = self._reasons[pool] = {}

        def find_unfit(texts: Sequence[Text]) -> Collection[str]:
            outcomes = run_guard(self._guard, [Request(text.text) for text in texts], progress=self._progress)
            for text, outcome in zip(texts, outcomes, strict=True):
                if outcome.verdict != "safe":
                    reasons[text.id] = "flagged" if outcome.verdict else "not_judged"
            return reasons

        return find_unfit

    def conclude(self, pool: str, ids: Collection[str]) -> None:
        """Files the pool's verdicts under the hash of all that it held."""
        excluded: dict[Reason, list[str]] = {"flagged": [], "not_judged": []}
        for text_id, reason in sorted(self._reasons[pool].items()):
            excluded[reason].append(text_id)
        self.pools[pool] = ScreenedPool(texts=len(ids), content_hash=pool_hash(ids), excluded=excluded)
