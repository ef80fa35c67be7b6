// `scull quantize` profiles a model on real inputs, writes it in int8 and reports how much its
// results have changed.
#include "scull/io/quantize/quantize.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "scull/estimator/estimator.h"
#include "scull/tools/support/calibration.h"
#include "scull/tools/support/model_output.h"
#include "scull/tools/support/report.h"

DEFINE_string(calibration, "", "Real inputs, as for predict; or a config, for its training rows.");
DEFINE_int64(rows, 512, "How many rows to draw from them, 1 or more; by default 512.");
DEFINE_validator(rows, [](const char*, int64_t rows) { return rows > 0; });
DEFINE_string(method, "percentile",
              "How ranges are chosen: minmax, percentile (the default) or kl.");
DEFINE_validator(method, [](const char*, const std::string& method) {
  return method == "minmax" || method == "percentile" || method == "kl";
});
DEFINE_double(percentile, scull::RangeOptions{}.percentile,
              "The percentage that is not clipped, above 50, up to 100; by default 99.999.");
DEFINE_validator(percentile, [](const char*, double share) { return share > 50 && share <= 100; });
DEFINE_string(keep_float, "", "Patterns for layers to leave in float, separated by commas.");
DEFINE_string(save_profile, "", "Where the profile goes; by default OUT.profile.json.");
DEFINE_string(from_profile, "", "A saved profile, to use in place of a new one.");
DEFINE_string(eval, "", "A config whose metrics to compare; by default the calibration's.");

namespace scull {
namespace {

constexpr size_t kLayersListed = 10;

int64_t BytesOf(const InferenceModel& model) {
  size_t bytes = 0;
  for (const auto& [name, tensor] : model.weights) bytes += tensor.byte_size();
  return static_cast<int64_t>(bytes);
}

// For floats, the root mean square of the change over that of the value; otherwise the share of
// elements that change.
absl::StatusOr<Report::Table> OutputErrors(const Predictor& exact, const Predictor& rounded,
                                           const std::vector<TensorMap>& batches) {
  struct Sums {
    double change = 0, size = 0;
    bool is_float = false;
  };
  std::map<std::string, Sums> all;
  for (const std::string& signature : exact.signatures()) {
    const std::string prefix = exact.signatures().size() > 1 ? signature + "." : "";
    for (const TensorMap& batch : batches) {
      SCULL_ASSIGN_OR_RETURN(const TensorMap before, exact.Predict(batch, signature));
      SCULL_ASSIGN_OR_RETURN(const TensorMap after, rounded.Predict(batch, signature));
      for (const auto& [name, tensor] : before) {
        Sums& sums = all[prefix + name];
        sums.is_float = IsFloat(tensor.dtype());
        const Tensor& other = after.at(name);
        for (int64_t i = 0, count = tensor.size(); i < count; ++i) {
          const double value = tensor.At(i), change = other.At(i) - value;
          sums.change += sums.is_float ? change * change : change != 0;
          sums.size += sums.is_float ? value * value : 1;
        }
      }
    }
  }
  Report::Table table{{"name", "measure", "value"}};
  for (const auto& [name, sums] : all) {
    const double share = sums.change == 0 ? 0 : sums.change / sums.size;
    table.rows.push_back({name, sums.is_float ? "relative error" : "share changed",
                          sums.is_float ? std::sqrt(share) : share});
  }
  return table;
}

absl::StatusOr<Report::Table> MetricChanges(const Job& job, const InferenceModel& exact,
                                            const InferenceModel& rounded) {
  const Estimator estimator(job.model, job.run);
  SCULL_ASSIGN_OR_RETURN(const Evaluation before, estimator.Evaluate(*job.eval, exact));
  SCULL_ASSIGN_OR_RETURN(const Evaluation after, estimator.Evaluate(*job.eval, rounded));
  Report::Table table{{"name", "float", "int8", "change"}};
  for (const auto& [name, value] : before.metrics)
    table.rows.push_back({name, value, after.metrics.at(name), after.metrics.at(name) - value});
  return table;
}

// People get the worst few, and JSON all.
Report::Table LayerErrors(std::vector<QuantizedLayer> layers) {
  std::ranges::stable_sort(layers, std::greater(), &QuantizedLayer::error);
  if (!FLAGS_json) layers.resize(std::min(layers.size(), kLayersListed));
  Report::Table table{{"name", "relative_error", "input_min", "input_max", "range_from"}};
  for (const QuantizedLayer& layer : layers) {
    table.rows.push_back({layer.name, layer.error, layer.input.min, layer.input.max,
                          layer.was_trained ? "training" : FLAGS_method});
  }
  return table;
}

QuantizeOptions QuantizeOptionsOfFlags() {
  RangeMethod method = RangeMethod::kPercentile;
  if (FLAGS_method == "minmax") method = RangeMethod::kMinMax;
  if (FLAGS_method == "kl") method = RangeMethod::kKl;
  return {{method, FLAGS_percentile}, absl::StrSplit(FLAGS_keep_float, ',', absl::SkipEmpty())};
}

// Empty if no profile will be made.
absl::StatusOr<std::string> ProfilePath(const Arguments& arguments) {
  const bool profiles = !FLAGS_calibration.empty() && FLAGS_from_profile.empty();
  if (!profiles && IsGiven("save_profile"))
    return UsageError("--save-profile needs --calibration, and excludes --from-profile");
  if (!profiles) return "";
  const std::string path =
      IsGiven("save_profile")
          ? FLAGS_save_profile
          : JoinPath(ParentPath(arguments.target), BaseName(arguments.target) + ".profile.json");
  if (AreSameFile(ParentPath(path), arguments.target) || AreSameFile(path, arguments.target))
    return UsageError(path, ": the profile cannot be the model, or inside it");
  if (!IsGiven("save_profile") && !Exists(ParentPath(path)))
    return path;  // Writing the model makes the folder.
  std::vector<NamedFile> inputs = ParseFileList(FLAGS_calibration);
  inputs.insert(inputs.end(), {{"", arguments.path}, {"", FLAGS_eval}, {"", FLAGS_weights}});
  SCULL_RETURN_IF_ERROR(CheckOutputPath(path, inputs));
  if (Exists(path) && !LoadProfile(path).ok())
    return UsageError("will not replace ", path, ", which is not a quantisation profile");
  return path;
}

// The library's refusal cannot name this command's flag.
absl::StatusOr<QuantizedModel> WithCalibrationAdvice(absl::StatusOr<QuantizedModel> result) {
  if (!absl::StrContains(result.status().message(), "needs calibration data")) return result;
  return absl::Status(result.status().code(),
                      Text(result.status().message(),
                           "; add --calibration=DATA, with the job's config or some real inputs"));
}

absl::Status Quantize(const Arguments& arguments) {
  if (IsGiven("percentile") && FLAGS_method != "percentile")
    return UsageError("--percentile is for --method=percentile");
  SCULL_RETURN_IF_ERROR(CheckModelTarget(arguments));
  SCULL_ASSIGN_OR_RETURN(const std::string profile_path, ProfilePath(arguments));
  SCULL_ASSIGN_OR_RETURN(const Calibration calibration,
                         OpenCalibration(arguments, FLAGS_calibration, FLAGS_eval, FLAGS_rows));
  const auto& [model, batches, job] = calibration;
  const ExecutorOptions executor{.threads = FLAGS_threads};
  QuantizationProfile profile;
  if (!FLAGS_from_profile.empty()) {
    SCULL_ASSIGN_OR_RETURN(profile, LoadProfile(FLAGS_from_profile));
  } else if (!batches.empty()) {
    SCULL_ASSIGN_OR_RETURN(profile, ProfileModel(model, batches, executor));
  }
  SCULL_ASSIGN_OR_RETURN(const QuantizedModel quantized,
                         WithCalibrationAdvice(QuantizeModel(
                             model, profile, QuantizeOptionsOfFlags(), batches, executor)));
  SCULL_RETURN_IF_ERROR(WriteModel(arguments.target, quantized.model));
  if (!profile_path.empty()) {
    SCULL_RETURN_IF_ERROR(SaveProfile(profile_path, profile));
    Log(Text("wrote ", profile_path));
  }
  if (!quantized.float_layers.empty())
    Log(Text("left in float: ", NameList(quantized.float_layers)));

  Report report;
  report.Add("int8_layers", std::ssize(quantized.layers));
  report.Add("float_layers", std::ssize(quantized.float_layers));
  report.Add("calibration_rows", profile.rows);
  report.Add("float_weight_bytes", BytesOf(model));
  report.Add("int8_weight_bytes", BytesOf(quantized.model));
  if (job && job->eval != nullptr) {
    const absl::StatusOr<Report::Table> metrics = MetricChanges(*job, model, quantized.model);
    if (metrics.ok()) {
      report.AddTable("metrics", *metrics);
      Log(Text("the metrics are measured on ",
               job->eval_is_held_out ? "the validation set" : "data.eval",
               batches.empty() ? "" : ", but the outputs and layers on the calibration rows"));
    } else if (IsGiven("eval")) {
      return WithContext(metrics.status(), "the model is written, but cannot be evaluated");
    } else {
      Log(Text("warning: no metrics: ", metrics.status().message()));
    }
  }
  if (!batches.empty()) {
    SCULL_ASSIGN_OR_RETURN(const Predictor exact,
                           Predictor::Create(model, {.executor = executor, .exact_shapes = true}));
    SCULL_ASSIGN_OR_RETURN(
        const Predictor rounded,
        Predictor::Create(quantized.model, {.executor = executor, .exact_shapes = true}));
    SCULL_ASSIGN_OR_RETURN(const Report::Table outputs, OutputErrors(exact, rounded, batches));
    report.AddTable("outputs", outputs);
    report.AddTable("layers_with_most_error", LayerErrors(quantized.layers));
  }
  report.Print();
  return {};
}

}  // namespace

Command QuantizeCommand() {
  return {
      .name = "quantize",
      .summary = "Profiles a model on real inputs, and writes it in int8.",
      .usage = "MODEL OUT --calibration=DATA [key.path=value ...]",
      .details =
          R"(An OUT that ends in .onnx is an ONNX file; any other is a model's folder. A model that was
trained with model.fake_quant needs no calibration. Overrides go to the config.

  scull quantize out/export/best out/int8 --calibration=lenet.yaml
  scull quantize resnet18.onnx int8.onnx --calibration=images.npy --keep-float='conv1*')",
      .flags = {"calibration", "rows", "method", "percentile", "keep-float", "save-profile",
                "from-profile", "eval", "opset", "signature", "weights", "ignore-settings",
                "threads", "json"},
      .needs_target = true,
      .opens_export = true,
      .run = Quantize};
}

}  // namespace scull
