#include "scull/executor/chip/chip_device.h"

#include "scull/executor/chip/calls.h"
#include "scull/executor/cpu/cpu_device.h"

namespace scull {
namespace {

// An ordinary call of each primitive, to learn whether the chip takes that kind at all.
KernelCall SampleOf(Kernel kernel) {
  constexpr DType kFloat = DType::kFloat32;
  constexpr int64_t kSize = 64;
  using Kind = MapInstruction::Kind;
  switch (kernel) {
    case Kernel::kMap:
      return {kernel, MapSpec{{1, {kSize}},
                              1,
                              1,
                              2,
                              {{{1}}},
                              {1},
                              {{Kind::kLoad, {}, kFloat}, {Kind::kCompute, Scalar::kMul, kFloat}}}};
    case Kernel::kReduce:
      return {kernel, ReduceSpec{Scalar::kAdd, kFloat, kSize, kSize, 1}};
    case Kernel::kMatmul:
      return {kernel, MatmulSpec{kFloat, {}, {}, {}, kSize, kSize, kSize, kSize, 1, kSize, 1}};
    default:
      constexpr WindowAxis kAxis{kSize, kSize, 3, 1, 1, 1, 1};
      return {kernel, UnfoldSpec{kFloat, 2, kSize, {kAxis, kAxis}}};
  }
}

// The primitives that a whole op lowers to.
std::vector<Kernel> PartsOf(Kernel kernel) {
  using enum Kernel;
  switch (kernel) {
    case kConv:
    case kConvFilterGrad:
      return {kUnfold, kMatmul};
    case kConvInputGrad:
      return {kFold, kMatmul};
    case kMaxPool:
    case kAvgPool:
      return {kUnfold, kMap, kReduce};
    case kMaxPoolGrad:
    case kAvgPoolGrad:
      return {kFold, kMap};
    case kAttention:
    case kAttentionGrad:
      return {kMatmul, kMap, kReduce};
    case kConcat:
    case kNormalize:
    case kGelu:
      return {kMap};
    default:
      return {kMap, kReduce};
  }
}

class ChipDevice final : public Device {
 public:
  explicit ChipDevice(std::shared_ptr<const Chip> chip) : chip_(std::move(chip)) {}

  const Chip* chip() const override { return chip_.get(); }

  // Any step may end up on the CPU, for its size or to be folded.
  bool Supports(const KernelCall& call) const override {
    return cpu_->Supports(call) &&
           (Takes(call) || (!Takes(Unfused(call)) && !TakesPartsOf(call.kernel)));
  }
  std::optional<PackSpec> Packing(const KernelCall& call) const override {
    return Takes(call) ? std::nullopt : cpu_->Packing(call);
  }
  absl::StatusOr<BoundKernel> Bind(const KernelCall& call, int workers) const override {
    return cpu_->Bind(call, workers);
  }
  absl::StatusOr<std::shared_ptr<std::byte>> Allocate(size_t bytes) const override {
    return cpu_->Allocate(bytes);
  }
  absl::Status Launch(const BoundKernel& kernel, const void* const* inputs, void* const* outputs,
                      const cpu::Workspace& work) const override {
    return cpu_->Launch(kernel, inputs, outputs, work);
  }

 private:
  bool Takes(const KernelCall& call) const { return !chip_->WhyNot(call); }
  bool TakesPartsOf(Kernel kernel) const {
    return kernel != Kernel::kMatmul && !WhyNotLowered(*chip_, kernel);
  }

  const std::shared_ptr<const Device> cpu_ = CpuDevice();
  const std::shared_ptr<const Chip> chip_;
};

}  // namespace

std::optional<std::string> WhyNotLowered(const Chip& chip, Kernel kernel) {
  for (const Kernel part : PartsOf(kernel)) {
    if (const std::optional<std::string> reason = chip.WhyNot(SampleOf(part)))
      return Text("it would lower to ", KernelName(part), ", which the chip declines: ", *reason);
  }
  return std::nullopt;
}

std::shared_ptr<const Device> CpuWithChip(std::shared_ptr<const Chip> chip) {
  return std::make_shared<ChipDevice>(std::move(chip));
}

}  // namespace scull
