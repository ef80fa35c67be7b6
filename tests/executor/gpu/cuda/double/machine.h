// The test double of a machine with NVIDIA GPUs. It is four libraries with the names of the real
// ones, and runs their work on the CPU. This header is what they share, and how a test steers them.
//
// It is as late and as strict as NVIDIA's documentation allows: queued work runs only when the host
// waits for it, new memory holds NaN, and a call that breaks a documented rule ends the process. It
// says nothing about speed, or about what the real libraries support.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <functional>
#include <map>
#include <string>

namespace cuda_double {

// A process starts with these values, or with those of the environment variables in the comments.
struct Machine {
  int gpus = 2;  // $DOUBLE_GPUS
  int capability = 90;
  int driver_version = CUDA_VERSION;      // $DOUBLE_DRIVER_VERSION
  size_t memory_bytes = size_t{4} << 30;  // $DOUBLE_MEMORY_MB
  // The kernel of this number, counted as they run, faults and spoils the context. 0 is none.
  int64_t faulting_kernel = 0;  // $DOUBLE_FAULTING_KERNEL
  // Asked with the name of a call or of an ability. True makes it fail, or be missing.
  std::function<bool(const std::string& name)> refuses = [](const std::string&) { return false; };

  // How often each call has been made. "captured" counts the work that went into graphs, "queued"
  // the kernels and library calls that did not, and "kernels run" those that have run.
  std::map<std::string, int64_t> counts;
  int64_t live_handles = 0;
  int last_opened_gpu = -1;
};

Machine& TheMachine();

// Prints the rule and aborts, unless it holds.
void Require(bool holds, const std::string& rule);
// Counts the call, and returns whether the test wants it to fail.
bool Fails(const std::string& name);

void RequireContext(const std::string& call);
// For a call that would invalidate a capture.
void RequireNoCapture(const std::string& call);
// The bytes must lie in one allocation on the GPU.
void RequireDeviceMemory(const void* start, size_t bytes, size_t alignment,
                         const std::string& what);

// Queues a kernel's work, or adds it to the graph that is being captured.
void Enqueue(CUstream stream, std::function<void()> work);

// Reads and writes element `at` of an array of float, double or bfloat16, by its size in bytes.
double Load(const void* array, int64_t at, size_t size);
void Store(void* array, int64_t at, size_t size, double value);

// What the double of NVRTC makes of a kernel is this header, and then a shared library.
struct ImageHeader {
  uint64_t library_bytes;
  int32_t capability, has_barriers;
};

// That library exports one of these, as `kernel`.
struct HostKernel {
  void (*run)(void** arguments);  // Runs one thread.
  int argument_count;
  const int* argument_sizes;  // Negative for a pointer.
  // The runner sets these.
  unsigned block, block_size, thread;
  void (*barrier)();
  void (*meet_warp)();  // Waits for the other 31 threads of the warp.
};

// Runs every thread. With barriers, a block's threads take turns, each on a stack of its own.
void RunGrid(HostKernel& kernel, bool has_barriers, unsigned blocks, unsigned block_size,
             void** arguments);

}  // namespace cuda_double
