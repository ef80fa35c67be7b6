#include "scull/operators/pooling.h"

#include "scull/operators/families.h"
#include "scull/operators/window_options.h"

namespace scull {
namespace {

Attrs PoolAttrs(const PoolOptions& options, int rank) {
  const Sizes& stride = options.stride.values().empty() ? options.kernel : options.stride;
  return WindowAttrsFrom(options, stride, rank)
      .With("kernel", options.kernel.ForRank(rank))
      .With("ceil_mode", options.ceil_mode);
}

Var MaxPool(const Var& x, int rank, const PoolOptions& options) {
  IsImage(x, rank);
  return x.builder().Op("max_pool", {x}, PoolAttrs(options, rank));
}

Var AvgPool(const Var& x, int rank, const PoolOptions& options) {
  IsImage(x, rank);
  return x.builder().Op("avg_pool", {x},
                        PoolAttrs(options, rank).With("count_padding", options.count_padding));
}

}  // namespace

Var MaxPool2D(const Arg& x, const PoolOptions& options) { return MaxPool(x, 2, options); }
Var AvgPool2D(const Arg& x, const PoolOptions& options) { return AvgPool(x, 2, options); }

void AddPooling(Catalogue& catalogue) {
  AddOps(catalogue, PoolingOps());
  catalogue.AddLayer<PoolOptions>("max_pool2d", "The largest value in each window.", MaxPool2D);
  catalogue.AddLayer<PoolOptions>("avg_pool2d", "The mean of each window.", AvgPool2D);
}

}  // namespace scull
