"""The mean singular value of the Jacobian between two layers (the paper's equation 17).

An SVD per example is too slow, and a convolution's Jacobian is too large to store. Lanczos
quadrature (Ubaru, Chen and Saad, 2017) estimates the mean from a few Jacobian-vector products.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

LANCZOS_STEP_COUNT = 20


def estimate_mean_singular_value(output: Tensor, source: Tensor) -> float:
    """Estimate the mean singular value of ∂output/∂source, over all examples.

    The time depends only on the operations between the two tensors.

    Returns:
        The estimate, or NaN if `output` is not a twice differentiable function of `source`.
    """
    # Autograd skips the part of the graph below a non-leaf input, but traverses all of it for a
    # leaf. So the cotangent derives from `output`; its values don't matter.
    cotangent = output.clone()

    def multiply_transposed(vector: Tensor) -> Tensor:
        return _compute_vjp(output, source, vector)

    def multiply(vector: Tensor) -> Tensor:
        # Jᵀ·cotangent is linear in the cotangent, so its own backward pass multiplies by J.
        return _compute_vjp(transposed_product, cotangent, vector)

    try:
        transposed_product = _compute_vjp(output, source, cotangent)
        if output.numel() <= source.numel():
            return _estimate_mean_root(lambda x: multiply(multiply_transposed(x)), output)
        return _estimate_mean_root(lambda x: multiply_transposed(multiply(x)), source)
    except RuntimeError:  # parallel branches, or an operation with no second derivative
        return math.nan


def _compute_vjp(output: Tensor, source: Tensor, vector: Tensor) -> Tensor:
    # A hook injects `vector`, because passing it as grad_outputs makes torch import sympy: 0.5 s.
    alias = output.view_as(output)
    alias.register_hook(lambda _: vector)
    return torch.autograd.grad(
        alias.sum(), source, retain_graph=True, create_graph=vector.requires_grad
    )[0]


def _estimate_mean_root(multiply: Callable[[Tensor], Tensor], template: Tensor) -> float:
    """Estimate the mean square root of a positive semidefinite operator's eigenvalues."""
    signs = torch.randint(2, template.shape, generator=torch.Generator().manual_seed(0)) * 2 - 1
    vector = signs.to(template) / math.sqrt(template.numel())
    previous_vector = torch.zeros_like(template)
    diagonal, off_diagonal = [], [0.0]
    for _ in range(LANCZOS_STEP_COUNT):
        product = multiply(vector)
        diagonal.append(float((product * vector).sum()))
        product = product - diagonal[-1] * vector - off_diagonal[-1] * previous_vector
        off_diagonal.append(float(product.norm()))
        if not off_diagonal[-1] > 1e-5 * diagonal[0]:  # the Krylov subspace is exhausted
            break
        vector, previous_vector = product / off_diagonal[-1], vector
    tridiagonal = np.diag(diagonal) + np.diag(off_diagonal[1:-1], -1)
    if not np.isfinite(tridiagonal).all():
        return math.nan
    eigenvalues, eigenvectors = np.linalg.eigh(tridiagonal)
    return float(eigenvectors[0] ** 2 @ np.sqrt(eigenvalues.clip(0)))
