"""Parameters that mean the same in workloads of different kinds."""

from sweep.workloads.spec import Parameter

COMPILE = Parameter("compile", bool, False, "run under torch.compile")
PRODUCT_SIZES = (
    Parameter("m", int, None, "rows of the result"),
    Parameter("k", int, None, "products in each sum"),
    Parameter("n", int, None, "columns of the result"),
)
