// This program measures how compile time and a step's overhead grow with the number of ops, and how
// memory behaves over a stream of varying shapes. Run it with `./dev bench scaling`.
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <fstream>
#include <random>

#include "absl/strings/numbers.h"
#include "scull/executor/executor.h"
#include "scull/framework/transforms.h"
#include "scull/operators/operators.h"
#include "scull/tools/bench/programs/timing.h"

namespace scull {
namespace {

constexpr int kRounds = 5;

// `field` is one of /proc/self/status.
double Megabytes(const std::string& field) {
  std::ifstream status("/proc/self/status");
  std::string word;
  double kilobytes = 0;
  while (status >> word && word != field) {
  }
  status >> kilobytes;
  return kilobytes / 1024;
}

// Tiny layers, so that the time is all overhead: one after another, or side by side.
absl::StatusOr<ProgramPair> Layers(int count, bool deep, const Optimizer& optimizer = Sgd()) {
  Builder builder(StandardOps());
  const Var x = builder.Input("x", DType::kFloat32, {"batch", 16});
  Var y = x;
  for (int i = 0; i < count; ++i)
    y = y + 0.01 * Tanh(Linear(Text("layer", i), deep ? y : x, {.units = 16}));
  Minimize(builder.Name("loss", ReduceMean(Square(y))), optimizer);
  return builder.Build();
}

absl::Status ReportGrowth(bool deep) {
  SCULL_ASSIGN_OR_RETURN(const Tensor x, Tensor::Zeros(DType::kFloat32, {8, 16}));
  SCULL_ASSIGN_OR_RETURN(const ProgramPair sample, Layers(100, deep));
  const int sizes[] = {1000, 3000, 10000};
  std::vector<ProgramPair> programs;
  for (const int ops : sizes) {
    SCULL_ASSIGN_OR_RETURN(programs.emplace_back(),
                           Layers(static_cast<int>(100 * ops / sample.main.ops().size()), deep));
  }
  // For each size, microseconds for each op. The sizes take turns, as the machine's speed drifts.
  std::vector<std::vector<double>> compiles(programs.size()), steps(programs.size());
  for (int round = 0; round < kRounds; ++round) {
    for (size_t i = 0; i < programs.size(); ++i) {
      const Executor executor;
      const Program& main = programs[i].main;
      const double ops = static_cast<double>(main.ops().size());
      Scope scope;
      SCULL_RETURN_IF_ERROR(executor.Run(programs[i].startup, {}, {}, scope).status());
      const auto compile = [&] { return executor.Compile(main, {{"x", x}}, {"loss"}).status(); };
      const auto run = [&] { return executor.Run(main, {{"x", x}}, {"loss"}, scope).status(); };
      SCULL_ASSIGN_OR_RETURN(const double compile_ms, Milliseconds(compile));
      compiles[i].push_back(1e3 * compile_ms / ops);
      for (int step = 0; step < 20; ++step) {
        SCULL_ASSIGN_OR_RETURN(const double step_ms, Milliseconds(run));
        steps[i].push_back(1e3 * step_ms / ops);
      }
    }
  }
  for (size_t i = 0; i < programs.size(); ++i) {
    std::printf("| %s | %zu | %.1f | %.3f |\n", deep ? "deep" : "wide",
                programs[i].main.ops().size(), Median(compiles[i]), Median(steps[i]));
  }
  return {};
}

// A small transformer block trains, and then predicts, on batches of ever new sizes and lengths.
absl::Status ReportStream() {
  Builder builder(StandardOps());
  Var x = Embedding("tokens", builder.Input("ids", DType::kInt64, {"batch", "length"}),
                    {.rows = 1000, .units = 64});
  x = x + MultiHeadAttention("attention", LayerNorm("norm", x), {.heads = 4});
  x = builder.Name("y", x + Linear("out", Gelu(Linear("in", x, {.units = 256})), {.units = 64}));
  Minimize(builder.Name("loss", ReduceMean(Square(x))), Adam());
  SCULL_ASSIGN_OR_RETURN(const ProgramPair programs, builder.Build());
  SCULL_ASSIGN_OR_RETURN(const Program test, CloneForTest(programs.main));
  const Executor executor;
  Scope scope;
  SCULL_RETURN_IF_ERROR(executor.Run(programs.startup, {}, {}, scope).status());
  std::minstd_rand random;
  std::printf("\n| batches | plans compiled | resident memory, MB |\n| --- | --- | --- |\n");
  for (int batch = 1; batch <= 1600; ++batch) {
    const auto rows = static_cast<int64_t>(1 + random() % 16),
               length = static_cast<int64_t>(1 + random() % 128);
    SCULL_ASSIGN_OR_RETURN(const Tensor ids, Tensor::Zeros(DType::kInt64, {rows, length}));
    SCULL_RETURN_IF_ERROR(executor.Run(programs.main, {{"ids", ids}}, {"loss"}, scope).status());
    SCULL_RETURN_IF_ERROR(executor.Run(test, {{"ids", ids}}, {"y"}, scope).status());
    if (batch % 400 == 0)
      std::printf("| %d | %lld | %.0f |\n", batch, static_cast<long long>(executor.compilations()),
                  Megabytes("VmRSS:"));
  }
  return {};
}

// Builds, starts, compiles and trains a chain of layers with Adam, and prints the time of each
// stage.
absl::Status ReportLayers(int count) {
  SCULL_ASSIGN_OR_RETURN(const Tensor x, Tensor::Zeros(DType::kFloat32, {8, 16}));
  std::optional<ProgramPair> programs;
  const Executor executor;
  Scope scope;
  const auto build = [&]() -> absl::Status {
    SCULL_ASSIGN_OR_RETURN(programs, Layers(count, /*deep=*/true, Adam()));
    return {};
  };
  const auto start = [&] { return executor.Run(programs->startup, {}, {}, scope).status(); };
  const auto step = [&] {
    return executor.Run(programs->main, {{"x", x}}, {"loss"}, scope).status();
  };
  SCULL_ASSIGN_OR_RETURN(const double build_ms, Milliseconds(build));
  SCULL_ASSIGN_OR_RETURN(const double start_ms, Milliseconds(start));
  SCULL_ASSIGN_OR_RETURN(const double compile_ms, Milliseconds(step));
  std::vector<double> steps(11);
  for (double& step_ms : steps) {
    SCULL_ASSIGN_OR_RETURN(step_ms, Milliseconds(step));
  }
  std::printf("| %d | %zu | %.0f | %.0f | %.0f | %.1f | %.0f |\n", count,
              programs->main.ops().size(), build_ms, start_ms, compile_ms, Median(steps),
              Megabytes("VmHWM:"));
  return {};
}

// Each size has a process of its own, so that its peak of memory is its own.
absl::Status ReportLayers(const std::vector<int>& counts) {
  std::printf(
      "| layers | ops | building, ms | startup, ms | first step, ms | a step, ms | peak memory, MB "
      "|\n| --- | --- | --- | --- | --- | --- | --- |\n");
  for (const int count : counts) {
    std::fflush(stdout);
    const pid_t child = fork();
    if (child == 0) std::exit(ExitCode(ReportLayers(count)));  // NOLINT(concurrency-mt-unsafe)
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) != child || status != 0)
      return absl::InternalError(Text(count, " layers failed"));
  }
  return {};
}

// With numbers of layers as its arguments, it reports only those.
absl::Status Report(const std::vector<std::string>& arguments) {
  std::vector<int> counts;
  for (const std::string& word : arguments) {
    if (!absl::SimpleAtoi(word, &counts.emplace_back()))
      return InvalidArgument("'", word, "' is not a number of layers");
  }
  if (!counts.empty()) return ReportLayers(counts);
  SCULL_RETURN_IF_ERROR(ReportLayers({1000, 10000}));
  SCULL_RETURN_IF_ERROR(ReportStream());
  std::printf(
      "\n| program | ops | compiling, µs an op | a step, µs an op |\n| --- | --- | --- | --- |\n");
  SCULL_RETURN_IF_ERROR(ReportGrowth(true));
  return ReportGrowth(false);
}

}  // namespace
}  // namespace scull

int main(int argc, char** argv) { return scull::ExitCode(scull::Report({argv + 1, argv + argc})); }
