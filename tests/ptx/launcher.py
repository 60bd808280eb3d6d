"""The child process of driver.py: launches one kernel through the CUDA driver's API, pickle in and pickle out."""

import ctypes
import pickle
import sys
from ctypes import byref, c_int, c_size_t, c_uint, c_void_p

CLUSTER_DIMENSION = 4


class Attribute(ctypes.Structure):
    _fields_ = (("id", c_int), ("padding", c_int), ("value", c_uint * 16))


class Configuration(ctypes.Structure):
    _fields_ = (
        *(("grid", c_uint * 3), ("block", c_uint * 3), ("shared", c_uint)),
        *(("stream", c_void_p), ("attributes", ctypes.POINTER(Attribute)), ("attribute_count", c_uint)),
    )


def launch(library, is_hardware, ptx, name, arguments, grid, block, cluster, shared):
    """An argument is a bytearray for memory, which is changed in place, or the bytes of a parameter."""
    cuda = ctypes.CDLL(library)

    def call(function, *values):
        if status := getattr(cuda, function)(*values):
            sys.exit(f"{function} gave the status {status}")

    if is_hardware:
        call("cuInit", 0)
        call("cuDevicePrimaryCtxRetain", byref(context := c_void_p()), 0)
        call("cuCtxSetCurrent", context)
    allocate, copy = ("cuMemAlloc_v2", "cuMemcpy") if is_hardware else ("cudaMalloc", "cudaMemcpy")
    parameters, memories = [], []
    for argument in arguments:
        if isinstance(argument, bytes):
            parameters.append(ctypes.create_string_buffer(argument))
            continue
        host, size = (ctypes.c_char * len(argument)).from_buffer(argument), c_size_t(len(argument))
        call(allocate, byref(address := c_void_p()), size)
        call(copy, address, host, size)
        parameters.append(address)
        memories.append((host, address, size))
    call("cuModuleLoadData", byref(module := c_void_p()), ptx.encode())
    call("cuModuleGetFunction", byref(kernel := c_void_p()), module, name.encode())
    attribute = ctypes.pointer(Attribute(CLUSTER_DIMENSION, 0, cluster or ()))
    pointers = (c_void_p * len(parameters))(*map(ctypes.addressof, parameters))
    call(
        "cuLaunchKernelEx",
        byref(Configuration(grid, block, shared, None, attribute, bool(cluster))),
        kernel,
        pointers,
        None,
    )
    if is_hardware:
        call("cuCtxSynchronize")
    for memory in memories:
        call(copy, *memory)
    return arguments


if __name__ == "__main__":
    pickle.dump(launch(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
