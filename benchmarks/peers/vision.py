"""Zennit on published ImageNet weights: the reference heatmaps, and the time to beat."""

import torch
import torchvision
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn
from zennit import composites
from zennit.torchvision import ResNetCanonizer, VGGCanonizer

from benchmarks.photos import HIGH, LOW, REPOS, photos


def load(name):
    """torchvision's architecture with the hub's weights. The hub stores VGG's dense layers under other names."""
    weights = load_file(hf_hub_download(REPOS[name], "model.safetensors"))
    if name == "vgg16":
        for old, index in [("pre_logits.fc1", 0), ("pre_logits.fc2", 3), ("head.fc", 6)]:
            weights[f"classifier.{index}.weight"] = weights.pop(f"{old}.weight").flatten(1)
            weights[f"classifier.{index}.bias"] = weights.pop(f"{old}.bias")
    net = torchvision.models.get_model(name)
    net.load_state_dict(weights)
    return net.eval().requires_grad_(False)


def zennit_lrp(model="resnet18", preset="epsilon_plus", batch=1, size=224, dtype="float32", channels_last=0):
    """Explain each photograph's top class, seeded with its logit. The rules are attached once."""
    dtype = getattr(torch, dtype)
    net, x = load(model).to(dtype), torch.from_numpy(photos(batch, size)).to(dtype)
    options = {"canonizers": [VGGCanonizer() if model == "vgg16" else ResNetCanonizer()]}
    if preset == "epsilon_gamma_box":
        options.update(low=torch.from_numpy(LOW).to(dtype), high=torch.from_numpy(HIGH).to(dtype))
    if channels_last:
        net, x = net.to(memory_format=torch.channels_last), x.contiguous(memory_format=torch.channels_last)
    composite = composites.COMPOSITES[preset](**options)
    composite.register(net)

    def run(_keep_hooks_alive=composite):
        leaf = x.detach().requires_grad_()
        logits = net(leaf)
        target = logits.argmax(1)
        seed = logits.detach() * nn.functional.one_hot(target, 1000)
        (relevance,) = torch.autograd.grad(logits, leaf, seed)
        return {"input": x, "logits": logits, "target": target, "relevance": relevance}

    return run


def torch_forward(model="resnet18", batch=1, size=224):
    """Inference alone, channels last: the unit in which an explanation's cost is counted."""
    net = load(model).to(memory_format=torch.channels_last)
    x = torch.from_numpy(photos(batch, size)).contiguous(memory_format=torch.channels_last)
    return torch.no_grad()(lambda: {"input": x, "logits": net(x)})
