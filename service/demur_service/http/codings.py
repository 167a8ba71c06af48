"""Request bodies that are compressed."""

import asyncio
import zlib
from collections.abc import Callable

from demur_service.refusals import Malformed, TooLarge, UnsupportedCoding

_PACKED = (b"gzip", b"x-gzip", b"deflate")
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_PIECE_BYTES = 2**10
"""It unpacks to a megabyte at most."""
_PIECES_A_TURN = 16


def is_packed(content_encoding: bytes | None) -> bool:
    coding = (content_encoding or b"identity").lower()
    if coding != b"identity" and coding not in _PACKED:
        raise UnsupportedCoding("Content-Encoding must be gzip or deflate, or be left out")
    return coding in _PACKED


def check_plain(body: bytes | bytearray) -> None:
    if body.startswith(b"\x1f\x8b"):
        raise Malformed("the body is compressed, so it needs the header 'Content-Encoding: gzip'")


async def unpack(packed: bytes | bytearray, limit: int, hold: Callable[[int], None]) -> bytearray:
    """`hold` is told the size as it grows. A gzip file may have several members, one after another."""
    inflater, body = zlib.decompressobj(_GZIP_OR_ZLIB), bytearray()
    for number, start in enumerate(range(0, len(packed), _PIECE_BYTES), 1):
        piece = bytes(packed[start : start + _PIECE_BYTES])
        while piece:
            if inflater.eof:
                inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
            try:
                body += inflater.decompress(piece)
            except zlib.error:
                raise Malformed("the body isn't compressed as Content-Encoding says") from None
            piece = inflater.unused_data
        if len(body) > limit:
            raise TooLarge(f"the body unpacks to more than the limit of {limit} bytes")
        hold(len(body))
        if number % _PIECES_A_TURN == 0:
            await asyncio.sleep(0)
    if not inflater.eof:
        raise Malformed("the compressed body is cut short")
    return body
