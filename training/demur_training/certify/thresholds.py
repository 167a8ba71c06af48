"""A model file's decision rule: making it from costs and thresholds, and writing it into the graph."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from demur_model import decision_rule, model_file, names
from demur_model.decision_rule import StoredRule
from demur_model.errors import ModelFileError
from demur_model.guarantees import Promise
from demur_model.manifest import Manifest
from demur_model.views import tables_of
from demur_training.certify.conformal import LABEL_ONLY
from demur_training.certify.outcomes import Outcomes
from demur_training.certify.targets import Targets

_BY_ROW = f"{names.INTERNAL_PREFIX}by_row."
_ABOVE_ANY_BELIEF = 2.0
# Beyond this, float32's rounding of a probability near 1 would show in the belief.
_MOST_CAUTION = 5000.0


def as_trained(manifest: Manifest) -> StoredRule:
    """The model's rule before any calibration."""
    columns = sum(len(view.columns) for view in tables_of(manifest.views))
    cautions = (
        manifest.trained_caution,
        manifest.policy.trained_caution if manifest.policy else None,
        manifest.caution,
    )
    caution = next((each for each in cautions if each is not None), None)
    sizes = len(manifest.classes), len(manifest.views), len(manifest.sources)
    return decision_rule.uncalibrated(*sizes, columns, caution)


def with_costs(rule: StoredRule, targets: Targets, classes: Sequence[str]) -> StoredRule:
    """A bound or a policy starts from no caution, so that only strange input abstains for `vacuity`."""
    if targets.bounds or targets.has_policy:
        rule = rule._replace(caution=np.zeros(1, np.float32))
    if targets.review_cost:
        costs = np.array([targets.costs.get(name, 1) for name in classes]) / targets.review_cost
        rule = rule._replace(relative_cost=costs.clip(max=1e30).astype(np.float32))
    return rule


def with_review_share(rule: StoredRule, outcomes: Outcomes, share: float) -> StoredRule:
    """`outcomes` are those with no caution c. A row is answered while mᶜ·(1 − vacuity)·(1 + m) ≥ 1."""
    top, answered = outcomes.top_probability[outcomes.answered], outcomes.answered
    limits = np.log((1 - outcomes.vacuity[answered]) * (1 + top)) / np.maximum(-np.log(top), 1e-12)
    # Tied rows go together, so take the gap between two limits that comes nearest.
    steps, counts = np.unique(np.maximum(limits, 0).astype(np.float32), return_counts=True)
    declined = len(outcomes) - len(top) + np.r_[0, counts.cumsum()]
    cautions = np.r_[0, (steps[:-1] + steps[1:]) / 2, 2 * steps[-1:]]
    caution = min(float(cautions[np.abs(declined - share * len(outcomes)).argmin()]), _MOST_CAUTION)
    return rule._replace(caution=np.array([caution], np.float32))


def with_thresholds(
    rule: StoredRule, found: Mapping[Promise, float], classes: Sequence[str], values: Sequence[str]
) -> StoredRule:
    """Thresholds that differ from row to row are tables: [a column's `values` and any other, classes]."""
    shape = (len(values) + 1, len(classes))
    risk, miss, sets = np.zeros(shape), np.ones(shape), np.full(shape, np.inf)
    is_certified, place = np.zeros(len(risk), np.bool_), {value: code for code, value in enumerate(values)}
    for promise, threshold in found.items():
        row = place[promise.within.value] if promise.within else -1
        own = slice(None) if promise.class_name is None else classes.index(promise.class_name)
        is_certified[row] = True
        if promise.lever == "belief":
            risk[row, own] = np.maximum(risk[row, own], threshold)
        else:
            table = miss if promise.lever == "miss" else sets
            table[row, own] = np.minimum(table[row, own], threshold)
    sets = np.where(np.isfinite(sets), np.minimum(sets, LABEL_ONLY), 0)
    if any(promise.is_bound for promise in found):
        risk[~is_certified] = _ABOVE_ANY_BELIEF

    def shortest(table: Any, width: int) -> Any:
        is_plain = (table == table[0]).all() and (width > 1 or np.ptp(table) == 0)
        return (table[0, :width] if is_plain else table).astype(np.float32)

    return rule._replace(
        risk_threshold=shortest(risk, 1),
        miss_threshold=shortest(miss, len(classes)),
        set_threshold=shortest(sets, len(classes)),
    )


def rewritten(content: bytes, rule: StoredRule, manifest: Manifest) -> bytes:
    """The same file with this rule and this manifest, whose guarantees say how to read the rule's tables."""
    values = rule.initializers()
    if manifest.format_version == 1:  # three initializers, and one threshold for the sets
        values = dict(list(rule._replace(set_threshold=rule.set_threshold[:1]).initializers().items())[:3])
    elif manifest.caution is None:
        del values["demur.caution"]
    model = onnx.load_model_from_string(content)
    initializers = {initializer.name: initializer for initializer in model.graph.initializer}
    for name, value in values.items():
        if name in initializers:
            initializers[name].CopyFrom(numpy_helper.from_array(value, name))
        elif value.size:
            raise ModelFileError(
                f"The model can't be calibrated: its graph has lost {name}. "
                "Calibrate the file that `demur train` wrote, before any other tool changes it."
            )
    _forget_look_ups(model.graph)
    for name, value in values.items():
        if name.endswith("_threshold"):
            _look_up(model.graph, name, value, manifest)
    return model_file.to_bytes(model, manifest)


def _forget_look_ups(graph: onnx.GraphProto) -> None:
    for index, node in reversed(list(enumerate(graph.node))):
        if node.name.startswith(_BY_ROW):
            del graph.node[index]
    for node in (each for outer in graph.node for each in _with_branches(outer)):
        if any(name.startswith(_BY_ROW) for name in node.input):
            node.input[:] = [name.removeprefix(_BY_ROW) for name in node.input]


def _with_branches(node: onnx.NodeProto) -> list[onnx.NodeProto]:
    return [
        node,
        *(each for field in node.attribute for inner in field.g.node for each in _with_branches(inner)),
    ]


def _look_up(graph: onnx.GraphProto, table: str, values: NDArray[Any], manifest: Manifest) -> None:
    """Give whatever reads this threshold each row's own. Only a model that needs this pays for it."""
    nodes: list[onnx.NodeProto] = []

    def add(operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{_BY_ROW}{table}.{len(nodes)}"
        nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def constant(value: Any, dtype: type = np.int64) -> str:
        return add("Constant", value=numpy_helper.from_array(np.array(value, dtype)))

    own, within = table, next((each.within for each in manifest.guarantees), None)
    if values.ndim == 2 and within:
        view, place = manifest.find_column(within.column)
        cell, other = add("Gather", view.name, constant(place), axis=1), constant(len(values) - 1, np.float32)
        present = add("Gather", names.VIEWS_PRESENT, constant(manifest.views.index(view)), axis=1)
        is_known = add("And", present, add("GreaterOrEqual", cell, constant(0, np.float32)))
        code = add("Cast", add("Where", is_known, add("Min", cell, other), other), to=TensorProto.INT64)
        own = add("Gather", table, code, axis=0)  # [N, K]
    if values.ndim == 2 and table.endswith("risk_threshold"):
        label = add("ArgMax", "belief", axis=1, keepdims=int(bool(within)))
        add("Reshape", add("GatherElements" if within else "Gather", own, label, axis=1), constant([-1]))
    required = {
        name for each in manifest.guarantees if not each.promise.is_bound for name in each.required_views
    }
    if required and table.endswith("set_threshold"):  # without one of these, the set is every class
        present = add("Cast", names.VIEWS_PRESENT, to=TensorProto.FLOAT)
        count = add(
            "MatMul", present, constant([[view.name in required] for view in manifest.views], np.float32)
        )
        add("Where", add("Less", count, constant(len(required), np.float32)), constant(0, np.float32), own)
    if not nodes:
        return
    nodes[-1].output[0] = _BY_ROW + table
    # A reduction asks whether the rule uses the table at all, which is the same for every row.
    readers = [
        (index, node)
        for index, outer in enumerate(graph.node)
        for node in _with_branches(outer)
        if table in node.input and not node.op_type.startswith("Reduce")
    ]
    for _, node in readers:
        node.input[:] = [_BY_ROW + name if name == table else name for name in node.input]
    for node in reversed(nodes):
        graph.node.insert(readers[0][0], node)
