import pytest
from hydra.errors import InstantiationException
from hydra.utils import instantiate

from sweep.backends import BackendError
from sweep.core.status import Status
from sweep.worker.failure import outcome_of


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (MemoryError(), "oom"),
        (RuntimeError("CUDA error: out of memory"), "oom"),
        (RuntimeError("cuFFT error: CUFFT_ALLOC_FAILED"), "oom"),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling cublasCreate"), "oom"),
        (RuntimeError("CUDA error: an illegal memory access was encountered"), "error"),
        (ValueError("this text says out of memory"), "error"),
        (SystemExit(0), "error"),
    ],
)
def test_only_a_failed_allocation_is_out_of_memory(error, status):
    assert outcome_of(error)["status"] == status


def test_a_step_whose_backend_is_missing_is_unavailable():
    refusal = BackendError("causal_conv1d is not installed", Status.UNAVAILABLE)
    assert outcome_of(refusal) == {"status": "unavailable", "detail": str(refusal)}


def test_a_wrapped_shortage_is_found():
    wrapper = Exception("could not instantiate")
    wrapper.__cause__ = MemoryError("12 GiB")
    assert outcome_of(wrapper) == {"status": "oom", "detail": "MemoryError: 12 GiB"}


def test_a_module_that_does_not_import_shows_its_own_error(tmp_path, monkeypatch):
    (tmp_path / "needy.py").write_text("import absent_package")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InstantiationException) as raised:
        instantiate({"_target_": "needy.Layer"})
    assert (
        outcome_of(raised.value)["detail"]
        == "ModuleNotFoundError: No module named 'absent_package'"
    )
