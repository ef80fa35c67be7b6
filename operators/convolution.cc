#include "scull/operators/convolution.h"

#include <algorithm>

#include "scull/operators/families.h"
#include "scull/operators/layer_parameters.h"
#include "scull/operators/window_options.h"

namespace scull {
namespace {

Var Conv(const std::string& name, const Var& x, int rank, const ConvOptions& options) {
  Builder builder = x.builder();
  const auto in_scope = builder.InScope(name);
  const Ints kernel = options.kernel.ForRank(rank);
  CheckOption(builder, options.channels > 0, "channels", options.channels, "1 or more");
  CheckOption(builder, std::ssize(kernel) == rank && std::ranges::min(kernel) > 0, "kernel", kernel,
              Text("one size or ", rank, ", each 1 or more"));
  if (!IsImage(x, rank) || !HasFixedFeatures(x, 1)) return builder.Fail(builder.status());
  const int64_t inputs = x.dim(1).value();
  const int64_t groups = options.groups;
  if (!CheckOption(
          builder, groups > 0 && inputs % groups == 0 && options.channels % groups == 0, "groups",
          groups,
          Text("a divisor of ", inputs, " input and ", options.channels, " output channels"))) {
    return builder.Fail(builder.status());
  }

  Ints filter = {options.channels, inputs / groups};
  filter.insert(filter.end(), kernel.begin(), kernel.end());
  Vars operands = WeightAndBias(x, filter, options.channels, options);
  operands.insert(operands.begin(), x);
  return builder.Op("conv", operands,
                    WindowAttrsFrom(options, options.stride, rank).With("groups", groups));
}

}  // namespace

Var Conv2D(const std::string& name, const Arg& x, const ConvOptions& options) {
  return Conv(name, x, 2, options);
}

void AddConvolutions(Catalogue& catalogue) {
  AddOps(catalogue, ConvolutionOps());
  catalogue.AddLayer<ConvOptions>("conv2d", "Convolution over [batch, channels, height, width].",
                                  Conv2D);
}

}  // namespace scull
