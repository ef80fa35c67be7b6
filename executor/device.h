// Internal. What the executor needs from the hardware that runs its kernels.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "scull/executor/cpu/kernels/parallel.h"
#include "scull/executor/kernel_specs.h"
#include "scull/framework/status.h"

struct ScullKernel;

namespace scull {

class Chip;

// Each comment lists the operands: inputs -> outputs. An optional one is left off the end, or is
// null. "Fused" stands for those of a Fusion: bias, addend, mean, scale, shift -> mean, variance.
enum class Kernel : uint8_t {
  // The primitives, which are enough to run everything.
  kMap,      // As the spec says.
  kReduce,   // x -> y
  kCumSum,   // x -> y
  kArgSort,  // x -> positions
  kMatmul,   // a, b -> c; fused
  kGather,   // table, index -> list
  kScatter,  // list, index -> table
  kUnfold,   // x -> windows
  kFold,     // windows -> x
  kPutRows,  // list, rows -> table
  // Whole ops, which a device may decline.
  kConcat,            // parts -> whole
  kConv,              // x, filter -> y; fused
  kConvInputGrad,     // dy, filter -> dx; fused
  kConvFilterGrad,    // x, dy -> dfilter; fused
  kMaxPool,           // x -> y, optional taps
  kMaxPoolGrad,       // dy, taps -> dx
  kAvgPool,           // x -> y
  kAvgPoolGrad,       // dy -> dx
  kPack,              // weights -> packed
  kMoments,           // x -> mean, variance
  kNormalize,         // x, mean, scale, shift, optional addend -> y
  kNormalizeGrad,     // x, mean, scale, variance, dy, optional shift -> dx, dweight, dbias
  kLayerNorm,         // x, weight, bias -> y, mean, variance
  kLayerNormGrad,     // x, weight, mean, variance, dy -> dx, dweight, dbias
  kSoftmax,           // x -> y
  kCrossEntropy,      // logits, labels -> losses
  kCrossEntropyGrad,  // logits, labels, dlosses -> dlogits
  kGelu,              // x, optional dy -> y or dx
  kAttention,         // query, key, value, optional mask -> y, log sums
  kAttentionGrad,  // query, key, value, log sums, row sums, dy, optional mask -> the first three's

  // Run by the executor itself.
  kUpload,    // the CPU's buffer -> the chip's
  kDownload,  // the chip's buffer -> the CPU's
  kCheck,     // condition, shown values ->
  kSend,      // x -> memory in which its sum over the ranks will be
  kReceive,   // that memory -> the sum
  kAgree,     // -> ; refuses the run on every rank if it has failed on any
};

inline bool IsCollective(Kernel kernel) { return kernel >= Kernel::kSend; }

const char* KernelName(Kernel kernel);

// Whether the first output, or any of a map's, may be the memory of an input that is read whole.
bool WorksInPlace(Kernel kernel);

using KernelSpec =
    std::variant<std::monostate, MapSpec, ReduceSpec, CumSumSpec, ArgSortSpec, MatmulSpec,
                 IndexedSpec, UnfoldSpec, PutRowsSpec, ConcatSpec, ConvSpec, PoolSpec, PackSpec,
                 MomentsSpec, NormalizeSpec, RowsSpec, GeluSpec, AttentionSpec>;

struct KernelCall {
  Kernel kernel = Kernel::kMap;
  KernelSpec spec;
};

// Null unless the call is a product or a convolution.
Fusion* FusionOf(KernelCall& call);

// A call made ready for one device.
struct BoundKernel {
  Kernel kernel = Kernel::kMap;
  std::vector<std::byte> params;  // Plain data that only the device reads.
  size_t scratch_bytes = 0;
  std::shared_ptr<ScullKernel> on_chip;  // In place of `params`.
};

// Every method is thread-safe.
class Device {
 public:
  virtual ~Device() = default;

  // A chip that takes what steps it can. Bind, Allocate and Launch are for the others.
  virtual const Chip* chip() const { return nullptr; }

  // Whether to run a whole op, or a fusion, as this call; if not, its parts run.
  virtual bool Supports(const KernelCall& call) const = 0;

  // How the call would like weights that it will use many times; empty if as they are.
  virtual std::optional<PackSpec> Packing(const KernelCall& /*call*/) const { return std::nullopt; }

  // `workers` is the most threads that will share one launch.
  virtual absl::StatusOr<BoundKernel> Bind(const KernelCall& call, int workers) const = 0;

  // Memory for a run's temporary values, aligned to 64 bytes.
  virtual absl::StatusOr<std::shared_ptr<std::byte>> Allocate(size_t bytes) const = 0;

  // Returns when the outputs are written. An optional operand that is left out is null.
  virtual absl::Status Launch(const BoundKernel& kernel, const void* const* inputs,
                              void* const* outputs, const cpu::Workspace& work) const = 0;
};

// devices.h says what a name may be.
absl::StatusOr<std::shared_ptr<const Device>> OpenDevice(const std::string& name);
// Whether the name starts with the path of a plug-in.
bool NamesLibrary(const std::string& device);

}  // namespace scull
