"""What a service says of the models that it serves, shaped as the HTTP body."""

from pydantic import BaseModel, Field


class CandidateReport(BaseModel):
    """How a candidate has fared since it, or the model beside it, last changed."""

    version: str
    rows: int = Field(description="Rows that both answered. The three shares are of these.")
    agreement: float | None = Field(description="Both gave the same label, or both abstained.")
    abstention_rate: float | None
    model_abstention_rate: float | None
    unreadable: int = Field(description="Rows that the candidate would have refused.")
    failed: int = Field(description="Rows on which it failed to run.")
    dropped: int = Field(description="Rows that it had no time for.")
    obstacles: tuple[str, ...] = Field(description="How promoting it would break callers or guarantees.")


class ListedModel(BaseModel):
    name: str
    version: str
    default: bool = Field(description="Whether `/predict` and `/model` mean this one.")
    candidate: CandidateReport | None


class ModelListing(BaseModel):
    models: list[ListedModel]
