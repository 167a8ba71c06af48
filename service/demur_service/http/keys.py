"""API keys or review keys, from the settings and from a file that may change."""

import hashlib
import hmac
from collections.abc import Iterable
from pathlib import Path

from pydantic import SecretStr

from demur_model.errors import SettingsError
from demur_service.engine.watched_file import WatchedFile
from demur_service.logs import logger
from demur_service.refusals import Unauthorized


class Keys:
    def __init__(self, fixed: Iterable[SecretStr], file: Path | None) -> None:
        self._fixed = [_digest(key.get_secret_value().encode()) for key in fixed]
        self._file = WatchedFile(file) if file else None
        self._digests = self._fixed + (_read(self._file.path) if self._file else [])
        self.required = bool(self._fixed or self._file)
        if self._file and not self._digests:
            logger.warning(
                "%s holds no key, so the routes that it guards are closed until it does.", self._file.path
            )

    def accepts(self, authorization: bytes | None) -> bool:
        if not self.required:
            return True
        scheme, _, key = (authorization or b"").partition(b" ")
        # Digests are of one length, and every one is compared, so the time tells nothing of any key.
        offered = _digest(key.strip())
        matches = sum(hmac.compare_digest(offered, digest) for digest in self._digests)
        return matches > 0 and scheme.lower() == b"bearer"

    def check(self, authorization: bytes | None) -> None:
        if not self.accepts(authorization):
            raise Unauthorized("this route needs a valid API key, sent as 'Authorization: Bearer KEY'")

    def refresh(self) -> None:
        if self._file and self._file.has_changed():
            try:
                self._digests = self._fixed + _read(self._file.path)
            except SettingsError as error:
                if self._file.retry_later():
                    logger.error("%s The earlier keys stay in force until it can be read.", error)
            else:
                logger.info("Read %s again; keys in force: %d.", self._file.path, len(self._digests))


def _read(path: Path) -> list[bytes]:
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except OSError as error:
        raise SettingsError(f"The key file {path} can't be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SettingsError(f"The key file {path} isn't UTF-8 text.") from None
    keys = (key.strip() for line in lines if not line.lstrip().startswith("#") for key in line.split(","))
    return [_digest(key.encode()) for key in keys if key]


def _digest(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()
