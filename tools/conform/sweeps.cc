// Most sizes are odd and just beyond a power of two, so that the last tile or work group is
// partial.
#include "scull/tools/conform/sweeps.h"

#include "scull/operators/operators.h"

namespace scull {
namespace {

using enum Form;
using S = const Ints&;

std::vector<Form> AllViews() { return {kTransposed, kSliced, kBroadcast, kOffset}; }

// Some lie outside the table, at either end.
OpInput Indices(const Shape& shape, int64_t length) {
  return Int64s(shape, -2, static_cast<double>(length) + 2);
}

// Index, constants, casts and a selection, with two outputs.
Vars FusedMap(const Vars& x) {
  const Var position = Cast(Iota(x[0].builder(), x[0].shape(), 1), x[0].dtype());
  const Var sum = x[0] * x[1] + position / 8;
  return {Where(x[0] < x[2], sum, Maximum(x[1], 0.25) - x[2]), Tanh(sum) * 3};
}

// As Adam: three states, each read and written in place by one map.
Vars FusedUpdate(const Vars& x) {
  Builder builder = x[0].builder();
  const auto state = [&](const char* name) {
    return builder.State(name, ToInts(x[0].shape()), ConstantInit(0), x[0].dtype());
  };
  const Var weight = state("weight"), mean = state("mean"), square = state("square");
  const Var gradient = x[0] + weight / 4;
  const Var next_square = 0.75 * square + 0.25 * gradient * gradient;
  builder.Assign(mean, 0.5 * mean + 0.5 * gradient);
  builder.Assign(square, next_square);
  builder.Assign(weight, weight - x[1] * mean / Sqrt(next_square));
  return {};
}

void AddMaps(std::vector<Sweep>& all) {
  const auto same = [](S s) -> OpCase { return {{In(ToShape(s)), In(ToShape(s))}}; };
  all.push_back({"add", same, {{5, 33, 67}, {70001}, {1024}}, AllViews()});
  all.push_back(
      {"mul",
       [](S s) -> OpCase { return {{In({s[0], 1, s[2], 1, s[4]}), In({s[1], 1, s[3], s[4]})}}; },
       {{3, 5, 7, 9, 33}}});
  // Integers that no float holds, and whose products wrap.
  for (const char* type : {"add", "mul", "div", "rem"}) {
    all.push_back({type,
                   [](S s) -> OpCase { return {{In({s[0]}, -2e15, 2e15), In({s[0]}, -1e5, 1e5)}}; },
                   {{1031}},
                   {},
                   kIntegers});
  }
  // Where exp(x) - 1 and log(1 + x) lose their digits.
  for (const char* type : {"expm1", "log1p"})
    all.push_back({type, [](S s) -> OpCase { return {{In({s[0]}, -1e-5, 1e-5)}}; }, {{67}}});
  all.push_back({"transpose",
                 [](S s) -> OpCase { return {{In(ToShape(s))}, {{"order", Ints{2, 0, 1}}}}; },
                 {{5, 67, 35}}});
  all.push_back({"dropout",
                 [](S s) -> OpCase {
                   return {{In(ToShape(s)), Int64s({}, 1e15, 2e15), Int64s({}, 1e8, 2e8)},
                           {{"rate", 0.25}}};
                 },
                 {{67, 263}}});
  all.push_back({"fused_map",
                 [](S s) -> OpCase { return {{In(ToShape(s)), In({s[2]}), In({s[0], s[1], 1})}}; },
                 {{5, 33, 67}},
                 AllViews()});
  all.push_back({"fused_update",
                 [](S s) -> OpCase { return {{In(ToShape(s)), In({}, 0.5, 1)}}; },
                 {{67, 263}, {70001}},
                 {kTransposed}});
}

// Of [outer, length, inner].
void AddAlongAnAxis(std::vector<Sweep>& all) {
  const std::vector<Ints> sizes = {{3, 263, 35}, {1, 70001, 1}, {67, 1031, 1},
                                   {1, 4099, 5}, {1031, 3, 7},  {2, 256, 64}};
  for (const char* type : {"reduce_sum", "reduce_max", "reduce_min"}) {
    // All on one side of 0, which is then a wrong value to start from.
    const double low = type == std::string("reduce_min") ? 1 : -9;
    const double high = type == std::string("reduce_max") ? -1 : 9;
    all.push_back(
        {type,
         [=](S s) -> OpCase { return {{In(ToShape(s), low, high)}, {{"axes", Ints{1}}}}; },
         sizes,
         {kTransposed, kOffset}});
  }
  all.push_back({"cumsum",
                 [](S s) -> OpCase { return {{In(ToShape(s))}, {{"axis", 1}}}; },
                 sizes,
                 {kOffset}});
  for (const bool descending : {false, true}) {
    all.push_back({"argsort",
                   [=](S s) -> OpCase {
                     return {{In(ToShape(s))}, {{"axis", 1}, {"descending", descending}}};
                   },
                   {{3, 263, 5}, {1, 2053, 1}},
                   {kOffset}});
  }
  for (const char* type : {"softmax", "log_softmax"}) {
    all.push_back({type,
                   [](S s) -> OpCase { return {{In(ToShape(s), -8, 8)}, {{"axis", 1}}}; },
                   {{35, 1031}}});
  }
  all.push_back({"layer_norm",
                 [](S s) -> OpCase {
                   return {{In(ToShape(s)), In({s[1]}), In({s[1]})},
                           {{"axis", -1}, {"centered", true}, {"epsilon", 1e-5}}};
                 },
                 {{35, 1031}}});
}

// Of m, k and n, after the batch's sizes if there are any.
void AddProducts(std::vector<Sweep>& all) {
  for (const bool flip_a : {false, true}) {
    for (const bool flip_b : {false, true}) {
      const auto make = [=](S s) -> OpCase {
        return {{In(flip_a ? Shape{s[1], s[0]} : Shape{s[0], s[1]}),
                 In(flip_b ? Shape{s[2], s[1]} : Shape{s[1], s[2]})},
                {{"transpose_a", flip_a}, {"transpose_b", flip_b}}};
      };
      all.push_back(
          {"matmul",
           make,
           {{67, 131, 35}, {131, 37, 259}, {1, 263, 67}, {67, 263, 1}, {5, 4099, 3}, {64, 128, 64}},
           flip_a || flip_b ? std::vector{kOffset} : AllViews()});
    }
  }
  all.push_back({"matmul",
                 [](S s) -> OpCase { return {{In({s[0], s[1], s[2]}), In({s[0], s[2], s[3]})}}; },
                 {{5, 35, 67, 19}, {263, 3, 5, 7}},
                 AllViews()});
  all.push_back(
      {"matmul",
       [](S s) -> OpCase { return {{In({s[0], 1, s[2], s[3]}), In({s[1], s[3], s[4]})}}; },
       {{3, 5, 19, 35, 17}}});
}

void AddIndexed(std::vector<Sweep>& all) {
  // Of outer, the table's length, the list's length and inner. Indices are shared along inner, or
  // not.
  const std::vector<Ints> sizes = {{3, 67, 263, 5}, {1, 1031, 67, 131}, {1, 3, 4099, 1}};
  for (const bool shared : {false, true}) {
    const auto index = [=](S s) { return Indices({s[0], s[2], shared ? 1 : s[3]}, s[1]); };
    all.push_back(
        {"gather",
         [=](S s) -> OpCase { return {{In({s[0], s[1], s[3]}), index(s)}, {{"axis", 1}}}; },
         sizes,
         {kSliced, kOffset}});
    all.push_back({"scatter",
                   [=](S s) -> OpCase {
                     return {{In({s[0], s[2], s[3]}), index(s)},
                             {{"axis", 1}, {"length", Shape{s[1]}}}};
                   },
                   sizes,
                   {kSliced, kOffset}});
  }
  all.push_back(
      {"assign_rows",
       [](S s) -> OpCase { return {{In({s[0], s[2]}), Indices({s[1]}, s[0]), In({s[1], s[2]})}}; },
       {{263, 67, 35}, {35, 1031, 3}, {5, 3, 1031}},
       {kOffset}});
  all.push_back({"concat",
                 [](S s) -> OpCase {
                   return {{In({s[0], s[1]}), In({s[0], s[2]}), In({s[0], s[3]})}, {{"axis", 1}}};
                 },
                 {{67, 263, 1, 35}, {1, 4099, 3, 1031}},
                 {kTransposed, kOffset}});
}

// A window over an image, from sizes in this order. Channels are those of one group.
struct Geometry {
  explicit Geometry(S s)
      : batch(s[0]),
        inputs(s[1]),
        outputs(s[2]),
        groups(s[3]),
        input{s[4], s[5]},
        kernel{s[6], s[7]},
        stride(s[8]),
        dilation(s[9]) {}

  int64_t Pad(size_t axis) const { return (kernel[axis] - 1) / 2; }
  Dim Output(size_t axis) const {
    return (input[axis] + 2 * Pad(axis) - (kernel[axis] - 1) * dilation - 1) / stride + 1;
  }
  Shape Image() const { return {batch, groups * inputs, input[0], input[1]}; }
  Shape Pooled() const { return {batch, groups * inputs, Output(0), Output(1)}; }
  Shape Unfolded() const { return {batch, groups * inputs, Taps(), Output(0), Output(1)}; }
  Shape Convolved() const { return {batch, groups * outputs, Output(0), Output(1)}; }
  Shape Filter() const { return {groups * outputs, inputs, kernel[0], kernel[1]}; }
  int64_t Taps() const { return kernel[0] * kernel[1]; }
  Attrs Window() const {
    return {{"stride", Ints(2, stride)},
            {"dilation", Ints(2, dilation)},
            {"pads", Ints{Pad(0), Pad(1), Pad(0), Pad(1)}}};
  }
  Attrs ForConv() const { return Window().With("groups", groups); }
  Attrs ForPool() const { return Window().With("kernel", kernel); }

  int64_t batch, inputs, outputs, groups;
  Ints input, kernel;
  int64_t stride, dilation;
};

void AddWindows(std::vector<Sweep>& all) {
  using G = const Geometry&;
  std::vector<Ints> sizes = {{3, 19, 35, 1, 19, 17, 3, 3, 1, 1},
                             {2, 3, 17, 1, 67, 35, 5, 3, 2, 1},
                             {3, 1, 1, 35, 17, 19, 3, 2, 2, 2}};
  const auto add = [&](const char* type, OpCase (*make)(G)) {
    all.push_back({type, [=](S s) { return make(Geometry(s)); }, sizes, {kOffset}});
  };
  add("unfold", [](G g) -> OpCase { return {{In(g.Image())}, g.ForPool().With("fill", 1.0)}; });
  add("fold",
      [](G g) -> OpCase { return {{In(g.Unfolded())}, g.ForPool().With("image", g.Image())}; });
  add("max_pool", [](G g) -> OpCase { return {{In(g.Image())}, g.ForPool()}; });
  add("max_pool_grad", [](G g) -> OpCase {
    return {{In(g.Pooled()), In(g.Pooled(), 0, static_cast<double>(g.Taps()), DType::kUInt8)},
            g.ForPool().With("shape", g.Image())};
  });
  add("avg_pool", [](G g) -> OpCase { return {{In(g.Image())}, g.ForPool()}; });
  add("avg_pool_grad",
      [](G g) -> OpCase { return {{In(g.Pooled())}, g.ForPool().With("shape", g.Image())}; });

  sizes.insert(sizes.end(), {{5, 131, 67, 1, 7, 9, 1, 1, 1, 1},
                             {2, 5, 7, 3, 13, 11, 3, 3, 1, 2},
                             {67, 1, 6, 1, 12, 12, 5, 5, 1, 1}});
  add("conv", [](G g) -> OpCase {
    return {{In(g.Image()), In(g.Filter()), In({g.Filter()[0]})}, g.ForConv()};
  });
  add("conv_input_grad", [](G g) -> OpCase {
    return {{In(g.Convolved()), In(g.Filter())}, g.ForConv().With("shape", g.Image())};
  });
  add("conv_filter_grad", [](G g) -> OpCase {
    return {{In(g.Image()), In(g.Convolved())}, g.ForConv().With("shape", g.Filter())};
  });
}

}  // namespace

std::vector<Sweep> Sweeps() {
  std::vector<Sweep> all;
  for (const auto add : {AddMaps, AddAlongAnAxis, AddProducts, AddIndexed, AddWindows}) add(all);
  return all;
}

std::vector<OpRecord> FusedRecords() {
  return {{.type = "fused_map", .takes = kFloats, .derivative = kNoGradient, .function = FusedMap},
          {.type = "fused_update",
           .takes = kFloats,
           .derivative = kNoGradient,
           .function = FusedUpdate}};
}

}  // namespace scull
