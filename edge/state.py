"""Stored state as JSON text. What 0.1.0 stored also holds NumPy arrays."""

from __future__ import annotations

import base64
import json
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

State = dict[str, Any]


class PackedArray(msgspec.Struct):
    """A large array as it is stored: little-endian float32, which JSON holds as base64.

    As lists, a 64-channel baseline would add 6 MB to the daemon's peak memory.
    """

    shape: tuple[int, ...]
    float32: bytes

    @classmethod
    def of(cls, values: NDArray[Any]) -> PackedArray:
        return cls(values.shape, values.astype("<f4").tobytes())

    def array(self) -> NDArray[np.float32]:
        return np.frombuffer(self.float32, "<f4").reshape(self.shape).astype(np.float32)


def dump_state(state: State | msgspec.Struct) -> str:
    """Arrays keep their exact bytes, NaN included. Tuples come back as lists."""
    return json.dumps(state, default=_pack, separators=(",", ":"))


def load_state(text: str | bytes) -> State:
    state: State = json.loads(text, object_hook=_unpack)
    return state


def _pack(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return {"$array": base64.b64encode(value.tobytes()).decode(), "dtype": value.dtype.str, "shape": value.shape}
    return msgspec.structs.asdict(value) if isinstance(value, msgspec.Struct) else value.item()


def _unpack(fields: State) -> Any:
    if "$array" not in fields:
        return fields
    return np.frombuffer(base64.b64decode(fields["$array"]), fields["dtype"]).reshape(fields["shape"]).copy()
