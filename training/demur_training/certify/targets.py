"""The guarantees that a user asks for."""

from dataclasses import dataclass

from demur_model.errors import SettingsError


@dataclass(frozen=True)
class Targets:
    """False when it asks for nothing."""

    max_error: float | None = None
    confidence: float = 0.95
    set_coverage: float | None = None

    def __post_init__(self) -> None:
        for flag, value, example in (
            ("--max-error", self.max_error, "0.05 for 5%"),
            ("--confidence", self.confidence, "0.95 for 95%"),
            ("--set-coverage", self.set_coverage, "0.9 for 90%"),
        ):
            if value is not None and not 0 < value < 1:
                raise SettingsError(f"{flag} must be above 0 and below 1, such as {example}, not {value:g}.")
        if self.confidence < 0.5:
            raise SettingsError(
                f"--confidence is the chance that the guarantee is true, so it must be at least 0.5, "
                f"such as 0.95 for 95%, not {self.confidence:g}."
            )

    def __bool__(self) -> bool:
        return self.max_error is not None or self.set_coverage is not None
