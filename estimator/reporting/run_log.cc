#include "scull/estimator/reporting/run_log.h"

#include <nlohmann/json.hpp>
#include <string_view>

namespace scull {
namespace {

constexpr uint64_t kMaxLogBytes = uint64_t{16} << 30;
constexpr std::string_view kLineStart = R"({"split": )";

template <typename T>
std::string Literal(const T& value) {
  return nlohmann::json(value).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::map<std::string, double> ValuesIn(const nlohmann::json& record) {
  std::map<std::string, double> values;
  for (const auto& [name, value] : record.items()) {
    if (value.is_number() && name != "step" && name != "examples") values[name] = value;
  }
  return values;
}

}  // namespace

absl::StatusOr<RunLog> RunLog::Open(const RunConfig& config, int64_t step) {
  RunLog log(config);
  SCULL_RETURN_IF_ERROR(log.OpenMetrics(step));
  SCULL_ASSIGN_OR_RETURN(
      log.events_, EventFile::Open(JoinPath(config.model_dir, kEventsFile), step, *config.files));
  return log;
}

absl::Status RunLog::OpenMetrics(int64_t step) {
  const std::string path = JoinPath(config_->model_dir, kMetricsFile);
  FileSystem& files = *config_->files;
  absl::StatusOr<std::string> old = ReadFile(path, kMaxLogBytes, files);
  if (absl::IsNotFound(old.status())) old = "";
  if (!old.ok()) return old.status();

  std::string kept;
  std::string_view rest = *old;
  for (size_t end = rest.find('\n'); end != std::string_view::npos; end = rest.find('\n')) {
    const std::string_view line = rest.substr(0, end + 1);
    rest.remove_prefix(line.size());
    nlohmann::json record = nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (!record.is_object() || !record["split"].is_string()) continue;
    if (!record["step"].is_number_integer() || record["step"].get<int64_t>() > step) continue;
    last_steps_[record["split"].get<std::string>()] = record["step"].get<int64_t>();
    page_.Add(record["split"], record["step"], ValuesIn(record));
    kept += line;
  }
  if (kept != *old) SCULL_RETURN_IF_ERROR(WriteFileAtomically(path, kept, files));
  SCULL_ASSIGN_OR_RETURN(metrics_, files.OpenForWrite(path, WriteMode::kAppend));
  return {};
}

absl::Status RunLog::Add(const std::string& split, int64_t step, int64_t examples,
                         const std::map<std::string, double>& values, const TensorMap& histograms) {
  std::map<std::string, double> tagged;
  for (const auto& [name, value] : values) tagged[Text(split, "/", name)] = value;
  SCULL_RETURN_IF_ERROR(events_.Add(step, tagged, histograms));
  if (last_steps_.contains(split) && last_steps_[split] >= step) return {};
  last_steps_[split] = step;
  page_.Add(split, step, values);
  std::string line = Text(kLineStart, Literal(split), ", \"step\": ", step);
  for (const auto& [name, value] : values) line += Text(", ", Literal(name), ": ", Literal(value));
  return metrics_->Append(Text(line, ", \"examples\": ", examples, "}\n"));
}

absl::Status RunLog::Add(const Evaluation& evaluation) {
  const std::string split = evaluation.set.empty() ? "eval" : Text("eval/", evaluation.set);
  page_.SetTables(split, evaluation.step, evaluation.tables);
  return Add(split, evaluation.step, evaluation.examples, evaluation.metrics);
}

absl::Status RunLog::Sync() {
  SCULL_RETURN_IF_ERROR(events_.Sync());
  return metrics_->Sync();
}

bool RunLog::Wrote(std::string_view start) {
  const size_t line_end = start.find('\n');
  const std::string_view line = start.substr(0, line_end);
  if (line_end == std::string_view::npos)
    return line.starts_with(kLineStart) || kLineStart.starts_with(line);
  const nlohmann::json record = nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
  return line.starts_with(kLineStart) && record.contains("step") && record.contains("examples");
}

absl::Status RunLog::WriteReport(const std::vector<std::string>& warnings) const {
  return WriteFileAtomically(JoinPath(config_->model_dir, kReportFile), page_.ToHtml(warnings),
                             *config_->files);
}

}  // namespace scull
