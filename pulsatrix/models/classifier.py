"""What every image classifier has."""

from __future__ import annotations

import numpy as np

from pulsatrix import nn
from pulsatrix.core import OpType
from pulsatrix.models.labels import Labels
from pulsatrix.models.preprocessing import Preprocessing


class ImageClassifier(nn.Module):
    """Maps normalised images (batch, 3, height, width) to logits (batch, classes)."""

    def __init__(self, num_classes: int) -> None:
        self.labels = Labels(num_classes)
        self.preprocessing = Preprocessing()

    def adapt_weight(self, name: str, stored: np.ndarray) -> np.ndarray:
        """A checkpoint's tensor in the layout that this model uses."""
        return stored

    def op_type(self) -> OpType:
        return OpType.COMPOSITE
