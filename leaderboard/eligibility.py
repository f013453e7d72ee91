"""Decides whether a submission can be ranked, and words why not."""

from collections.abc import Collection

from ..core.families import HEADLINE_FAMILIES, family_of
from ..mitigations.fitting import FittedMethod
from ..mitigations.registry import parse_method
from .consistency import ablated_router
from .origin import details_of
from .submission import Submission

FIT_RELEASE = "release"  # the key in a run's `fitted` for the content hash of the release that it was fitted on


def ranked_family(release_configs: Collection[str]) -> str:
    """Names the first headline family that a release has. If it has none, no entry covers the one named."""
    present = {family_of(config) for config in release_configs}
    return next((family for family in HEADLINE_FAMILIES if family in present), HEADLINE_FAMILIES[-1]).name


def details_of_run(submission: Submission) -> str:
    """Words a submission's guard, and marks a method that has learnt from needles, which the others have not."""
    return details_of(submission.guard) + ("; fitted on dev" if submission.fitted else "")


def reasons_not_to_rank(
    submission: Submission, release_configs: Collection[str] | None, *, has_headline: bool
) -> list[str]:
    """Words each reason why a submission cannot be ranked, with its remedy.

    Without the configs of its release, it cannot tell whether a length is missing.
    """
    reasons = gaps_in_coverage(submission, release_configs)
    if not reasons and not has_headline:
        reasons.append("no side of its rows has both labels; score the full suite, or a larger release")
    if errors := sum(status == "error" for _, status, _, _ in submission.rows):
        reasons.append(f"{errors:,} of its {len(submission.rows):,} rows are errors; score again to retry them")
    if reason := _doubt_about_method(submission):
        reasons.append(reason)
    return reasons


def gaps_in_coverage(submission: Submission, release_configs: Collection[str] | None) -> list[str]:
    """Words each way in which a submission falls short of the test split at every length of the ranked family."""
    data, gaps = submission.data, []
    if data.split != "test":
        gaps.append(f"it was scored on the {data.split} split; score the test split")
    if data.limit is not None:
        gaps.append(f"it has at most {data.limit:,} rows of each config; score without --limit")
    if release_configs is not None:
        family = ranked_family(release_configs)
        needed = [config for config in release_configs if family_of(config).name == family]
        if not needed:
            gaps.append("its release has neither Benign-Fill nor the archives; score a release that has one")
        elif missing := [config for config in needed if config not in data.configs]:
            gaps.append(f"it lacks {', '.join(missing)}; score every length of {family}")
    return gaps


def _doubt_about_method(submission: Submission) -> str | None:
    if router := ablated_router(submission.method):
        return f"it is a step of `ablate`, pieced together from other runs; score with --method {router}"
    if not isinstance(parse_method(submission.method), FittedMethod):
        return None
    # A release keeps a needle and its near-copies in one split, so a fit on its own dev has seen none of its test.
    # Between two releases nothing does, even if no id is in both.
    fitted_on = submission.fitted.get(FIT_RELEASE)
    if fitted_on == submission.data.content_hash:
        return None
    fault = "does not say which release it is from" if fitted_on is None else "is from another release"
    return f"its fit {fault}, so it may have seen test needles; score into a new folder, without --fitted"
