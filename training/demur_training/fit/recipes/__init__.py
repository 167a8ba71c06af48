"""The recipes, by the names that users give."""

from collections.abc import Mapping
from typing import Any

from demur_model.errors import SettingsError
from demur_training.fit.job import Recipe
from demur_training.fit.recipes.mp_enn import MpEnnRecipe
from demur_training.fit.recipes.robust import RobustRecipe
from demur_training.fit.recipes.tmc import EdlRecipe, EtmcRecipe, TmcRecipe
from demur_training.fit.settings import parse_settings

DEFAULT_RECIPE = "robust"

RECIPES: dict[str, type[Recipe[Any]]] = {
    "robust": RobustRecipe,
    "tmc": TmcRecipe,
    "etmc": EtmcRecipe,
    "edl": EdlRecipe,
    "mp-enn": MpEnnRecipe,
}


def choose_recipe(options: Mapping[str, Any]) -> Recipe[Any]:
    """The recipe that `options["recipe"]` names, with the other options as its settings."""
    values = dict(options)
    name = values.pop("recipe", DEFAULT_RECIPE)
    if not isinstance(name, str) or name not in RECIPES:
        raise SettingsError(f"There is no recipe {name!r}; the recipes are {', '.join(RECIPES)}.")
    return RECIPES[name](name, parse_settings(RECIPES[name].settings_type, values, name))
