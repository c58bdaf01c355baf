"""Compile the kernels of one update for sm_90 and print their PTX, which needs no GPU.

test_gpu.py runs this in a subprocess, because a process that interprets kernels can't compile them.
"""

from unittest.mock import patch

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.jit import JITFunction, mangle_type

from glorot.engines.gpu.engine import TritonEngine
from glorot.engines.protocol import EngineSpec
from glorot.network.costs import nll
from glorot.network.mlp import build_mlp


def compile_kernel(kernel, *arguments, grid, warmup, num_warps=4, **keywords):
    """Replace `JITFunction.run`: compile the kernel for these arguments instead of launching it."""
    values = dict(zip(kernel.arg_names, arguments, strict=False)) | keywords
    constants = {name: value for name, value in values.items() if name.isupper() or value is None}
    signature = {
        name: "constexpr" if name in constants else mangle_type(values[name])
        for name in kernel.arg_names
    }
    source, target = ASTSource(kernel, signature, constants), GPUTarget("cuda", 90, 32)
    print(triton.compile(source, target, {"num_warps": num_warps}).asm["ptx"])


engine = TritonEngine(EngineSpec(build_mlp([20, 30, 9], torch.nn.PReLU), nll, 3), 1)
with patch.object(JITFunction, "run", compile_kernel):
    engine.apply_updates(torch.zeros(3, 20), torch.zeros(3, dtype=torch.int64), [0.1])
