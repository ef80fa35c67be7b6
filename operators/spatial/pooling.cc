#include "scull/operators/spatial/pooling.h"

#include "scull/framework/primitives.h"
#include "scull/operators/families.h"
#include "scull/operators/spatial/window_options.h"
#include "scull/operators/tensor/reductions.h"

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

// The [size, length] matrix whose rows take the means of adaptive windows.
Var WindowMeans(const Var& x, int64_t axis, int64_t size) {
  const Builder builder = x.builder();
  const Var length = DimValue(builder, x.dim(axis));
  const Var start = Iota(builder, {size, 1}, 0) * length;
  const Var at = Iota(builder, {1, x.dim(axis)}, 1) * size;
  const Var past_start = at + size > start;
  const Var inside = Cast(past_start & (at < start + length), x.dtype());
  return inside / ReduceSum(inside, {1}, true);
}

}  // namespace

Var MaxPool1D(const Arg& x, const PoolOptions& options) { return MaxPool(x, 1, options); }
Var AvgPool1D(const Arg& x, const PoolOptions& options) { return AvgPool(x, 1, options); }
Var MaxPool2D(const Arg& x, const PoolOptions& options) { return MaxPool(x, 2, options); }
Var AvgPool2D(const Arg& x, const PoolOptions& options) { return AvgPool(x, 2, options); }

Var GlobalAvgPool(const Arg& x, const GlobalPoolOptions& options) {
  if (!HasSpatialAxes(x)) return x.builder().Fail(x.builder().status());
  return ReduceMean(x, AxisRange(2, x.rank()), options.keep_dims);
}

Var AdaptiveAvgPool2D(const Arg& x, const AdaptivePoolOptions& options) {
  Builder builder = x.builder();
  if (!IsImage(x, 2) || !CheckSizes(builder, "size", options.size, 2)) {
    return builder.Fail(builder.status());
  }
  const Ints size = options.size.ForRank(2);
  if (size == Ints{1, 1}) return GlobalAvgPool(x, {.keep_dims = true});
  const Shape kernel = {x.dim(2) / size[0], x.dim(3) / size[1]};
  if (IsConstant(kernel) && kernel[0] * size[0] == x.dim(2) && kernel[1] * size[1] == x.dim(3)) {
    return AvgPool2D(x, {.kernel = ToInts(kernel)});
  }
  const Var rows = Matmul(WindowMeans(x, 2, size[0]), x);
  return Matmul(rows, WindowMeans(x, 3, size[1]), {.transpose_b = true});
}

void AddPooling(Catalogue& catalogue) {
  AddOps(catalogue, PoolingOps());
  catalogue.AddLayer<GlobalPoolOptions>("global_avg_pool", "The mean over all spatial axes.",
                                        GlobalAvgPool);
  catalogue.AddLayer<AdaptivePoolOptions>(
      "adaptive_avg_pool2d", "Means of windows chosen to give an output size.", AdaptiveAvgPool2D);
  catalogue.AddLayer<PoolOptions>("max_pool1d", "The largest value in each window.", MaxPool1D);
  catalogue.AddLayer<PoolOptions>("avg_pool1d", "The mean of each window.", AvgPool1D);
  catalogue.AddLayer<PoolOptions>("max_pool2d", "The largest value in each window.", MaxPool2D);
  catalogue.AddLayer<PoolOptions>("avg_pool2d", "The mean of each window.", AvgPool2D);
}

}  // namespace scull
