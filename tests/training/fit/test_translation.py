import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import parser
from torch.nn import functional

from demur_model.nn.stand_in import StandIn
from demur_training.fit.export import translation
from demur_training.fit.export.tape import record

WEIGHTS = torch.randn(4, 3, 3, generator=torch.Generator().manual_seed(0))
ROW, PLACES = WEIGHTS[0, 0], torch.tensor([2, 0, 0, 1])


def in_place(x):
    total = x * 2
    total += x
    return total.relu_()


# Widths of 2 and 3 equal the traced batch sizes, and mustn't be taken for them.
CALLS = {
    "arithmetic": lambda x: (1 - x, 2 / x, 2**x, -x + 0, x**2, x**3, x / 2 * ROW, x.square(), x.reciprocal()),
    "curves": lambda x: (x.exp(), x.abs().log(), x.abs().sqrt(), x.sin(), x.cos(), x.tanh(), x.sigmoid()),
    "near zero": lambda x: (x.abs().log1p(), x.expm1(), (x * 0 + 1e-12) * 1e12),
    "rounding": lambda x: (x.floor(), x.ceil(), x.round(), x.sign(), x.long(), x.double(), x.bool()),
    "activations": lambda x: (functional.relu(x), functional.silu(x), functional.softplus(x)),
    "shares": lambda x: (x.softmax(1), functional.log_softmax(x, 1), functional.dropout(x, 0.5, False)),
    "comparisons": lambda x: (x > 0, x >= ROW, x < 1, x <= 0, x.long() == 0, x.long() != 0, x.long() > -0.5),
    "logic": lambda x: (~(x > 0) | (x > 1) & (x < 2), (x > 0) * (x < 1), (x > 0) * x, (x > 0).sum(1)),
    "gaps": lambda x: (x.log().isnan(), (x / 0).isinf(), x.log().isfinite()),
    "choices": lambda x: (
        torch.where(x > 0, x, 0),
        torch.where(x > 0, x > 1, x < -1),
        x.masked_fill(x > 0, 2),
    ),
    "branches": lambda x: (
        torch.where(x.amax() > 0.5, torch.where(x.amin() < 0, x.exp(), x.sin()), x),
        torch.where(x.amax() > 9, x.exp() > 1, x > 1),
    ),
    "limits": lambda x: (
        x.clamp(min=0),
        x.clamp(max=0),
        x.clamp(ROW, ROW + 1),
        x.maximum(ROW),
        x.minimum(ROW),
    ),
    "sums": lambda x: (x.sum(1), x.mean(-1, keepdim=True), x.prod(1), x.cumsum(1), x[:, None].sum(1)),
    "extremes": lambda x: (x.amax(1), x.amin(dim=1), x.argmax(1), x.argmin(1, True), x.logsumexp(1)),
    "any and all": lambda x: ((x > 0).any(1), (x > 0).all(1, keepdim=True)),
    "shapes": lambda x: (x.view(len(x), 3, 1), x.flatten(), x[:, None].squeeze(1), x[:, :1].expand(-1, 2)),
    "axes": lambda x: (x.T, (x[:, None] * WEIGHTS[0]).permute(2, 0, 1), x[:, None].transpose(1, 2)),
    "joining": lambda x: (torch.cat([x, x[:, :0], x > 0], 1), torch.stack([x, -x], -1), torch.stack([x, -x])),
    "parting": lambda x: (*x.split([1, 2], 1), *x.split(2, dim=1), *x.unbind(1)),
    "slices": lambda x: (
        x[:, 1:],
        x[..., ::2],
        x[:, -1],
        x[:, None, :-1, None],
        (x[:, None] * ROW[:, None])[:, 0, 1],
    ),
    "positions": lambda x: (x[:, PLACES], x[:, [1, 0]], WEIGHTS[x.argmax(1)], x.index_select(1, PLACES)),
    "gather": lambda x: x.gather(1, x.argmax(1, keepdim=True)),
    "products": lambda x: (x @ WEIGHTS, torch.einsum("nd,mde->nme", x, WEIGHTS), torch.addcmul(ROW, x, x)),
    "layers": lambda x: (
        functional.linear(x, WEIGHTS[0], ROW),
        functional.linear(x[:, None], WEIGHTS[0], ROW),
    ),
    "fused": lambda x: (
        functional.linear(x, WEIGHTS[0], ROW).clamp(0, 1),
        (x * x).sum(1),
        torch.addmm(x, x, WEIGHTS[0]),
        torch.addmm(ROW[:1], x, WEIGHTS[0]),
        torch.addmm(x, x, WEIGHTS[0], beta=-1),
        ((0.5 - x) * 8 / 3 - 1).clamp(0, 1),
        (x.long() / 2).clamp(0, 1),
    ),
    "ensemble": lambda x: torch.baddbmm(ROW, x.expand(4, -1, -1), WEIGHTS),
    "constants": lambda x: (
        torch.ones_like(x),
        x.new_zeros(len(x)),
        ROW.expand(2, len(x), 3),
        x[:, :0].sum(1),
    ),
    "in place": in_place,
}


def exported(function, whole=()):
    tape, larger = (record(function, [torch.randn(rows, 3)], whole) for rows in (2, 3))
    model = translation.translate(
        tape, larger, ["x"], [f"y{index}" for index in range(len(tape.outputs))], {}
    )
    model.graph.name = "test"
    onnx.checker.check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    for rows in (1, 7):
        x = torch.randn(rows, 3, generator=torch.Generator().manual_seed(rows))
        for actual, expected in zip(
            session.run(None, {"x": x.numpy()}), record(function, [x]).outputs, strict=True
        ):
            np.testing.assert_allclose(actual, expected.numpy(), rtol=1e-5, atol=1e-5, strict=True)
    return model


@pytest.mark.parametrize("calls", CALLS)
def test_usual_calls_need_no_exporter_and_answer_as_torch_does(calls, monkeypatch):
    monkeypatch.delattr(translation, "export_call")
    exported(CALLS[calls])


def test_any_other_call_goes_to_torchs_exporter():
    exported(lambda x: functional.layer_norm(x * 2, [3], ROW) + 1)


def test_nothing_is_computed_twice_or_for_nothing():
    def wasteful(x):
        x.sin()
        return (x.exp() + x.exp())[:, None].sum(1) * 1 + ROW.exp()

    assert [node.op_type for node in exported(wasteful).graph.node] == ["Exp", "Add", "Add"]


def test_a_stand_in_is_replaced_by_its_own_nodes():
    class Positive(StandIn):
        def forward(self, x):
            return torch.from_numpy((x.numpy() > 0).astype("f"))

        def to_onnx(self):
            return parser.parse_model(
                '<opset_import: ["ai.onnx.ml": 3]>'
                "g (float[N, 3] a) => (float[N, 3] b) {b = ai.onnx.ml.Binarizer(a)}"
            )

    positive = Positive()
    model = exported(lambda x: positive(x + 1) - positive(x), [positive])
    assert [node.op_type for node in model.graph.node] == ["Add", "Binarizer", "Binarizer", "Sub"]


def test_a_value_that_would_bypass_the_graph_is_refused():
    with pytest.raises(NotImplementedError, match="'item'"):
        exported(lambda x: x * x.sum().item())
