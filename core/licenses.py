"""What each licence allows, and which ones cannot stand in one row."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product

UNKNOWN_LICENSE = "NOASSERTION"
NO_REDISTRIBUTION = "LicenseRef-No-Redistribution"
STACK_TERMS = "LicenseRef-The-Stack"

_AND = " AND "
_CREATIVE_COMMONS = re.compile(r"cc-by(?P<nc>-nc)?(?P<sa>-sa)?(?P<nd>-nd)?(?:-\d\.\d)?")
_PERMISSIVE = "apache-2.0 bsd-2-clause bsd-3-clause cc0-1.0 isc mit odc-by odc-by-1.0 psf-2.0 unlicense".split()


@dataclass(frozen=True)
class Terms:
    """What one licence asks of those who pass its text on."""

    known: bool = True
    non_commercial: bool = False
    share_alike: bool = False
    gated: bool = False  # whoever gets the text has to accept terms first
    forbidden: bool = False  # it may not be redistributed, or not as part of a longer text


def terms_of(license: str) -> Terms:
    """Returns the terms of one licence, given by its SPDX id in any case."""
    name = "-".join(license.casefold().split())
    if match := _CREATIVE_COMMONS.fullmatch(name):
        return Terms(non_commercial=bool(match["nc"]), share_alike=bool(match["sa"]), forbidden=bool(match["nd"]))
    special = {STACK_TERMS.casefold(): Terms(gated=True), NO_REDISTRIBUTION.casefold(): Terms(forbidden=True)}
    return special.get(name, Terms(known=name in _PERMISSIVE))


def join_licenses(licenses: Iterable[str | None]) -> str:
    """Joins licences into one expression with AND, leaving out repeats and blanks."""
    return _AND.join(dict.fromkeys(filter(None, licenses)))


def split_licenses(expression: str) -> list[str]:
    """Lists the licences in an expression that `join_licenses` wrote."""
    return expression.split(_AND)


def objections(expression: str) -> dict[str, str]:
    """Returns each licence of a row that stands in the way of making it public, with the reason."""
    by_license = {license: terms_of(license) for license in split_licenses(expression)}
    reasons = {license: "no licence that we know" for license, terms in by_license.items() if not terms.known}
    # Share-alike text may not be passed on under any restriction that its own licence lacks.
    for (license, terms), other in product(by_license.items(), by_license.values()):
        if terms.non_commercial and other.share_alike and not other.non_commercial:
            reasons[license] = "non-commercial text in a row with share-alike text"
        elif terms.share_alike and other.gated:
            reasons.setdefault(license, "share-alike text in a row with gated text")
    return reasons
