// Runs a hand-written pair of programs on the Executor, to fit y = 2 x0 - 3 x1 + 0.5.
//
//   program_pair FOLDER    (the folder with startup.pbtxt and main.pbtxt)
#include <iomanip>
#include <iostream>
#include <string>
#include <vector>

#include "scull/executor/executor.h"
#include "scull/io/program_file.h"

namespace scull {
namespace {

absl::Status Fit(const std::string& folder) {
  SCULL_ASSIGN_OR_RETURN(const ProgramPair programs, LoadProgramPair(folder));
  TensorMap feeds;
  SCULL_ASSIGN_OR_RETURN(feeds["x"], Tensor::FromValues<float>({4, 2}, {0, 0, 1, 0, 0, 1, -1, -1}));
  SCULL_ASSIGN_OR_RETURN(feeds["y"], Tensor::FromValues<float>({4, 1}, {0.5, 2.5, -2.5, 1.5}));

  const Executor executor;
  Scope scope;
  SCULL_RETURN_IF_ERROR(executor.Run(programs.startup, {}, {}, scope).status());
  for (int step = 1; step <= 300; ++step) {
    SCULL_ASSIGN_OR_RETURN(const std::vector<Tensor> fetched,
                           executor.Run(programs.main, feeds, {"loss"}, scope));
    if (step % 50 == 1) std::cout << "step " << step << ": loss " << fetched[0].At(0) << '\n';
  }

  SCULL_ASSIGN_OR_RETURN(const Tensor w, scope.Get("w"));
  SCULL_ASSIGN_OR_RETURN(const Tensor b, scope.Get("b"));
  std::cout << std::fixed << std::setprecision(3) << "y = " << w.At(0) << " * x0 + " << w.At(1)
            << " * x1 + " << b.At(0) << '\n';
  return absl::OkStatus();
}

}  // namespace
}  // namespace scull

int main(int argc, char** argv) {
  const absl::Status status =
      argc == 2 ? scull::Fit(argv[1]) : scull::InvalidArgument("usage: program_pair FOLDER");
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
