// Internal. What the executor needs from the hardware that runs its kernels.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "scull/executor/cpu/kernels/parallel.h"
#include "scull/executor/kernel_specs.h"
#include "scull/framework/status.h"

namespace scull {

// Each comment lists the operands: inputs -> outputs. An optional one is left off the end.
enum class Kernel : uint8_t {
  // The primitives, which are enough to run everything.
  kMap,      // As the spec says.
  kReduce,   // x -> y
  kCumSum,   // x -> y
  kArgSort,  // x -> positions
  kMatmul,   // a, b -> c
  kGather,   // table, index -> list
  kScatter,  // list, index -> table
  kUnfold,   // x -> windows
  kFold,     // windows -> x
  kPutRows,  // list, rows -> table
  // Whole ops, which a device may decline.
  kConcat,          // parts -> whole
  kConv,            // x, filter, optional bias -> y
  kConvInputGrad,   // dy, filter -> dx
  kConvFilterGrad,  // x, dy -> dfilter
  kMaxPool,         // x -> y, optional taps
  kMaxPoolGrad,     // dy, taps -> dx
  kAvgPool,         // x -> y
  kAvgPoolGrad,     // dy -> dx
  // Run by the executor itself.
  kCheck,  // condition, shown values ->
};

const char* KernelName(Kernel kernel);

using KernelSpec =
    std::variant<std::monostate, MapSpec, ReduceSpec, CumSumSpec, ArgSortSpec, MatmulSpec,
                 IndexedSpec, UnfoldSpec, PutRowsSpec, ConcatSpec, ConvSpec, PoolSpec>;

struct KernelCall {
  Kernel kernel = Kernel::kMap;
  KernelSpec spec;
};

// A call made ready for one device.
struct BoundKernel {
  Kernel kernel = Kernel::kMap;
  std::vector<std::byte> params;  // Plain data that only the device reads.
  size_t scratch_bytes = 0;
};

// Every method is thread-safe.
class Device {
 public:
  virtual ~Device() = default;

  // Whether to run a whole op as this call; if not, its decomposition runs.
  virtual bool Supports(const KernelCall& call) const = 0;

  // `workers` is the most threads that will share one launch.
  virtual absl::StatusOr<BoundKernel> Bind(const KernelCall& call, int workers) const = 0;

  // Memory for a run's temporary values, aligned to 64 bytes.
  virtual absl::StatusOr<std::shared_ptr<std::byte>> Allocate(size_t bytes) const = 0;

  // Returns when the outputs are written. An optional operand that is left out is null.
  virtual absl::Status Launch(const BoundKernel& kernel, const void* const* inputs,
                              void* const* outputs, const cpu::Workspace& work) const = 0;
};

absl::StatusOr<std::shared_ptr<const Device>> OpenDevice(const std::string& name);

}  // namespace scull
