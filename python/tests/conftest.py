import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from inspect import signature

import pytest

pytest.register_assert_rewrite("support")


@pytest.fixture(autouse=True)
def own_caches(tmp_path, monkeypatch):
    for variable in ("XDG_CACHE_HOME", "CUPY_CACHE_DIR", "TRITON_CACHE_DIR", "TMPDIR"):
        (tmp_path / variable).mkdir()
        monkeypatch.setenv(variable, str(tmp_path / variable))
    monkeypatch.setenv("CUDA_CACHE_DISABLE", "1")


def pytest_pyfunc_call(pyfuncitem):
    """Each test gets a new interpreter, since `install` cannot be undone."""
    arguments = {name: pyfuncitem.funcargs[name] for name in signature(pyfuncitem.obj).parameters}
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
        child.submit(call, pyfuncitem.obj, arguments).result()
    return True


def call(test, arguments):
    # pytest's own failures do not pass between processes.
    try:
        test(**arguments)
    except pytest.fail.Exception as failure:
        raise AssertionError(str(failure)) from failure
