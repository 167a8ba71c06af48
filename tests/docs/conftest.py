import pytest

from demur_training.fit import recipes

QUICK = {"epochs": 1, "least_steps": 60, "folds": 2, "hidden": 32, "binned_hidden": 0, "boosting_rounds": 0}


@pytest.fixture
def quick_fits(monkeypatch):
    """An example that chooses no recipe gets a smaller `robust`."""
    choose = recipes.choose_recipe
    monkeypatch.setattr(recipes, "choose_recipe", lambda given: choose(given or QUICK))
