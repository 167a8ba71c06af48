"""Everything about the service that can be set. Each field is also a `DEMUR_` variable."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from demur_model.errors import SettingsError

MIB = 2**20

_FLAGS = ("host", "port", "name", "default", "device", "workers", "store", "fallback")

StoredInputs = Literal["all", "review", "none"]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="DEMUR_", env_ignore_empty=True, frozen=True)

    model: Path
    name: str | None = Field(default=None, min_length=1)
    default: str | None = Field(default=None, min_length=1)
    reload: Literal["any", "compatible"] = "any"
    examples: Path | None = None
    fallback: Path | None = None

    host: str = "127.0.0.1"
    port: int = Field(default=8000, ge=0, le=65535)

    device: Literal["auto", "cpu", "cuda"] = "auto"
    gpu_wanted: bool = False
    workers: int = Field(default=1, ge=1)
    threads: int | None = Field(default=None, ge=1)

    max_body_bytes: int = Field(default=32 * MIB, ge=1)
    max_instances: int = Field(default=4096, ge=1)
    max_depth: int = Field(default=32, ge=4, le=128)
    max_queue: int = Field(default=1024, ge=1)
    max_queue_bytes: int = Field(default=128 * MIB, ge=1)
    max_connections: int = Field(default=2048, ge=1)
    deadline_seconds: float = Field(default=30, gt=0, allow_inf_nan=False)
    drain_seconds: float = Field(default=1, ge=0, allow_inf_nan=False)
    broken_seconds: float = Field(default=10, gt=0)

    api_keys: Annotated[tuple[SecretStr, ...], NoDecode] = ()
    api_keys_file: Path | None = None

    store: SecretStr | None = None
    store_inputs: StoredInputs = "all"
    store_required: bool = False
    store_wait_seconds: float = Field(default=1.5, gt=0, allow_inf_nan=False)
    retain_days: float = Field(default=90, gt=0, le=10**6)
    audit_share: float = Field(default=0.02, ge=0, le=1)
    when_broken: Literal["decline", "answer"] = "decline"
    lease_seconds: float = Field(default=600, gt=0, le=10**6)
    review_keys: Annotated[tuple[SecretStr, ...], NoDecode] = ()
    review_keys_file: Path | None = None
    review_hosts: str = ""

    log_format: Literal["text", "json"] = "text"
    access_log: bool | None = None

    @field_validator("port", mode="before")
    @classmethod
    def _ignore_service_link(cls, port: object) -> object:
        # Kubernetes sets DEMUR_PORT=tcp://… in every pod beside a Service named demur.
        is_link = isinstance(port, str) and port.startswith("tcp://")
        return cls.model_fields["port"].default if is_link else port

    @field_validator("store", mode="before")
    @classmethod
    def _path_as_text(cls, store: object) -> object:
        return str(store) if isinstance(store, Path) else store or None

    @field_validator("api_keys", "review_keys", mode="before")
    @classmethod
    def _split_keys(cls, keys: object) -> object:
        if not isinstance(keys, str):
            return keys
        if found := [key.strip() for key in keys.split(",") if key.strip()]:
            return found
        raise ValueError("it is set but holds no key")

    @classmethod
    def from_options(cls, **options: Any) -> Self:
        """Settings from the options that were given, and from the environment for those that are None."""
        try:
            return cls(**{name: value for name, value in options.items() if value is not None})
        except ValidationError as error:
            problem = error.errors()[0]
            name = str(problem["loc"][0])
            if name == "model":
                raise SettingsError("Name the model file to serve, or set DEMUR_MODEL.") from None
            if name not in cls.model_fields:
                raise SettingsError(f"{name} is no setting; docs/serving.md lists them.") from None
            given = f"--{name}" if name in _FLAGS else name
            origin = f"DEMUR_{name.upper()}" if options.get(name) is None else given
            cause = problem["msg"].removeprefix("Value error, ")
            raise SettingsError(f"{origin} is invalid: {cause[0].lower()}{cause[1:]}.") from None

    @property
    def model_name(self) -> str:
        return (self.name or self.model.stem).encode(errors="replace").decode()  # a path needn't be UTF-8
