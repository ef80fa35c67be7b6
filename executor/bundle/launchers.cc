// One function for each kernel, which a printed plan declares for itself and calls. The linker then
// keeps only the kernels that the plan uses.
#include <array>
#include <utility>

#include "scull/executor/cpu/kernel_table.h"

namespace scull::bundle {

struct Threads {
  decltype(cpu::Parallel::run) run;
  void* context;
};

template <int kId>
void Launch(const void* params, const void* const* inputs, void* const* outputs, void* scratch,
            int workers, const Threads* threads) {
  cpu::Workspace work{scratch, {workers}};
  if (threads != nullptr) work.parallel = {workers, threads->run, threads->context};
  // A constant, so that even a build that is not optimised refers to no other kernel.
  constexpr auto kRun = [] {
    void (*run)(const void*, const void* const*, void* const*, const cpu::Workspace&) = nullptr;
    VisitKernel(static_cast<Kernel>(kId), [&]<auto kFunction, auto...>() {
      run = [](const void* own, const void* const* in, void* const* out,
               const cpu::Workspace& space) { CallKernel(kFunction, own, in, out, space); };
      return true;
    });
    return run;
  }();
  kRun(params, inputs, outputs, work);
}

[[gnu::used]] constexpr auto kLaunchers = []<int... kId>(std::integer_sequence<int, kId...>) {
  return std::array{&Launch<kId>...};
}(std::make_integer_sequence<int, static_cast<int>(Kernel::kUpload)>());

[[gnu::used]] constexpr char kStamp[] = SCULL_KERNELS_STAMP;

}  // namespace scull::bundle
