"""Choosing where heatmaps go, so that none lands on an input or on another heatmap."""

from __future__ import annotations

import contextlib
import itertools
import os
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

_OTHER_IMAGE_SUFFIXES = (".jpg", ".jpeg", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".svg", ".pdf")


def plan_outputs(inputs: Sequence[Path], output: str | None) -> list[Path]:
    """One path per input. ``output`` is a PNG file, a folder, or ``None`` for each input's own folder."""
    taken = set().union(*map(_identities, inputs))
    if output is not None and _is_file_name(output):
        if not output.lower().endswith(".png"):
            raise ValueError(f"--output {output} must be a .png file or a folder")
        if len(inputs) > 1:
            raise ValueError(f"--output {output} is one file, but there are {len(inputs)} images; give a folder")
        if taken & _identities(Path(output)):
            raise ValueError(f"--output {output} would overwrite the input")
        return [Path(output)]
    planned = []
    for path in inputs:
        candidates = _candidates(path.parent if output is None else Path(output), path.name)
        planned.append(next(candidate for candidate in candidates if not taken & _identities(candidate)))
        taken |= _identities(planned[-1])
    return planned


def _is_file_name(output: str) -> bool:
    if output.endswith(("/", os.sep)) or Path(output).is_dir():
        return False
    return Path(output).exists() or output.lower().endswith((".png", *_OTHER_IMAGE_SUFFIXES))


def _candidates(folder: Path, name: str) -> Iterator[Path]:
    yield folder / f"{name}.heatmap.png"
    for number in itertools.count(2):
        yield folder / f"{name}.heatmap-{number}.png"


def _identities(path: Path) -> set[object]:
    """Two paths that share one of these may be one file: by links, or on a file system that ignores case."""
    real = Path(os.path.realpath(path))
    identities: set[object] = {unicodedata.normalize("NFC", str(real)).casefold()}
    with contextlib.suppress(OSError):
        status = real.stat()
        identities.add((status.st_dev, status.st_ino))
    return identities
