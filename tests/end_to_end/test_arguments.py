"""A wrong type given to a public function is a DemurError that names the argument."""

import pytest

import demur
from demur.arguments import names_wrong_types
from tests.support.pumps import pump_table

TABLE = pump_table(30)


@pytest.mark.parametrize(
    "wrong",
    [
        {"output": None},
        {"views": ["temp"]},
        {"views": {"a": 5}},
        {"drop": 3},
        {"max_error": "0.05"},
        {"max_miss": 0.1},
        {"config": 7},
        {"images": "photo"},
        {"lable": "state"},
    ],
    ids=str,
)
def test_train_names_the_argument(tmp_path, wrong):
    with pytest.raises(demur.DemurError, match=next(iter(wrong)).replace("_", ".")):
        demur.train(TABLE, **{"label": "state", "output": tmp_path / "m.onnx"} | wrong)


def test_the_other_functions_do_too(pump_model, tmp_path):
    for call, name in [
        (lambda: demur.load(None), "path"),
        (lambda: demur.load(pump_model, threads="2"), "threads"),
        (lambda: demur.evaluate(5, TABLE), "model"),
        (lambda: demur.evaluate(pump_model, TABLE, report=True), "report"),
        (lambda: demur.calibrate(pump_model, TABLE, output=3, max_error=0.1), "output"),
        (lambda: demur.compare(None, pump_model, TABLE), "old"),
    ]:
        with pytest.raises(demur.DemurError, match=name):
            call()


def test_a_fault_of_our_own_is_not_blamed_on_the_caller():
    @names_wrong_types
    def faulty(share: float):
        return share + "1"

    with pytest.raises(TypeError, match="unsupported operand"):
        faulty(1)
