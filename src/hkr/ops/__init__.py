"""The operations of a frozen graph. Each class holds its arguments, bound, rounding error and export."""

from hkr.ops import adaptive_pooling, pooling, smooth, softmax, unit_pooling
from hkr.ops.affine import Affine, Linear
from hkr.ops.arithmetic import Centre, Scale, Shift, Sum
from hkr.ops.base import Constants, NotCertifiable, Operation, Shape
from hkr.ops.conv import Conv1d, Conv2d, ConvTranspose1d, ConvTranspose2d
from hkr.ops.curves import Curves
from hkr.ops.embedding import MassEmbedding
from hkr.ops.gradient_step import GradientStep
from hkr.ops.piecewise import Abs, Clamp, LeakyReLU, PReLU, ReLU
from hkr.ops.ramp_pooling import RampPool
from hkr.ops.rearranging import Reshape, Reshaping, Select
from hkr.ops.reflection import Reflection
from hkr.ops.sorting import FullSort, GroupSort, HalfAbs, MaxMin, SignSplit

__all__ = [
    "Abs",
    "Affine",
    "Centre",
    "Clamp",
    "Constants",
    "Conv1d",
    "Conv2d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "FullSort",
    "GradientStep",
    "GroupSort",
    "HalfAbs",
    "LeakyReLU",
    "Linear",
    "MassEmbedding",
    "MaxMin",
    "NotCertifiable",
    "Operation",
    "PReLU",
    "Curves",
    "RampPool",
    "ReLU",
    "Reflection",
    "Reshape",
    "Reshaping",
    "Scale",
    "Select",
    "Shape",
    "Shift",
    "SignSplit",
    "Sum",
    "adaptive_pooling",
    "pooling",
    "smooth",
    "softmax",
    "unit_pooling",
]
