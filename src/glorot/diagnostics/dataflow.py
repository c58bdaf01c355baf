"""The dataflow graph of a forward pass, and each measured operation's position in it."""

import math
from dataclasses import dataclass, field

from glorot.network.weight_tracking import Role

PROBABILITY_FUNCTIONS = {
    *("softmax", "log_softmax", "cross_entropy"),
    *("sigmoid", "binary_cross_entropy_with_logits"),
}


@dataclass(eq=False)
class Signal:
    """The measurements of one weighted operation, normalization or activation.

    An activation is measured at its input s, and every other operation at its output.
    """

    role: Role
    layer: int  # the row of the inspection's table that the operation contributes to
    name: str
    function_name: str = ""
    parameter_names: tuple[str, ...] = ()
    row_count: int = 1  # examples × positions
    unit_count: int = 1
    input_rms: float = math.nan
    output_rms: float = math.nan  # without the bias
    magnitude: float = math.nan  # the median absolute value, which ignores outlier units
    spread: float = math.nan  # the standard deviation across units
    is_finite: bool = True
    has_zero_weights: bool = False
    distinct_unit_count: int | None = None
    saturated_fraction: float = 0.0
    dead_fraction: float = 0.0
    distant_fraction: float = 0.0  # dead units that are far from becoming active
    running_ratio: float | None = None  # input RMS over the RMS of trained running statistics
    gradient_norm: float | None = None  # None if autograd has no path from the loss

    previous: "Signal | None" = field(default=None, repr=False)  # nearest non-activation upstream
    # The next measured operations, and the names of functions that first merge in another signal.
    consumers: "set[Signal | str]" = field(default_factory=set, repr=False)
    is_on_trunk: bool = False  # every path from the main input to the loss passes through it
    is_last: bool = False  # no weights or normalization follow
    is_logits: bool = False

    @property
    def operation(self) -> "Signal":
        """The signal itself or, for an activation, the weighted operation that feeds it."""
        return self.previous if self.role is Role.ACTIVATION and self.previous else self


@dataclass(eq=False)
class Node:
    """One operation on signals."""

    function_name: str
    parents: list["Node"]
    signal: Signal | None = None
    source_size: int = 0  # the number of values, for a floating-point input or an embedding


def list_ancestors(nodes: list[Node], sinks: list[Node]) -> list[Node]:
    """Return `sinks` and the `nodes` that they depend on, in execution order."""
    ancestors = set(sinks)
    for node in reversed(nodes):
        if node in ancestors:
            ancestors.update(node.parents)
    return [node for node in nodes if node in ancestors]


def link_signals(nodes: list[Node]) -> list[Signal]:
    """Set the structural fields of the signals in `nodes`, which are the loss's ancestors.

    Returns:
        The signals, in execution order.
    """
    _link_upstream(nodes)
    _link_downstream(nodes)
    for node in _find_trunk(nodes):
        if node.signal:
            node.signal.is_on_trunk = True
    return [node.signal for node in nodes if node.signal]


def _has_weights(node: Node) -> bool:
    return node.signal is not None and node.signal.role is not Role.ACTIVATION


def _link_upstream(nodes: list[Node]) -> None:
    latest_index: dict[Node, int] = {}  # of the latest weighted node at or above each node
    for index, node in enumerate(nodes):
        upstream_index = max((latest_index[parent] for parent in node.parents), default=-1)
        if node.signal and upstream_index >= 0:
            node.signal.previous = nodes[upstream_index].signal
        latest_index[node] = index if _has_weights(node) else upstream_index


def _link_downstream(nodes: list[Node]) -> None:
    consumers: dict[Node, set[Signal | str]] = {node: set() for node in nodes}
    before_weights: set[Node] = set()
    before_probabilities: set[Node] = set()
    for node in reversed(nodes):
        if signal := node.signal:
            signal.consumers = consumers[node]
            signal.is_last = node not in before_weights
            signal.is_logits = signal.is_last and node in before_probabilities
        is_endpoint = signal or len(node.parents) > 1
        for parent in node.parents:
            consumers[parent] |= {signal or node.function_name} if is_endpoint else consumers[node]
        if _has_weights(node) or node in before_weights:
            before_weights.update(node.parents)
        if node.function_name in PROBABILITY_FUNCTIONS or node in before_probabilities:
            before_probabilities.update(node.parents)


def _find_trunk(nodes: list[Node]) -> list[Node]:
    """Return the post-dominators of the largest source: the nodes that no edge from it skips."""
    if not nodes:
        return []
    source = max(nodes, key=lambda node: node.source_size)
    last_use_index = {parent: index for index, node in enumerate(nodes) for parent in node.parents}
    descendants, trunk, frontier_index = {source}, [], 0
    for index, node in enumerate(nodes):
        if node is source or not descendants.isdisjoint(node.parents):
            descendants.add(node)
            if index >= frontier_index:
                trunk.append(node)
            frontier_index = max(frontier_index, last_use_index.get(node, 0))
    return trunk
