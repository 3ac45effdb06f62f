"""Peers on made-up inputs."""

import torch
from torch import nn

from benchmarks.inputs import cnn, truths


def zennit_cnn(channels_last=0, **options):
    from zennit.composites import EpsilonPlus

    x, weights = cnn(**options)
    layers = []
    for weight in weights:
        layers += [nn.Conv2d(*weight.shape[1::-1], weight.shape[2:], padding=1, bias=False), nn.ReLU()]
        layers[-2].weight.data = torch.from_numpy(weight)
    layout = torch.channels_last if channels_last else torch.contiguous_format
    net = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten()).requires_grad_(False).to(memory_format=layout)
    x, composite = torch.from_numpy(x).contiguous(memory_format=layout), EpsilonPlus()
    composite.register(net)

    def run(_keep_hooks_alive=composite):
        leaf = x.detach().requires_grad_()
        scores = net(leaf)
        return torch.autograd.grad(
            scores, leaf, scores.detach() * nn.functional.one_hot(scores.argmax(1), scores.shape[1])
        )

    return run


def ltn_power_mean(rows=1000, columns=1, p=2.0, compiled=0):
    import ltn

    operator = ltn.fuzzy_ops.AggregPMean(p=p, stable=False)
    aggregate = (torch.compile if compiled else lambda function: function)(lambda x: operator(x, dim=0))
    x, seed = torch.from_numpy(truths(rows, columns)).requires_grad_(), torch.ones(columns)
    return lambda: torch.autograd.grad(aggregate(x), x, seed)
