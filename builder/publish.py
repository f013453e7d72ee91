"""`safetyniah publish`: what goes where, and whether the licences allow it."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ..core.configs import split_names
from ..core.errors import SafetyNIAHError
from ..core.licenses import terms_of
from ..core.manifest import Manifest
from ..core.release import HUB_ID
from ..dataset_card.card import CARD_NAME, leaderboard_in, render_card, with_leaderboard
from .release.hub_repo import Content, HubRepo, Upload
from .verify import verify

GATED_SUFFIX = "-gated"


@dataclass(frozen=True)
class Publication:
    """What `publish` did, or in a dry run would do."""

    uploads: list[Upload]  # to the gated repo, if there is one, and then to the main one
    withheld: dict[str, list[str]]  # configs that never upload, each with the sources that forbid it
    objections: dict[str, str]  # the sources that a public release has to leave out or accept, with the reason
    dry_run: bool


def publish(
    release: str | Path,
    repo_id: str,
    *,
    dry_run: bool = False,
    public: bool = False,
    accept: str | Sequence[str] = (),
    tag: str | None = None,
    progress: bool = True,
) -> Publication:
    """Puts a release on the Hugging Face Hub.

    It verifies the release, and then makes the repo hold it, in one commit with a tag. Configs with gated text go to a
    second repo, whose name ends in `-gated`, and those that may not be redistributed are withheld. Every refusal comes
    before the first write. Returns a `Publication`: what each repo got, what was withheld, and which terms conflict.

    Args:
        release: The release folder.
        repo_id: A dataset repo, as ORG/NAME. It is created if need be.
        dry_run: Show the plan, and change nothing.
        public: Make the repo public. Otherwise it is private.
        accept: Comma-separated sources whose conflicting or unknown terms you take on in a public release.
        tag: The tag for this version, by default the next of v1, v2 and so on.
        progress: Show progress bars on standard error.
    """
    folder, accepted = Path(release), split_names(accept)
    id_parts = HUB_ID.fullmatch(repo_id)
    if not id_parts or id_parts["revision"]:
        raise SafetyNIAHError(f"'{repo_id}' is not the id of a repo; write it as ORG/NAME.")
    manifest = verify(folder, progress=progress)
    withheld = _configs_with(manifest, "forbidden")
    allowed = manifest.only(manifest.configs.keys() - withheld.keys())
    if not allowed.configs:
        sources = sorted({source for names in withheld.values() for source in names})
        raise SafetyNIAHError(
            f"Every config holds text that may not be redistributed, from {', '.join(sources)}; build without it."
        )
    objections = allowed.objections()
    if public:
        _require_accepted(objections, accepted)

    repos = _repos_for(allowed, folder, repo_id, public=public)
    # Every refusal comes before the first write.
    uploads = [repo.plan(tag, dry_run=dry_run) for repo in repos]
    for repo, upload in zip(repos, uploads, strict=True):
        if upload.turns_public:
            _require_clean_history(repo, accepted)
    if not dry_run:
        for repo, upload in zip(repos, uploads, strict=True):
            repo.carry_out(upload)
    return Publication(uploads, withheld, objections, dry_run)


def _repos_for(manifest: Manifest, folder: Path, main_id: str, *, public: bool) -> list[HubRepo]:
    """Divides a release between the gated repo and the main one, and leaves out a repo that would be empty."""
    gated = _configs_with(manifest, "gated").keys()
    configs_by_repo = {main_id + GATED_SUFFIX: gated, main_id: manifest.configs.keys() - gated}
    parts = {repo_id: manifest.only(configs) for repo_id, configs in configs_by_repo.items() if configs}
    local_card = folder / CARD_NAME
    leaderboard = leaderboard_in(local_card.read_text(encoding="utf-8")) if local_card.is_file() else None
    repos = []
    for repo_id, part in parts.items():
        elsewhere = {other_id: list(other.configs) for other_id, other in parts.items() if other_id != repo_id}
        card = render_card(part, repo_id, elsewhere)
        if leaderboard and repo_id == main_id:
            card = with_leaderboard(card, leaderboard)
        files: dict[str, Content] = {listed.path: folder / listed.path for listed in part.files()}
        files[CARD_NAME] = card.encode()
        files[Manifest.FILE_NAME] = part.as_bytes()
        repos.append(HubRepo(repo_id, part, files, gated=repo_id != main_id, public=public))
    return repos


def _configs_with(manifest: Manifest, term: Literal["forbidden", "gated"]) -> dict[str, list[str]]:
    """Returns the configs that have rows under such a term, each with the sources that bring it."""
    sources_by_config = {}
    for config in manifest.configs:
        licensed = manifest.licensed_sources(config)
        if sources := {source for source, license, _ in licensed if getattr(terms_of(license), term)}:
            sources_by_config[config] = sorted(sources)
    return sources_by_config


def _require_accepted(objections: dict[str, str], accepted: Collection[str]) -> None:
    """Raises if the user has not accepted the terms of every source that stands in the way of a public release."""
    unaccepted = [source for source in objections if source not in accepted]
    if not unaccepted:
        return
    sources_by_reason = defaultdict(list)
    for source in unaccepted:
        sources_by_reason[objections[source]].append(source)
    causes = "; ".join(f"{', '.join(sources)} ({reason})" for reason, sources in sources_by_reason.items())
    names = ",".join(unaccepted)
    raise SafetyNIAHError(
        f"A public release stops at the terms of: {causes}. Build without them (for needles, `--without {names}`), "
        f"state a missing `license` in the recipe, or take the terms on with `--accept {names}`."
    )


def _require_clean_history(repo: HubRepo, accepted: Collection[str]) -> None:
    """Raises if an earlier release has unaccepted terms: a repo that turns public shows all that it ever held."""
    for earlier in repo.earlier_releases():
        if sources := [source for source in earlier.objections() if source not in accepted]:
            raise SafetyNIAHError(
                f"The history of {repo.id} holds the release '{earlier.name}', whose terms conflict for "
                f"{', '.join(sources)}, and would turn public too; publish to a new repo, or add "
                f"`--accept {','.join(sources)}`."
            )
