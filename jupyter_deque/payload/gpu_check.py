"""Computes a known result on the one GPU that it should see, through the driver's library alone.

Its argument is that GPU's UUID. Without one, it lists the files that it needs. With a file's path after that, it makes
the file, waits until that has gone, and checks that the GPU is as it left it.
"""

import ctypes
import os
import sys
import time

THREADS = 256
# out[i] = i * i + 7. The driver compiles this for whichever card it has.
KERNEL = b"""
.version 6.0
.target sm_50
.address_size 64
.visible .entry squares(.param .u64 out) {
    .reg .u32 %i, %value;
    .reg .u64 %start, %offset, %address;
    ld.param.u64 %start, [out];
    cvta.to.global.u64 %start, %start;
    mov.u32 %i, %tid.x;
    mad.lo.u32 %value, %i, %i, 7;
    mul.wide.u32 %offset, %i, 4;
    add.u64 %address, %start, %offset;
    st.global.u32 [%address], %value;
    ret;
}
"""


def _load() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        sys.exit("the driver's library libcuda.so.1 cannot be loaded")


def check(expected_uuid: str, pause_file: str = "") -> None:
    cuda = _load()

    def call(function: str, *args: object) -> None:
        if not hasattr(cuda, function):
            sys.exit(f"this driver is too old to have {function}")
        if code := getattr(cuda, function)(*args):
            name = ctypes.c_char_p()
            cuda.cuGetErrorName(code, ctypes.byref(name))
            sys.exit(f"{function} gave error {code} ({(name.value or b'unknown').decode()})")

    count, device, uuid = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(16)
    call("cuInit", 0)
    call("cuDeviceGetCount", ctypes.byref(count))
    if count.value != 1:
        sys.exit(f"it saw {count.value} GPUs, not 1")
    call("cuDeviceGet", ctypes.byref(device), 0)
    call("cuDeviceGetUuid_v2", uuid, device)  # of the slice, with MIG
    if uuid.raw.hex() != expected_uuid.partition("-")[2].replace("-", ""):
        sys.exit(f"it saw another GPU, {uuid.raw.hex()}")

    context, module, kernel = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    call("cuCtxSetCurrent", context)
    call("cuModuleLoadData", ctypes.byref(module), KERNEL)
    call("cuModuleGetFunction", ctypes.byref(kernel), module, b"squares")
    result, on_device = (ctypes.c_uint32 * THREADS)(), ctypes.c_uint64()
    size = ctypes.c_size_t(ctypes.sizeof(result))
    call("cuMemAlloc_v2", ctypes.byref(on_device), size)
    parameters = (ctypes.c_void_p * 1)(ctypes.addressof(on_device))

    def holds_the_result() -> bool:
        call("cuCtxSynchronize")
        call("cuMemcpyDtoH_v2", result, on_device, size)
        return list(result) == [i * i + 7 for i in range(THREADS)]

    def compute() -> None:
        call("cuMemsetD32_v2", on_device, 0, ctypes.c_size_t(THREADS))
        call("cuLaunchKernel", kernel, 1, 1, 1, THREADS, 1, 1, 0, None, parameters, None)
        if not holds_the_result():
            sys.exit("it computed a wrong result")

    compute()
    if pause_file:
        open(pause_file, "x").close()
        while os.path.exists(pause_file):
            time.sleep(0.02)
        if not holds_the_result():
            sys.exit("what it had on the card had changed")
        compute()


def print_files() -> None:
    """With the driver's library, for the sake of those that it needs in turn."""
    _load()
    with open("/proc/self/maps") as maps:
        files = {line.split(maxsplit=5)[5].strip() for line in maps if "/libcuda.so" in line}
    files |= {getattr(module, "__file__", None) or os.__file__ for module in sys.modules.values()}
    print("\n".join(files - {__file__}))


if __name__ == "__main__":
    if sys.argv[1:]:
        check(*sys.argv[1:])
    else:
        print_files()
