"""The smallest avatar: a square for a head, whose lower edge every morph moves."""

import json
import struct

import numpy as np

_FLOAT = 5126
_SQUARE = np.array([(-1, 0, 0), (1, 0, 0), (1, 2, 0), (-1, 0, 0), (1, 2, 0), (-1, 2, 0)], "<f4")
_DROP = np.array([(0, -0.5 * (y == 0), 0) for _, y, _ in _SQUARE], "<f4")


def tiny_glb(*morphs, scale=1.0, needs=None):
    arrays = [_SQUARE, _DROP]
    square = {"attributes": {"POSITION": 0}, "material": 0}
    document = {
        "asset": {"version": "2.0"},
        "extensionsRequired": [needs] if needs else [],
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0, "scale": [scale] * 3, "translation": [scale, 9 * scale, 0]}],
        "materials": [{"pbrMetallicRoughness": {"metallicFactor": 0}}],
        "meshes": [
            {
                "primitives": [square | {"targets": [{"POSITION": 1}] * len(morphs)}],
                "extras": {"targetNames": morphs},
            }
        ],
        "accessors": [
            {"bufferView": index, "componentType": _FLOAT, "type": "VEC3", "count": len(array)}
            | {"min": array.min(0).tolist(), "max": array.max(0).tolist()}
            for index, array in enumerate(arrays)
        ],
        "bufferViews": [
            {"buffer": 0, "byteOffset": index * array.nbytes, "byteLength": array.nbytes}
            for index, array in enumerate(arrays)
        ],
        "buffers": [{"byteLength": sum(array.nbytes for array in arrays)}],
    }
    chunks = _chunk(b"JSON", json.dumps(document).encode())
    chunks += _chunk(b"BIN\0", np.concatenate(arrays).tobytes())
    return struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks


def _chunk(kind, content):
    content += b" " * (-len(content) % 4)
    return struct.pack("<I4s", len(content), kind) + content
