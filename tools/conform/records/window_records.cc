// These are the records of unfold, convolution, pooling and their gradients.
#include <algorithm>
#include <cmath>

#include "scull/tools/conform/sweeps.h"

namespace scull {
namespace {

Ints Join(Ints a, const Ints& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}
Ints Spatial(const Ints& dims) { return {dims.begin() + 2, dims.end()}; }

// Every tap of every window, found by sliding the window until it no longer fits.
struct Windows {
  struct Tap {
    int64_t number;  // Within its window.
    int64_t input;   // The offset in a plane of the image; -1 outside it.
    bool in_padded_image;
  };

  Windows(const Ints& image, const Ints& kernel, const Attrs& attrs) {
    const Ints input = Spatial(image);
    const size_t rank = input.size();
    const auto list = [&](const char* name, const Ints& usual) {
      return attrs.IntList(name).empty() ? usual : attrs.IntList(name);
    };
    const Ints stride = list("stride", Ints(rank, 1)), dilation = list("dilation", Ints(rank, 1));
    Ints pads = list("pads", Ints(2 * rank));
    for (size_t i = 0; i < rank; ++i) {
      const int64_t span = (kernel[i] - 1) * dilation[i] + 1;
      int64_t &before = pads[i], &after = pads[rank + i];
      if (const std::string& mode = attrs.String("pad_mode"); !mode.empty()) {
        while ((input[i] - 1) / stride[i] * stride[i] + span > input[i] + before + after) {
          const bool grows_after = before == after ? mode == "same_upper" : after < before;
          ++(grows_after ? after : before);
        }
      }
      const int64_t end = before + input[i] + after;
      int64_t count = 0;
      while (count * stride[i] + span <= end) ++count;
      const bool leftover = (count - 1) * stride[i] + span < end;
      if (attrs.Flag("ceil_mode") && leftover && count * stride[i] < before + input[i]) ++count;
      output.push_back(count);
    }
    ForEachIndex(output, [&](const Ints& place) {
      std::vector<Tap>& window = taps.emplace_back();
      ForEachIndex(kernel, [&](const Ints& tap) {
        Tap next{std::ssize(window), 0, true};
        for (size_t i = 0; i < rank; ++i) {
          const int64_t at = place[i] * stride[i] + tap[i] * dilation[i] - pads[i];
          next.input = next.input < 0 || at < 0 || at >= input[i] ? -1 : next.input * input[i] + at;
          if (at >= input[i] + pads[rank + i]) next.in_padded_image = false;
        }
        window.push_back(next);
      });
    });
    planes = {image[0], image[1]};
    area = ElementCount(input);
    places = std::ssize(taps);
    volume = ElementCount(kernel);
  }

  // `visit` gets the offsets of a window in the pooled image, of its tap in the unfolded one, and
  // of that tap in the image, for each tap inside the image.
  void ForEachTap(const std::function<void(int64_t, int64_t, int64_t)>& visit) const {
    for (int64_t plane = 0; plane < planes[0] * planes[1]; ++plane) {
      for (int64_t place = 0; place < places; ++place) {
        for (const Tap& tap : taps[place]) {
          if (tap.input < 0) continue;
          visit(plane * places + place, (plane * volume + tap.number) * places + place,
                plane * area + tap.input);
        }
      }
    }
  }
  int64_t TapNumber(int64_t unfolded) const { return unfolded / places % volume; }
  double Divisor(int64_t pooled, const Attrs& attrs) const {
    return static_cast<double>(std::ranges::count_if(taps[pooled % places], [&](const Tap& tap) {
      return attrs.Flag("count_padding") ? tap.in_padded_image : tap.input >= 0;
    }));
  }
  Ints Pooled() const { return Join(planes, output); }
  Ints Unfolded() const { return Join(Join(planes, {volume}), output); }

  Ints planes, output;
  int64_t area, places, volume;
  std::vector<std::vector<Tap>> taps;
};

Ints ShapeAttr(const Attrs& attrs, const char* name = "shape") {
  return ToInts(attrs.ShapeOf(name));
}

Arrays Unfold(const Arrays& x, const Attrs& attrs) {
  const Windows windows(x[0].dims, attrs.IntList("kernel"), attrs);
  Array y(x[0].dtype, windows.Unfolded(), attrs.Float("fill"));
  windows.ForEachTap([&](int64_t, int64_t tap, int64_t in) { y.values[tap] = x[0].values[in]; });
  return {y};
}

Arrays Fold(const Arrays& x, const Attrs& attrs) {
  Array y(x[0].dtype, ShapeAttr(attrs, "image"));
  Windows(y.dims, attrs.IntList("kernel"), attrs).ForEachTap([&](int64_t, int64_t tap, int64_t in) {
    y.values[in] += x[0].values[tap];
  });
  return {y};
}

Arrays MaxPool(const Arrays& x, const Attrs& attrs) {
  const Windows windows(x[0].dims, attrs.IntList("kernel"), attrs);
  Array y(x[0].dtype, windows.Pooled(), -kInf);
  Array winners(windows.volume > 256 ? DType::kInt64 : DType::kUInt8, y.dims);
  windows.ForEachTap([&](int64_t out, int64_t tap, int64_t in) {
    if (x[0].values[in] <= y.values[out] || std::isnan(y.values[out])) return;
    y.values[out] = x[0].values[in];
    winners.values[out] = static_cast<double>(windows.TapNumber(tap));
  });
  return {y, winners};
}

Arrays MaxPoolGrad(const Arrays& x, const Attrs& attrs) {
  Array dx(x[0].dtype, ShapeAttr(attrs));
  const Windows windows(dx.dims, attrs.IntList("kernel"), attrs);
  windows.ForEachTap([&](int64_t out, int64_t tap, int64_t in) {
    if (x[1].values[out] == static_cast<double>(windows.TapNumber(tap))) {
      dx.values[in] += x[0].values[out];
    }
  });
  return {dx};
}

Arrays AvgPool(const Arrays& x, const Attrs& attrs) {
  const Windows windows(x[0].dims, attrs.IntList("kernel"), attrs);
  Array y(x[0].dtype, windows.Pooled());
  windows.ForEachTap([&](int64_t out, int64_t, int64_t in) {
    y.values[out] += x[0].values[in] / windows.Divisor(out, attrs);
  });
  return {y};
}

Arrays AvgPoolGrad(const Arrays& x, const Attrs& attrs) {
  Array dx(x[0].dtype, ShapeAttr(attrs));
  const Windows windows(dx.dims, attrs.IntList("kernel"), attrs);
  windows.ForEachTap([&](int64_t out, int64_t, int64_t in) {
    dx.values[in] += x[0].values[out] / windows.Divisor(out, attrs);
  });
  return {dx};
}

// Visits the image, filter and output elements of each product that a convolution sums.
void ForEachProduct(Array& image, Array& filter, Array& y, const Attrs& attrs,
                    void (*visit)(double& pixel, double& weight, double& output)) {
  const Windows windows(image.dims, Spatial(filter.dims), attrs);
  const int64_t inputs = filter.dims[1], outputs = filter.dims[0] / attrs.Int("groups");
  windows.ForEachTap([&](int64_t out, int64_t tap, int64_t in) {
    const int64_t plane = in / windows.area;
    const int64_t row = plane / image.dims[1], channel = plane % image.dims[1];
    for (int64_t i = 0; i < outputs; ++i) {
      const int64_t o = channel / inputs * outputs + i;
      visit(
          image.values[in],
          filter.values[(o * inputs + channel % inputs) * windows.volume + windows.TapNumber(tap)],
          y.values[(row * y.dims[1] + o) * windows.places + out % windows.places]);
    }
  });
}

Arrays Conv(Arrays x, const Attrs& attrs) {
  const Windows windows(x[0].dims, Spatial(x[1].dims), attrs);
  Array y(x[0].dtype, With(windows.Pooled(), 1, x[1].dims[0]),
          [&](const Ints& at) { return x.size() > 2 ? x[2].values[at[1]] : 0; });
  ForEachProduct(x[0], x[1], y, attrs, [](double& p, double& w, double& out) { out += p * w; });
  return {y};
}

Arrays ConvInputGrad(Arrays x, const Attrs& attrs) {
  Array dx(x[0].dtype, ShapeAttr(attrs));
  ForEachProduct(dx, x[1], x[0], attrs, [](double& p, double& w, double& dy) { p += dy * w; });
  return {dx};
}

Arrays ConvFilterGrad(Arrays x, const Attrs& attrs) {
  Array dw(x[0].dtype, ShapeAttr(attrs));
  ForEachProduct(x[0], dw, x[1], attrs, [](double& p, double& w, double& dy) { w += dy * p; });
  return {dw};
}

// One placing of a window, from which each op makes a case.
struct Geometry {
  Ints image;  // Without the batch.
  Ints kernel;
  Attrs attrs;
  int64_t outputs = 3, groups = 1;
  std::optional<bool> count_padding = false;  // If empty, the attribute is left out.
  bool has_bias = outputs != 2;
  Dim batch = "n";

  Shape Batched(const Ints& dims) const {
    Shape shape = ToShape(dims);
    shape[0] = batch;
    return shape;
  }
  Windows Slide() const { return {Join({1}, image), kernel, attrs}; }
  Shape Image() const { return Batched(Join({1}, image)); }
  Shape Pooled() const { return Batched(Slide().Pooled()); }
  Shape Convolved() const { return Batched(With(Slide().Pooled(), 1, outputs)); }
  Shape Filter() const { return ToShape(Join({outputs, image[0] / groups}, kernel)); }
  Attrs ForPool() const { return attrs.With("kernel", kernel); }
  Attrs ForAverage() const {
    return count_padding ? ForPool().With("count_padding", *count_padding) : ForPool();
  }
  Attrs ForConv() const { return attrs.With("groups", groups); }
};
using G = const Geometry&;

std::vector<OpCase> Cases(OpCase (*make)(G)) {
  const std::vector<Geometry> geometries = {
      {{2, 5, 4}, {3, 2}, {}},
      {{2, 9}, {3}, {{"stride", Ints{2}}, {"dilation", Ints{2}}, {"pads", Ints{1, 2}}}},
      {{1, 4, 5}, {3, 2}, {{"stride", Ints{2, 1}}, {"pad_mode", "same_upper"}}, 17, 1, true},
      {{3, 4, 5}, {3, 2}, {{"stride", Ints{2, 3}}, {"pad_mode", "same_lower"}}, 3, 3},
      {{2, 5, 6},
       {2, 3},
       {{"stride", Ints{2, 2}}, {"pads", Ints{1, 1, 1, 1}}, {"ceil_mode", true}},
       4,
       2,
       true},
      {{17, 3, 2}, {1, 1}, {{"stride", Ints{2, 1}}}, 2},
      {{1, 258}, {257}, {}, 1},
      {{2, 3, 4, 3},
       {2, 3, 1},
       {{"stride", Ints{1, 2, 2}}, {"pads", Ints{1, 0, 0, 0, 2, 0}}, {"ceil_mode", true}},
       2,
       2},
      {{4, 5, 4},
       {2, 3},
       {{"stride", Ints{1, 2}}, {"dilation", Ints{2, 1}}, {"pads", Ints{1, 0, 0, 2}}},
       6,
       2}};
  std::vector<OpCase> cases;
  for (G geometry : geometries) cases.push_back(make(geometry));
  return cases;
}

// A sweep's sizes are in this order. Its channels are those of one group.
Geometry OfSweep(const Ints& sizes) {
  const int64_t batch = sizes[0], inputs = sizes[1], outputs = sizes[2], groups = sizes[3];
  const Ints image = {groups * inputs, sizes[4], sizes[5]}, kernel = {sizes[6], sizes[7]};
  const Ints pads = {(kernel[0] - 1) / 2, (kernel[1] - 1) / 2};
  const Attrs attrs = {
      {"stride", Ints(2, sizes[8])}, {"dilation", Ints(2, sizes[9])}, {"pads", Join(pads, pads)}};
  return {image, kernel, attrs, groups * outputs, groups, std::nullopt, true, batch};
}

OpCase UnfoldCase(G g) { return {{In(g.Image())}, g.ForPool().With("fill", 1.0)}; }
OpCase FoldCase(G g) {
  return {{In(g.Batched(g.Slide().Unfolded()))}, g.ForPool().With("image", g.Image())};
}
OpCase MaxPoolCase(G g) { return {{In(g.Image())}, g.ForPool()}; }
OpCase AvgPoolCase(G g) { return {{In(g.Image())}, g.ForAverage()}; }
OpCase AvgPoolGradCase(G g) { return {{In(g.Pooled())}, g.ForAverage().With("shape", g.Image())}; }
OpCase InputGradCase(G g) {
  return {{In(g.Convolved()), In(g.Filter())}, g.ForConv().With("shape", g.Image())};
}
OpCase FilterGradCase(G g) {
  return {{In(g.Image()), In(g.Convolved())}, g.ForConv().With("shape", g.Filter())};
}

std::vector<OpCase> MaxPoolCases() {
  std::vector<OpCase> cases = Cases(MaxPoolCase);
  const OpInput ties = Exactly({"n", 2, 4, 3}, {1, 1, 0, 1, -kInf, 2, 2, kNan, 0, kNan, 1});
  cases.insert(cases.begin() + 1, {{ties}, {{"kernel", Ints{2, 2}}}, false});
  return cases;
}

OpCase MaxPoolGradCase(G g) {
  const int64_t taps = ElementCount(g.kernel);
  const OpInput winners = {g.Pooled(), 0, static_cast<double>(taps),
                           taps > 256 ? DType::kInt64 : DType::kUInt8};
  return {{In(g.Pooled()), winners}, g.ForPool().With("shape", g.Image())};
}

OpCase ConvCase(G g) {
  OpCase conv = {{In(g.Image()), In(g.Filter())}, g.ForConv()};
  if (g.has_bias) conv.inputs.push_back(In({g.outputs}));
  return conv;
}

bool IsFlat(const Arrays& x, const Attrs&) { return x[0].dims.size() <= 4; }
bool IsFlatWithFewTaps(const Arrays& x, const Attrs& attrs) {
  return IsFlat(x, attrs) && ElementCount(attrs.IntList("kernel")) <= 256;
}

}  // namespace

std::vector<OpRecord> WindowRecords() {
  return {
      {"unfold", kAll, kDifferentiable, Unfold, Cases(UnfoldCase)},
      {"fold", kNumbers, kDifferentiable, Fold, Cases(FoldCase)},
      {"conv", kFloats, kDifferentiable, Conv, Cases(ConvCase), IsFlat},
      {"conv_input_grad", kFloats, kDifferentiable, ConvInputGrad, Cases(InputGradCase), IsFlat},
      {"conv_filter_grad", kFloats, kDifferentiable, ConvFilterGrad, Cases(FilterGradCase), IsFlat},
      {"max_pool", kFloats, kDifferentiable, MaxPool, MaxPoolCases(), IsFlatWithFewTaps},
      {"max_pool_grad", kFloats, kNoGradient, MaxPoolGrad, Cases(MaxPoolGradCase),
       IsFlatWithFewTaps},
      {"avg_pool", kFloats, kDifferentiable, AvgPool, Cases(AvgPoolCase), IsFlat},
      {"avg_pool_grad", kFloats, kNoGradient, AvgPoolGrad, Cases(AvgPoolGradCase), IsFlat},
  };
}

void AddWindowSweeps(std::vector<Sweep>& all) {
  std::vector<Ints> sizes = {{3, 19, 35, 1, 19, 17, 3, 3, 1, 1},
                             {2, 3, 17, 1, 67, 35, 5, 3, 2, 1},
                             {3, 1, 1, 35, 17, 19, 3, 2, 2, 2}};
  const auto add = [&](const char* type, OpCase (*make)(G)) {
    all.push_back({type, [=](const Ints& s) { return make(OfSweep(s)); }, sizes, {Form::kOffset}});
  };
  add("unfold", UnfoldCase);
  add("fold", FoldCase);
  add("max_pool", MaxPoolCase);
  add("max_pool_grad", MaxPoolGradCase);
  add("avg_pool", AvgPoolCase);
  add("avg_pool_grad", AvgPoolGradCase);

  sizes.insert(sizes.end(), {{5, 131, 67, 1, 7, 9, 1, 1, 1, 1},
                             {2, 5, 7, 3, 13, 11, 3, 3, 1, 2},
                             {67, 1, 6, 1, 12, 12, 5, 5, 1, 1}});
  add("conv", ConvCase);
  add("conv_input_grad", InputGradCase);
  add("conv_filter_grad", FilterGradCase);
}

}  // namespace scull
