"""What a kind of fallback does: it words a request and reads the reply. `Caller` does the rest."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Literal, NamedTuple

from demur_service.fallback.config import Config

Error = Literal["timeout", "unavailable", "over_limit", "invalid", "declined"]


class Question(NamedTuple):
    cells: dict[str, Any]
    """JSON values by column name. An image is `{"b64": ...}`."""
    classes: Sequence[str]
    is_trial: bool = False


class Labelling(NamedTuple):
    label: str | None = None
    error: Error | None = None
    cause: str = ""
    """For the log, so it quotes nothing of a row or a reply."""
    tokens: tuple[int, int] = (0, 0)
    """Read and written."""


class Kind(ABC):
    optional_fields: ClassVar[dict[str, tuple[bytes, ...]]] = {}
    """Fields of the body that a server may lack, and the words by which its refusal would name each."""

    def __init__(self, config: Config) -> None:
        self.config = config

    @property
    @abstractmethod
    def path(self) -> str:
        """What follows the configured URL."""

    @abstractmethod
    def body(self, question: Question) -> dict[str, Any]: ...

    @abstractmethod
    def read(self, reply: bytes, question: Question) -> Labelling:
        """Raises ValueError if it isn't this protocol's reply. The caller checks that a label is a class."""
