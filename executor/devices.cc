#include "scull/executor/devices.h"

#include <algorithm>
#include <map>
#include <mutex>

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
  int index = 0;
};

DeviceName ParseDeviceName(const std::string& name) {
  const size_t colon = name.rfind(':');
  int index = 0;
  if (colon == std::string::npos || !absl::SimpleAtoi(name.substr(colon + 1), &index))
    return {name};
  return {name.substr(0, colon), index};
}

// Executors share a chip, so that state which one leaves there is there for the next.
absl::StatusOr<std::shared_ptr<const Chip>> SharedChip(const std::string& name) {
  static std::mutex mutex;
  static auto& open = *new std::map<std::pair<const ScullChip*, int>, std::weak_ptr<const Chip>>;
  const auto [plugin, index] = ParseDeviceName(name);
  SCULL_ASSIGN_OR_RETURN(const ScullChip* table, FindPlugin(plugin));
  const std::lock_guard lock(mutex);
  std::shared_ptr<const Chip> chip = open[{table, index}].lock();
  if (chip == nullptr) {
    SCULL_ASSIGN_OR_RETURN(chip, Chip::Open(*table, index, name));
    open[{table, index}] = chip;
  }
  return chip;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Device>> OpenDevice(const std::string& name) {
  if (name == "cpu") return std::make_shared<const Device>();
  SCULL_ASSIGN_OR_RETURN(std::shared_ptr<const Chip> chip, SharedChip(name));
  return CpuWithChip(std::move(chip));
}

absl::Status CheckDeviceOpens(const std::string& name) { return OpenDevice(name).status(); }

bool NamesLibrary(const std::string& device) {
  return IsPluginPath(ParseDeviceName(device).plugin);
}

absl::StatusOr<std::vector<DeviceInfo>> ListDevices(const std::string& plugin) {
  if (plugin == "cpu")
    return std::vector<DeviceInfo>{{"cpu", Text(DefaultThreadCount(), " threads")}};
  const std::string name = ParseDeviceName(plugin).plugin;
  SCULL_ASSIGN_OR_RETURN(const ScullChip* table, FindPlugin(name));
  SCULL_ASSIGN_OR_RETURN(const int count, Chip::Count(*table, name));
  std::vector<DeviceInfo> devices;
  for (int index = 0; index < count; ++index) {
    const std::string indexed = index == 0 ? name : Text(name, ":", index);
    const absl::StatusOr<ScullDeviceInfo> info = Chip::Describe(*table, index, indexed);
    devices.push_back(info.ok() ? DeviceInfo{indexed, info->description, info->memory_bytes}
                                : DeviceInfo{.name = indexed, .status = info.status()});
  }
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
