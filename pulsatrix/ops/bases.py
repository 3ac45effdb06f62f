"""The shapes of rule that many ops share. An op picks one and adds what is its own."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

from pulsatrix.backends import Array, DeviceBackend
from pulsatrix.backends.formula import emit
from pulsatrix.core import ALL_RULES, Call, Fused, LRPRule, LRPRuleConfig, Op, Shares, Tensor, fused


class Elementwise(Op):
    """An op whose forward rule is one fused formula. Other formulas can use it in turn."""

    formula: Fused
    takes_numbers = True
    saves_output = False

    def forward(self, backend: DeviceBackend, /, *arrays: Any) -> Array:
        return backend.run(self.formula, *arrays)

    def inline(self, *operands: Any) -> Any:
        return self.formula.function(*operands)


class Routing(Op):
    """An op that only selects or moves values. Relevance follows them, exactly as the gradient does."""

    rule = "follow"

    def relevance(self, call: Call, relevance: Tensor, config: LRPRuleConfig) -> Shares:
        # Operands that are not signals need their share too: it goes to the ledger's `constants`.
        return self.backward(Call(call.node, call.backend, [True] * len(call.wanted)), relevance)

    def lrp_rules(self, signals: Sequence[bool]) -> Collection[LRPRule]:
        return ALL_RULES  # every rule does the same here


class PassThrough(Op):
    """An op that hands all its relevance to its first operand, element by element."""

    rule = "pass"

    def relevance(self, call: Call, relevance: Tensor, config: LRPRuleConfig) -> Shares:
        return relevance, *[None] * (len(call.wanted) - 1)

    def lrp_rules(self, signals: Sequence[bool]) -> Collection[LRPRule]:
        return ALL_RULES  # every rule does the same here


def unary_primitive(name: str) -> Callable[[Any], Any]:
    """The formula that is one of the backend's own instructions."""
    return lambda x: emit(name, x)


def binary_primitive(name: str) -> Fused:
    return fused(lambda a, b: emit(name, a, b))
