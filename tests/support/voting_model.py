"""A model file that needs no training, so that a test can dictate every belief.

Each view has one column a class. The sum over the views that are present is the evidence.
"""

import numpy as np
import onnx

from demur_model import decision_rule, model_file
from demur_model.manifest import Manifest, Source, TrainingData
from demur_model.runtime import Model
from demur_model.views import Column, TableView
from demur_training.data.dataset import Dataset

GRAPH = """
<ir_version: 10, opset_import: ["" : 18]>
votes ({inputs}, bool[N, {V}] views_present) => (
    float[N, {K}] belief, float[N, {K}] plausibility, float[N, {K}] probability, bool[N, {K}] prediction_set,
    int64[N] label_index, float[N] vacuity, float[N] conflict, bool[N] abstain, bool[N] abstain_vacuity,
    bool[N] abstain_risk, bool[N] abstain_miss, bool[N] abstain_cost,
    float[N, {V}, {K}] source_belief, float[N, {V}] source_vacuity,
    float[N, {V}] source_trust
) <float zero = {{0}}, float one = {{1}}, float classes = {{{K}}}, int64 none = {{-1}},
   int64[1] first = {{1}}, int64[1] second = {{2}}, int64[3] stack = {{-1, {V}, {K}}},
   int64[{K}] indices = {{{indices}}}> {{
    joined = Concat<axis = 1>({views})
    stacked = Reshape(joined, stack)
    there = Unsqueeze(views_present, second)
    is_vote = Greater(stacked, zero)
    positive = Where(is_vote, stacked, zero)
    votes = Where(there, positive, zero)
    source_sum = ReduceSum(votes, second)
    source_strength = Add(source_sum, one)
    source_belief = Div(votes, source_strength)
    source_ignorance = Div(one, source_strength)
    source_vacuity = Squeeze(source_ignorance, second)
    source_trust = Cast<to = 1>(views_present)
    evidence = ReduceSum<keepdims = 0>(votes, first)
    total = ReduceSum(evidence, first)
    strength = Add(total, one)
    bold_belief = Div(evidence, strength)
    bold_ignorance = Div(one, strength)
    spread = Div(bold_ignorance, classes)
    probability = Add(bold_belief, spread)
    likeliest = ReduceMax(probability, first)
    discount = Pow(likeliest, "demur.caution")
    belief = Mul(bold_belief, discount)
    doubt = Sub(one, discount)
    kept_ignorance = Mul(bold_ignorance, discount)
    ignorance = Add(doubt, kept_ignorance)
    vacuity = Squeeze(ignorance, first)
    conflict = Mul(vacuity, zero)
    plausibility = Add(belief, ignorance)
    largest = ReduceMax<keepdims = 0>(belief, first)
    top = ArgMax<axis = 1, keepdims = 0>(belief)
    no_belief = Equal(largest, zero)
    label_index = Where(no_belief, none, top)
    abstain_vacuity = Greater(vacuity, largest)
    gaps = IsNaN(joined)
    sentinels = Equal(joined, "demur.sentinel")
    any_gaps = Or(gaps, sentinels)
    gap_number = Cast<to = 1>(any_gaps)
    gap_weight = MatMul(gap_number, "demur.gap_weight")
    required = Cast<to = 1>("demur.required_views")
    lacking = Where(views_present, gap_weight, required)
    lacked = ReduceSum<keepdims = 0>(lacking, first)
    lacks = GreaterOrEqual(lacked, one)
    least_trust = MatMul(source_trust, "demur.least_trust")
    shortfall = Sub(least_trust, source_trust)
    worst = ReduceMax<keepdims = 0>(shortfall, first)
    distrusts = Greater(worst, zero)
    uncovered = Or(lacks, distrusts)
    unsure = Less(largest, "demur.risk_threshold")
    abstain_risk = Or(unsure, uncovered)
    probable = GreaterOrEqual(probability, "demur.set_threshold")
    top_column = Unsqueeze(top, first)
    is_label = Equal(top_column, indices)
    excess = Sub(probability, "demur.miss_threshold")
    excess_of_others = Where(is_label, zero, excess)
    most_excess = ReduceMax<keepdims = 0>(excess_of_others, first)
    abstain_miss = Greater(most_excess, zero)
    others = Where(is_label, zero, probability)
    cost = MatMul(others, "demur.relative_cost")
    abstain_cost = Greater(cost, one)
    earlier = Or(abstain_vacuity, abstain_risk)
    later = Or(abstain_miss, abstain_cost)
    abstain = Or(earlier, later)
    no_belief_column = Unsqueeze(no_belief, first)
    always = Or(is_label, no_belief_column)
    prediction_set = Or(probable, always)
}}
"""


def table_views(view_names, width):
    return tuple(
        TableView(
            name=name, columns=[Column(name=f"{name}_{index}", mean=0, spread=5) for index in range(width)]
        )
        for name in view_names
    )


def voting_model(classes=("a", "b", "c"), view_names=("left",), training_data=None):
    """The file's content."""
    quoted = [f'"{name}"' for name in view_names]
    graph = onnx.parser.parse_model(
        GRAPH.format(
            K=len(classes),
            V=len(view_names),
            inputs=", ".join(f"float[N, {len(classes)}] {name}" for name in quoted),
            views=", ".join(quoted),
            indices=", ".join(map(str, range(len(classes)))),
        )
    )
    count, views = len(classes), len(view_names)
    rule = decision_rule.uncalibrated(count, views, views, count * views, caution=0)
    for name, value in rule.initializers().items():
        graph.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
    manifest = Manifest(
        demur_version="0",
        recipe="votes",
        fusion="sum",
        classes=classes,
        views=table_views(view_names, len(classes)),
        sources=[Source(name=name, views=[name]) for name in view_names],
        label="label",
        settings={},
        caution=0,
        training_data=training_data or TrainingData(rows=0, digest=""),
    )
    return model_file.to_bytes(graph, manifest)


def dataset_of(views, labels, classes=("a", "b", "c"), groups=None):
    """`views` maps names to [N, columns] arrays, in which a row of NaN is missing."""
    inputs = {name: np.asarray(values, np.float32) for name, values in views.items()}
    return Dataset(
        views=table_views(inputs, next(iter(inputs.values())).shape[1]),
        inputs=inputs,
        present=np.stack([~np.isnan(values).all(1) for values in inputs.values()], 1),
        classes=tuple(classes),
        labels=np.asarray(labels, np.int64),
        groups=groups,
        group_column=None if groups is None else "patient",
    )


def honest_votes(rows, seed, classes=("a", "b", "c"), view_names=("left",), sharpness=4.0):
    """Rows whose class is drawn from the shares of their votes, so that belief ranks the errors."""
    rng = np.random.default_rng(seed)
    odds = np.exp(sharpness * rng.normal(size=(rows, len(classes))))
    shares = odds / odds.sum(1, keepdims=True)
    labels = (shares.cumsum(1) > rng.random((rows, 1))).argmax(1)
    votes = {name: shares * rng.gamma(2, 15 / len(view_names), (rows, 1)) for name in view_names}
    return dataset_of(votes, labels, classes)


def sure_votes(right, wrong=0, belief=0.9):
    """Rows that all get the answer "a" with one belief. The wrong ones, of class "b", come last."""
    votes = np.tile([belief / (1 - belief), 0, 0], (right + wrong, 1))
    return dataset_of({"left": votes}, [0] * right + [1] * wrong)


def joined(*datasets):
    views = {name: np.concatenate([part.inputs[name] for part in datasets]) for name in datasets[0].inputs}
    return dataset_of(views, np.concatenate([part.labels for part in datasets]), datasets[0].classes)


def outputs_of(content, dataset):
    return Model(content, "votes").run(dataset.tensors(np.arange(len(dataset))))
