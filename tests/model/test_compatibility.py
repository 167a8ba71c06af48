import pytest

from demur_model.compatibility import Changes
from demur_model.errors import InstanceError
from demur_model.instances import to_tensors
from demur_model.manifest import Guarantee, Manifest, Source, TrainingData
from demur_model.views import Column, ImageView, TableView, TextView


def table(name, *columns):
    return TableView(name=name, columns=[Column(name=c) if isinstance(c, str) else c for c in columns])


DRIVE, HEAT = table("drive", "speed", "torque"), table("heat", "air")
PHOTO = ImageView(name="photo", column="file", height=8, width=8)


def manifest(*views, classes=("fault", "ok"), guarantees=()):
    views = views or (DRIVE, HEAT)
    return Manifest(
        demur_version="0",
        recipe="robust",
        fusion="dempster",
        classes=classes,
        views=views,
        sources=[Source(name=view.name, views=[view.name]) for view in views],
        label="state",
        settings={},
        training_data=TrainingData(rows=0, digest=""),
        guarantees=guarantees,
    )


def guarantee(kind, bound, confidence=None, **more):
    return Guarantee(kind=kind, bound=bound, confidence=confidence, rows=100, **more)


def test_a_retrained_model_changes_nothing():
    retrained = manifest(HEAT, table("drive", Column(name="speed", mean=3, spread=2), "torque"))
    assert Changes.between(manifest(), retrained).obstacles == ()


@pytest.mark.parametrize(
    ("views", "words"),
    [
        ([DRIVE], "the views are gone: 'heat'"),
        ([table("all", "speed", "torque", "air")], "the views are gone: 'drive', 'heat'"),
        ([table("drive", "speed"), HEAT], "'drive' no longer takes the columns 'torque'"),
        ([table("drive", "speed", "torque", "air"), HEAT], "'drive' also needs the columns 'air'"),
        ([DRIVE, PHOTO.model_copy(update={"name": "heat"})], "'heat' changes from table to image"),
    ],
)
def test_each_cause_of_a_refusal_is_named(views, words):
    with pytest.raises(InstanceError):
        to_tensors(views, [{"drive": [1500, 40], "heat": [300]}])
    assert words in Changes.between(manifest(), manifest(*views)).requests[0]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ([DRIVE], [table("drive", "torque", "speed")], "another order"),
        ([HEAT], [table("heat", Column(name="air", kind="category"))], "from number to category: 'air'"),
        ([DRIVE], [DRIVE, HEAT], "Rows would need columns that they did not before: 'air'"),
        ([PHOTO], [PHOTO.model_copy(update={"width": 16})], "another shape"),
        (
            [TextView(name="note", columns=["a", "b"], length=8)],
            [TextView(name="note", columns=["a"], length=8)],
            "number of texts from 2 to 1",
        ),
    ],
)
def test_other_forms_of_request_count_too(old, new, words):
    (cause,) = Changes.between(manifest(*old), manifest(*new)).requests
    assert words in cause


@pytest.mark.parametrize(
    ("classes", "words"),
    [
        (("ok", "worn"), "never be answered again: 'fault'"),
        (("fault", "ok", "worn"), "not seen before: 'worn'"),
        (("ok", "fault"), "another order"),
    ],
)
def test_changes_of_classes_are_named(classes, words):
    changes = Changes.between(manifest(), manifest(classes=classes))
    assert words in changes.answers[0]
    assert not changes.requests


@pytest.mark.parametrize(
    ("old", "new", "lost", "gained"),
    [
        (("max_error", 0.05, 0.95), ("max_error", 0.05, 0.95), False, False),
        (("max_error", 0.05, 0.95), ("max_error", 0.02, 0.95), False, True),
        (("max_error", 0.05, 0.95), ("max_error", 0.1, 0.95), True, False),
        (("max_error", 0.05, 0.95), ("max_error", 0.02, 0.9), True, True),
        (("max_error", 0.05, 0.95), ("set_coverage", 0.99), True, True),
        (("set_coverage", 0.9), ("set_coverage", 0.95), False, True),
        (("set_coverage", 0.9), ("set_coverage", 0.8), True, False),
    ],
)
def test_a_guarantee_is_kept_only_by_one_at_least_as_strong(old, new, lost, gained):
    changes = Changes.between(*(manifest(guarantees=[guarantee(*given)]) for given in (old, new)))
    assert (bool(changes.lost), bool(changes.gained), bool(changes.obstacles)) == (lost, gained, lost)


def test_a_guarantee_for_one_class_is_not_kept_by_that_of_another():
    old, new = (
        manifest(guarantees=[guarantee("max_miss", 0.1, 0.95, class_name=name)]) for name in ("fault", "ok")
    )
    assert Changes.between(old, new).obstacles == (
        "The guarantee max_miss 0.1 for 'fault' is dropped or weakened.",
    )


def test_coverage_of_each_class_keeps_the_coverage_of_all_rows_but_not_the_reverse():
    overall = manifest(guarantees=[guarantee("set_coverage", 0.9)])
    each = manifest(
        guarantees=[guarantee("class_coverage", 0.9, class_name=name) for name in ("fault", "ok")]
    )
    assert (len(Changes.between(overall, each).obstacles), len(Changes.between(each, overall).lost)) == (0, 2)
