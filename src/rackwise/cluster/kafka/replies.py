"""Reading a reply ourselves, where it has an entry for each partition of a cluster.

kafka-python makes an object of every entry, which takes seconds on a large cluster. A decoder here only notes where
each entry starts, and then lifts whole columns out of the bytes with numpy.
"""

import struct
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, BinaryIO

import numpy as np

from rackwise.model.table import Ints

MORE = 0x80  # in a byte of a varint: another follows


class Reply:
    """A position in the body of a reply. In a flexible version, lengths are varints and each struct ends in tags."""

    def __init__(self, data: bytes, version: int, flexible: bool) -> None:
        self.data, self.version, self.flexible, self.at = data, version, flexible, 0

    def number(self, form: str, since: int = 0, otherwise: int = 0) -> int:
        """`form` is as for `struct`. A version before `since` lacks the field."""
        if self.version < since:
            return otherwise
        found: int = struct.unpack_from(form, self.data, self.at)[0]
        self.at += struct.calcsize(form)
        return found

    def count(self) -> int:
        """Of the entries of an array."""
        found = self._varint() - 1 if self.flexible else self.number(">i")
        if found > len(self.data) - self.at:
            raise ValueError("An array is longer than the reply.")
        return max(0, found)

    def take(self, size: int) -> bytes:
        self.at += size
        return self.data[self.at - size : self.at]

    def string(self) -> str | None:
        size = self._varint() - 1 if self.flexible else self.number(">h")
        return None if size < 0 else self.take(size).decode()

    def skip_tags(self) -> None:
        for _ in range(self._varint() if self.flexible else 0):
            self._varint()
            self.take(self._varint())

    def after_tags(self, at: int) -> int:
        self.at = at
        self.skip_tags()
        return self.at

    def column(self, starts: Ints, form: str) -> Ints:
        """The number at each of these positions. `form` is a numpy type."""
        kind = np.dtype(form)
        everywhere = np.ndarray(max(0, len(self.data) - kind.itemsize + 1), kind, self.data, strides=(1,))
        return everywhere[starts].astype(np.int64)

    def _varint(self) -> int:
        found = shift = 0
        while (byte := self.data[self.at]) >= MORE:
            found, shift, self.at = found | (byte - MORE) << shift, shift + 7, self.at + 1
        self.at += 1
        return found | byte << shift


Decode = Callable[[Reply], Any]
Encode = Callable[[int, bool], bytes]  # from a version, and whether that is flexible


class Decoded:
    """A request that is answered with what `decode` makes of the reply.

    With `encode`, that gives its body, and kafka-python only chooses the version and writes the header. It asks a
    request's header for the class of the response, so this stands in for both.
    """

    def __init__(self, request: Any, decode: Decode, encode: Encode | None = None) -> None:
        vars(self).update(_request=request, _decode=decode, _encode=encode)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._request, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._request, name, value)

    @property
    def header(self) -> Any:
        header = self._request.header
        response = SimpleNamespace(parse_header=header.get_response_class().parse_header, decode=self._read)
        return SimpleNamespace(correlation_id=header.correlation_id, get_response_class=lambda: response)

    def encode(self, framed: bool, header: bool) -> Any:
        request = self._request
        if self._encode is None:
            return request.encode(framed=framed, header=header)
        flexible = request.flexible_version_q(request.API_VERSION)
        message = request.encode_header(flexible) + self._encode(request.API_VERSION, flexible)
        return len(message).to_bytes(4) + message

    def _read(self, body: BinaryIO) -> Any:
        """A ValueError is what makes kafka-python close the connection."""
        version = self._request.API_VERSION
        reply = Reply(bytes(body.read()), version, self._request.flexible_version_q(version))
        try:
            found = self._decode(reply)
        except LookupError as error:
            raise ValueError("The reply is cut short, or is not to this request.") from error
        if reply.at != len(reply.data):
            raise ValueError("The reply does not end where its last field does.")
        return found
