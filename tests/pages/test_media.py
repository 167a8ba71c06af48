import base64
import io

import numpy as np
import pytest
from PIL import Image

from tests.support.media import b64, encoded, photo


@pytest.fixture
def playground(visit, server):
    return visit(server, query="?model=media", width=320)


def choose_image(playground, content):
    file = {"name": "part.jpg", "mimeType": "image/jpeg", "buffer": content}
    playground.page.get_by_label("Choose an image for photo").set_input_files(file)


def test_a_chosen_image_is_sent_as_it_is_until_noise_is_added(playground, server):
    content = encoded(photo(1, np.random.default_rng(0)), "JPEG")
    choose_image(playground, content)
    assert playground.sent["photo"] == b64(content)
    [expected] = server.ask("media", playground.sent)
    assert playground.table("sources")["photo"][0] == expected["sources"]["photo"]["label"]
    assert playground.view("photo").get_by_role("img").is_visible()
    assert not playground.scrolls_sideways

    playground.add_noise("photo", 100)
    noisy = Image.open(io.BytesIO(base64.b64decode(playground.sent["photo"]["b64"])))
    assert np.asarray(noisy.convert("RGB")).std() == pytest.approx(255 / 12**0.5, rel=0.05)
    playground.add_noise("photo", 0)
    playground.settle()
    playground.reload()
    assert playground.sent["photo"] == b64(content)


def test_a_file_that_is_no_image_is_explained(playground):
    for content in (b"not a picture", b""):
        choose_image(playground, content)
        assert playground.verdict.startswith("No opinion. “part.jpg” isn't a PNG, JPEG or WebP image")
    playground.switch("photo", False)
    assert playground.table("sources")["photo"][0] == "missing"


def test_a_text_and_a_pair_are_typed_and_garbled(playground):
    playground.type("note", "remark", "<i>жук</i> 猫 🙂")
    playground.type("review", "question", "is the part bent")
    playground.type("review", "answer", "")
    assert playground.sent["note"] == "<i>жук</i> 猫 🙂"
    assert playground.sent["review"] == ["is the part bent", ""]
    playground.add_noise("note", 100)
    garbled = playground.sent["note"]
    assert garbled.isascii()
    assert [len(word) for word in garbled.split()] == [10, 1, 1]
    assert playground.view("note").get_by_text(f"Sent: {garbled}").is_visible()
    playground.type("note", "remark", " ")
    assert playground.table("sources")["note"][0] == "missing"


def test_pasted_json_fills_every_kind_of_view(playground):
    image = b64(encoded(photo(2, np.random.default_rng(0))))
    as_url = f"data:image/png;base64,{image['b64']}"
    assert playground.paste_json(f'{{"photo": {{"b64": "{as_url}"}}, "review": ["sound", "good"]}}') == ""
    missing = dict.fromkeys(["gauge", "depth", "note"])
    assert playground.sent == {**missing, "photo": image, "review": ["sound", "good"]}
