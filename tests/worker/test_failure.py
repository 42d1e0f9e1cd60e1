import pytest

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


def test_a_wrapped_shortage_is_found():
    wrapper = Exception("could not instantiate")
    wrapper.__cause__ = MemoryError("12 GiB")
    assert outcome_of(wrapper) == {"status": "oom", "detail": "MemoryError: 12 GiB"}
