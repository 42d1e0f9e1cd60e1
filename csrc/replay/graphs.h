// Makes a program's launches as one CUDA graph, once its tensors keep having the same addresses.
//
// They do in a steady loop, where torch's allocator hands out the same blocks each time. A graph
// holds only addresses, and runs only when the caller's tensors lie there, so it keeps none alive.
#pragma once

#include <cstdint>
#include <exception>
#include <map>
#include <memory>
#include <vector>

#include "common/binding.h"

namespace seqsweep::replay {

constexpr int kCallsBeforeGraph = 8;  // Making a graph costs as much as a few calls.
constexpr size_t kMostKeys = 1024;

using Graph = std::unique_ptr<CUgraphExec_st, decltype(&cudaGraphExecDestroy)>;

// Null if it fails. The default stream cannot be captured, so torch is lent another meanwhile.
template <typename Launches>
cudaGraphExec_t captured(int32_t device, Launches launches) {
  static auto* const lend =
      torch_cuda_function<int32_t(void*, int32_t, void**)>("aoti_torch_create_cuda_stream_guard");
  static auto* const restore =
      torch_cuda_function<int32_t(void*)>("aoti_torch_delete_cuda_stream_guard");
  const auto without_throwing = [&] {
    try {
      return launches();
    } catch (const std::exception&) {
      return false;  // The capture must end. The plain launches that follow will throw again.
    }
  };
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t ready = nullptr;
  void* guard = nullptr;
  if (cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) == cudaSuccess) {
    if (lend(stream, device, &guard) == 0) {
      const bool launched =
          cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal) == cudaSuccess &&
          without_throwing();
      if (cudaStreamEndCapture(stream, &graph) == cudaSuccess) {
        if (launched) cudaGraphInstantiate(&ready, graph);
        cudaGraphDestroy(graph);
      }
      restore(guard);
    }
    cudaStreamDestroy(stream);
  }
  return ready;
}

// Calls `launches`, which says whether it succeeded, or launches its graph. `key` must tell the
// program and all of its addresses from any others.
template <typename Launches>
bool launch_repeatedly(const Tensor& result, const std::vector<intptr_t>& key, Launches launches) {
  struct Seen {
    int64_t calls = 0;
    Graph graph{nullptr, cudaGraphExecDestroy};
  };
  thread_local std::map<std::vector<intptr_t>, Seen> seen;

  const Call call(result);
  const cudaStream_t stream = call.stream();
  cudaStreamCaptureStatus status;
  if (cudaStreamIsCapturing(stream, &status) != cudaSuccess ||
      status != cudaStreamCaptureStatusNone) {
    return launches();
  }
  if (seen.size() >= kMostKeys) seen.clear();
  Seen& own = seen[key];
  if (++own.calls == kCallsBeforeGraph)
    own.graph.reset(captured(result.get_device_index(), launches));
  return own.graph ? cudaGraphLaunch(own.graph.get(), stream) == cudaSuccess : launches();
}

}  // namespace seqsweep::replay
