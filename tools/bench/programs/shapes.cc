// Measures what varied shapes cost a warm Predictor. Each call has a random number of rows and, if
// the model has a free length, a random length. The same calls are also timed at fixed shapes: each
// on a plan that has just been compiled and run for exactly its shape.
//
//   shapes                                  three small models of its own
//   shapes --calls=10 MODEL...              exports, Hugging Face models or ONNX files
#include <gflags/gflags.h>

#include <filesystem>
#include <random>

#include "scull/estimator/predictor.h"
#include "scull/io/formats/imported_model.h"
#include "scull/operators/operators.h"
#include "scull/tools/bench/programs/timing.h"

DEFINE_int32(calls, 200, "The number of calls to time.");
DEFINE_int32(most_rows, 100, "Calls have from 1 to this many rows.");
DEFINE_int32(shortest, 5, "The least length.");
DEFINE_int32(longest, 500, "The greatest length.");
DEFINE_int32(threads, 0, "The number of threads; 0 is all.");
DEFINE_int32(rounds, 3, "Each call is timed this many times, and its median counts.");

namespace scull {
namespace {

constexpr int64_t kVocabulary = 1000;

Var TableNetwork(Builder builder) {
  Var x = builder.Input("x", DType::kFloat32, {"batch", 20});
  for (const char* name : {"first", "second"}) x = Relu(Linear(name, x, {.units = 64}));
  return x;
}

Var BagOfWords(Builder builder) {
  const Var ids = builder.Input("ids", DType::kInt64, {"batch", "length"});
  return EmbeddingBag("words", ids, {.rows = kVocabulary, .units = 32, .padding_index = 0});
}

Var Transformer(Builder builder) {
  const Var ids = builder.Input("ids", DType::kInt64, {"batch", "length"});
  Var x = PositionalEncoding(Embedding("words", ids, {.rows = kVocabulary, .units = 32}));
  x = LayerNorm("norm", x + MultiHeadAttention("attention", x, {.heads = 1}));
  return ReduceMean(x + Linear("narrow", Gelu(Linear("wide", x, {.units = 64})), {.units = 32}),
                    {1});
}

// A classifier of the features that `body` builds.
absl::StatusOr<InferenceModel> BuiltIn(Var (*body)(Builder)) {
  Builder builder(StandardOps());
  const Var y = Softmax(Linear("head", body(builder), {.units = 3}));
  SCULL_ASSIGN_OR_RETURN(const ProgramPair programs, builder.Build());
  Scope scope;
  SCULL_RETURN_IF_ERROR(Executor().Run(programs.startup, {}, {}, scope).status());
  InferenceModel model;
  SCULL_ASSIGN_OR_RETURN(model.weights, scope.GetAll());
  SCULL_ASSIGN_OR_RETURN(model.program,
                         WithSignatures(programs.main, {{kDefaultSignature, {{"y", y.name()}}}}));
  return model;
}

absl::StatusOr<InferenceModel> Open(const std::string& path) {
  std::error_code ignored;
  if (std::filesystem::exists(path + "/program.pb", ignored)) return LoadInferenceModel(path);
  SCULL_ASSIGN_OR_RETURN(const ImportedModel imported, ImportedModel::Load(path));
  return imported.ToInferenceModel();
}

// Every element is 1, which is a valid id, mask and number for most models.
absl::StatusOr<TensorMap> InputsOf(const SignatureTypes& types, int64_t rows, int64_t length) {
  TensorMap inputs;
  for (const auto& [name, type] : types.inputs) {
    Ints dims;
    for (const Dim& size : type.shape)
      dims.push_back(size.is_constant() ? size.value() : dims.empty() ? rows : length);
    SCULL_ASSIGN_OR_RETURN(const Tensor ones,
                           Tensor::FromValues(dims, std::vector<float>(ElementCount(dims), 1)));
    SCULL_ASSIGN_OR_RETURN(inputs[name], ones.Cast(type.dtype));
  }
  return inputs;
}

// The inputs are written just before the call, as a host's would be.
absl::StatusOr<double> TimeCall(const Predictor& predictor, TensorMap inputs) {
  for (auto& [name, tensor] : inputs) tensor = tensor.Clone();
  return Milliseconds([&] { return predictor.Predict(inputs).status(); });
}

absl::Status Measure(const std::string& name, const absl::StatusOr<InferenceModel>& model) {
  SCULL_RETURN_IF_ERROR(model.status());
  const ExecutorOptions executor{.threads = FLAGS_threads};
  SCULL_ASSIGN_OR_RETURN(const Predictor varied, Predictor::Create(*model, {executor}));
  SCULL_ASSIGN_OR_RETURN(const Predictor fixed,
                         Predictor::Create(*model, {.executor = executor, .exact_shapes = true}));
  SCULL_ASSIGN_OR_RETURN(const SignatureTypes types, varied.Types());
  SCULL_ASSIGN_OR_RETURN(const double warming, Milliseconds([&] {
                           return varied.Warm({FLAGS_most_rows, FLAGS_longest, 3600});
                         }));
  const int64_t warmed = varied.executor().compilations();

  std::mt19937 random(1);
  std::vector<TensorMap> calls;
  for (int call = 0; call < FLAGS_calls; ++call) {
    const int rows = std::uniform_int_distribution(1, FLAGS_most_rows)(random);
    const int length = std::uniform_int_distribution(FLAGS_shortest, FLAGS_longest)(random);
    SCULL_ASSIGN_OR_RETURN(calls.emplace_back(), InputsOf(types, rows, length));
  }
  // No varied call follows one of its own shape, while each fixed one does.
  std::vector<std::vector<double>> varied_times(calls.size()), fixed_times(calls.size());
  for (int round = 0; round < FLAGS_rounds; ++round) {
    // Compiling the fixed plans has emptied the CPU's caches, which untimed calls fill again.
    constexpr double kRefillingMilliseconds = 20;
    double spent = 0;
    for (size_t call = 0; call < calls.size() && spent < kRefillingMilliseconds; ++call) {
      SCULL_ASSIGN_OR_RETURN(const double time, TimeCall(varied, calls[call]));
      spent += time;
    }
    for (size_t call = 0; call < calls.size(); ++call) {
      SCULL_ASSIGN_OR_RETURN(varied_times[call].emplace_back(), TimeCall(varied, calls[call]));
    }
    for (size_t call = 0; call < calls.size(); ++call) {
      SCULL_RETURN_IF_ERROR(fixed.Predict(calls[call]).status());
      SCULL_ASSIGN_OR_RETURN(fixed_times[call].emplace_back(), TimeCall(fixed, calls[call]));
    }
  }
  const auto mean_microseconds = [](const std::vector<std::vector<double>>& times) {
    double total = 0;
    for (const std::vector<double>& rounds : times) total += Median(rounds);
    return 1000 * total / static_cast<double>(times.size());
  };
  const double varied_mean = mean_microseconds(varied_times);
  const double fixed_mean = mean_microseconds(fixed_times);
  std::printf("| %s | %.1f | %.1f | %.2f | %lld | %lld | %.2f |\n", name.c_str(), varied_mean,
              fixed_mean, varied_mean / fixed_mean, static_cast<long long>(warmed),
              static_cast<long long>(varied.executor().compilations() - warmed), warming / 1000);
  return {};
}

absl::Status Main(const std::vector<std::string>& paths) {
  if (std::min({FLAGS_calls, FLAGS_rounds, FLAGS_most_rows, FLAGS_shortest}) < 1 ||
      FLAGS_longest < FLAGS_shortest) {
    return InvalidArgument("counts must be 1 or more, and --longest at least --shortest");
  }
  std::printf(
      "| model | varied, us | fixed, us | ratio | plans warmed | compiled later | warming, s |\n"
      "| --- | ---: | ---: | ---: | ---: | ---: | ---: |\n");
  for (const std::string& path : paths) SCULL_RETURN_IF_ERROR(Measure(path, Open(path)));
  if (!paths.empty()) return {};
  SCULL_RETURN_IF_ERROR(Measure("table network", BuiltIn(TableNetwork)));
  SCULL_RETURN_IF_ERROR(Measure("bag of words", BuiltIn(BagOfWords)));
  return Measure("small transformer", BuiltIn(Transformer));
}

}  // namespace
}  // namespace scull

int main(int argc, char** argv) {
  gflags::ParseCommandLineFlags(&argc, &argv, true);
  return scull::ExitCode(scull::Main({argv + 1, argv + argc}));
}
