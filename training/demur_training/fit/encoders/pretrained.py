"""Loading a pretrained model by name or from a folder: safetensors weights, and none of its own code."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, Self

import torch

from demur_model.errors import SettingsError

_FILES = ["*.json", "*.txt", "*.model", "model*.safetensors"]
_FILES_IN_SUBFOLDERS = "*/*"
_POOLING = "*_Pooling/config.json"  # where Sentence Transformers keeps it


@dataclass(frozen=True)
class Pretrained:
    folder: Path
    name: str
    """The hub's name, or the folder's without its path."""

    @classmethod
    def find(cls, name: str) -> Self:
        from huggingface_hub import snapshot_download

        if (folder := Path(name).expanduser()).is_dir():
            found = cls(folder, folder.resolve().name)
        elif name.startswith((".", "/", "~")) or folder.exists():
            raise SettingsError(f"The encoder {name} isn't a folder.")
        else:
            with _loading(f"{name}, which is no folder here, can't be fetched from Hugging Face"):
                download = snapshot_download(
                    name, allow_patterns=_FILES, ignore_patterns=_FILES_IN_SUBFOLDERS
                )
                snapshot_download(name, revision=Path(download).name, allow_patterns=_POOLING)
            found = cls(Path(download), name)
        if not any(found.folder.glob("model*.safetensors")):
            raise SettingsError(
                f"The encoder {name} has no model.safetensors. Other formats can run code, so none is loaded."
            )
        return found

    @cached_property
    def model(self) -> Any:
        return self.load("AutoModel")

    def load(self, kind: str) -> Any:
        """`kind` names one of the library's automatic classes."""
        with _loading(f"{self.name} can't be loaded"):
            model, report = getattr(import_module("transformers"), kind).from_pretrained(
                self.folder,
                use_safetensors=True,
                trust_remote_code=False,
                # Left open, a configuration could name a kernel to download.
                attn_implementation="eager",
                dtype=torch.float32,
                output_loading_info=True,
            )
        if missing := sorted(key for key in report["missing_keys"] if not _is_unused(key)):
            raise SettingsError(f"The encoder {self.name} lacks some of its weights, such as {missing[0]}.")
        return model.eval()

    def tokenizer(self) -> Any:
        from transformers import AutoTokenizer

        with _loading(f"{self.name} has no tokenizer that can be loaded"):
            tokenizer = AutoTokenizer.from_pretrained(self.folder, trust_remote_code=False)
        # With no vocabulary in the folder, the library makes up one that holds only its marks.
        if len(tokenizer) <= len(tokenizer.all_special_ids):
            raise SettingsError(f"The encoder {self.name} has no tokenizer: save one in its folder.")
        return tokenizer

    def image_processor(self) -> Any:
        from transformers import AutoImageProcessor

        with _loading(f"{self.name} has no image processor that can be loaded"):
            return AutoImageProcessor.from_pretrained(self.folder, trust_remote_code=False)

    def preprocessing(self) -> dict[str, Any]:
        """Read as plain JSON, since the library's image processors need torchvision."""
        return self._configuration("preprocessor_config.json")

    def pooling(self) -> dict[str, Any]:
        return self._configuration(_POOLING)

    def default_prompt(self) -> str:
        stated = self._configuration("config_sentence_transformers.json")
        return str((stated.get("prompts") or {}).get(stated.get("default_prompt_name"), ""))

    def _configuration(self, pattern: str) -> dict[str, Any]:
        if (path := next(self.folder.glob(pattern), None)) is None:
            return {}
        with _loading(f"{self.name} has a damaged {path.relative_to(self.folder)}"):
            return dict(json.loads(path.read_bytes()))


def first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:300].rstrip(". ")


def _is_unused(key: str) -> bool:
    return any(part in key for part in ("pooler", "mask_token", "num_batches_tracked"))


@contextmanager
def _loading(failure: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub's, the library's and the file format's errors share no base class
        remote = "trust_remote_code" in str(error)
        cause = "it needs code of its own, which is never run" if remote else first_line(error)
        raise SettingsError(f"The encoder {failure}: {cause}.") from error
