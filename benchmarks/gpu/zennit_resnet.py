"""Zennit's explanation of ResNet-18, with the network written out so that torchvision is not needed."""

from collections import OrderedDict

import torch
from torch import nn
from zennit.canonizers import SequentialMergeBatchNorm
from zennit.composites import EpsilonPlus
from zennit.layer import Sum


class Block(nn.Module):
    """A basic block as Zennit's ResNet canonizer leaves it: the addition is a module, which can take a rule."""

    def __init__(self, inputs, width, stride):
        super().__init__()
        self.conv1, self.bn1 = _conv_and_norm(inputs, width, 3, stride)
        self.relu = nn.ReLU()
        self.conv2, self.bn2 = _conv_and_norm(width, width, 3, 1)
        self.downsample = nn.Sequential(*_conv_and_norm(inputs, width, 1, stride)) if stride > 1 else None
        self.sum = Sum()

    def forward(self, x):
        y = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        return self.relu(self.sum(torch.stack([x if self.downsample is None else self.downsample(x), y], -1)))


def explainer(state, x, layout):
    """The call that explains each image's top class, seeded with its logit. The rules are attached once."""
    conv, norm = _conv_and_norm(3, 64, 7, 2)
    layers = OrderedDict(conv1=conv, bn1=norm, relu=nn.ReLU(), maxpool=nn.MaxPool2d(3, 2, 1))
    for stage, (inputs, width, stride) in enumerate([(64, 64, 1), (64, 128, 2), (128, 256, 2), (256, 512, 2)], 1):
        layers[f"layer{stage}"] = nn.Sequential(Block(inputs, width, stride), Block(width, width, 1))
    layers.update(pool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), fc=nn.Linear(512, 1000))
    net = nn.Sequential(layers).eval().requires_grad_(False)
    net.load_state_dict(state)
    net, x = net.to(x.device, memory_format=layout), x.contiguous(memory_format=layout)
    composite = EpsilonPlus(canonizers=[SequentialMergeBatchNorm()])
    composite.register(net)

    def run(_keep_hooks_alive=composite):
        leaf = x.detach().requires_grad_()
        logits = net(leaf)
        return torch.autograd.grad(logits, leaf, logits.detach() * nn.functional.one_hot(logits.argmax(1), 1000))[0]

    return run


def _conv_and_norm(inputs, outputs, size, stride):
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)
