import numpy as np
import pytest
from PIL import ExifTags, Image

from demur_model.runtime import Model
from demur_service.client import Client
from tests.support.media import b64, encoded, part_instances, write_parts
from tests.support.server import Server


@pytest.fixture(scope="module")
def server(media_model):
    with Server(media_model) as started:
        yield started


@pytest.fixture(scope="module")
def instances(tmp_path_factory):
    return part_instances(write_parts(tmp_path_factory.mktemp("parts"), 20, seed=1))


def beliefs(answer):
    return np.array([prediction.belief for prediction in answer.predictions])


def test_images_and_texts_are_answered_as_in_process(server, instances):
    pixels = np.random.default_rng(0).integers(0, 256, (40, 50, 3), np.uint8)
    instances = [
        *instances,
        {"photo": pixels, "depth": pixels[..., 0].astype(np.uint16) * 200},
        {"photo": encoded(pixels, "PNG"), "review": ("sound?", "no")},
        {"photo": Image.fromarray(pixels).convert("CMYK")},
    ]
    with Client(server.url) as client:
        np.testing.assert_allclose(
            beliefs(client.predict(instances)), beliefs(Model.load(server.path).predict(instances)), atol=1e-5
        )


def test_a_corrupt_image_is_named(server, instances):
    response = server.predict(*instances, {"photo": b64(b"no picture")})
    assert response.status_code == 422
    assert response.json()["detail"].startswith("instance 20, view 'photo'")


@pytest.mark.parametrize("nested", [False, True])
def test_v2_takes_pixels_and_tokens(server, instances, nested):
    model = Model.load(server.path)
    tensors = model.packer.stack(model.packer.pack(instances[:3]))
    inputs = server.http.get("/v2/models/media").json()["inputs"]
    for entry in inputs:
        tensor = tensors[entry["name"]]
        cells = np.where(tensor != tensor, None, tensor)
        entry |= {"shape": tensor.shape, "data": (cells if nested else cells.ravel()).tolist()}
    [belief, *_] = server.http.post("/v2/models/media/infer", json={"inputs": inputs}).json()["outputs"]
    np.testing.assert_allclose(belief["data"], model.run(tensors)["belief"].ravel(), atol=1e-5)


@pytest.mark.parametrize(("name", "datatype", "cell"), [("photo", "UINT8", 256), ("note", "INT64", 10**9)])
def test_v2_refuses_a_pixel_or_token_out_of_range(server, name, datatype, cell):
    [shape] = [[1, *view.row_shape] for view in Model.load(server.path).manifest.views if view.name == name]
    tensor = {"name": name, "datatype": datatype, "shape": shape, "data": np.full(shape, cell).tolist()}
    response = server.http.post("/v2/models/media/infer", json={"inputs": [tensor]})
    assert response.status_code == 400
    assert repr(name) in response.json()["error"]


def test_the_documented_example_works(server):
    request = server.http.get("/openapi.json").json()["paths"]["/predict"]["post"]["requestBody"]
    assert server.http.post("/predict", json=request["content"]["application/json"]["example"]).is_success


def test_four_of_the_largest_images_at_once_take_the_memory_of_one(server, pool):
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    photo = b64(encoded(Image.new("LA", (8000, 8000)), compress_level=1, exif=exif))  # 256 MB when decoded
    before = server.peak_memory
    assert list(pool.map(lambda _: server.predict({"photo": photo}).status_code, range(4))) == [200] * 4
    assert server.peak_memory - before < 350e6
