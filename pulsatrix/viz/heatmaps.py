"""Relevance as colour: red for the target, blue against it, and near white at zero."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from matplotlib import colormaps
from PIL import Image, ImageDraw, ImageFont

_PANEL, _MARGIN, _LINE, _BAR = 448, 16, 28, 12


def heatmap(relevance: Any) -> Image.Image:
    """One image's relevance, pixel for pixel. It is shaped (height, width), or has channels first, which are summed."""
    values = _per_pixel(relevance)
    return _colours(values / _limit(values))


def side_by_side(image: Image.Image, relevance: Any, title: str = "relevance") -> Image.Image:
    """What the model saw, next to its `heatmap` with a colour bar."""
    values = _per_pixel(relevance)
    if values.shape != (image.height, image.width):
        raise ValueError(f"the relevance is {values.shape}, but the image is {(image.height, image.width)}")
    zoom = math.ceil(_PANEL / image.width)
    width, height = size = image.width * zoom, image.height * zoom
    left, right, top = _MARGIN, 2 * _MARGIN + width, _MARGIN + _LINE
    bar_top = top + height + _MARGIN // 2
    figure = Image.new("RGB", (right + width + _MARGIN, bar_top + _BAR + _LINE + _MARGIN // 2), "white")
    figure.paste(image.resize(size, Image.Resampling.NEAREST), (left, top))
    figure.paste(heatmap(values).resize(size, Image.Resampling.NEAREST), (right, top))
    figure.paste(_colours(np.tile(np.linspace(-1, 1, width), (_BAR, 1))), (right, bar_top))

    draw, font, limit = ImageDraw.Draw(figure), ImageFont.load_default(16), _limit(values)
    title = " ".join(title.split())[:200]
    while font.getlength(title) > width:
        title = title[:-4] + "..."
    ticks = bar_top + _BAR + 4
    for text, position, anchor in [
        ("what the model saw", (left, _MARGIN), "la"),
        (title, (right, _MARGIN), "la"),
        (f"{-limit:.2g} against", (right, ticks), "la"),
        ("0", (right + width // 2, ticks), "ma"),
        (f"for {limit:+.2g}", (right + width, ticks), "ra"),
    ]:
        draw.text(position, text, "black", font, anchor)
    return figure


def _per_pixel(relevance: Any) -> np.ndarray:
    values = np.asarray(relevance, np.float64)
    if not (values.ndim in (2, 3) or (values.ndim == 4 and len(values) == 1)) or not values.size:
        raise ValueError(f"a heatmap shows one image's relevance, got shape {values.shape}")
    if not np.isfinite(values).all():
        raise ValueError("a heatmap needs finite relevance")
    return values.reshape(-1, *values.shape[-2:]).sum(0)


def _limit(values: np.ndarray) -> float:
    """The end of the scale. The strongest few pixels saturate, since they would leave all others pale."""
    return float(np.percentile(np.abs(values), 99.8) or np.abs(values).max() or 1)


def _colours(values: np.ndarray) -> Image.Image:
    """Values from -1 to 1 on ColorBrewer's red-blue scale, which is safe for colour-blind readers."""
    return Image.fromarray(colormaps["RdBu_r"]((values + 1) / 2, bytes=True)[..., :3])
