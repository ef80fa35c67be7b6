#include "scull/executor/cpu/kernels/windows/unfold.h"

#include <algorithm>
#include <cstring>

#include "scull/executor/cpu/kernels/gemm/blocking.h"
#include "scull/executor/cpu/kernels/map/arithmetic.h"

namespace scull::cpu {
namespace {

// A rough time to read or write one element.
constexpr double kElementNanoseconds = 0.3;

// One tap along one axis: outputs in [begin, end) read inside the input, the first at `source`.
struct Tap {
  int64_t begin, end, source;
};

Tap TapOf(const WindowAxis& axis, int64_t tap) {
  const int64_t shift = tap * axis.dilation - axis.pad_before;
  const auto [begin, end] = dense::Inside(shift, axis.stride, axis.output, axis.input);
  return {begin, end, begin * axis.stride + shift};
}

// A stretch of the windows that lies inside the input. Offsets count elements.
struct Line {
  int64_t window, input, input_stride, count;
};

// The windows of a spec, with leading axes of size 1 added to reach the highest rank.
class Windows {
 public:
  explicit Windows(const UnfoldSpec& spec) {
    std::fill_n(axes_, kMaxWindowRank, WindowAxis{1, 1, 1, 1, 1, 0, 0});
    std::copy_n(spec.axes, spec.rank, axes_ + kMaxWindowRank - spec.rank);
    for (const WindowAxis& axis : axes_) {
      inputs_ *= axis.input;
      outputs_ *= axis.output;
      taps_ *= axis.kernel;
    }
  }

  int64_t input_size() const { return inputs_; }
  int64_t size() const { return taps_ * outputs_; }
  double PlaneNanoseconds() const {
    return kElementNanoseconds * static_cast<double>(size() + inputs_);
  }

  // Calls `visit(line)` for each line of a plane, in the windows' order.
  template <typename F>
  void ForEachLine(int64_t plane, const F& visit) const {
    const auto& [depth, height, width] = axes_;
    for (int64_t tap = 0; tap < taps_; ++tap) {
      const Tap z = TapOf(depth, tap / width.kernel / height.kernel);
      const Tap y = TapOf(height, tap / width.kernel % height.kernel);
      const Tap x = TapOf(width, tap % width.kernel);
      if (x.begin == x.end) continue;
      for (int64_t i = z.begin; i < z.end; ++i) {
        const int64_t slab = plane * depth.input + z.source + (i - z.begin) * depth.stride;
        for (int64_t j = y.begin; j < y.end; ++j) {
          const int64_t row = slab * height.input + y.source + (j - y.begin) * height.stride;
          visit(Line{
              (plane * taps_ + tap) * outputs_ + (i * height.output + j) * width.output + x.begin,
              row * width.input + x.source, width.stride, x.end - x.begin});
        }
      }
    }
  }

 private:
  WindowAxis axes_[kMaxWindowRank];
  int64_t inputs_ = 1, outputs_ = 1, taps_ = 1;
};

template <typename T>
void UnfoldPlane(const Windows& shape, int64_t plane, T fill, const T* x, T* __restrict windows) {
  int64_t written = plane * shape.size();
  shape.ForEachLine(plane, [&](Line line) {
    std::fill(windows + written, windows + line.window, fill);
    for (int64_t i = 0; i < line.count; ++i) {
      windows[line.window + i] = x[line.input + i * line.input_stride];
    }
    written = line.window + line.count;
  });
  std::fill(windows + written, windows + (plane + 1) * shape.size(), fill);
}

template <typename T>
void FoldPlane(const Windows& shape, int64_t plane, const T* windows, T* __restrict x) {
  std::fill_n(x + plane * shape.input_size(), shape.input_size(), T{});
  shape.ForEachLine(plane, [&](Line line) {
    for (int64_t i = 0; i < line.count; ++i) {
      T& total = x[line.input + i * line.input_stride];
      total = Compute<Scalar::kAdd>(total, windows[line.window + i]);
    }
  });
}

}  // namespace

void Unfold(const UnfoldSpec& spec, const void* x, void* windows, const Workspace& work) {
  const Windows shape(spec);
  ForEach(work.parallel, spec.planes, shape.PlaneNanoseconds(), [&](int64_t plane, int) {
    VisitSize(SizeOf(spec.dtype), [&]<typename T>(T fill) {
      std::memcpy(&fill, &spec.fill_bits, sizeof(T));
      UnfoldPlane(shape, plane, fill, static_cast<const T*>(x), static_cast<T*>(windows));
    });
  });
}

void Fold(const UnfoldSpec& spec, const void* windows, void* x, const Workspace& work) {
  const Windows shape(spec);
  ForEach(work.parallel, spec.planes, shape.PlaneNanoseconds(), [&](int64_t plane, int) {
    VisitComputed(spec.dtype, [&]<typename T>(T) {
      FoldPlane(shape, plane, static_cast<const T*>(windows), static_cast<T*>(x));
    });
  });
}

}  // namespace scull::cpu
