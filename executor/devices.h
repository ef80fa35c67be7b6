// Lists, checks and registers the devices that ExecutorOptions::device can name.
//
// A name is "cpu", or PLUGIN, or PLUGIN:INDEX for another of its devices than the first. PLUGIN is
// a registered name; or the path of a shared library, if it has a slash or ends in .so; or else it
// stands for libscull_PLUGIN.so, which is sought in the folders of $SCULL_PLUGIN_PATH, then in
// ../lib/scull beside the running program, and then in the lib/scull of the installation that the
// program was linked with.
//
// Under a launcher such as mpirun, "cuda" with no index is the GPU with the number of the process's
// rank on its machine. If there are fewer GPUs, the ranks take them in turn.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "scull/framework/status.h"

struct ScullChip;

namespace scull {

struct DeviceInfo {
  std::string name;
  std::string description;
  uint64_t memory_bytes = 0;  // 0 if unknown.
  // Why a plug-in that was found cannot be used.
  absl::Status status;
  // Whether it can run in RunPrecision::kBFloat16, and whether it then multiplies faster.
  bool has_bfloat16 = false, has_fast_bfloat16 = false;
};

// The CPU, and the devices of each plug-in that is registered or lies in those folders.
std::vector<DeviceInfo> ListDevices();
// The devices of one plug-in.
absl::StatusOr<std::vector<DeviceInfo>> ListDevices(const std::string& plugin);

// The device that the name stands for in this process. It is not opened.
absl::StatusOr<DeviceInfo> DescribeDevice(const std::string& name);

// Opens the named device, only to find out whether that works.
absl::Status CheckDeviceOpens(const std::string& name);

// Whether the name starts with the path of a plug-in.
bool NamesLibrary(const std::string& device);

// Names a plug-in that is linked into the program; chip/scull_chip.h defines the table, which is
// copied. A name is letters, digits and underscores, and can be taken once. Thread-safe.
absl::Status RegisterChip(const std::string& name, const ScullChip* table);

}  // namespace scull
