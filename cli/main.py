"""The entry point: runs a command, and turns a fault of the user's into one line."""

import logging
import sys
from collections.abc import Sequence
from io import TextIOWrapper

from ..core.errors import SafetyNIAHError
from .arguments import parser
from .os_errors import describe_os_error


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the command line, and returns its exit status."""
    options = vars(parser().parse_args(arguments))
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names come from users, and not every terminal is UTF-8
    # A command ends with its own line about failed rows. With a handler, Python does not print the warning as well.
    logging.getLogger("safetyniah.failed_rows").addHandler(logging.NullHandler())
    try:
        result = options.pop("command")(**options)
        if isinstance(result, int):
            return result
        print(result)
    except SafetyNIAHError as error:
        print(f"safetyniah: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # whoever read the output has had enough
        return 141
    except OSError as error:
        print(f"safetyniah: {describe_os_error(error)}", file=sys.stderr)
        return 1
    except MemoryError:
        print("safetyniah: There is not enough memory; free some, or give the command less at a time.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
