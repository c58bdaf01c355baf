"""The processor's peak rate of multiply-adds, as a lower bound on the time of an update."""

from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils

from glorot.engines.fused.intrinsics import emit_call, intrinsic
from glorot.engines.fused.vector_ir import FLOAT, LANE_COUNT, VECTOR

# Independent dependency chains: more than the FMA units have in flight.
CHAIN_COUNT = 12 if LANE_COUNT == 8 else 24


@intrinsic
def _repeat_multiply_adds(_, count, value):
    def emit(context, builder, signature, arguments):
        factor = builder.insert_element(VECTOR([0.5] * LANE_COUNT), arguments[1], ir.IntType(32)(0))
        initial_values = [VECTOR([index] * LANE_COUNT) for index in range(CHAIN_COUNT)]
        accumulators = [cgutils.alloca_once_value(builder, each) for each in initial_values]
        with cgutils.for_range(builder, arguments[0]):
            for total in accumulators:
                operands = [builder.load(total), factor, factor]
                result = emit_call(builder, f"llvm.fmuladd.v{LANE_COUNT}f32", VECTOR, operands)
                builder.store(result, total)
        result = factor
        for total in accumulators:
            result = builder.fadd(result, builder.load(total))
        return emit_call(builder, f"llvm.vector.reduce.fmax.v{LANE_COUNT}f32", FLOAT, [result])

    return numba.float32(numba.intp, numba.float32), emit


@numba.njit(nogil=True)
def _run_on_one_core(count, value):
    return _repeat_multiply_adds(count, value)


def run_at_peak_rate(flop_count, thread_count):
    """Execute `flop_count` floating-point operations on registers alone."""
    count = int(flop_count / (2 * LANE_COUNT * CHAIN_COUNT * thread_count))
    with ThreadPoolExecutor(thread_count) as pool:
        list(pool.map(_run_on_one_core, [count] * thread_count, [np.float32(0.5)] * thread_count))
