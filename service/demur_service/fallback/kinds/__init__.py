"""The protocols that a fallback may speak, one file each."""

from demur_service.fallback.kinds.demur import AnotherDemur
from demur_service.fallback.kinds.kind import Kind
from demur_service.fallback.kinds.openai import ChatCompletions

KINDS: dict[str, type[Kind]] = {"openai": ChatCompletions, "demur": AnotherDemur}
