import pytest
import torch
from torch.distributions import Dirichlet, kl_divergence
from torch.testing import assert_close

from demur_model.errors import SettingsError
from demur_model.nn.opinion import Opinion
from demur_training.fit.losses import dirichlet_loss
from demur_training.fit.recipes import choose_recipe
from demur_training.fit.settings import read_config
from tests.support.fitting import Fit, blobs

SHORT = {"epochs": 40, "learning_rate": 0.05}
RAMP = {"kl_epochs": 10}


@pytest.mark.parametrize(
    ("options", "widths", "sources"),
    [
        ({"recipe": "tmc", **RAMP}, (4, 4), ["v0", "v1"]),
        ({"recipe": "etmc", **RAMP}, (4, 4), ["v0", "v1", "joint"]),
        ({"recipe": "etmc", "fusion": "yager", **RAMP}, (4,), ["v0"]),
        ({"recipe": "edl", **RAMP}, (4, 4), ["joint"]),
        ({"recipe": "mp-enn"}, (6,), ["v0/1", "v0/2", "v0/3"]),
        ({"recipe": "mp-enn", "fusion": "dempster"}, (4, 4), ["v0", "v1"]),
    ],
)
def test_each_recipe_learns_with_its_own_sources(options, widths, sources):
    model = Fit(blobs(200, widths), **SHORT, **options)
    assert [source.name for source in model.fitted.classifier.sources] == sources
    assert model.accuracy(blobs(200, widths, seed=1)) > 0.9


def test_mp_enn_keeps_listening_to_its_later_views():
    rows = blobs(200, (4,) * 5, seed=1)
    model = Fit(blobs(300, (4,) * 5), recipe="mp-enn", epochs=20)
    assert model.accuracy(rows | {"v0": rows["v0"] * float("nan")}) > 0.95
    assert model(rows)["source_trust"].mean(0).min() > 0.5


def test_no_epoch_is_chosen_before_the_ramp_ends():
    # On labels that can't be learned, the validation loss is least at the very start.
    model = Fit(blobs(100, (30,), apart=0), recipe="tmc", epochs=25, kl_epochs=20)
    assert model.fitted.chosen["chosen_epoch"] >= 20


def test_the_dirichlet_loss_is_the_papers():
    evidence, truth = torch.tensor([[5.0, 1.0, 0.5]]), torch.tensor([[1.0, 0.0, 0.0]])
    alpha, misleading = evidence + 1, Dirichlet(torch.tensor([[1.0, 2.0, 1.5]]))
    kl = kl_divergence(misleading, Dirichlet(torch.ones(1, 3)))
    expected = alpha.sum(1).digamma() - alpha[:, 0].digamma() + 0.3 * kl
    assert_close(dirichlet_loss(Opinion.from_evidence(evidence, 3), truth, 0.3), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recipe": "tcm"}, "no recipe 'tcm'; the recipes are robust, tmc"),
        ({"recipe": "tmc", "fusion": "vote"}, "the rules are dempster, yager"),
        ({"fusion": "yager"}, "robust always uses Dempster's rule"),
        ({"epoch": 3}, "no setting 'epoch'; it has .*epochs"),
        ({"epochs": 0}, "'epochs' is invalid"),
        ({"learning_rate": float("nan")}, "'learning_rate' is invalid"),
        ({"recipe": "tmc", "epochs": 10}, r"epochs \(10\) must be at least kl_epochs"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(SettingsError, match=message):
        choose_recipe(options)


def test_a_config_saved_by_notepad_is_read(tmp_path):
    (tmp_path / "a.toml").write_bytes(b"\xef\xbb\xbfrecipe = 'tmc'\r\nlearning_rate = 1\r\n")
    assert choose_recipe(read_config(tmp_path / "a.toml")).settings.learning_rate == 1
