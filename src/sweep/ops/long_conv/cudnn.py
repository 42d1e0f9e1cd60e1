"""fftconv's backend `cudnn`. It imports only where the process has cuDNN 9.26 or later."""

import cudnn
from cudnn.ops import fft_causal_conv1d
from torch import Tensor

from sweep.ops.long_conv.filters import with_one_filter, with_shortcut
from sweep.ops.long_conv.kernels import LongConv

if cudnn.backend_version() < 92600:
    raise ImportError(f"it needs cuDNN 9.26 or later, and finds {cudnn.backend_version_string()}")


def fftconv_cudnn(u: Tensor, h: Tensor, shortcut: Tensor | None, *, causal: bool) -> Tensor:
    """Causal 1D in the dtype of `u`. The function has its own gradients and fakes."""
    y: Tensor = fft_causal_conv1d(
        *with_one_filter(u, with_shortcut(u, h, shortcut, causal, u.dtype))
    )
    return y.reshape(u.shape)


CUDNN = LongConv(fftconv_cudnn)
