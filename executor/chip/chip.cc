#include "scull/executor/chip/chip.h"

#include <algorithm>

namespace scull {
namespace {

// scull_chip.h promises that outputs and scratch start at a multiple of this.
constexpr uint64_t kAlignment = 64;
// Stands for no limit on an allocation, and still fits in an int64 offset.
constexpr uint64_t kNoLimit = uint64_t{1} << 62;

absl::Status StatusOf(ScullError error, const std::string& device, const std::string& action,
                      absl::StatusCode code = absl::StatusCode::kUnavailable) {
  if (error == nullptr) return {};
  return {code, Text("device '", device, "' failed to ", action, ": ", error)};
}

// The call as scull_chip.h spells it. An error says why a chip with these features cannot be asked
// to run it.
absl::StatusOr<ScullCall> ToScullCall(KernelCall call, uint64_t features) {
  const auto [code, spell] = call.kernel->chip;
  if (spell == nullptr) return absl::UnimplementedError("no chip takes this op whole");
  ChipCall spelled{{sizeof(ScullCall), code}, features};
  spell(call.spec, spelled);
  if (const auto mixed_in = call.kernel->mixed.in) spelled.SetMixed(mixed_in(call.spec));
  if (spelled.fault != nullptr) return absl::UnimplementedError(spelled.fault);
  return spelled.call;
}

// Guards the calls that belong to no open device. It also keeps a device from opening while it is
// being closed.
std::mutex& TableMutex() {
  static auto& mutex = *new std::mutex;
  return mutex;
}

}  // namespace

absl::StatusOr<int> Chip::Count(const ScullChip& table, const std::string& name) {
  const std::lock_guard lock(TableMutex());
  int32_t count = 0;
  SCULL_RETURN_IF_ERROR(StatusOf(table.count_devices(&count), name, "list its hardware"));
  if (count < 1) return absl::UnavailableError(Text("the plug-in '", name, "' finds no device"));
  return count;
}

absl::StatusOr<ScullDeviceInfo> Chip::Describe(const ScullChip& table, int index,
                                               const std::string& name) {
  const std::lock_guard lock(TableMutex());
  ScullDeviceInfo info{sizeof(info)};
  SCULL_RETURN_IF_ERROR(StatusOf(table.describe(index, &info), name, "describe itself"));
  info.description[sizeof(info.description) - 1] = '\0';
  return info;
}

absl::StatusOr<std::shared_ptr<const Chip>> Chip::Open(const ScullChip& table, int index,
                                                       const std::string& name) {
  SCULL_ASSIGN_OR_RETURN(const ScullDeviceInfo info, Describe(table, index, name));
  const uint64_t largest =
      info.largest_allocation == 0 ? kNoLimit : std::min(info.largest_allocation, kNoLimit);
  if (largest < kAlignment) {
    return InvalidArgument("device '", name, "' allocates at most ", largest, " bytes, expected ",
                           kAlignment, " or more");
  }
  const std::lock_guard lock(TableMutex());
  ScullDevice* device = nullptr;
  SCULL_RETURN_IF_ERROR(StatusOf(table.open(index, &device), name, "open"));
  return std::shared_ptr<const Chip>(
      new Chip(table, device, name, largest / kAlignment * kAlignment, info.features));
}

Chip::~Chip() {
  const std::lock_guard lock(TableMutex());
  table_.close(device_);
}

std::optional<std::string> Chip::WhyNot(const KernelCall& call) const {
  const absl::StatusOr<ScullCall> spelled = ToScullCall(call, features_);
  if (!spelled.ok()) return Text(spelled.status().message());
  const std::lock_guard lock(mutex_);
  const ScullError reason = table_.decline(device_, &*spelled);
  if (reason == nullptr) return std::nullopt;
  return *reason == '\0' ? "the chip gives no reason" : reason;
}

absl::StatusOr<BoundKernel> Chip::Compile(const KernelCall& call, uint32_t aligned_inputs) const {
  SCULL_ASSIGN_OR_RETURN(ScullCall spelled, ToScullCall(call, features_));
  spelled.aligned_inputs = aligned_inputs;
  ScullKernel* kernel = nullptr;
  uint64_t scratch_bytes = 0;
  {
    const std::lock_guard lock(mutex_);
    SCULL_RETURN_IF_ERROR(StatusOf(table_.compile(device_, &spelled, &kernel, &scratch_bytes),
                                   name_, Text("compile ", call.kernel->name)));
  }
  const auto discard = [chip = shared_from_this()](ScullKernel* unused) {
    const std::lock_guard lock(chip->mutex_);
    chip->table_.discard(chip->device_, unused);
  };
  BoundKernel bound{call.kernel, {}, scratch_bytes, std::shared_ptr<ScullKernel>(kernel, discard)};
  if (scratch_bytes <= largest_allocation_) return bound;
  return absl::ResourceExhaustedError(Text("device '", name_, "' asks for ", scratch_bytes,
                                           " bytes of scratch, but allocates at most ",
                                           largest_allocation_));
}

absl::StatusOr<ChipMemory> Chip::Allocate(size_t bytes) const {
  ScullMemory* memory = nullptr;
  const std::lock_guard lock(mutex_);
  ScullError error = table_.allocate(device_, bytes, &memory);
  if (error == nullptr && memory == nullptr) error = "it gave a null pointer";
  SCULL_RETURN_IF_ERROR(StatusOf(error, name_, Text("allocate ", bytes, " bytes"),
                                 absl::StatusCode::kResourceExhausted));
  return ChipMemory(memory, [chip = shared_from_this()](ScullMemory* unused) {
    const std::lock_guard release_lock(chip->mutex_);
    ++chip->releases_;
    chip->table_.release(chip->device_, unused);
  });
}

absl::StatusOr<ChipMemory> Chip::Upload(const Tensor& value) const {
  SCULL_ASSIGN_OR_RETURN(ChipMemory memory, Allocate(value.byte_size()));
  const int64_t earlier_failures = failures();
  absl::Status status = Write({memory.get()}, value.bytes(), value.byte_size());
  status.Update(Finish(earlier_failures));  // The caller may let go of the memory at once.
  if (!status.ok()) return status;
  return memory;
}

absl::Status Chip::Queued(ScullError error, const char* action) const {
  if (error == nullptr) return {};
  ++failures_;
  last_failure_ = StatusOf(error, name_, action);
  return last_failure_;
}

absl::Status Chip::Write(ScullPlace to, const void* from, size_t bytes,
                         const cpu::Parallel& parallel) const {
  const ScullThreads threads{parallel.run, parallel.context};
  const bool lends =
      table_.write_with != nullptr && parallel.run != nullptr && parallel.workers > 1;
  const std::lock_guard lock(mutex_);
  return Queued(lends ? table_.write_with(device_, to, from, bytes, &threads)
                      : table_.write(device_, to, from, bytes),
                "take a copy");
}

absl::Status Chip::Read(void* to, ScullPlace from, size_t bytes) const {
  const std::lock_guard lock(mutex_);
  return Queued(table_.read(device_, to, from, bytes), "give a result");
}

absl::Status Chip::Launch(const ChipLaunch& launch) const {
  const std::lock_guard lock(mutex_);
  return Queued(table_.launch(device_, launch.kernel.get(), &launch.operands), "launch");
}

ChipRecording Chip::Record(const std::vector<ChipLaunch>& launches) const {
  std::vector<std::shared_ptr<ScullKernel>> kept;
  std::vector<ScullKernel*> kernels;
  std::vector<const ScullOperands*> operands;
  for (const ChipLaunch& launch : launches) {
    kernels.push_back(kept.emplace_back(launch.kernel).get());
    operands.push_back(&launch.operands);
  }
  ScullRecording* recording = nullptr;
  {
    const std::lock_guard lock(mutex_);
    const ScullError error =
        table_.record(device_, std::ssize(launches), kernels.data(), operands.data(), &recording);
    if (error != nullptr || recording == nullptr) return nullptr;
  }
  return {recording, [chip = shared_from_this(), kept = std::move(kept)](ScullRecording* unused) {
            const std::lock_guard lock(chip->mutex_);
            chip->table_.forget(chip->device_, unused);
          }};
}

absl::Status Chip::Replay(const ChipRecording& recording) const {
  const std::lock_guard lock(mutex_);
  return Queued(table_.replay(device_, recording.get()), "launch");
}

int64_t Chip::releases() const {
  const std::lock_guard lock(mutex_);
  return releases_;
}

int64_t Chip::failures() const {
  const std::lock_guard lock(mutex_);
  return failures_;
}

absl::Status Chip::Finish(int64_t earlier_failures) const {
  const std::lock_guard lock(mutex_);
  SCULL_RETURN_IF_ERROR(Queued(table_.finish(device_), "finish its work"));
  return failures_ == earlier_failures ? absl::OkStatus() : last_failure_;
}

}  // namespace scull
