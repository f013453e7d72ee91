"""Matches the training data that a submitter declares with the sources of a release's rows."""

import re
from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches

from ..builder.reading.catalog import catalog
from ..core.configs import split_names
from ..core.errors import SafetyNIAHError
from ..scorers.guard import GuardInfo
from ..scorers.prompts.spec import shipped_specs
from .origin import usual_spec

_OTHER = "other:"  # before a name, it says that a likeness to one of our sources is chance
_LIKENESS = 0.8  # of a name to a source's, from which it is taken for a slip
_SHORTEST_STEM = 5  # letters; "aegis" is the start of a source's name, and "or" is not


def declared_names(trained_on: str | Sequence[str], sources: Collection[str]) -> list[str]:
    """Lists the declared training sets. It refuses a near miss of a source, which would hide that source's flag.

    `sources` are those of the run's rows, which need not be in the catalog.
    """
    known = {_folded(alias): alias for source in (*catalog(), *sorted(sources)) for alias in _aliases(source)}
    names = []
    for name in filter(None, split_names(trained_on)):
        if not name.startswith(_OTHER) and (meant := _near_miss(_folded(name), known)):
            raise SafetyNIAHError(
                f"There is no source '{name}'; did you mean '{known[meant]}'? "
                f"If it is another dataset, write '{_OTHER}{name}'."
            )
        names.append(name.removeprefix(_OTHER))
    return names


def seen_in_training(guard: GuardInfo, declared: Iterable[str], sources: Collection[str]) -> list[str]:
    """Returns the sources that a guard was trained on, by what its submitter declares and what its spec knows."""
    specs = usual_spec(guard), shipped_specs().get(guard.spec or "")
    from_specs = [name for spec in specs if spec for name in spec.trained_on]
    trained_on = {_folded(name) for name in (*declared, *from_specs)}
    return [source for source in sorted(sources) if trained_on.intersection(map(_folded, _aliases(source)))]


def _near_miss(name: str, known: Collection[str]) -> str | None:
    """Returns the known name that `name` is the start of, or nearly is. A name that is itself known is no miss."""
    if name in known:
        return None
    completions = [other for other in known if len(name) >= _SHORTEST_STEM and other.startswith(name)]
    # Of a dataset's splits, guards learn from the one for training.
    completions.sort(key=lambda other: "train" not in other)
    candidates = completions or get_close_matches(name, known, n=1, cutoff=_LIKENESS)
    return candidates[0] if candidates else None


def _aliases(source: str) -> list[str]:
    """Lists a source's names. One in the catalog also goes by its repo, with or without the owner."""
    if source not in catalog():
        return [source]
    repo = str(catalog()[source].repo)
    return [source, repo, repo.split("/")[-1]]


def _folded(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
