"""The product with a wider result, which torch has on a GPU only."""

import contextlib

import torch


@contextlib.contextmanager
def wide_products_on_the_cpu():
    library = torch.library.Library("aten", "IMPL")
    library.impl("mm.dtype", lambda a, b, dtype: a.to(dtype) @ b.to(dtype), "CPU")
    try:
        yield
    finally:
        library._destroy()
