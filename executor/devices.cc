#include "scull/executor/devices.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <mutex>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "scull/executor/chip/chip.h"
#include "scull/executor/chip/chip_device.h"
#include "scull/executor/chip/plugins.h"
#include "scull/executor/executor.h"

namespace scull {
namespace {

struct DeviceName {
  std::string plugin;
  std::optional<int> index;
};

DeviceName ParseDeviceName(const std::string& name) {
  const size_t colon = name.rfind(':');
  int index = 0;
  if (colon == std::string::npos || !absl::SimpleAtoi(name.substr(colon + 1), &index))
    return {name};
  return {name.substr(0, colon), index};
}

// The process's number among those that a launcher has started on this machine, or 0.
int LocalRank() {
  for (const char* name : {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"}) {
    const char* text = std::getenv(name);
    if (int rank = 0; text != nullptr && absl::SimpleAtoi(text, &rank) && rank >= 0) return rank;
  }
  return 0;
}

// A plug-in's table, and the index of one of its devices.
using ChipId = std::pair<const ScullChip*, int>;

absl::StatusOr<ChipId> FindChip(const std::string& name) {
  const auto [plugin, index] = ParseDeviceName(name);
  SCULL_ASSIGN_OR_RETURN(const ScullChip* table, FindPlugin(plugin));
  SCULL_ASSIGN_OR_RETURN(const int count, Chip::Count(*table, name));
  if (index && (*index < 0 || *index >= count)) {
    return InvalidArgument("there is no device '", name, "'; the plug-in's are numbered 0 to ",
                           count - 1);
  }
  if (index) return ChipId(table, *index);
  SCULL_ASSIGN_OR_RETURN(const ScullDeviceInfo first, Chip::Describe(*table, 0, name));
  return ChipId(table, (first.features & SCULL_ONE_FOR_EACH_RANK) != 0 ? LocalRank() % count : 0);
}

DeviceInfo DescribeChip(const ChipId& id, const std::string& name) {
  const absl::StatusOr<ScullDeviceInfo> info = Chip::Describe(*id.first, id.second, name);
  if (!info.ok()) return {.name = name, .status = info.status()};
  return {.name = name,
          .description = info->description,
          .memory_bytes = info->memory_bytes,
          .has_bfloat16 = (info->features & SCULL_STORES_BFLOAT16) != 0,
          .has_fast_bfloat16 = (info->features & SCULL_MULTIPLIES_BFLOAT16) != 0};
}

DeviceInfo DescribeCpu() {
  return {.name = "cpu",
          .description = Text(DefaultThreadCount(), " threads"),
          .memory_bytes = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE),
          .has_bfloat16 = true,
          .has_fast_bfloat16 = HasFastBFloat16()};
}

// Executors share a chip, so that state which one leaves there is there for the next.
absl::StatusOr<std::shared_ptr<const Chip>> SharedChip(const std::string& name) {
  static std::mutex mutex;
  static auto& open = *new std::map<ChipId, std::weak_ptr<const Chip>>;
  SCULL_ASSIGN_OR_RETURN(const ChipId id, FindChip(name));
  const std::lock_guard lock(mutex);
  std::shared_ptr<const Chip> chip = open[id].lock();
  if (chip == nullptr) {
    SCULL_ASSIGN_OR_RETURN(chip, Chip::Open(*id.first, id.second, name));
    open[id] = chip;
  }
  return chip;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Device>> OpenDevice(const std::string& name) {
  if (name == "cpu") return std::make_shared<const Device>();
  SCULL_ASSIGN_OR_RETURN(std::shared_ptr<const Chip> chip, SharedChip(name));
  return CpuWithChip(std::move(chip));
}

absl::StatusOr<DeviceInfo> DescribeDevice(const std::string& name) {
  if (name == "cpu") return DescribeCpu();
  SCULL_ASSIGN_OR_RETURN(const ChipId id, FindChip(name));
  DeviceInfo device = DescribeChip(id, name);
  SCULL_RETURN_IF_ERROR(device.status);
  return device;
}

absl::Status CheckDeviceOpens(const std::string& name) { return OpenDevice(name).status(); }

bool NamesLibrary(const std::string& device) {
  return IsPluginPath(ParseDeviceName(device).plugin);
}

absl::StatusOr<std::vector<DeviceInfo>> ListDevices(const std::string& plugin) {
  if (plugin == "cpu") return std::vector{DescribeCpu()};
  const std::string name = ParseDeviceName(plugin).plugin;
  SCULL_ASSIGN_OR_RETURN(const ScullChip* table, FindPlugin(name));
  SCULL_ASSIGN_OR_RETURN(const int count, Chip::Count(*table, name));
  std::vector<DeviceInfo> devices;
  for (int index = 0; index < count; ++index)
    devices.push_back(DescribeChip({table, index}, index == 0 ? name : Text(name, ":", index)));
  return devices;
}

std::vector<DeviceInfo> ListDevices() {
  std::vector<DeviceInfo> devices = *ListDevices("cpu");
  for (const std::string& plugin : PluginNames()) {
    const absl::StatusOr<std::vector<DeviceInfo>> own = ListDevices(plugin);
    if (own.ok()) {
      devices.insert(devices.end(), own->begin(), own->end());
    } else {
      devices.push_back({.name = plugin, .status = own.status()});
    }
  }
  return devices;
}

absl::Status RegisterChip(const std::string& name, const ScullChip* table) {
  const auto is_plain = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  if (name.empty() || name == "cpu" || !std::ranges::all_of(name, is_plain))
    return InvalidArgument("'", name, "' cannot name a chip");
  return AddPlugin(name, table);
}

}  // namespace scull
