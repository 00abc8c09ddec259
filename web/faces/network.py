"""Runs MediaPipe's face models, which are TFLite files, on NumPy.

LiteRT cannot load the landmark model, because three of its operators are MediaPipe's own.
"""

from typing import Any

import numpy as np
import tflite
from flatbuffers import flexbuffers
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Array = NDArray[Any]

_TYPES = {
    tflite.TensorType.FLOAT32: np.float32,
    tflite.TensorType.FLOAT16: np.float16,
    tflite.TensorType.INT32: np.int32,
}


class Network:
    def __init__(self, file: bytes) -> None:
        self._model = tflite.Model.GetRootAs(file)
        self._graph = self._model.Subgraphs(0)

    def run(self, picture: Array) -> list[Array]:
        """The outputs, flattened, for one picture of height × width × 3."""
        graph = self._graph
        values = {graph.Inputs(0): picture[None].astype(np.float32)}
        for operator in map(graph.Operators, range(graph.OperatorsLength())):
            code = self._model.OperatorCodes(operator.OpcodeIndex())
            name = (code.CustomCode() or b"").decode() or tflite.opcode2name(code.BuiltinCode())
            inputs = [
                values[index] if index in values else self._constant(index)
                for index in operator.InputsAsNumpy()
            ]
            shape = graph.Tensors(operator.Outputs(0)).ShapeAsNumpy()
            values[operator.Outputs(0)] = _apply(name, operator, inputs, shape).reshape(shape)
        return [values[index].ravel() for index in graph.OutputsAsNumpy()]

    def _constant(self, index: int) -> Array:
        tensor = self._graph.Tensors(index)
        data: Array = self._model.Buffers(tensor.Buffer()).DataAsNumpy()
        return data.view(_TYPES[tensor.Type()]).reshape(tensor.ShapeAsNumpy())


def _apply(name: str, operator: Any, inputs: list[Array], shape: Array) -> Any:
    """Only what these models use: no fused activation or dilation, and equal strides."""
    x, *rest = inputs
    match name:
        case "DEQUANTIZE":
            return x.astype(np.float32)
        case "RESHAPE" | "STRIDED_SLICE":  # the one slice takes everything
            return x
        case "ADD":
            return x + rest[0]
        case "MUL":
            return x * rest[0]
        case "RELU":
            return np.maximum(x, 0)
        case "PRELU":
            return np.where(x > 0, x, x * rest[0])
        case "PAD":
            return np.pad(x, rest[0])
        case "CONCATENATION":
            return np.concatenate(inputs, _options(operator, tflite.ConcatenationOptions()).Axis())
        case "CONV_2D":
            stride = _options(operator, tflite.Conv2DOptions()).StrideW()
            windows = _windows(x, rest[0].shape[1], stride, shape[1])
            return np.einsum("yxcij,oijc->yxo", windows, rest[0], optimize=True) + rest[1]
        case "DEPTHWISE_CONV_2D":
            stride = _options(operator, tflite.DepthwiseConv2DOptions()).StrideW()
            windows = _windows(x, rest[0].shape[1], stride, shape[1])
            return np.einsum("yxcij,ijc->yxc", windows, rest[0][0]) + rest[1]
        case "MAX_POOL_2D":
            pool = _options(operator, tflite.Pool2DOptions())
            return _windows(x, pool.FilterWidth(), pool.StrideW(), shape[1]).max(axis=(3, 4))
        case "Landmarks2TransformMatrix":
            return _region(x[0, :, :2], flexbuffers.Loads(bytes(operator.CustomOptionsAsNumpy())))
        case "TransformTensorBilinear":
            grid = np.stack(np.meshgrid(range(shape[2]), range(shape[1])), axis=-1)
            return _sample(x[0], _transform(grid, rest[0][0]))
        case "TransformLandmarks":
            return _transform(x, rest[0][0])
    raise NotImplementedError(name)


def _options(operator: Any, options: Any) -> Any:
    table = operator.BuiltinOptions()
    options.Init(table.Bytes, table.Pos)
    return options


def _windows(x: Array, size: int, stride: int, count: int) -> Array:
    """`count` × `count` square windows, padded as TensorFlow pads."""
    missing = max((count - 1) * stride + size - x.shape[1], 0)
    sides = (missing // 2, missing - missing // 2)
    padded = np.pad(x[0], (sides, sides, (0, 0)))
    return sliding_window_view(padded, (size, size), axis=(0, 1))[::stride, ::stride]


def _region(points: Array, options: dict[str, Any]) -> Array:
    """The matrix from a small grid to the levelled box around some of the points."""
    across, down = points[options["right_rotation_idx"]] - points[options["left_rotation_idx"]]
    rotation = np.array([[across, -down], [down, across]]) / np.hypot(across, down)
    level = points[options["subset_idxs"]] @ rotation
    size = np.ptp(level, axis=0) * (options["scale_x"], options["scale_y"])
    matrix = np.eye(4, dtype=np.float32)
    matrix[:2, :2] = rotation * size / (options["output_width"], options["output_height"])
    matrix[:2, 3] = rotation @ (level.min(axis=0) + level.max(axis=0) - size) / 2
    return matrix


def _transform(points: Array, matrix: Array) -> Any:
    return points @ matrix[:2, :2].T + matrix[:2, 3]


def _sample(features: Array, at: Array) -> Any:
    """Bilinear interpolation, with zeros outside."""
    x_weights, y_weights = (
        np.maximum(1 - np.abs(at[..., axis, None] - np.arange(len(features))), 0) for axis in (0, 1)
    )
    return np.einsum("abx,aby,yxc->abc", x_weights, y_weights, features, optimize=True)
