// The function through which a printed plan calls its kernels. The plan declares it for itself, so
// that it needs none of Scull's headers; source.cc prints that declaration.
#include "scull/executor/cpu/kernels/support/entry.h"

namespace scull::bundle {

// The host's thread pool, laid out as NAME_threads is in a bundle's header.
struct Threads {
  decltype(cpu::Parallel::run) run;
  void* context;
};

void Launch(cpu::Entry* kernel, const void* params, const void* const* inputs, void* const* outputs,
            void* scratch, int workers, const Threads* threads) {
  cpu::Workspace work{scratch, {workers}};
  if (threads != nullptr) work.parallel = {workers, threads->run, threads->context};
  kernel(params, inputs, outputs, work);
}

// `scull bundle` looks for this text in an archive before it links with it.
[[gnu::used]] constexpr char kStamp[] = SCULL_KERNELS_STAMP;

}  // namespace scull::bundle
