"""Words the failures of the file system, each with the remedy for its own cause."""

import errno

from ..core.errors import first_line

_NO_SPACE = "make free space there and in the temporary folder (TMPDIR), or choose other folders."
_NOT_ALLOWED = "change its permissions, or choose another path."
_REMEDIES = {
    errno.ENOENT: "check the path.",
    errno.EISDIR: "give the path of a file, not of a folder.",
    errno.ENOTDIR: "a part of that path is a file, so move the file or choose another path.",
    errno.EEXIST: "move it away, or choose another path.",
    errno.ENOTEMPTY: "move it away, or choose another path.",
    errno.EACCES: _NOT_ALLOWED,
    errno.EPERM: _NOT_ALLOWED,
    errno.EROFS: "choose a folder that can be written to.",
    errno.ENOSPC: _NO_SPACE,
    errno.EDQUOT: _NO_SPACE,
    errno.EFBIG: "raise the limit on a file's size (ulimit -f), or choose another disk.",
    errno.ENAMETOOLONG: "choose a shorter name.",
    errno.ELOOP: "mend the link that leads back to itself.",
    errno.EMFILE: "raise the limit on open files (ulimit -n).",
    errno.ENOMEM: "free some memory.",
}


def describe_os_error(error: OSError, path: str | None = None) -> str:
    """Words a failure of the system as one line: the path, the cause, and the remedy for that cause."""
    cause = error.strerror or first_line(error)
    # Of a file that is moved into place, the user knows only the second name.
    path = path or error.filename2 or error.filename
    remedy = _REMEDIES.get(error.errno or 0, "mend that, and run the command again.")
    return f"{path}: {cause}; {remedy}" if path else f"{cause}; {remedy}"
