import numpy as np
import pytest
import torch

from demur_model.nn.encoders.camera import CameraCheck, Look
from demur_model.nn.encoders.image import to_frames
from demur_model.views import ImageView
from tests.support.media import encoded, photo

VIEW = ImageView(name="photo", column="file", height=64, width=64)


def frames(images):
    return to_frames(torch.tensor(np.stack([VIEW.to_row(image) for image in images])), 255)


def trust(training, labels, images):
    return CameraCheck(Look.of(frames(training)), torch.tensor(labels))(frames(images))[:, 0].tolist()


def scenes(seed, count=30):
    random = np.random.default_rng(seed)
    return [photo(row % 3, random) for row in range(count)], [row % 3 for row in range(count)]


def grainy(colour, deviation, seed, size=(32, 32)):
    return np.random.default_rng(seed).normal(colour, deviation, (*size, 3)).clip(0, 255).astype(np.uint8)


def static(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


DEAD = {
    "black": grainy(0, 0, 0),
    "saturated": grainy(255, 0, 0),
    "one colour": grainy((0, 0, 255), 0, 0),
    "dark with sensor noise": grainy(6, 4, 0),
    "gaussian noise": grainy(128, 60, 0),
    "noise, enlarged": static(28, 28),
    "noise, at the view's size": static(64, 64, 3),
    "noise, shrunk": static(480, 640, 3),
    "noise as a JPEG": encoded(static(120, 160, 3), "JPEG"),
}


@pytest.mark.parametrize("frame", DEAD.values(), ids=DEAD)
def test_a_dead_frame_gets_no_trust(frame):
    assert trust(*scenes(0), [frame]) == [0]


def test_scenes_are_trusted_even_when_dim_or_grainy():
    new, _ = scenes(1)
    dim = [image // 8 for image in new]
    noisy = [grainy(image, 40, 0, image.shape[:2]) for image in new]
    assert set(trust(*scenes(0), new + dim + noisy)) == {1}


def test_a_few_dead_frames_in_training_do_not_make_them_usual():
    training, labels = scenes(0)
    training[:6] = [DEAD["black"]] * 6
    assert trust(training, labels, [DEAD["black"]]) == [0]


def test_a_class_that_really_is_plain_is_trusted_and_dead_frames_still_are_not():
    colours = [(200, 40, 40), (40, 160, 60)]
    training = [grainy(colours[row % 2], 20, row) for row in range(20)]
    new = [grainy(colour, 20, 99) for colour in colours]
    assert trust(training, [0, 1] * 10, [*new, *DEAD.values()]) == [1, 1] + [0] * len(DEAD)
