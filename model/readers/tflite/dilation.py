"""The converter writes a dilated convolution as SPACE_TO_BATCH_ND, a plain one, and BATCH_TO_SPACE_ND."""

from dataclasses import replace

import numpy as np
import tflite

from .flatbuffer import Operand, Operator


def with_dilations(operators: list[Operator]) -> list[Operator]:
    """Each such run as padding and one dilated convolution. Any other use is left to be refused."""
    readers: dict[Operand | None, list[Operator]] = {}
    for op in operators:
        readers.setdefault(op.inputs[0] if op.inputs else None, []).append(op)
    replaced: dict[Operator, list[Operator]] = {}
    for first in (op for op in operators if op.kind == "SPACE_TO_BATCH_ND"):
        run = [first]
        while (
            run[-1].kind != "BATCH_TO_SPACE_ND" and len(readers.get(run[-1].output, ())) == 1 and len(run) < 6
        ):
            run += readers[run[-1].output]
        inner = [op for op in run[1:-1] if op.kind not in ("RESHAPE", "EXPAND_DIMS", "SQUEEZE")]
        if run[-1].kind == "BATCH_TO_SPACE_ND" and [op.kind for op in inner] in (
            ["CONV_2D"],
            ["DEPTHWISE_CONV_2D"],
        ):
            joined = _joined(first, inner[0], run[-1])
            if joined:
                replaced |= {op: [] for op in run} | {run[-1]: joined}
    return [new for op in operators for new in replaced.get(op, [op])]


def _joined(split: Operator, conv: Operator, merge: Operator) -> list[Operator]:
    blocks, options = split.input(1).constant, conv.options
    # What is cropped afterwards was padded only to fill the blocks.
    widths = np.pad(split.input(2).constant - merge.input(2).constant, ((1, 1), (0, 0)))
    spacing = options.StrideH(), options.StrideW(), options.DilationHFactor(), options.DilationWFactor()
    plain = set(spacing) == {1} and options.Padding() == tflite.Padding.VALID
    same = np.array_equal(blocks, merge.input(1).constant) and len(widths) == len(split.input().shape)
    if not (plain and same) or widths.min() < 0 or (len(blocks) == 1 and conv.input().shape[1] != 1):
        return []
    shape = tuple((split.input().shape + widths.sum(axis=1)).tolist())
    padded = replace(split.input(), shape=shape)
    image = replace(padded, shape=(1,) * (4 - len(shape)) + shape)
    return [
        Operator("PAD", [split.input(), replace(split.input(2), data=widths)], padded, None),
        Operator("RESHAPE", [padded], image, None),
        replace(conv, inputs=[image, *conv.inputs[1:]], dilations=(1, *blocks.tolist())[-2:]),
        Operator("RESHAPE", [conv.output], merge.output, None),
    ]
