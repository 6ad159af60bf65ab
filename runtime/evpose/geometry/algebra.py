"""Sums on 3-vectors and 3×3 matrices as tuples, which compiled code keeps in registers.

Numba's own linear algebra needs SciPy, which the runtime does without.
"""

import math

import numpy as np

from evpose._util.jit import kernel

Vector = tuple[float, float, float]
#: A matrix's rows.
Matrix = tuple[Vector, Vector, Vector]

ORIGIN: Vector = (0.0, 0.0, 0.0)


@kernel
def load(values: np.ndarray) -> Vector:
    return values[0], values[1], values[2]


@kernel
def load_matrix(rows: np.ndarray) -> Matrix:
    return load(rows[0]), load(rows[1]), load(rows[2])


@kernel
def store(vector: Vector, values: np.ndarray) -> None:
    values[0], values[1], values[2] = vector


@kernel
def scaled(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@kernel
def plus(a: Vector, b: Vector, factor: float) -> Vector:
    """a + factor·b"""
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@kernel
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@kernel
def norm(a: Vector) -> float:
    return math.sqrt(dot(a, a))


@kernel
def unit(a: Vector) -> Vector:
    return scaled(a, 1 / norm(a))


@kernel
def times(m: Matrix, a: Vector) -> Vector:
    return dot(m[0], a), dot(m[1], a), dot(m[2], a)


@kernel
def matrix_sum(m: Matrix, n: Matrix, factor: float) -> Matrix:
    """m + factor·n"""
    return plus(m[0], n[0], factor), plus(m[1], n[1], factor), plus(m[2], n[2], factor)


@kernel
def inverse(m: Matrix) -> Matrix:
    """Of a symmetric matrix."""
    first = cross(m[1], m[2])
    factor = 1 / dot(m[0], first)
    return (
        scaled(first, factor),
        scaled(cross(m[2], m[0]), factor),
        scaled(cross(m[0], m[1]), factor),
    )


@kernel
def spheroid(axis: Vector, across: float, along: float) -> Matrix:
    """The matrix that scales by `along` in the unit direction `axis`, and by `across` round it."""
    extra = along - across
    return (
        plus((across, 0.0, 0.0), axis, extra * axis[0]),
        plus((0.0, across, 0.0), axis, extra * axis[1]),
        plus((0.0, 0.0, across), axis, extra * axis[2]),
    )
