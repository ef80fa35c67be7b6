// `scull conform` checks a device against the CPU, on every op or on one model's. tools/conform
// makes the checks, and this file chooses and reports them.
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "scull/estimator/step/feeds.h"
#include "scull/estimator/step/signature_run.h"
#include "scull/executor/devices.h"
#include "scull/tools/conform/model_check.h"
#include "scull/tools/conform/op_check.h"
#include "scull/tools/conform/sweeps.h"
#include "scull/tools/support/loading.h"
#include "scull/tools/support/report.h"

DEFINE_string(ops, "*", "The ops to check, as patterns such as 'conv*', separated by commas.");
DEFINE_string(types, "float32,int64,bool",
              "The element types, separated by commas, or all; by default float32,int64,bool.");

namespace scull {
namespace {

using Words = std::vector<std::string>;
using Facts = std::vector<std::pair<std::string, std::string>>;

absl::Status CheckDevice(const std::string& device) {
  if (device == "cpu") return UsageError("name the device to check against the CPU, with --device");
  return AsUsageError(CheckDeviceOpens(device));
}

absl::StatusOr<std::vector<DType>> ChosenTypes() {
  std::vector<DType> types;
  if (FLAGS_types == "all") {
    for (const ElementType& type : kElementTypes) {
      if (!IsHalf(type.dtype)) types.push_back(type.dtype);
    }
    return types;
  }
  for (const std::string& name : Words(absl::StrSplit(FLAGS_types, ','))) {
    const absl::StatusOr<DType> dtype = DTypeNamed(name);
    if (!dtype.ok()) return AsUsageError(WithContext(dtype.status(), "--types"));
    if (IsHalf(*dtype))
      return UsageError("--types: no op computes in ", name,
                        "; --ops='bfloat16*' checks that precision");
    if (std::ranges::count(types, *dtype) == 0) types.push_back(*dtype);
  }
  return types;
}

absl::StatusOr<std::vector<OpRecord>> ChosenRecords() {
  std::vector<OpRecord> records = OpRecords();
  std::ranges::move(FusedRecords(), std::back_inserter(records));
  Words names;
  for (const OpRecord& record : records) names.push_back(record.type);
  const Words patterns = absl::StrSplit(FLAGS_ops, ',');
  for (const std::string& pattern : patterns) {
    if (std::ranges::none_of(names, [&](auto& name) { return MatchesPattern(name, pattern); }))
      return UsageError("--ops: no op matches '", pattern, "'", DidYouMean(pattern, names));
  }
  std::erase_if(records, [&](const OpRecord& record) {
    return std::ranges::none_of(
        patterns, [&](auto& pattern) { return MatchesPattern(record.type, pattern); });
  });
  return records;
}

// Names the op that is being checked, so that the line stays if a plug-in brings the process down.
void ShowProgress(const std::string& text) {
  if (isatty(STDERR_FILENO) != 0) std::fprintf(stderr, "\r\033[K%s", text.c_str());
}

double TwoDigits(double error) {
  return std::strtod(absl::StrFormat("%.1e", error).c_str(), nullptr);
}

std::string ForShell(const std::string& word) {
  if (word.find_first_of(" \t\n'\"\\$`&|;<>()*?[]{}#!") == std::string::npos) return word;
  return Text("'", absl::StrReplaceAll(word, {{"'", "'\\''"}}), "'");
}

// Adds what the verdict says about a failure.
Facts With(Facts facts, const Verdict& verdict) {
  const Mismatch wrong = verdict.mismatch.value_or(Mismatch());
  facts.insert(facts.end(),
               {{"element", verdict.mismatch ? Text(wrong.result, wrong.index) : ""},
                {"on_cpu", wrong.expected},
                {"on_device", wrong.actual},
                {"error", Text(verdict.device_error.message())},
                {"launch", verdict.was_right_at_first ? "a later one; the first was right" : ""},
                {"kernels", absl::StrJoin(verdict.chip_kernels, ", ")}});
  return facts;
}

// In JSON the failures are a list; for people, each is a paragraph.
void PrintWithFailures(Report report, const std::vector<Facts>& failures) {
  Report::Table table;
  std::string paragraphs;
  for (const Facts& facts : failures) {
    Report paragraph;
    table.columns.clear();
    table.rows.emplace_back();
    for (const auto& [key, value] : facts) {
      table.columns.push_back(key);
      table.rows.back().emplace_back(value);
      if (!value.empty()) paragraph.Add(key, value);
    }
    paragraphs += "\n" + paragraph.ToText();
  }
  if (FLAGS_json) report.AddTable("failures", std::move(table));
  Print(FLAGS_json ? report.ToJson() : report.ToText() + paragraphs);
}

absl::Status ConformOps() {
  if (IsGiven("inputs") || IsGiven("weights"))
    return UsageError("--inputs and --weights need a MODEL");
  SCULL_ASSIGN_OR_RETURN(const std::vector<DType> types, ChosenTypes());
  SCULL_ASSIGN_OR_RETURN(std::vector<OpRecord> records, ChosenRecords());
  SCULL_RETURN_IF_ERROR(CheckDevice(FLAGS_device));
  SCULL_ASSIGN_OR_RETURN(const DeviceInfo device, DescribeDevice(FLAGS_device));
  if (!device.has_bfloat16) {
    std::erase_if(records, [](const OpRecord& record) { return record.is_mixed; });
    if (records.empty()) return UsageError("the device '", FLAGS_device, "' has no bfloat16");
  }
  const Judge judge({.threads = FLAGS_threads, .device = FLAGS_device});
  Report::Table table{{"op", "result", "cases", "largest_error", "note"}};
  std::map<std::string, int64_t> counts;
  std::vector<Facts> failures;
  for (const OpRecord& record : records) {
    ShowProgress(
        Text("op ", &record - records.data() + 1, " of ", records.size(), ": ", record.type));
    const absl::StatusOr<std::vector<OpRow>> rows = CheckOp(judge, record, types);
    ShowProgress("");
    SCULL_RETURN_IF_ERROR(WithContext(rows.status(), Text("the cases of ", record.type)));
    for (const OpRow& row : *rows) {
      const std::string name = Text(row.op, row.gradient ? " gradient" : "");
      table.rows.push_back({name, row.result, row.cases, TwoDigits(row.largest_error), row.note});
      ++counts[row.result];
      if (!row.smallest_failure) continue;
      const CaseOutcome& failure = *row.smallest_failure;
      failures.push_back(
          With({{"op", name}, {"attributes", failure.attributes}, {"operands", failure.operands}},
               failure.verdict));
      failures.back().emplace_back("rerun", Text("scull conform --device=", ForShell(FLAGS_device),
                                                 " --ops=", row.op, " --types=", failure.dtype));
    }
  }
  if (table.rows.empty()) return UsageError("none of these ops takes ", FLAGS_types);
  const size_t row_count = table.rows.size();
  Report report;
  for (const char* result : {"pass", "fail", "fallback"}) report.Add(result, counts[result]);
  report.AddTable("ops", std::move(table));
  PrintWithFailures(std::move(report), failures);
  if (failures.empty()) return {};
  return absl::InternalError(
      Text(failures.size(), " of ", row_count, " rows fail on ", FLAGS_device));
}

absl::Status ConformRun(const std::string& device, Trial run, const TensorMap& batch) {
  SCULL_ASSIGN_OR_RETURN(TensorMap feeds, ToFeeds(run.program, batch));
  run.values.merge(feeds);
  SCULL_ASSIGN_OR_RETURN(const ModelVerdict found,
                         CheckModel({.threads = FLAGS_threads, .device = device}, std::move(run)));
  const Verdict& verdict = found.verdict;
  Report report;
  const char* success = verdict.chip_kernels.empty() ? "fallback" : "pass";
  report.Add("result", verdict.failed() ? "fail" : success);
  report.Add("ops_checked", found.ops);
  report.Add("ops_on_chip", found.ops_on_chip);
  report.Add("largest_error", TwoDigits(found.largest_error));
  if (!verdict.failed()) {
    if (!verdict.reason.empty())
      report.Add("note", Text("some steps used the CPU: ", verdict.reason));
    PrintWithFailures(std::move(report), {});
    return {};
  }
  const OpDesc op = found.op.value_or(OpDesc());
  const std::string fault =
      found.op ? Text("op '", op.name, "' is the first to depart from the CPU")
               : Text("each op is right alone, but the whole run departs from the CPU",
                      found.is_right_unfused ? ", and only when its maps are fused"
                                             : ", with or without fused maps");
  constexpr const char* kRoles[] = {"forward", "backward", "optimize"};
  PrintWithFailures(std::move(report),
                    {With({{"fault", fault},
                           {"name", op.name},
                           {"op", op.type},
                           {"scope", op.scope},
                           {"role", found.op ? kRoles[static_cast<int>(op.role)] : ""},
                           {"attributes", Describe(op.attrs)},
                           {"operands", found.operands}},
                          verdict)});
  return absl::InternalError(Text("on ", device, ", ", fault));
}

absl::Status ConformModel(const Arguments& arguments) {
  SCULL_RETURN_IF_ERROR(CheckDevice(FLAGS_device));
  SCULL_ASSIGN_OR_RETURN(
      const ModelAndInputs opened,
      OpenWithInputs(arguments.path, ParseFileList(FLAGS_inputs, arguments.assignments),
                     ModelUse::kStructure));
  SCULL_ASSIGN_OR_RETURN(const SignatureRuns runs,
                         SignatureRuns::Of(opened.predictor.model().program));
  SCULL_ASSIGN_OR_RETURN(const SignatureRun* run, runs.Find(""));
  return ConformRun(FLAGS_device, {run->program, run->fetches, opened.predictor.model().weights},
                    opened.inputs);
}

absl::Status ConformConfig(const Arguments& arguments) {
  if (IsGiven("weights")) return UsageError("--weights is for a Caffe or Caffe2 net, not a config");
  SCULL_ASSIGN_OR_RETURN(const Job job, OpenJob(arguments));
  SCULL_RETURN_IF_ERROR(CheckDevice(job.run.device));
  TrainerOptions on_cpu = TrainerOptionsOf(job.run);
  on_cpu.executor.device = "cpu";
  SCULL_ASSIGN_OR_RETURN(const Trainer trainer,
                         Trainer::Create(job.model, job.train->fields(), on_cpu));
  SCULL_ASSIGN_OR_RETURN(const Checkpoint first, trainer.ToCheckpoint());
  SCULL_ASSIGN_OR_RETURN(const std::vector<TensorMap> batches, FirstBatches(job, 1));
  const Program& program = trainer.program(Mode::kTrain);
  Words fetches;
  if (!program.desc().loss.empty()) fetches.push_back(program.desc().loss);
  return ConformRun(job.run.device, {program, fetches, first.tensors}, batches[0]);
}

absl::Status Conform(const Arguments& arguments) {
  if (arguments.path.empty()) return ConformOps();
  if (IsGiven("ops") || IsGiven("types"))
    return UsageError("--ops and --types are not for a model or config");
  return NamesModel(arguments.path) ? ConformModel(arguments) : ConformConfig(arguments);
}

}  // namespace

Command ConformCommand() {
  return {
      .name = "conform",
      .summary = "Checks a device against the CPU: every op, or those of one model.",
      .usage = "--device=D [MODEL --inputs=FILE | CONFIG [key.path=value ...]]",
      .details =
          R"(Alone, it tries every op and gradient, and shows the smallest case of each that fails.
With a model, or a config's first training step, it names the first op that departs.

  scull conform --device=./libscull_toy.so --ops='matmul,conv*')",
      .flags = {"device", "ops", "types", "inputs", "weights", "ignore-settings", "threads",
                "json"},
      .needs_path = false,
      .run = Conform};
}

}  // namespace scull
