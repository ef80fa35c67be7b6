// Trains one recurrent layer for tools/bench/recurrent.py, which explains what it reads and prints:
//
//   recurrent_step lstm|gru UNITS LENGTH BATCH THREADS
#include <iostream>
#include <random>

#include "absl/strings/numbers.h"
#include "scull/executor/executor.h"
#include "scull/framework/primitives.h"
#include "scull/operators/minimize.h"
#include "scull/operators/nn/recurrent.h"
#include "scull/operators/standard_ops.h"
#include "scull/operators/training/optimizers.h"
#include "scull/tools/bench/programs/timing.h"

namespace scull {
namespace {

struct Setting {
  bool is_lstm = true;
  int64_t units = 0, length = 0, batch = 0;
  int threads = 0;
};

absl::StatusOr<Setting> ReadSetting(const std::vector<std::string>& words) {
  Setting setting;
  if (words.size() != 5 || (words[0] != "lstm" && words[0] != "gru") ||
      !absl::SimpleAtoi(words[1], &setting.units) || !absl::SimpleAtoi(words[2], &setting.length) ||
      !absl::SimpleAtoi(words[3], &setting.batch) ||
      !absl::SimpleAtoi(words[4], &setting.threads)) {
    return InvalidArgument("usage: recurrent_step lstm|gru UNITS LENGTH BATCH THREADS");
  }
  setting.is_lstm = words[0] == "lstm";
  return setting;
}

// Every position has a loss, so that no gradient fades to nothing.
absl::StatusOr<ProgramPair> BuildModel(const Setting& setting) {
  Builder builder(StandardOps());
  const Var x = builder.Input("x", DType::kFloat32, {"batch", "length", setting.units});
  const RecurrentOptions options = {.units = setting.units};
  const Var y = (setting.is_lstm ? Lstm("rnn", x, options) : Gru("rnn", x, options)).sequence;
  const auto count = static_cast<double>(setting.batch * setting.length * setting.units);
  Minimize(builder.Name("loss", ReduceSum(Square(y)) / count), Sgd({.learning_rate = 0.01}));
  return builder.Build();
}

// The median of several compilations, each in an executor that has no plan yet.
absl::StatusOr<double> CompileMs(const Program& program, const TensorMap& feeds, int threads) {
  std::vector<double> times(9);
  for (double& time : times) {
    const Executor executor({.threads = threads});
    SCULL_ASSIGN_OR_RETURN(
        time, Milliseconds([&] { return executor.Compile(program, feeds, {"loss"}).status(); }));
  }
  return Median(times);
}

absl::Status Train(const std::vector<std::string>& words) {
  SCULL_ASSIGN_OR_RETURN(const Setting setting, ReadSetting(words));
  SCULL_ASSIGN_OR_RETURN(const ProgramPair programs, BuildModel(setting));
  std::vector<float> x(setting.batch * setting.length * setting.units);
  std::mt19937 random;
  std::ranges::generate(x, [&] { return std::uniform_real_distribution<float>(-1, 1)(random); });
  TensorMap feeds;
  SCULL_ASSIGN_OR_RETURN(feeds["x"],
                         Tensor::Borrow({setting.batch, setting.length, setting.units}, x.data()));
  SCULL_ASSIGN_OR_RETURN(const double compile_ms, CompileMs(programs.main, feeds, setting.threads));

  const Executor executor({.threads = setting.threads});
  Scope scope;
  SCULL_RETURN_IF_ERROR(executor.Run(programs.startup, {}, {}, scope).status());
  const auto step = [&] { return executor.Run(programs.main, feeds, {"loss"}, scope).status(); };
  SCULL_RETURN_IF_ERROR(step());
  std::cout << compile_ms << '\n' << std::flush;
  for (double seconds = 0; std::cin >> seconds;) {
    std::vector<double> times;
    for (double left = 1000 * seconds; left > 0 || times.size() < 2; left -= times.back()) {
      SCULL_ASSIGN_OR_RETURN(times.emplace_back(), Milliseconds(step));
    }
    std::cout << Median(times) << '\n' << std::flush;
  }
  return {};
}

}  // namespace
}  // namespace scull

int main(int argc, char** argv) { return scull::ExitCode(scull::Train({argv + 1, argv + argc})); }
