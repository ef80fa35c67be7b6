// The primitives but maps, convolution and pooling, on sizes that fit no work-group or tile.
#include <limits>

#include "scull/tests/executor/gpu/on_gpu.h"

namespace scull {
namespace {

using enum DType;

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInfinity = std::numeric_limits<float>::infinity();

// Small whole numbers add up exactly in any order, so one that is lost or doubled always shows.
Var Whole(Comparison& comparison, const Ints& dims, DType dtype = kFloat32) {
  return comparison.Integers(dims, -3, 4, dtype);
}

void AddAxisCases(Comparison& c) {
  const std::vector<Ints> shapes = {{1, 2, 1},  {3, 37, 1},   {1, 17001, 1},
                                    {2, 67, 3}, {1, 601, 33}, {301, 5, 2}};
  for (const Ints& dims : shapes) {
    const std::string size = testing::PrintToString(dims);
    const Var x = Whole(c, dims);
    c.Add("sum " + size, ReduceSum(x, {1}));
    c.Add("max " + size, ReduceMax(c.Integers(dims, -99999, -1, kFloat32), {1}));
    c.Add("cumsum " + size, CumSum(x, 1));
    if (IsSimulated() && x.shape()[1] != 37 && x.shape()[1] != 67) continue;
    c.Add("argsort " + size, ArgSort(x, 1));
    c.Add("descending argsort " + size, ArgSort(x, 1, true));
  }
  const Var hard =
      c.Input(Floats({2, 5}, {0, kNan, -0.0, kInfinity, kNan, 1, -kInfinity, 1, 0, 2}));
  c.Add("max with NaN", ReduceMax(hard, {1}));
  c.Add("argsort with NaN", ArgSort(hard, 1));
  c.Add("descending argsort with NaN", ArgSort(hard, 1, true));
  c.Add("int8 min", ReduceMin(c.Integers({3, 99}, 5, 128, kInt8), {1}));
  c.Add("int32 sum that wraps", ReduceSum(c.Integers({99}, 1 << 29, 1 << 30, kInt32)));
}

void AddIndexedCases(Comparison& c) {
  // Indices leave the table at both ends.
  const Var rows = c.Integers({131, 1}, -2, 19), each = c.Integers({3, 9, 5}, -1, 7);
  c.Add("gather rows", GatherAlong(c.Floats({17, 13}), rows, 0));
  c.Add("scatter rows", ScatterAlong(Whole(c, {131, 13}), rows, 0, 17));
  c.Add("gather elements", GatherAlong(c.Floats({3, 6, 5}), each, 1));
  c.Add("scatter elements", ScatterAlong(Whole(c, {3, 9, 5}), each, 1, 6));

  for (const DType dtype : {kFloat32, kUInt8}) {
    const std::string type = DTypeName(dtype);
    const Var table = c.builder.State(type, {99, 7}, ConstantInit(0), dtype);
    c.builder.AssignRows(table, c.Integers({131}, -2, 103), c.Integers({131, 7}, 1, 99, dtype));
    c.Add("put rows of " + type, table);
    c.Add("concat of " + type,
          Concat({c.Integers({5, 3}, 0, 99, dtype), c.Integers({5, 8}, 0, 99, dtype),
                  c.Integers({5, 1}, 0, 99, dtype)}));
  }
}

void AddWindowCases(Comparison& c) {
  const Attrs line = {{"stride", Ints{2}}, {"dilation", Ints{3}}, {"pads", Ints{4, 1}}};
  const Attrs volume = {{"stride", Ints{1, 2, 3}}, {"pads", Ints{1, 0, 2, 0, 1, 1}}};
  for (const auto& [dims, kernel, window] :
       {std::tuple(Ints{2, 3, 11}, Ints{3}, line), {Ints{1, 2, 4, 5, 7}, Ints{2, 3, 4}, volume}}) {
    const Var x = c.Floats(dims);
    c.AddWithGradients("unfold", Unfold(x, kernel, window, -5), {x}, 1e-6);
  }
  const std::vector<PoolOptions> pools = {
      {.kernel = 2},
      {.kernel = 3, .stride = 2, .padding = 1, .ceil_mode = true},
      {.kernel = {2, 3}, .stride = {1, 2}, .padding = 1, .dilation = 2, .count_padding = false}};
  for (const PoolOptions& options : pools) {
    const Var ties = Whole(c, {2, 5, 8, 11}), x = c.Floats({2, 5, 8, 11});
    c.AddWithGradients("max pool", MaxPool2D(ties, options), {ties}, 1e-6);
    c.AddWithGradients("average pool", AvgPool2D(x, options), {x}, 1e-6);
  }
  const Var hard = c.Input(Floats({1, 1, 2, 4}, {1, kNan, -kInfinity, 3, kNan, 2, 3, -kInfinity}));
  c.AddWithGradients("max pool with NaN", MaxPool2D(hard, {.kernel = 2}), {hard}, 0);
  c.Add("max pool alone", MaxPool2D(c.Floats({1, 3, 5, 5}), {.kernel = 2}));
}

// With a tolerance this small, whole numbers must be equal; only the sign of a zero may differ.
constexpr double kExact = 1e-30;

void AddProductCases(Comparison& c) {
  const auto add = [&](const std::string& label, const Var& product) {
    c.Add(label, product, kExact);
  };
  add("small", Matmul(Whole(c, {3, 5}), Whole(c, {5, 2})));
  add("int32", Matmul(c.Integers({2, 7, 33}, 0, 1 << 30, kInt32), Whole(c, {33, 19}, kInt32)));
  add("every other column", Matmul(Slice(Whole(c, {19, 66}), 1, 65, 33, -2), Whole(c, {33, 21})));
  add("plain", Matmul(Whole(c, {37, 19}), Whole(c, {19, 41})));
  add("transposed", Matmul(Whole(c, {3, 19, 37}), Whole(c, {3, 41, 19}), {true, true}));
  add("at an odd offset", Matmul(Slice(Whole(c, {32, 40}), 1, 1, 32), Whole(c, {32, 32})));
  add("two batch axes", Matmul(Whole(c, {2, 1, 17, 16}), Whole(c, {1, 3, 17, 16}), {false, true}));
  add("vector", Matmul(Whole(c, {67, 65}), Whole(c, {65})));
  add("long", Matmul(Whole(c, {2101, 5}), Whole(c, {2101, 3}), {true, false}));
}

void AddConv(Comparison& c, const std::string& name, const Ints& dims, ConvOptions options) {
  const Var x = c.Floats(dims);
  const size_t earlier = c.builder.Parameters().size();
  const Var y = Conv2D(name, x, options);
  ASSERT_OK(c.builder.status());
  const double terms = static_cast<double>(dims[0] * dims[2] * dims[3]);
  c.AddWithGradients(name, y, {x, c.builder.Parameters().at(earlier)}, 2e-6 * std::sqrt(terms));
}

void AddConvCases(Comparison& c) {
  AddConv(c, "padded", {2, 3, 9, 7}, {.channels = 5, .kernel = 3, .padding = 1});
  AddConv(c, "pointwise", {2, 11, 5, 4}, {.channels = 13, .kernel = 1, .bias = false});
  AddConv(c, "strided", {2, 9, 5, 7}, {.channels = 7, .kernel = 1, .stride = 2});
  for (const auto& [ins, outs, groups] : {std::tuple(18, 16, 2), {6, 9, 3}, {5, 5, 5}}) {
    AddConv(c, Text("groups", groups), {3, ins, 13, 8},
            {.channels = outs,
             .kernel = {3, 2},
             .stride = {2, 1},
             .padding = {2, 0, 1, 3},
             .dilation = {1, 2},
             .groups = groups});
  }
}

TEST_F(Gpu, KernelsMatchTheCpu) {
  Comparison c;
  AddAxisCases(c);
  AddIndexedCases(c);
  AddWindowCases(c);
  AddProductCases(c);
  AddConvCases(c);
  c.Check({"reduce", "cumsum", "argsort", "matmul", "gather", "scatter", "unfold", "fold",
           "put_rows", "concat", "conv", "conv_input_grad", "conv_filter_grad", "max_pool",
           "max_pool_grad", "avg_pool", "avg_pool_grad"});
}

}  // namespace
}  // namespace scull
