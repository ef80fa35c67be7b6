// `scull init` prints a config for some data. It loads a job that is made of overrides alone, and
// prints that as a template.
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "scull/tools/support/loading.h"

DEFINE_string(label, "", "The column with the target, or several with commas between them.");
DEFINE_string(import, "", "A pretrained Hugging Face, ONNX, Caffe or Caffe2 model to fine-tune.");

namespace scull {
namespace {

constexpr char kHeader[] =
    "# Run this with 'scull train FILE'. Every value here is a default or was inferred from the\n"
    "# data, so any may be changed or left out.\n";

// As YAML, so that the text is taken as it stands.
std::string QuotedValue(const std::string& text) {
  return Text("'", absl::StrReplaceAll(text, {{"'", "''"}}), "'");
}

std::vector<std::string> FirstOverrides(const Arguments& arguments) {
  std::vector<std::string> overrides = {Text("data.train=", QuotedValue(arguments.path)),
                                        "data.validation=0.2"};
  if (FLAGS_import.empty()) overrides.emplace_back("export.best.metric=loss");
  std::vector<std::string> labels = absl::StrSplit(FLAGS_label, ',', absl::SkipEmpty());
  for (std::string& label : labels) label = QuotedValue(label);
  if (!labels.empty())
    overrides.push_back(Text("data.label=", labels.size() == 1
                                                ? labels[0]
                                                : Text("[", absl::StrJoin(labels, ", "), "]")));
  if (!FLAGS_import.empty()) {
    overrides.push_back(Text("model.import=", QuotedValue(FLAGS_import)));
    if (!IsHuggingFaceModel(FLAGS_import)) overrides.emplace_back("model.head.classes=auto");
  }
  if (!FLAGS_weights.empty())
    overrides.push_back(Text("model.weights=", QuotedValue(FLAGS_weights)));
  return overrides;
}

absl::Status Init(const Arguments& arguments) {
  JobOptions options{.overrides = FirstOverrides(arguments), .writes_template = true};
  SCULL_ASSIGN_OR_RETURN(const Job job, OpenJob({.assignments = arguments.assignments},
                                                std::move(options), JobNotes::kAll));
  Print(kHeader + job.resolved);
  return {};
}

}  // namespace

Command InitCommand() {
  return {.name = "init",
          .summary = "Prints a commented config for some data, with every default spelled out.",
          .usage = "DATA --label=NAME [--import=MODEL] [key.path=value ...]",
          .details =
              R"(DATA is a table or a folder of images, which needs no --label. It holds a fifth of
the rows out, and keeps the model that is best on them.

  scull init churn.csv --label=Churn > churn.yaml
  scull init photos --import=resnet18.onnx data.image.normalize=imagenet
  scull init tickets.csv --label=topic --import=hf:distilbert/distilbert-base-uncased)",
          .flags = {"label", "import", "weights"},
          .run = Init};
}

}  // namespace scull
