"""One call from a model and an input to an explanation."""

from __future__ import annotations

import difflib
import math
from dataclasses import dataclass, field
from typing import Any, NoReturn

from pulsatrix import ops
from pulsatrix.attribution import targets
from pulsatrix.attribution.lrp import LRP
from pulsatrix.attribution.tracing import Model, Trace
from pulsatrix.core import Ledger, RelevancePass, Tensor, fused, using, wrap
from pulsatrix.core.mode import EVERYTHING, NOTHING

# An output of minus infinity that is not asked about, such as a masked class, must not spoil the seed.
# A NaN anywhere does, on purpose: the ledger then shows it, with no second look at the device.
_weighted = fused(lambda output, weights: ops.where((weights == 0) & (output == output), 0, output) * weights)
_count_nans = fused(lambda x: x != x, reduce="total")


@dataclass(frozen=True, eq=False)
class Attribution:
    """An explanation."""

    values: Any  #: the relevance of each element of the input: a tensor like it, or a tuple of them
    output: Tensor
    target: Tensor  #: the index explained in each row, or the weights given
    ledger: Ledger
    _layers: dict[str, list[Tensor]] = field(repr=False)

    def at(self, name: str, call: int | None = None) -> Tensor:
        """The relevance at the output of the module with this dotted path.

        For a module that ran several times, ``call`` says which time.
        """
        calls = self._layers.get(name)
        if not calls:
            close = ", ".join(map(repr, difflib.get_close_matches(name, self._layers)))
            raise ValueError(
                f"no module named {name!r} lies between the input and the output{close and '; try '}{close}"
            )
        if (call is None and len(calls) > 1) or not -len(calls) <= (call or 0) < len(calls):
            raise ValueError(f"{name!r} ran {len(calls)} times; choose one with call=0 to call={len(calls) - 1}")
        return calls[call or 0]


def explain(
    model: Model, x: Any, target: Any = None, *, method: LRP | None = None, create_graph: bool = False
) -> Attribution:
    """Share out a model's output among the elements of its input.

    ``model`` is a module or any function of tensors, and ``x`` one input or a tuple of them. ``target`` is
    ``None`` for each row's top output, an index, an index per row, or weights shaped like the output; the seed
    is ``output * weights``. With ``create_graph=True`` the relevance is recorded, and can be part of a loss.

    The model runs in inference mode. Its modes, gradients and running statistics stay as they are.
    """
    method = LRP.recommended() if method is None else method
    if not isinstance(method, LRP):
        raise TypeError(f"method must be an LRP, such as LRP.epsilon_plus() or LRP(config); got {method!r}")
    trace = Trace(model, x, create_graph)
    inputs, nodes, output = trace.recording
    relevance = RelevancePass(trace.signals, nodes, method.rules_for(trace.graph), release=not create_graph)
    with using(horizon=EVERYTHING if create_graph else NOTHING):
        target, weights = targets.resolve(target, output, inputs[0])
        seed = _weighted(output, weights)
    layers = trace.scope.outputs
    found, ledger = relevance.run(seed, {node for calls in layers.values() for node in calls}, create_graph)
    if not math.isfinite(ledger.unexplained):
        _report_nan(model, x, ledger)
    values = trace.recording.per_input(found)
    return Attribution(
        (values,) if isinstance(x, tuple) and len(x) == 1 else values,
        output if create_graph else output.detach(),
        target,
        ledger,
        {name: reached for name, calls in layers.items() if (reached := [found[n] for n in calls if n in found])},
    )


def _report_nan(model: Model, x: Any, ledger: Ledger) -> NoReturn:
    """Run the model again, this time keeping every value, to name the node at fault."""
    trace = Trace(model, x, keep_outputs=True)
    outputs = [(node, wrap(node.output, trace.recording.output.backend)) for node in trace.graph]
    for node, values in outputs:
        if _count_nans(values).item():
            raise ValueError(f"NaN first appears in the forward pass at node {node.id}, {node.name}")
    for node, values in outputs:
        if (~ops.isfinite(values)).sum().item():
            raise ValueError(f"infinity first appears in the forward pass at node {node.id}, {node.name}")
    if not math.isfinite(ledger.seed):
        raise ValueError("the target's weights are not finite")
    where = next((row.node for row in ledger.rows if not math.isfinite(row.unexplained)), "the input")
    raise ValueError(f"relevance overflowed at {where}; a larger epsilon would stabilise it")
