"""From a name to a model that is ready to run."""

from __future__ import annotations

import os

from pulsatrix import nn
from pulsatrix.backends import BackendLike, get_backend
from pulsatrix.models import hub, timm_config
from pulsatrix.models.classifier import ImageClassifier
from pulsatrix.models.weights import load_weights


def from_pretrained(name_or_folder: str | os.PathLike[str], backend: BackendLike = None) -> ImageClassifier:
    """Load ``config.json`` and ``model.safetensors`` from a folder or a hub repository, in inference mode.

    Files that cannot be had raise an `OSError`; files that are broken or not supported, a `ValueError`.
    """
    backend = get_backend(backend)
    config = hub.read_json(hub.find_file(name_or_folder, "config.json"))
    try:
        with nn.uninitialized():
            model = timm_config.build(config, backend)
    except (TypeError, ValueError) as error:
        raise ValueError(f"config.json of {name_or_folder}: {error}") from error
    load_weights(model, hub.find_file(name_or_folder, "model.safetensors"), model.adapt_weight)
    model.set_training(False)
    return model
