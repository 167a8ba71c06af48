from playwright.sync_api import expect

from tests.pages.review import MARKUP, Review
from tests.support.chat_server import ChatServer, Reply, says
from tests.support.server import wait_for
from tests.support.voting_model import voting_model


def test_the_pages_show_the_fallbacks_answer_and_call_its_labels_model_labelled(server, visit):
    with ChatServer(lambda call: says(MARKUP)) as chat:
        chat.write_config(server.folder / "cascade.fallback.toml", labels=True)
        query = server.serve("cascade", voting_model(("a", "b", MARKUP)))
        wait_for(lambda: server.http.get("/models/cascade").json()["fallback"])
        playground = visit(server, query=query)
        said = playground.page.locator("#fallback")

        playground.paste_json('[{"left": [9, 0, 0]}, {"left": [0.3, 0, 0]}]')
        expect(said).to_be_empty()
        assert not any("0.3" in call.row for call in chat.calls), "only the row in view may cost a call"
        playground.field("left", "left_0").fill("")
        playground.page.keyboard.type("0.123456", delay=20)
        expect(said).to_have_text(f"The fallback answers {MARKUP}.")
        assert 0 < sum("0.1" in call.row for call in chat.calls) < 6  # not one a key

        server.queue("cascade", {"first": {"left": [9, 0, 0]}})
        wait_for(lambda: server.http.get("/audit?model=cascade").json()["guarantees"][0]["model_labelled"])
        review = visit(server, Review, query)
        review.open_tab("Guarantees")
        expect(review.page.locator("#checks")).to_contain_text("agreement with the fallback model")

        chat.reply = lambda call: Reply({}, 500)
        playground.type("left", "left_0", "0.2")
        expect(said).to_have_text("The fallback is unavailable.")
