"""Show the version, and which backends can run here."""

from __future__ import annotations

import argparse

from pulsatrix import __version__
from pulsatrix.backends import BackendUnavailableError, backend_names, get_backend
from pulsatrix.cli.terminal import say


def run(_: argparse.Namespace) -> int:
    say(f"pulsatrix {__version__}")
    names = backend_names()
    for name in names:
        say(f"  {name:<{max(map(len, names))}}  {_status(name)}")
    return 0


def _status(name: str) -> str:
    try:
        backend = get_backend(name)
    except BackendUnavailableError as error:
        return f"unavailable: {error}"
    return backend.describe() + (" (default)" if backend is get_backend() else "")
