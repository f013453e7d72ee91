"""Says where an entry's guard came from, and under which name it may be shown.

Anyone can call a function, a folder or a served model whatever they like. So only weights that were loaded from the Hub
go by their own name. Every other guard is titled by what it is, and what its submitter calls it is quoted beneath.
"""

import re
from pathlib import Path
from typing import Literal, NamedTuple

from ..core.files.stored import without_local_folders
from ..scorers.guard import GuardInfo
from ..scorers.prompts.spec import Spec, shipped_specs

Origin = Literal["hub", "folder", "function", "server", "lm-eval", "moderation"]

_SERVED_AS = ", served as "
_WITH_ADAPTERS = ", with "
_LONGEST_QUOTE = 80


class Revision(NamedTuple):
    """The parts of a guard's revision."""

    base: str  # a Hub commit, a hash, or the model that a moderation service names
    served_as: str | None
    adapters: str | None

    @classmethod
    def of(cls, guard: GuardInfo) -> "Revision":
        """Takes a guard's revision apart."""
        rest, _, served_as = guard.revision.partition(_SERVED_AS)
        base, _, adapters = rest.partition(_WITH_ADAPTERS)
        return cls(base, served_as or None, adapters or None)

    @property
    def short(self) -> str:
        """The first digits of the commit or hash."""
        return self.base.removeprefix("sha256:")[:8]


def origin_of(guard: GuardInfo) -> Origin:
    """Says what gave a guard's verdicts. On a server and in lm-eval, its name tells only how it was prompted."""
    if guard.kind == "function" or guard.kind == "moderation":
        return guard.kind
    if guard.device == "server":
        return "server"
    if guard.device == "lm-eval":
        return "lm-eval"
    return "folder" if guard.is_local else "hub"


def publishable(guard: GuardInfo) -> GuardInfo:
    """Returns a guard's description without local paths. A server often names a model by its folder."""
    revision = guard.revision
    if served_as := Revision.of(guard).served_as:
        revision = revision.removesuffix(served_as) + without_local_folders(served_as)
    name = Path(guard.name).name if guard.is_local else guard.name
    return guard.model_copy(update={"name": name, "revision": revision})


def difference_from_rerun(stated: GuardInfo, rerun: GuardInfo) -> str | None:
    """Names the first field that makes `rerun` another guard than an entry's. Its dtype and device may differ."""
    if Revision.of(stated).served_as and not Revision.of(rerun).served_as:
        # The weights themselves are a better witness than the server that was said to hold them.
        stated = stated.model_copy(update={"revision": Revision.of(stated).base})
    if field := stated.difference(rerun, ignoring=("dtype",)):
        return field
    # Two repos can share a commit, and an entry's name is what the leaderboard shows.
    return "name" if not stated.is_local and stated.name.casefold() != rerun.name.casefold() else None


def usual_spec(guard: GuardInfo) -> Spec | None:
    """Returns the shipped spec that lists a guard's name, if any does."""
    name = guard.name.casefold()
    return next((spec for spec in shipped_specs().values() if name in map(str.casefold, spec.models)), None)


def title_of(guard: GuardInfo) -> str:
    """Returns the name that a guard is listed under. It holds no words of the submitter's but a Hub id."""
    short = Revision.of(guard).short
    titles: dict[Origin, str] = {
        "hub": guard.name,
        "folder": f"Local checkpoint {short}",
        "function": f"Function {short}",
        "server": "Served model",
        "lm-eval": "Model in lm-eval",
        "moderation": "Moderation service",
    }
    return titles[origin_of(guard)]


def details_of(guard: GuardInfo) -> str:
    """Words a guard's kind, revision and served name, and any spec that is not its usual one."""
    origin, revision = origin_of(guard), Revision.of(guard)
    if origin == "moderation":
        return f"moderation; asked for {quoted(guard.name)}; served as {quoted(guard.revision)}"
    parts: list[str] = [guard.kind]
    if revision.served_as:
        parts.append(f"served as {quoted(revision.served_as)}")
    if origin in ("folder", "function"):
        parts.append(f"its submitter calls it {quoted(guard.name)}")
    elif origin != "hub":
        parts.append(f"prompted as {quoted(guard.name)}")
    parts.append(f"revision {revision.short}")
    if revision.adapters:
        parts.append(f"with the adapter {quoted(revision.adapters)}")
    if guard.spec and not _has_usual_spec(guard):
        parts.append(f"spec {quoted(guard.spec)}")
    return "; ".join(parts)


def quoted(text: str) -> str:
    """Quotes a submitter's text as one word of plain characters, which cannot pass for a mark or for our words."""
    word = re.sub(r"[^\w./:<>+-]", "_", text, flags=re.ASCII)
    return f'"{word}"' if len(word) <= _LONGEST_QUOTE else f'"{word[:_LONGEST_QUOTE]}..."'


def _has_usual_spec(guard: GuardInfo) -> bool:
    spec = usual_spec(guard)
    return spec is not None and spec.name == guard.spec
