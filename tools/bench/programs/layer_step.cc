// Times forward plus backward of one linear layer or convolution, for layers.py. Prints JSON.
#include <cstdio>

#include "gflags/gflags.h"
#include "scull/executor/executor.h"
#include "scull/framework/backward.h"
#include "scull/io/safetensors.h"
#include "scull/operators/operators.h"
#include "scull/tools/bench/programs/machine.h"
#include "scull/tools/bench/programs/timing.h"

DEFINE_string(inputs, "", "Safetensors: x, dy, weight, and a linear layer's bias.");
DEFINE_string(outputs, "", "Gets y, and each gradient under the name of what it is for.");
DEFINE_int64(stride, 1, "Of a convolution, which is padded by half its kernel.");
DEFINE_int64(groups, 1, "Of a convolution.");
DEFINE_bool(input_gradient, true, "Whether x needs a gradient.");
DEFINE_int32(threads, 1, "Threads to use.");
DEFINE_double(seconds, 0.1, "How long to run.");
DEFINE_string(isa, "best", "The instruction set.");

namespace scull {
namespace {

constexpr size_t kLeastSteps = 3;

// Images come and go channels last, as they do between the layers of a model.
std::map<std::string, Var> BuildLayer(Builder builder, const TensorMap& tensors) {
  const Ints weight = tensors.at("weight").dims();
  const bool images = weight.size() == 4;
  const auto input = [&](const std::string& name) {
    const Ints dims = tensors.at(name).dims();
    const Var fed = builder.Input(name, DType::kFloat32, Shape(dims.begin(), dims.end()));
    return images ? Transpose(fed, {0, 3, 1, 2}) : fed;
  };
  const Var x = input("x");
  const Var y = images ? Conv2D("layer", x,
                                {.channels = weight[0],
                                 .kernel = weight[2],
                                 .stride = FLAGS_stride,
                                 .padding = weight[2] / 2,
                                 .groups = FLAGS_groups,
                                 .bias = false})
                       : Linear("layer", x, {.units = weight[0]});
  const auto in_scope = builder.InScope("layer");
  std::vector<std::string> names;
  Vars sources;
  for (const auto& [name, tensor] : tensors) {
    if (name == "dy" || (name == "x" && !FLAGS_input_gradient)) continue;
    names.push_back(name);
    sources.push_back(name == "x" ? x : builder.Parameter(name, tensor.dims(), ConstantInit(0)));
  }
  const Vars gradients = Pullback(builder, {y}, {input("dy")}, sources);
  std::map<std::string, Var> results = {{"y", y}};
  for (size_t i = 0; i < names.size(); ++i) results[names[i]] = gradients[i];
  for (auto& [name, value] : results) {
    if (images && name != "weight") value = Transpose(value, {0, 2, 3, 1});
  }
  return results;
}

absl::Status TimeLayer() {
  SCULL_RETURN_IF_ERROR(UseInstructionSet(FLAGS_isa).status());
  SCULL_ASSIGN_OR_RETURN(const Safetensors file, ReadSafetensors(FLAGS_inputs));
  for (const char* name : {"x", "dy", "weight"}) {
    if (!file.tensors.contains(name) || file.tensors.at(name).dims().size() < 2)
      return InvalidArgument(FLAGS_inputs, " needs '", name, "', with two axes or four");
  }
  Builder builder(StandardOps());
  const std::map<std::string, Var> results = BuildLayer(builder, file.tensors);
  SCULL_ASSIGN_OR_RETURN(const ProgramPair pair, builder.Build());
  std::vector<std::string> fetches;
  for (const auto& [name, value] : results) fetches.push_back(value.name());
  TensorMap feeds;
  Scope scope;
  for (const auto& [name, tensor] : file.tensors) {
    if (name == "x" || name == "dy") {
      feeds[name] = tensor;
    } else {
      scope.Set(Text("layer.", name), tensor);
    }
  }

  const Executor executor({.threads = FLAGS_threads});
  SCULL_ASSIGN_OR_RETURN(const PlanSummary plan, executor.Compile(pair.main, feeds, fetches));
  SCULL_ASSIGN_OR_RETURN(const auto values, executor.Run(pair.main, feeds, fetches, scope));
  if (!FLAGS_outputs.empty()) {
    TensorMap outputs;
    auto next = values.begin();
    for (const auto& [name, value] : results) outputs[name] = *next++;
    SCULL_RETURN_IF_ERROR(WriteSafetensors(FLAGS_outputs, outputs));
  }
  std::vector<double> times;
  const auto step = [&] { return executor.Run(pair.main, feeds, fetches, scope).status(); };
  for (double total = 0; total < 1e3 * FLAGS_seconds || times.size() < kLeastSteps;
       total += times.back()) {
    SCULL_ASSIGN_OR_RETURN(times.emplace_back(), Milliseconds(step));
  }
  double flops = 0;
  for (const StepSummary& step : plan.steps) flops += step.flops;
  std::printf("{\"step_ms\": %g, \"flops\": %g}\n", Median(times), flops);
  return {};
}

}  // namespace
}  // namespace scull

int main(int argc, char** argv) {
  gflags::ParseCommandLineFlags(&argc, &argv, true);
  return scull::ExitCode(scull::TimeLayer());
}
