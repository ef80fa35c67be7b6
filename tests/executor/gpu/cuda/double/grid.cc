// Runs a kernel's threads on the CPU.
#include <ucontext.h>

#include <vector>

#include "scull/tests/executor/gpu/cuda/double/machine.h"

namespace cuda_double {
namespace {

constexpr size_t kStackBytes = 64 << 10;

constexpr unsigned kWarp = 32;

// Where a thread has stopped.
enum class Stop : uint8_t { kInWarp, kAtBarrier, kEnded };

struct Thread {
  ucontext_t context;
  Stop stop = Stop::kEnded;
  std::vector<char> stack = std::vector<char>(kStackBytes);
};

// The double runs one block at a time.
struct Block {
  HostKernel* kernel;
  void** arguments;
  std::vector<Thread> threads;
  ucontext_t runner;
};

Block& TheBlock() {
  static Block block;
  return block;
}

template <Stop stop>
void Wait() {
  Block& block = TheBlock();
  block.threads[block.kernel->thread].stop = stop;
  swapcontext(&block.threads[block.kernel->thread].context, &block.runner);
}

void RunThread() {
  Block& block = TheBlock();
  block.kernel->run(block.arguments);
  block.threads[block.kernel->thread].stop = Stop::kEnded;
}

void Start(Thread& thread) {
  getcontext(&thread.context);
  thread.context.uc_stack = {.ss_sp = thread.stack.data(), .ss_size = kStackBytes};
  thread.context.uc_link = &TheBlock().runner;
  makecontext(&thread.context, RunThread, 0);
}

// Takes a warp to its next barrier, or to its end.
Stop RunWarp(Block& block, unsigned first) {
  Stop stop = Stop::kInWarp;
  while (stop == Stop::kInWarp) {
    for (unsigned thread = first; thread < first + kWarp; ++thread) {
      block.kernel->thread = thread;
      swapcontext(&block.runner, &block.threads[thread].context);
      stop = block.threads[first].stop;
      if (block.threads[thread].stop != stop) Require(false, "the threads of a warp keep in step");
    }
  }
  return stop;
}

// Takes every thread to its next barrier, and returns how many have ended instead.
unsigned TakeTurns(Block& block) {
  unsigned ended = 0;
  for (unsigned first = 0; first < block.threads.size(); first += kWarp)
    ended += RunWarp(block, first) == Stop::kEnded ? kWarp : 0;
  return ended;
}

}  // namespace

void RunGrid(HostKernel& kernel, bool has_barriers, unsigned blocks, unsigned block_size,
             void** arguments) {
  Block& block = TheBlock();
  block.kernel = &kernel;
  block.arguments = arguments;
  block.threads.resize(block_size);
  kernel.block_size = block_size;
  kernel.barrier = Wait<Stop::kAtBarrier>;
  kernel.meet_warp = Wait<Stop::kInWarp>;
  // Blocks may run in any order, so they run backwards.
  for (kernel.block = blocks; kernel.block-- > 0;) {
    if (!has_barriers) {
      for (kernel.thread = 0; kernel.thread < block_size; ++kernel.thread) kernel.run(arguments);
      continue;
    }
    for (Thread& thread : block.threads) Start(thread);
    unsigned ended = 0;
    while (ended == 0) ended = TakeTurns(block);
    Require(ended == block_size, "every thread of a block reaches each barrier");
  }
}

}  // namespace cuda_double
