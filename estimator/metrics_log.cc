#include "scull/estimator/metrics_log.h"

#include <nlohmann/json.hpp>
#include <string_view>

namespace scull {
namespace {

using Json = nlohmann::json;

constexpr uint64_t kMaxLogBytes = uint64_t{16} << 30;

template <typename T>
std::string Literal(const T& value) {
  return Json(value).dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

absl::StatusOr<MetricsLog> MetricsLog::Open(const std::string& path, int64_t step,
                                            FileSystem& files) {
  absl::StatusOr<std::string> old = ReadFile(path, kMaxLogBytes, files);
  if (absl::IsNotFound(old.status())) old = "";
  if (!old.ok()) return old.status();

  MetricsLog log;
  std::string kept;
  std::string_view rest = *old;
  for (size_t end = rest.find('\n'); end != std::string_view::npos; end = rest.find('\n')) {
    const std::string_view line = rest.substr(0, end + 1);
    rest.remove_prefix(line.size());
    Json record = Json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (!record.is_object() || !record["split"].is_string()) continue;
    if (!record["step"].is_number_integer() || record["step"].get<int64_t>() > step) continue;
    log.last_steps_[record["split"].get<std::string>()] = record["step"].get<int64_t>();
    kept += line;
  }
  if (kept != *old) SCULL_RETURN_IF_ERROR(WriteFileAtomically(path, kept, files));
  SCULL_ASSIGN_OR_RETURN(log.file_, files.OpenForWrite(path, WriteMode::kAppend));
  return log;
}

absl::Status MetricsLog::Add(const std::string& split, int64_t step, int64_t examples,
                             const std::map<std::string, double>& values) {
  if (last_steps_.contains(split) && last_steps_[split] >= step) return absl::OkStatus();
  last_steps_[split] = step;
  std::string line = Text("{\"split\": ", Literal(split), ", \"step\": ", step);
  for (const auto& [name, value] : values) line += Text(", ", Literal(name), ": ", Literal(value));
  return file_->Append(Text(line, ", \"examples\": ", examples, "}\n"));
}

}  // namespace scull
