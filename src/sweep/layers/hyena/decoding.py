"""Hyena token by token. A step weighs the long convolution's earlier inputs with the filter."""

from typing import TYPE_CHECKING, NamedTuple

from torch import Tensor

from sweep.backends.hyena import FAMILY
from sweep.backends.shared.decode import NO_STEP, ONLY_DECODES
from sweep.layers.hyena.call import Call, Carry, pieces
from sweep.layers.hyena.filter import GlobalConv
from sweep.layers.hyena.mixer import Mixer
from sweep.layers.hyena.wide import widened
from sweep.layers.submodules import as_built
from sweep.ops.dispatch.selection import choose, compute_dtype, implementation
from sweep.ops.hyena.pytorch import grid_radii
from sweep.ops.long_conv import step as ring

if TYPE_CHECKING:
    from sweep.layers.hyena.layer import Hyena

_ONLY_STEPS = FAMILY.having(ONLY_DECODES)
_WITH_A_STEP = frozenset(FAMILY.names) - FAMILY.having(NO_STEP)


class HyenaState(NamedTuple):
    """What Hyena keeps between tokens, for a filter of K taps."""

    history: Tensor  # [B, K, C]: the long convolution's inputs. Token t has the slot t % K.
    taps: Tensor  # [K, C]: the filter for `max_length` tokens, with the shortcut in its first tap
    recent: Tensor  # [B, 2, 3C]: the short conv's latest inputs
    length: int
    max_length: int


def prefill(layer: "Hyena", x: Tensor, max_length: int) -> tuple[Tensor, HyenaState]:
    call, carry = _call(layer, x, max_length, None)
    requested = "auto" if layer.backend in _ONLY_STEPS else layer.backend
    taps = (min(call.radii[0] + 1, x.shape[1]),)
    call = call._replace(backend=layer.chosen_long_conv(requested, x, taps, backward=False))
    if _may_go_in_pieces(layer):
        y = _in_pieces(layer, x, call, carry)
    else:
        y = layer.out_proj(layer.mixer(layer.qkv_proj(x), call))
    return y, _state(carry, x.shape[1], max_length)


def extend(layer: "Hyena", x: Tensor, state: HyenaState) -> HyenaState:
    if not _may_go_in_pieces(layer):
        for token in x.unbind(1):
            state = step(layer, token.unsqueeze(1), state)[1]
        return state
    call, carry = _call(layer, x, state.max_length, state)
    for piece in pieces(x.shape[1], x[:, 0].numel()):
        carry.append(layer.mixer.signal(layer.qkv_proj(x[:, piece]), call)[0])
    return _state(carry, state.length + x.shape[1], state.max_length)


def step(layer: "Hyena", token: Tensor, state: HyenaState) -> tuple[Tensor, HyenaState]:
    call, carry = _call(layer, token, state.max_length, state)
    y = layer.out_proj(layer.mixer(layer.qkv_proj(token), call))
    return y, _state(carry, state.length + 1, state.max_length)


def _may_go_in_pieces(layer: "Hyena") -> bool:
    """Pieces bypass the `forward` of these two modules, so neither may be hooked or replaced."""
    return as_built(layer.mixer, Mixer) and as_built(layer.mixer.global_conv, GlobalConv)


def _in_pieces(layer: "Hyena", x: Tensor, call: Call, carry: Carry) -> Tensor:
    """Beside the input, the output and the state, it holds only the convolution's input whole."""
    (batch, length, channels), mixer = x.shape, layer.mixer
    carry.start(mixer.global_conv.step_taps(x, call), batch)
    signal = carry.taps.new_empty((batch, channels, length))
    y = carry.taps.new_empty(x.shape)  # It holds v until the output takes its place.
    for piece in pieces(length, batch * channels):
        u, v = mixer.signal(layer.qkv_proj(x[:, piece]), call)
        carry.append(u)
        signal[:, :, piece], y[:, piece] = u, v.mT
    carry.convolve_context(signal, signal, call)
    for piece in pieces(length, batch * channels):
        y[:, piece] = layer.out_proj(mixer.output(widened(signal[:, :, piece]), y[:, piece].mT))
    return y


def _call(
    layer: "Hyena", x: Tensor, max_length: int, state: HyenaState | None
) -> tuple[Call, Carry]:
    dtype = compute_dtype(x)
    # Most backends are only convolutions, and leave the step to `auto`.
    requested = layer.backend if layer.backend in _WITH_A_STEP else "auto"
    backend = choose("hyena", requested, x.device, dtype, (1,), causal=True, decode=True)
    carry = Carry(implementation("hyena", backend) if backend in _ONLY_STEPS else ring.last_output)
    if state is not None:
        carry.history, carry.taps, carry.recent, carry.length, _ = state
    radii, short_conv = grid_radii((max_length,), layer.grid), layer.chosen_short_conv(x, dtype)
    return Call(radii, (False,), True, dtype, backend, short_conv, carry=carry), carry


def _state(carry: Carry, length: int, max_length: int) -> HyenaState:
    if carry.length != length:
        raise ValueError(
            "Hyena: to decode, whatever stands for mixer or mixer.global_conv must call that "
            "module once, with all of its arguments"
        )
    return HyenaState(carry.history, carry.taps, carry.recent, length, max_length)
