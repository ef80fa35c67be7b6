#include "scull/executor/chip/chip_device.h"

#include <array>

#include "scull/executor/kernel_defs/kernel_list.h"

namespace scull {
namespace {

// The kernel's `lowers_to`, with its default filled in.
std::array<const KernelDef*, 3> PartsOf(const KernelDef& kernel) {
  if (kernel.claim == nullptr || kernel.lowers_to[0] != nullptr) return kernel.lowers_to;
  return {&kernels::kMap, &kernels::kReduce};
}

class ChipDevice final : public Device {
 public:
  explicit ChipDevice(std::shared_ptr<const Chip> chip) : chip_(std::move(chip)) {}

  const Chip* chip() const override { return chip_.get(); }
  bool StoresBFloat16() const override { return chip_->Has(SCULL_STORES_BFLOAT16); }
  bool MultipliesBFloat16() const override { return chip_->Has(SCULL_MULTIPLIES_BFLOAT16); }

  // The CPU must be able to run the call, because any step may end up there, for its size or to be
  // folded. A call that the chip declines is refused if that would get the work onto the chip.
  bool Supports(const KernelCall& call) const override {
    return Device::Supports(call) &&
           (Takes(call) || (!Takes(Unfused(call)) && !TakesPartsOf(*call.kernel)));
  }
  std::optional<PackSpec> Packing(const KernelCall& call) const override {
    return Takes(call) ? std::nullopt : Device::Packing(call);
  }

 private:
  bool Takes(const KernelCall& call) const { return !chip_->WhyNot(call); }
  bool TakesPartsOf(const KernelDef& kernel) const {
    return PartsOf(kernel)[0] != nullptr && !WhyNotLowered(*chip_, kernel);
  }

  const std::shared_ptr<const Chip> chip_;
};

}  // namespace

KernelCall Unfused(KernelCall call) {
  if (call.kernel->fusion != nullptr) call.kernel->fusion(call.spec) = {};
  if (call.kernel->mixed.in != nullptr) call.kernel->mixed.in(call.spec) = {};
  return call;
}

std::optional<std::string> WhyNotLowered(const Chip& chip, const KernelDef& kernel) {
  for (const KernelDef* part : PartsOf(kernel)) {
    if (part == nullptr) break;
    if (const std::optional<std::string> reason = chip.WhyNot({part, part->sample()}))
      return Text("it would lower to ", part->name, ", which the chip declines: ", *reason);
  }
  return std::nullopt;
}

std::shared_ptr<const Device> CpuWithChip(std::shared_ptr<const Chip> chip) {
  return std::make_shared<ChipDevice>(std::move(chip));
}

}  // namespace scull
