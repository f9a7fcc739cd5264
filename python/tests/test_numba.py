from unittest import mock

import pytest
import warpas
from support import check_saxpy, is_ours, needs, outcomes

pytestmark = needs("numba-cuda", "cuda-core", "nvidia-nvvm", "nvidia-nvjitlink")


def build(**options):
    """The cubin and the name of a kernel. Numba asks the GPU only for its architecture."""
    from numba import cuda, types
    from numba.cuda import codegen, dispatcher

    def saxpy(count, a, x, y):
        index = cuda.grid(1)
        if index < count:
            y[index] += a * x[index]

    floats = types.CPointer(types.float32)
    with (
        mock.patch.object(dispatcher, "get_current_device") as device,
        mock.patch.object(codegen, "devices") as devices,
    ):
        device().compute_capability = devices.get_context().device.compute_capability = (9, 0)
        kernel = dispatcher._Kernel(saxpy, (types.uint32, types.float32, floats, floats), **options)
        return kernel.library.get_cubin().code, kernel.entry_name


def cache_key():
    from numba.cuda import codegen

    with mock.patch.object(codegen, "devices"), mock.patch.object(codegen, "runtime"):
        return codegen.JITCUDACodegen.magic_tuple(None)[2:]


def test_warpas_assembles_with_and_without_link_time_optimisation():
    warpas.install(strict=True)
    for options in [{"lto": True}, {"lto": False}, {"debug": True, "opt": False}]:
        cubin, name = build(**options)
        check_saxpy(cubin, entry=name)
        assert outcomes()[-1] == ("Numba", "sm_90a", name, None)
    assert warpas.version() in cache_key()[0]


@pytest.mark.parametrize("version", [None, "9.0"])
def test_installing_later(version):
    import numba_cuda

    assert not is_ours(build(lto=True)[0])
    numba_cuda.__version__ = version or numba_cuda.__version__
    warpas.install()
    is_known = version is None
    assert is_ours(build(lto=True)[0]) == bool(cache_key()) == is_known
    assert ("Numba" not in warpas.report().unrouted) == is_known
