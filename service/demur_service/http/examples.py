"""Instances that the playground offers."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from demur_model.errors import InstanceError, SettingsError
from demur_model.runtime import Model


class Example(BaseModel):
    title: str
    instance: dict[str, Any]

    def fits(self, model: Model) -> bool:
        try:
            model.packer.pack([self.instance])
        except InstanceError:
            return False
        return True


def read_examples(path: Path | None) -> list[Example]:
    if path is None:
        return []
    try:
        return TypeAdapter(list[Example]).validate_json(path.read_text("utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"The examples in {path} can't be read: {error.strerror}.") from None
    except (ValidationError, UnicodeDecodeError):
        raise SettingsError(f"{path} must be a JSON array of objects with a title and an instance.") from None
