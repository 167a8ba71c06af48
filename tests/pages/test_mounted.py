"""All three pages, with two models and keys, inside a team's own application."""

import json
import re
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

import demur
from tests.pages.page import Page
from tests.pages.review import Review
from tests.service.test_create_app import mounted, stock_uvicorn
from tests.support.server import Server
from tests.support.voting_model import voting_model

SECOND = "zwölf"


class Docs(Page):
    def settle(self):
        expect(self.page.locator(".btn.authorize")).to_be_visible()

    def execute(self, operation, path="predict"):
        with self.page.expect_response(f"**/{path}") as answer:
            operation.get_by_role("button", name="Execute").click()
        return answer.value.json()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    (folder / "votes.onnx").write_bytes(voting_model())
    (folder / f"{SECOND}.onnx").write_bytes(voting_model(("x", "y"), ["other"]))
    app = demur.create_app(folder, default="votes", store=folder / "store.db", api_keys="k", review_keys="r")
    with stock_uvicorn(mounted(app)) as http:
        yield SimpleNamespace(url=str(http.base_url.join("/ml/demur")), http=http)


def test_the_playground_chooses_a_model_and_its_trials_reach_no_reviewer(visit, server):
    playground = visit(server)
    playground.page.keyboard.type("k\n")
    assert list(playground.table("classes")) == ["a", "b", "c"]
    assert playground.verdict.startswith("Declined")
    playground.page.get_by_label("Model").select_option(SECOND)
    playground.type("other", "other_1", "9,5")
    assert playground.verdict.startswith("Answered “y”")
    assert playground.page.url.endswith("?model=zw%C3%B6lf")
    queue = server.http.get(f"{server.url}/reviews", headers={"authorization": "Bearer r"}).json()
    assert sum(model["waiting"] for model in queue["models"]) == 0


def test_the_review_page_takes_only_a_review_key_and_keeps_it_over_a_reload(visit, server):
    body = {"instances": [{"_id": "empty"}]}
    server.http.post(
        f"{server.url}/models/{SECOND}/predict", json=body, headers={"authorization": "Bearer k"}
    )
    review = visit(server, Review)
    refusal = server.http.get(f"{server.url}/reviews").json()["detail"]
    assert refusal[1:] in review.text("#key-help")
    review.page.keyboard.type("k\n")
    assert review.text("#trouble").startswith("That key was refused.")
    review.page.keyboard.type("r\n")
    review.look()
    review.reload()
    assert review.press("2") == "empty"
    assert review.text("#last-label") == "You labelled empty as y."
    assert review.text("#progress").endswith("all saved")


def test_the_review_page_asks_for_no_key_where_none_would_help(visit, tmp_path):
    (model := tmp_path / "votes.onnx").write_bytes(voting_model())
    with stock_uvicorn(demur.create_app(model, store=tmp_path / "store.db", api_keys="k")) as http:
        review = visit(SimpleNamespace(url=str(http.base_url).rstrip("/")), Review)
        assert "no review key, so set DEMUR_REVIEW_KEYS" in review.text("#trouble")
        assert review.page.locator("#key-form").is_hidden()


def test_docs_fill_in_an_example_that_was_opened_before_the_key_was_given(visit, server):
    docs = visit(server, Docs, "docs#key=r")
    default = docs.page.locator(".opblock", has_text="Predict, or abstain")
    default.locator(".opblock-summary-control").click()
    assert json.loads(default.locator("textarea").input_value()) == {"instances": [{}], "trial": True}
    docs.page.locator(".btn.authorize").click()
    docs.page.locator(".modal-ux input").first.fill("k")
    docs.page.locator(".modal-ux .btn.authorize").first.click()
    docs.page.locator(".close-modal").click()
    expect(default.locator("textarea")).to_have_value(re.compile("left"))
    assert docs.execute(default)["predictions"][0]["sources"]["left"]["present"]

    second = docs.page.locator(".opblock", has_text="Ask this model").last
    second.locator(".opblock-summary-control").click()
    assert docs.execute(second)["classes"] == ["x", "y"]

    queue = docs.page.locator(".opblock", has_text="What waits for a label")
    queue.locator(".opblock-summary-control").click()
    assert [model["waiting"] for model in docs.execute(queue, "reviews")["models"]] == [0, 0]


def test_docs_of_a_plain_server_load_nothing_from_elsewhere_and_run_the_example_with_a_key(visit, tmp_path):
    (model := tmp_path / "votes.onnx").write_bytes(voting_model())
    with Server(model, env={"DEMUR_API_KEYS": "k"}) as server:
        page = (docs := visit(server, Docs, "docs")).page
        page.locator(".btn.authorize").click()
        page.locator(".modal-ux input").fill("k")
        with page.expect_response("**/openapi.json"):
            page.locator(".modal-ux .btn.authorize").click()
        page.locator(".close-modal").click()
        page.get_by_text("Predict, or abstain").click()
        expect(page.locator("textarea")).to_have_value(re.compile("left"))
        assert docs.execute(page)["predictions"][0]["sources"]["left"]["present"]


def test_the_examples_of_the_api_reach_no_reviewer(server):
    key = {"authorization": "Bearer k"}
    paths = server.http.get(f"{server.url}/openapi.json", headers=key).json()["paths"]
    for path in ("/predict", "/v2/models/{name}/infer"):
        example = paths[path]["post"]["requestBody"]["content"]["application/json"]["example"]
        server.http.post(server.url + path.format(name="votes"), json=example, headers=key).raise_for_status()
    review_key = {"authorization": "Bearer r"}
    [last] = server.http.get(f"{server.url}/predictions?order=newest&limit=1", headers=review_key).json()[
        "predictions"
    ]
    assert last["prediction"]["abstain"]
    assert not any(
        model["waiting"]
        for model in server.http.get(f"{server.url}/reviews", headers=review_key).json()["models"]
    )


def test_a_link_with_the_key_opens_the_review_page_and_leaves_no_trace_of_it(visit, server):
    review = visit(server, Review, "/#key=r")
    assert review.text("#no-row").startswith("Nothing is waiting.")
    assert review.page.url == f"{server.url}/review"
