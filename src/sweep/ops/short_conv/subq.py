"""causal_conv1d's backend `subq_ops`. It imports only where the process has cuDNN 9.24 or later."""

from subquadratic_ops_torch._cudnn_frontend import CAUSAL_CONV1D_NHW_SYMBOLS, require_frontend
from subquadratic_ops_torch.causal_conv1d import causal_conv1d as causal_conv1d_subq

require_frontend(CAUSAL_CONV1D_NHW_SYMBOLS)

__all__ = ["causal_conv1d_subq"]
