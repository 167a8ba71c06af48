"""A fallback's file. No message repeats a value from it, since that could be a misplaced key."""

import os
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

import httpx
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    ValidationError,
    field_validator,
    model_validator,
)

from demur_model.errors import SettingsError
from demur_model.quoting import listed
from demur_service.client.call import is_web_address
from demur_service.refusals import describe


class Config(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    kind: Literal["openai", "demur"]
    url: str = Field(repr=False)
    model: str | None = Field(default=None, min_length=1)
    key_env: str | None = Field(default=None, repr=False)
    instructions: str = ""
    timeout_seconds: float = Field(default=10, gt=0, le=3600)
    concurrency: int = Field(default=8, ge=1, le=1024)
    max_calls_per_minute: int = Field(default=600, ge=1, le=10**6)
    labels: bool = False
    classes: dict[str, str] = {}
    parameters: dict[str, JsonValue] = {}

    @field_validator("url")
    @classmethod
    def _is_web_address(cls, url: str) -> str:
        if not is_web_address(url):
            raise ValueError("it must be like http://localhost:8080/v1")
        return url

    @field_validator("key_env")
    @classmethod
    def _holds_a_key(cls, name: str) -> str:
        if not (key := os.environ.get(name, "").strip()):
            variable = name if re.fullmatch(r"[A-Z]+(_[A-Z0-9]+)*", name) else "that it names"
            raise ValueError(f"the variable {variable} isn't set; it must hold the key")
        if not (key.isascii() and key.isprintable()):  # httpx's own error would quote the key
            raise ValueError("the key in that variable must be printable ASCII")
        return name

    @model_validator(mode="after")
    def _suits_its_kind(self) -> Self:
        if self.kind == "openai" and not self.model:
            raise ValueError("it needs `model`, the name of the model to ask")
        return self

    @classmethod
    def read(cls, path: Path, classes: Sequence[str] | None) -> Self:
        """`classes` are those that it may describe."""
        try:
            config = cls.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
        except OSError as error:
            raise SettingsError(f"{path} can't be read: {error.strerror}.") from None
        except UnicodeDecodeError:
            raise SettingsError(f"{path} must be saved as UTF-8.") from None
        except tomllib.TOMLDecodeError as error:
            raise SettingsError(f"{path} isn't valid TOML: {error}.") from None
        except ValidationError as error:
            problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
            cause = describe(problem).removeprefix("the body: ")
            if problem["type"] == "extra_forbidden":
                cause = f"{problem['loc'][0]} is no setting; they are {', '.join(cls.model_fields)}"
            raise SettingsError(f"{path}: {cause}.") from None
        if classes is not None and (unknown := [name for name in config.classes if name not in classes]):
            raise SettingsError(
                f"{path} describes {listed(unknown)} under [classes], but the classes are {listed(classes)}."
            )
        return config

    @property
    def headers(self) -> dict[str, str]:
        key = {"authorization": f"Bearer {os.environ[self.key_env].strip()}"} if self.key_env else {}
        # A reply's size is limited as it arrives, which a packed one would get round.
        return {"content-type": "application/json", "accept-encoding": "identity", **key}

    @property
    def host(self) -> str:
        """For messages. The rest of the URL may hold a secret."""
        return httpx.URL(self.url).netloc.decode()
