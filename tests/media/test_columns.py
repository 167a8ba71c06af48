"""What training makes of image and text columns, up to the export."""

import numpy as np
import polars as pl
import pytest
from PIL import Image

from demur_model.errors import DataError
from demur_training.data.loading import load_training
from demur_training.data.selection import Selection
from demur_training.reporter import Reporter
from tests.support.media import GRADES, depth_map, encoded, photo

RANDOM = np.random.default_rng(0)
PHOTOS = np.stack([photo(row // 4, RANDOM) for row in range(12)])
LABELS = [GRADES[row // 4] for row in range(12)]
FILES = [encoded(each) for each in PHOTOS]
NAMES = [f"{label}/{row:02}.png" for row, label in enumerate(LABELS)]


def load(data, **selection):
    selection = selection or {"images": {"photo": "image"}}
    return load_training(data, Selection("grade", **selection), reporter=Reporter(quiet=True))


def pixels(dataset):
    return dataset.tensors(np.arange(len(dataset)))["photo"]


@pytest.fixture
def folder(tmp_path):
    for name, content in zip(NAMES, FILES, strict=True):
        (tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "photos" / name).write_bytes(content)
    return tmp_path / "photos"


def table_of(folder, names):
    pl.DataFrame({"image": names, "grade": LABELS}).write_csv(folder / "table.csv")
    return folder / "table.csv"


def parquet_of(folder, cells):
    pl.DataFrame({"image": cells, "grade": LABELS}).write_parquet(folder / "table.parquet")
    return folder / "table.parquet"


def npz_of(folder, cells):
    np.savez_compressed(folder / "table.npz", image=cells, grade=LABELS)
    return folder / "table.npz"


def littered(folder):
    for name in ("bent/Thumbs.db", "bent/._00.png", ".ipynb_checkpoints/00.png", "README.txt"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("no image")
    return folder


SOURCES = {
    "paths": lambda folder: table_of(folder, NAMES),
    "absolute paths": lambda folder: table_of(folder, [f" {folder / name} " for name in NAMES]),
    "Windows paths": lambda folder: table_of(folder, [name.replace("/", "\\") for name in NAMES]),
    "class folders": littered,
    "Parquet bytes": lambda folder: parquet_of(folder, FILES),
    "Parquet paths": lambda folder: parquet_of(folder, NAMES),
    "Hugging Face Parquet": lambda folder: parquet_of(folder, [{"bytes": b, "path": "x"} for b in FILES]),
    "npz": lambda folder: npz_of(folder, PHOTOS),
    "npz, channels first": lambda folder: npz_of(folder, PHOTOS.transpose(0, 3, 1, 2) / 255),
    "arrays": lambda _: {"image": PHOTOS, "grade": LABELS},
    "Pillow images": lambda _: {"image": [Image.fromarray(each) for each in PHOTOS], "grade": LABELS},
    "a DataFrame": lambda _: pl.DataFrame({"image": FILES, "grade": LABELS}),
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_every_source_gives_the_same_rows(source, folder):
    dataset = load(source(folder))
    assert [dataset.classes[label] for label in dataset.labels] == LABELS
    np.testing.assert_array_equal(pixels(dataset), PHOTOS)


@pytest.mark.parametrize(
    ("images", "channels", "bits"),
    [
        ([PHOTOS[0][:, :, 0]], 1, 8),
        ([depth_map(0, RANDOM)], 1, 16),
        ([depth_map(0, RANDOM), PHOTOS[0][:, :, 0]], 1, 16),
        ([depth_map(0, RANDOM), PHOTOS[0][:9, :7]], 3, 8),
    ],
)
def test_a_view_keeps_the_colour_and_the_depth_that_its_images_have(images, channels, bits):
    [view] = load({"image": [encoded(images[row % len(images)]) for row in range(12)], "grade": LABELS}).views
    assert (view.channels, view.bits) == (channels, bits)


def test_an_empty_cell_is_a_missing_view_and_text_is_never_parsed(folder):
    texts = ["", "NA", "none", "007", *["fine"] * 8]
    pl.DataFrame({"image": [*NAMES[:-1], ""], "text": texts, "grade": LABELS}).write_csv(folder / "table.csv")
    dataset = load(folder / "table.csv", images={"photo": "image"}, texts={"note": ("text",)})
    assert np.argwhere(~dataset.present).tolist() == [[0, 1], [11, 0]]


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("gone.png", "no such file"),
        ("bent", "no such file"),
        ("table.csv", "isn't a PNG"),
        ("s3://b/a.png", "URL"),
    ],
)
def test_a_bad_path_names_its_row_and_file(folder, cell, cause):
    with pytest.raises(DataError, match=f"Row 13, column 'image', file '{cell}': .*{cause}"):
        load(table_of(folder, [*NAMES[:-1], cell]))


def test_a_file_that_is_cut_short_names_its_row_and_file(folder):
    (folder / NAMES[2]).write_bytes(FILES[2][:500])
    with pytest.raises(DataError, match=f"Row 4, column 'image', file '{NAMES[2]}': the image is corrupt"):
        pixels(load(table_of(folder, NAMES)))


def test_a_text_view_takes_at_most_two_columns():
    with pytest.raises(DataError, match="one text or a pair"):
        load({"a": LABELS, "b": LABELS, "c": LABELS, "grade": LABELS}, texts={"note": ("a", "b", "c")})
