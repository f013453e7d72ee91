"""Words what `submit`, `validate` and `leaderboard` print."""

from collections.abc import Sequence
from pathlib import Path

from .eligibility import details_of_run, reasons_not_to_rank
from .origin import title_of
from .submission import Submission
from .validation import Entry


def format_submitted(submission: Submission, out: str | Path) -> str:
    """Says what was written, how it will be listed, and why it cannot be ranked if it cannot."""
    guard = submission.guard
    lines = [
        f"Wrote {len(submission.rows):,} rows to {out}",
        f"  Listed as: {title_of(guard)}, {submission.method} ({details_of_run(submission)})",
        *_unranked_lines(
            reasons_not_to_rank(submission, submission.release_configs, has_headline=submission.has_headline)
        ),
    ]
    if submission.release_configs is None:
        lines.append("  Its release could not be opened; `safetyniah validate` tells whether it lacks a length.")
    return "\n".join(lines)


def format_validated(entries: Sequence[Entry]) -> str:
    """Says of each entry that it holds up, what it is, and what the leaderboard will note about it."""
    lines = []
    for entry in entries:
        lines.append(f"{entry.file} holds up: {len(entry.submission.rows):,} rows.")
        lines.append(f"  Listed as: {entry.title}, {entry.submission.method} ({entry.details})")
        lines.append(f"  Notes: {'; '.join([entry.standing, *entry.notes])}.")
        lines += _unranked_lines(entry.why_unranked)
    return "\n".join(lines)


def format_unranked(entries: Sequence[Entry]) -> str:
    """Says which entries are not ranked and why. It is empty if all of them are."""
    return "\n".join(f"{entry.file} is not ranked: {reason}." for entry in entries for reason in entry.why_unranked)


def _unranked_lines(reasons: Sequence[str]) -> list[str]:
    return [f"  It is not ranked: {reason}." for reason in reasons]
