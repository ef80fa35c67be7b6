// Adds a layer and an op from outside Scull, and trains a config that may name them:
//   custom_layer CONFIG [key.path=value ...]
#include <iostream>

#include "scull/estimator/config/job.h"
#include "scull/estimator/estimator.h"

namespace {

using scull::Arg;
using scull::Var;
using scull::Vars;

struct MishOptions {
  SCULL_OPTIONS((double, gain, 1, "Multiplies the result."));
};

Var Mish(const Arg& x, const MishOptions& options = {}) {
  CheckOption(x.builder(), options.gain > 0, "gain", options.gain, "more than 0");
  return options.gain * x * Tanh(Softplus(x));
}

// The identity, except that the gradient comes back negated, as in domain adaptation.
scull::OpDef ReverseGradientOp() {
  return scull::OpDef("reverse_gradient")
      .OptionalAttr("factor", 1.0)
      .Infers(scull::SameAsFloatInput)
      .Decomposes([](const scull::OpContext& op) -> Vars { return {op.x()}; })
      .Gradient([](const scull::GradContext& g) -> Vars {
        return {g.dy() * -g.attrs().Float("factor")};
      });
}

absl::Status Train(const std::string& config, const std::vector<std::string>& overrides) {
  scull::JobOptions options{.overrides = overrides};
  SCULL_RETURN_IF_ERROR(options.catalogue.ops.Add(ReverseGradientOp()));
  options.catalogue.AddLayer<MishOptions>("mish", "x tanh(softplus(x)).", Mish);
  options.catalogue.AddLayer("reverse_gradient", "Negates the gradient.",
                             [](const Var& x) { return x.builder().Op("reverse_gradient", {x}); });

  SCULL_ASSIGN_OR_RETURN(const scull::Job job, scull::LoadJob(config, options));
  const scull::Estimator estimator(job.model, job.run);
  SCULL_RETURN_IF_ERROR(estimator.Train(*job.train).status());
  SCULL_ASSIGN_OR_RETURN(const scull::Evaluation evaluation,
                         estimator.Evaluate(job.eval ? *job.eval : *job.train));
  for (const auto& [name, value] : evaluation.metrics) std::cout << name << ' ' << value << '\n';
  return {};
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status =
      argc < 2 ? scull::InvalidArgument("usage: custom_layer CONFIG [key.path=value ...]")
               : Train(argv[1], {argv + 2, argv + argc});
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
