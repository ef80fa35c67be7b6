// A Stream is a GPU's one queue. Its copies go through pinned memory, so that a write returns at
// once, and the next piece of a large one is readied while the last is on its way.
#pragma once

#include <functional>
#include <vector>

#include "scull/executor/chip/scull_chip.h"
#include "scull/executor/gpu/cuda/libraries.h"

namespace scull::gpu::cuda {

// A ScullMemory is an address on the device. An operand with no memory has the address 0.
inline CUdeviceptr AddressOf(ScullPlace place) {
  return place.memory == nullptr ? 0 : reinterpret_cast<CUdeviceptr>(place.memory) + place.offset;
}
inline void* PointerTo(CUdeviceptr address) { return reinterpret_cast<void*>(address); }
inline void* PointerTo(ScullPlace place) { return PointerTo(AddressOf(place)); }

// The context must be current in every call, the destructor included.
class Stream {
 public:
  Stream();

  CUstream handle() const { return stream_.get(); }

  // `threads` may be null.
  void Write(CUdeviceptr to, const void* from, size_t bytes, const ScullThreads* threads);
  // Both throw if any queued work has failed.
  void Read(void* to, CUdeviceptr from, size_t bytes);
  void Finish();

  // Makes a graph of what `launch` queues, none of which runs. It may only queue kernels.
  Owned<CUgraphExec, CUresult> Capture(const std::function<void()>& launch);

 private:
  struct Slot {
    Owned<void*, CUresult> memory;
    Owned<CUevent, CUresult> copied;  // Follows the last write that used the memory.
  };

  Owned<CUstream, CUresult> stream_;
  std::vector<Slot> slots_;
  size_t writes_ = 0;
};

}  // namespace scull::gpu::cuda
