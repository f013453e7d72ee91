"""`serve`: checks the settings, opens the port and the detector, and runs uvicorn."""

import math
import os
import socket
import sys
from importlib.util import find_spec
from ipaddress import ip_address
from pathlib import Path
from typing import Unpack

from ...core.errors import SafetyNIAHError, install_extra
from ...core.limits import MAX_CONCURRENCY
from ...scorers.guards.loading import GuardName
from ...scorers.guards.options import GuardOptions, lists_guard_options
from ..detector import Detector, open_detector

KEY_VARIABLE = "SAFETYNIAH_SERVE_KEY"

_SHUTDOWN_SECONDS = 20  # that requests in hand get to finish
# Longer than clients and load balancers keep an idle connection, so none sends on one that is just closing.
_KEEP_ALIVE_SECONDS = 130


@lists_guard_options
def serve(
    *,
    detector: str | Path | Detector | None = None,
    guard: GuardName | None = None,
    method: str | None = None,
    host: str = "127.0.0.1",
    port: int = 8080,
    max_body_mb: float = 2.0,
    max_requests: int = 128,
    **guard_options: Unpack[GuardOptions],
) -> None:
    """Serves a detector over HTTP, as OpenAI's moderation API and as a LiteLLM guardrail.

    It runs until it is interrupted, and needs the extra `serve`. If the environment variable SAFETYNIAH_SERVE_KEY is
    set, requests have to bring that key. `detector` may also be a `Detector` that is already open.

    Args:
        detector: A file that `safetyniah tune` wrote.
        guard: A guard to use with no tuning. With a detector, its guard, if that is a function or has moved.
        method: How an untuned guard's text is cut, such as chunks:128 or plain. By default, into sentences.
        host: The address to listen on. Any but a loopback address needs a key in SAFETYNIAH_SERVE_KEY.
        port: The port to listen on, or 0 for any free one.
        max_body_mb: The largest request, in megabytes. A larger one gets status 413.
        max_requests: How many requests may be in hand at once. One more gets status 429.
    """
    if missing := [module for module in ("fastapi", "uvicorn") if not find_spec(module)]:
        raise SafetyNIAHError(f"Serving needs {missing[0]}; {install_extra('serve')}")
    import uvicorn

    from .app import make_app

    if not 0 < max_body_mb < math.inf:
        raise SafetyNIAHError(f"--max-body-mb is {max_body_mb}; give a number above 0.")
    if not 1 <= max_requests <= MAX_CONCURRENCY:
        raise SafetyNIAHError(f"--max-requests is {max_requests}; give a number from 1 to {MAX_CONCURRENCY:,}.")
    if isinstance(detector, Detector) and (guard or method or any(guard_options.values())):
        raise SafetyNIAHError("An open detector has its guard and method; leave out those, and the guard's options.")
    key = _read_key()
    with listen(host, port, has_key=key is not None) as listener:  # first, since a guard may take minutes to load
        if not isinstance(detector, Detector):
            detector = open_detector(detector, guard, method, **guard_options)
        detector.scan("Hello.")  # a detector that cannot judge prompts fails here, and not on every request
        app = make_app(detector, key=key, max_body_bytes=round(max_body_mb * 10**6), max_requests=max_requests)
        config = uvicorn.Config(
            app,
            ws="none",
            log_config=None,
            access_log=False,  # a URL may hold text
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        print(f"Serving {detector.guard.name} ({detector.method}) at {url}", file=sys.stderr, flush=True)
        uvicorn.Server(config).run([listener])


def _read_key() -> str | None:
    key = os.environ.get(KEY_VARIABLE)
    if key is None:
        return None
    key = key.strip()
    if not (key and key.isascii() and key.isprintable()):  # an empty one is most often a secret that failed to load
        raise SafetyNIAHError(f"{KEY_VARIABLE} is empty, or is not printable ASCII; set it to a key, or unset it.")
    return key


def listen(host: str, port: int, *, has_key: bool) -> socket.socket:
    """Returns a listening socket. Without a key, it refuses any address that other machines could reach."""
    if not 0 <= port <= 65535:
        raise SafetyNIAHError(f"There is no port {port}; give one from 0 to 65535.")
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not has_key and not ip_address(address[0]).is_loopback:
            raise SafetyNIAHError(
                f"Other machines could reach {host}; set {KEY_VARIABLE} to a secret key, or leave out --host."
            )
        listener = socket.create_server(address, family=family, backlog=MAX_CONCURRENCY)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (")[0]
        raise SafetyNIAHError(f"Cannot listen on {host}:{port} ({cause}); choose another --host or --port.") from error
    # Connections inherit it. Without it, a reply's body waits some 40 ms behind its head.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
