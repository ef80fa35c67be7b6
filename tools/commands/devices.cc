// `scull devices` lists the devices that can be named, and why any of them does not open.
#include "scull/executor/devices.h"

#include "scull/tools/commands/command.h"
#include "scull/tools/support/report.h"

namespace scull {
namespace {

absl::Status Devices(const Arguments& /*arguments*/) {
  const absl::StatusOr<std::vector<DeviceInfo>> devices =
      IsGiven("device") ? ListDevices(FLAGS_device) : ListDevices();
  SCULL_RETURN_IF_ERROR(AsUsageError(devices.status()));
  Report::Table table{{"name", "description", "memory_mb", "problem"}};
  for (const DeviceInfo& device : *devices) {
    table.rows.push_back({device.name, device.description,
                          static_cast<int64_t>(device.memory_bytes >> 20),
                          Text(device.status.message())});
  }
  Report report;
  report.AddTable("devices", std::move(table));
  report.Print();
  return {};
}

}  // namespace

Command DevicesCommand() {
  return {
      .name = "devices",
      .summary = "Lists the devices that --device and run.device can name.",
      .details =
          R"(Plug-ins are sought in the folders of $SCULL_PLUGIN_PATH, and in ../lib/scull beside this
command. With --device, lists those of one plug-in.

  scull devices --device=./libscull_toy.so)",
      .flags = {"device", "json"},
      .takes_assignments = false,
      .needs_path = false,
      .run = Devices};
}

}  // namespace scull
