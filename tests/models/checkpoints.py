"""Small checkpoints in timm's format, with random weights."""

import json

import numpy as np
from safetensors.numpy import save_file

from pulsatrix.models import ResNet

NAMES = ["tabby, tabby cat", "tiger cat", "crane", "crane", "fox", "newt", "wren"]


def random_weights(model):
    rng, weights = np.random.default_rng(0), {}
    for name, tensor in model.state_dict().items():
        values = rng.random(tensor.shape, np.float32)
        if tensor.ndim > 1:
            weights[name] = (values - 0.5) * (12 * len(values) / values.size) ** 0.5
        else:
            weights[name] = values + 0.5 if name.endswith(("weight", "running_var")) else (values - 0.5) / 5
    return weights


def write(folder, config, weights):
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    save_file(weights, folder / "model.safetensors")
    return folder


def tiny_resnet(folder, *, classes=7, edit=lambda weights: None, model_args=(), pretrained_cfg=(), **fields):
    """A ResNet for 32x32 pictures. The keywords change its config, and ``edit`` its weights."""
    shape = {"layers": [1, 1, 1, 1], "channels": [4, 4, 8, 8]}
    weights = random_weights(ResNet(**shape, num_classes=classes))
    weights["bn1.num_batches_tracked"] = np.array(5)
    edit(weights)
    config = {
        "architecture": "resnet18",
        "num_classes": classes,
        "label_names": NAMES,
        "model_args": shape | dict(model_args),
        "pretrained_cfg": {"input_size": [3, 32, 32], **dict(pretrained_cfg)},
    }
    return write(folder, config | fields, weights)
