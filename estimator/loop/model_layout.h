// These are the paths that a run writes, relative to its model directory. docs/reference/files.md
// describes them.
#pragma once

namespace scull {

inline constexpr char kResolvedConfigFile[] = "config.yaml";
inline constexpr char kMetricsFile[] = "metrics.jsonl";
inline constexpr char kEventsFile[] = "events.out.tfevents.scull";
inline constexpr char kReportFile[] = "report.html";
inline constexpr char kReportFiguresFile[] = "report.json";
inline constexpr char kBestCheckpointFolder[] = "export/best_checkpoint";
inline constexpr char kCheckpointsFolder[] = "checkpoints";
inline constexpr char kBestExportFolder[] = "export/best";
inline constexpr char kFinalExportFolder[] = "export/final";

}  // namespace scull
