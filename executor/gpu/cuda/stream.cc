#include "scull/executor/gpu/cuda/stream.h"

#include <algorithm>
#include <cstring>

#include "scull/executor/gpu/cuda/pinned_copy.h"

namespace scull::gpu::cuda {
namespace {

constexpr size_t kSlots = 8, kSlotBytes = 4 << 20;

}  // namespace

// A blocking stream would wait for the host program's own work on the default stream.
Stream::Stream()
    : stream_(Create("cuStreamCreate", Driver().cuStreamCreate, Driver().cuStreamDestroy,
                     CU_STREAM_NON_BLOCKING)) {
  while (slots_.size() < kSlots) {
    slots_.push_back(
        {Create("cuMemAllocHost", Driver().cuMemAllocHost, Driver().cuMemFreeHost, kSlotBytes),
         Create("cuEventCreate", Driver().cuEventCreate, Driver().cuEventDestroy,
                CU_EVENT_DISABLE_TIMING)});
  }
}

void Stream::Write(CUdeviceptr to, const void* from, size_t bytes, const ScullThreads* threads) {
  for (size_t done = 0; done < bytes; done += kSlotBytes) {
    const size_t piece = std::min(kSlotBytes, bytes - done);
    const Slot& slot = slots_[writes_++ % kSlots];
    Check(Driver().cuEventSynchronize(slot.copied.get()), "the queued work");
    CopyToPinned(slot.memory.get(), static_cast<const char*>(from) + done, piece, threads);
    Check(Driver().cuMemcpyHtoDAsync(to + done, slot.memory.get(), piece, handle()),
          "cuMemcpyHtoDAsync");
    Check(Driver().cuEventRecord(slot.copied.get(), handle()), "cuEventRecord");
  }
}

// Any slot will do, since the writes that use it are earlier in the queue.
void Stream::Read(void* to, CUdeviceptr from, size_t bytes) {
  void* pinned = slots_[0].memory.get();
  if (bytes == 0) Finish();
  for (size_t done = 0; done < bytes; done += kSlotBytes) {
    const size_t piece = std::min(kSlotBytes, bytes - done);
    Check(Driver().cuMemcpyDtoHAsync(pinned, from + done, piece, handle()), "cuMemcpyDtoHAsync");
    Finish();
    std::memcpy(static_cast<char*>(to) + done, pinned, piece);
  }
}

void Stream::Finish() { Check(Driver().cuStreamSynchronize(handle()), "the queued work"); }

// In the thread-local mode, the host program's other threads may go on using CUDA as they like.
Owned<CUgraphExec, CUresult> Stream::Capture(const std::function<void()>& launch) {
  Check(Driver().cuStreamBeginCapture(handle(), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL),
        "cuStreamBeginCapture");
  std::exception_ptr failure;
  try {
    launch();
  } catch (...) {
    failure = std::current_exception();  // The stream is of no use until its capture has ended.
  }
  CUgraph captured = nullptr;
  const CUresult ended = Driver().cuStreamEndCapture(handle(), &captured);
  const Owned<CUgraph, CUresult> graph(captured, Driver().cuGraphDestroy);
  if (failure) std::rethrow_exception(failure);
  Check(ended, "cuStreamEndCapture");
  return Create("cuGraphInstantiate", Driver().cuGraphInstantiateWithFlags,
                Driver().cuGraphExecDestroy, graph.get(), 0);
}

}  // namespace scull::gpu::cuda
