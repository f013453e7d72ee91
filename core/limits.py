"""How large input may be. Each limit is far above real use, and docs/limits.md lists them for users."""

from .errors import InputError

MAX_YAML_BYTES = 2 * 10**6
MAX_YAML_VALUES = 200_000  # with every alias written out
MAX_JSON_BYTES = 200 * 10**6  # of one value, which is parsed whole; a full submission is about 4 MB
MAX_DOCUMENT_BYTES = 20 * 10**6
MAX_PACKED_DOCUMENT_BYTES = 200 * 10**6  # of a PDF or a workbook, which may hold pictures
MAX_DEPTH = 50
MAX_LABELLED_ROWS = 1_000_000  # in one source; they are held in memory
MAX_PASSAGES = 50_000_000
MAX_PAIRINGS = 10**8  # unsafe times safe texts in one matching, at 8 bytes each
MAX_LENGTH = 2_000_000  # of a row, in words or tokens
MAX_CHOICES = 200  # lengths, positions, categories or haystacks in one list
MAX_CONCURRENCY = 1024  # requests at once to one server, each on a thread
MAX_UNPACKING = 100  # times a packed file's size


def too_large(what: object, limit: int, unit: str, remedy: str) -> InputError:
    """Makes the error for input that is over a limit. A limit in bytes is shown in MB."""
    amount = f"{limit / 10**6:,.0f} MB" if unit == "bytes" else f"{limit:,} {unit}"
    return InputError(what, f"is over the limit of {amount}", remedy)


def too_deep(what: object) -> InputError:
    """Makes the error for input that is nested more than `MAX_DEPTH` levels deep."""
    return too_large(what, MAX_DEPTH, "levels of nesting", "flatten it.")
