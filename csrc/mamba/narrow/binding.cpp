// Registers the kernels under torch.ops.seqsweep. The op checks all that they rely on.

#include "mamba/narrow/launch.h"
#include "mamba/operands.h"

namespace seqsweep::mamba {
namespace {

void block_op(Tensor y, Tensor scratch, Tensor x, Tensor in_proj, std::vector<Tensor> scan,
              Tensor norm, Tensor out_proj, double eps, bool reversed, bool adds,
              int64_t segment_chunks) {
  const Call call(y);
  STD_TORCH_CHECK(x.dim() == 3, "x must be [batch, length, hidden]");
  const Sequence sequence = sequence_of(x.size(0), x.size(1), reversed, segment_chunks);
  const int64_t count = sequence.batch * sequence.length * kHidden;
  const Block block = {call.floats(x, "x", count),
                       values_of(call, y, "y", count),
                       adds,
                       call.weights(in_proj, "in_proj", (kProjected + kHeads) * kHidden),
                       call.weights(norm, "norm", kChannels),
                       call.weights(out_proj, "out_proj", kHidden * kChannels),
                       float(eps),
                       scan_weights(call, scan)};
  STD_TORCH_CHECK(block.scan.inner == kChannels && block.scan.headdim * kHeads == kChannels,
                  "the channels and the heads are not for this binary");
  run_block(block, sequence, states_of(call, sequence, kChannels, scratch, {}, {}), call.stream());
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(seqsweep, m) {
  m.def(SEQSWEEP_OP("mamba_block") "(Tensor(a!) y, Tensor(b!) scratch, Tensor x, Tensor in_proj, "
        "Tensor[] scan, Tensor norm, Tensor out_proj, float eps, bool reversed, bool adds, "
        "int segment_chunks) -> ()");
}

STABLE_TORCH_LIBRARY_IMPL(seqsweep, CUDA, m) {
  m.impl(SEQSWEEP_OP("mamba_block"), TORCH_BOX(&block_op));
}

}  // namespace seqsweep::mamba
