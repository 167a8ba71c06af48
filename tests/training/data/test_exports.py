"""Several files at once, and files that `demur export` wrote."""

import numpy as np
import polars as pl
import pytest
from PIL import Image

import demur
from demur_model.errors import CertificationError, DataError
from demur_training.certify.held_out_rows import set_aside
from demur_training.certify.targets import Targets
from demur_training.data.dependence import with_dependence
from demur_training.data.loading import load_training
from demur_training.data.selection import Selection
from demur_training.reporter import Reporter
from tests.support.tables import read

QUICK = {"recipe": "edl", "epochs": 50, "batch_size": 64, "hidden": 16, "validation_share": 0.2}


def own_rows(rows, seed):
    random = np.random.default_rng(seed)
    y = random.integers(2, size=rows)
    line = random.choice(["A", "=B"], rows)
    return pl.DataFrame({"x": random.normal(6 * y, 1), "_z": random.normal(size=rows), "line": line, "y": y})


def exported(rows, drawn, seed):
    """The rows outside the random sample are complaints: their labels are the unlikely ones."""
    in_sample = pl.int_range(rows) < drawn
    return own_rows(rows, seed).with_columns(
        y=pl.when(in_sample).then("y").otherwise(1 - pl.col("y")),
        _prediction_id=pl.int_range(rows).cast(pl.String),
        _answer="y",
        _abstain=~in_sample,
        _random_sample=in_sample,
    )


def test_files_of_different_formats_and_column_orders_read_as_one(tmp_path):
    first, second = own_rows(30, 0), own_rows(20, 1)
    first.write_csv(tmp_path / "first.csv", separator=";", decimal_comma=True)
    second.select(reversed(second.columns)).write_parquet(tmp_path / "second.parquet")
    together = read([tmp_path / "first.csv", tmp_path / "second.parquet"])
    assert together.content == read(pl.concat([first, second])).content


def test_a_column_that_one_file_lacks_is_named_unless_it_is_not_used():
    first = own_rows(30, 0).with_columns(serial=pl.format("pump {}", pl.int_range(30)))
    assert read([first, own_rows(20, 1)]).views == {"features": ["x", "_z", "line"]}
    with pytest.raises(DataError, match="no column 'line', which another file has"):
        read([first, own_rows(20, 1).drop("line")])
    with pytest.raises(DataError, match="no column 'y'"):
        read([first, own_rows(20, 1).drop("y")])


def test_each_files_images_are_found_from_its_own_folder(tmp_path):
    for name, shade in (("old", 10), ("new", 200)):
        (tmp_path / name).mkdir()
        Image.new("L", (4, 4), shade).save(tmp_path / name / "part.png")
        (tmp_path / name / "rows.csv").write_text(f"photo,y\npart.png,{name}\n")
    files = [tmp_path / name / "rows.csv" for name in ("old", "new")]
    dataset = load_training(files, Selection("y", images={"photo": "photo"}), reporter=Reporter(quiet=True))
    assert dataset.inputs["photo"][np.arange(2)].mean((1, 2, 3)).tolist() == [10, 200]


def test_only_an_exports_own_columns_are_never_features():
    assert read(exported(40, 10, 0), views={"all": ["*"]}).views == {"all": ["x", "_z", "line"]}
    assert "_answer" in read(own_rows(40, 0).with_columns(_answer=pl.col("x") * 2)).columns


def test_text_that_an_export_kept_from_running_in_a_spreadsheet_reads_as_it_was(tmp_path):
    escaped = exported(40, 10, 0).with_columns(pl.col("line").replace("=B", "'=B"))
    escaped.write_csv(tmp_path / "export.csv")
    assert read(tmp_path / "export.csv").columns["line"].categories == ("=B", "A")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    output, data = tmp_path_factory.mktemp("exports") / "m.onnx", [own_rows(500, 0), exported(130, 100, 1)]
    return demur.train(data, label="y", output=output, max_error=0.1, config=QUICK, quiet=True)


def test_picked_rows_are_fitted_and_no_figure_rests_on_them(trained):
    (guarantee,) = trained.manifest.guarantees
    assert trained.manifest.training_data.rows == 630
    assert 150 < guarantee.rows <= 300
    assert guarantee.wrong <= 1
    assert trained.manifest.held_out.accuracy > 0.98


def test_calibrate_and_evaluate_use_the_random_sample_and_say_so(trained, tmp_path, capsys):
    later = exported(300, 100, 2)
    result = demur.calibrate(trained.path, later, max_error=0.1, output=tmp_path / "m.onnx")
    assert result.guarantees[0].rows == 100
    assert "random sample alone: 100 of the 300" in capsys.readouterr().err
    figures = demur.evaluate(trained.path, later)
    assert (figures.rows, figures.accuracy > 0.95) == (100, True)
    with pytest.raises(DataError, match="None of the 50 labelled rows"):
        demur.evaluate(trained.path, exported(50, 0, 3))


def test_picked_rows_alone_train_a_model_with_no_figures_and_no_guarantee(tmp_path):
    with pytest.raises(CertificationError, match="only the random sample counts"):
        demur.train(exported(60, 0, 0), label="y", output=tmp_path / "m.onnx", max_error=0.2, config=QUICK)
    assert demur.load(tmp_path / "m.uncertified.onnx").manifest.held_out is None


def test_with_times_no_later_row_of_an_export_is_fitted_while_earlier_ones_certify():
    earlier = own_rows(300, 0).with_columns(day=pl.int_range(300))
    later = exported(200, 40, 1).with_columns(day=300 + pl.int_range(200).shuffle(0))
    dataset = load_training([earlier, later], Selection("y", time="day"), reporter=Reporter(quiet=True))
    aside = set_aside(with_dependence(dataset), Targets.of(max_error=0.1), 0, Reporter(quiet=True))
    assert dataset.times[aside.fitting].max() < dataset.times[aside.held].min()


def test_train_counts_its_share_of_the_samples_unlabelled_rows_and_names_a_model_that_labelled(tmp_path):
    rows = exported(600, 600, 0).with_columns(
        y=pl.when(pl.int_range(600) % 20 > 0).then("y"), _labelled_by=pl.lit("fallback")
    )
    result = demur.train(rows, label="y", output=tmp_path / "m.onnx", max_wrong=0.1, config=QUICK, quiet=True)
    (guarantee,) = result.manifest.guarantees
    assert guarantee.unlabelled == pytest.approx(guarantee.rows / 19, abs=1)
    assert (result.manifest.labels_by, guarantee.labels_by) == ("fallback", "fallback")
    assert "model-labelled" in str(result)
    new = own_rows(100, 5)
    for rows, said in ((new, False), (new.with_columns(_labelled_by=pl.lit("fallback")), True)):
        assert (
            "agreeing with the fallback" in " ".join(str(demur.evaluate(result.model, rows)).split())
        ) == said
