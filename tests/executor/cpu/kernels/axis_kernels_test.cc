// The kernels that work along an axis: reduce, cumsum, argsort, gather, scatter, unfold and fold.
#include <array>
#include <cmath>
#include <random>
#include <utility>
#include <vector>

#include "gtest/gtest.h"
#include "scull/executor/cpu/kernels/indexing/indexed.h"
#include "scull/executor/cpu/kernels/rows/reduce.h"
#include "scull/executor/cpu/kernels/rows/sequence.h"
#include "scull/executor/cpu/kernels/windows/unfold.h"
#include "scull/tests/executor/cpu/kernels/elements.h"
#include "scull/tests/executor/cpu/kernels/harness.h"

namespace scull::cpu {
namespace {

using enum Scalar;
using enum DType;
using Shape = std::array<int64_t, 3>;  // Outer, length and inner.

Elements RunReduce(const ReduceSpec& spec, const void* x, int workers) {
  Elements y(spec.dtype, spec.outer * spec.inner);
  Reduce(spec, x, y.data(), TestWorkspace(ReduceScratchBytes(spec, workers), workers).get());
  return y;
}

void CheckReduce(const ReduceSpec& spec, const Elements& x) {
  SCOPED_TRACE(testing::Message() << "op " << static_cast<int>(spec.op) << " on " << spec.outer
                                  << ", " << spec.length << ", " << spec.inner);
  const Number limit = spec.op == kMax ? -INFINITY : INFINITY;
  const bool from_zero = spec.op == kAdd || (spec.dtype == kBool && spec.op == kMax);
  std::vector<Number> expected(spec.outer * spec.inner,
                               from_zero ? 0 : Evaluate(kCast, spec.dtype, limit));
  for (int64_t i = 0, size = x.size(); i < size; ++i) {
    Number& total = expected[i / (spec.length * spec.inner) * spec.inner + i % spec.inner];
    total = Evaluate(spec.op, spec.dtype, total, x[i]);
  }
  ForEachTarget([&] { ExpectElements(RunReduce(spec, x.data(), 2), expected); });
}

TEST(ReduceTest, EveryTypeAndOp) {
  std::mt19937 random(1);
  for (const DType dtype : ComputedDTypes()) {
    for (const auto [outer, length, inner] : std::vector<Shape>{
             {2, 0, 3}, {0, 4, 3}, {2, 4, 0}, {9, 3, 1}, {2, 300, 1}, {2, 140, 3}, {1, 35, 70}}) {
      const Elements x = SmallNumbers(dtype, outer * length * inner, random);
      for (const Scalar op : {kAdd, kMax, kMin}) {
        if (dtype != kBool || op != kAdd) CheckReduce({op, dtype, outer, length, inner}, x);
      }
    }
  }
}

TEST(ReduceTest, FloatsOfEveryShape) {
  std::mt19937 random(2);
  std::vector<Shape> shapes = {{1, 70001, 1}, {2, 11003, 6}, {1, 131, 530}, {3, 2, 1030}};
  for (int64_t size = 1; size <= 70; ++size) {
    shapes.insert(shapes.end(), {{3, size, 1}, {1, 250 + size, 1}, {1, 131, size}, {2, size, 5}});
  }
  for (const auto [outer, length, inner] : shapes) {
    const Elements x = SmallNumbers(kFloat32, outer * length * inner, random);
    CheckReduce({kAdd, kFloat32, outer, length, inner}, x);
    CheckReduce({random() % 2 ? kMax : kMin, kFloat32, outer, length, inner}, x);
  }
}

TEST(ReduceTest, NanPropagatesFromAnyPosition) {
  for (const auto [outer, length, inner] :
       std::vector<Shape>{{2, 19, 1}, {1, 261, 1}, {1, 3, 19}}) {
    for (int64_t i = 0; i < outer * length * inner; i += 1 + i / 40) {
      std::vector<Number> values(outer * length * inner, -1);
      values[i] = NAN;
      for (const DType dtype : {kFloat32, kFloat64}) {
        CheckReduce({kMax, dtype, outer, length, inner}, {dtype, values});
        CheckReduce({kMin, dtype, outer, length, inner}, {dtype, values});
      }
    }
  }
}

TEST(ReduceTest, LongSumsAreAccurateAndTheSameOnAnyWorkers) {
  std::vector<float> x = RandomFloats(1'200'000, 3);
  for (float& value : x) value = 10000.1F + value / 100;
  for (const int64_t inner : {1, 6, 40, 600}) {
    const ReduceSpec spec = {kAdd, kFloat32, 1, std::ssize(x) / inner, inner};
    double last_sum = 0;
    for (int64_t i = inner - 1; i < std::ssize(x); i += inner) last_sum += x[i];
    ForEachTarget([&] {
      const Elements alone = RunReduce(spec, x.data(), 1);
      EXPECT_NEAR(static_cast<double>(alone[inner - 1]) / last_sum, 1, 1e-6) << inner;
      for (const int workers : {2, 8}) EXPECT_TRUE(RunReduce(spec, x.data(), workers) == alone);
    });
  }
}

TEST(CumSumTest, MatchesRunningSums) {
  std::mt19937 random(4);
  for (const DType dtype : ComputedDTypes()) {
    if (dtype == kBool) continue;
    for (const auto [outer, length, inner] :
         std::vector<Shape>{{2, 0, 3}, {2, 3, 0}, {3, 50, 1}, {2, 7, 3}, {5, 9, 257}}) {
      const Elements x = SmallNumbers(dtype, outer * length * inner, random);
      std::vector<Number> expected(x.size());
      for (int64_t i = 0; i < x.size(); ++i) {
        expected[i] = Evaluate(kAdd, dtype, x[i], i / inner % length ? expected[i - inner] : 0);
      }
      Elements y(dtype, x.size());
      CumSum({dtype, outer, length, inner}, x.data(), y.data(), TestWorkspace(0, 2).get());
      ExpectElements(y, expected);
    }
  }
}

TEST(ArgSortTest, IsStableWithNanLargest) {
  constexpr int64_t kOuter = 3, kLength = 120, kInner = 2;
  std::mt19937 random(5);
  for (const DType dtype : ComputedDTypes()) {
    const std::vector<Number> specials = SpecialValues(dtype);
    std::vector<Number> x(kOuter * kLength * kInner);
    for (Number& value : x) value = specials[random() % specials.size()];
    for (const bool descending : {false, true}) {
      std::vector<Number> expected(x.size());
      for (int64_t line = 0; line < kOuter * kInner; ++line) {
        const int64_t first = line / kInner * kLength * kInner + line % kInner;
        const auto precedes = [&](int64_t i, int64_t j) {
          const Number a = x[first + (descending ? j : i) * kInner];
          const Number b = x[first + (descending ? i : j) * kInner];
          return a < b || (std::isnan(b) && !std::isnan(a));
        };
        for (int64_t i = 0; i < kLength; ++i) {
          int64_t rank = 0;
          for (int64_t j = 0; j < kLength; ++j) rank += j < i ? !precedes(i, j) : precedes(j, i);
          expected[first + rank * kInner] = i;
        }
      }
      const ArgSortSpec spec = {dtype, descending, kOuter, kLength, kInner};
      Elements positions(kInt64, std::ssize(x));
      ArgSort(spec, Elements(dtype, x).data(), reinterpret_cast<int64_t*>(positions.data()),
              TestWorkspace(ArgSortScratchBytes(spec, 2), 2).get());
      ExpectElements(positions, expected);
    }
  }
}

// Checks a kernel that copies element sources[i] of a table to element i of a list, or `fill` where
// that is -1, and the kernel that sums a list back into a table.
template <typename Copy, typename SumBack>
void CheckTransposes(DType dtype, int64_t table_size, const std::vector<int64_t>& sources,
                     Number fill, Copy copy, SumBack sum_back) {
  std::mt19937 random(6);
  const Elements table = SmallNumbers(dtype, table_size, random);
  const Elements list = SmallNumbers(dtype, std::ssize(sources), random);
  std::vector<Number> copies(sources.size(), fill), sums(table_size);
  for (int64_t i = 0; i < std::ssize(sources); ++i) {
    if (sources[i] < 0) continue;
    copies[i] = table[sources[i]];
    sums[sources[i]] = Evaluate(kAdd, dtype, sums[sources[i]], list[i]);
  }
  for (const int workers : {1, 8}) {
    const TestWorkspace work(0, workers);
    Elements copied(dtype, list.size()), summed(dtype, table_size);
    copy(table.data(), copied.data(), work.get());
    ExpectElements(copied, copies);
    if (IsHalf(dtype)) continue;  // No kernel adds these.
    sum_back(list.data(), summed.data(), work.get());
    ExpectElements(summed, sums);
  }
}

void CheckIndexed(const IndexedSpec& spec, std::mt19937& random) {
  const int64_t points = PointCount(spec.list);
  std::vector<int64_t> index(points > 0 ? OffsetOf(spec.list, spec.index, points - 1) + 1 : 0);
  for (int64_t& value : index) value = static_cast<int64_t>(random() % (spec.table_length + 2)) - 1;
  Strides table_strides = {};
  int64_t table_size = 1;
  for (int axis = spec.list.rank - 1; axis >= 0; --axis) {
    table_strides.of[axis] = table_size;
    table_size *= axis == spec.axis ? spec.table_length : spec.list.dims[axis];
  }
  const int64_t step = std::exchange(table_strides.of[spec.axis], 0);
  std::vector<int64_t> sources(points, -1);
  for (int64_t i = 0; i < points; ++i) {
    const int64_t position = index[OffsetOf(spec.list, spec.index, i)];
    if (position < 0 || position >= spec.table_length) continue;
    sources[i] = OffsetOf(spec.list, table_strides, i) + position * step;
  }
  CheckTransposes(
      spec.dtype, table_size, sources, 0,
      [&](auto* from, auto* to, auto& work) { Gather(spec, from, index.data(), to, work); },
      [&](auto* from, auto* to, auto& work) { Scatter(spec, from, index.data(), to, work); });
}

TEST(IndexedTest, GatherAndScatterMatchTheirDefinition) {
  std::mt19937 random(7);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  for (int trial = 0; trial < 400; ++trial) {
    SCOPED_TRACE(trial);
    IndexedSpec spec = {static_cast<DType>(trial % kDTypeCount), {1 + below(4)}};
    spec.axis = below(spec.list.rank);
    spec.table_length = below(6);
    for (int axis = 0; axis < spec.list.rank; ++axis) {
      spec.list.dims[axis] = below(30) == 0 ? 0 : 1 + below(5);
      spec.index.of[axis] = below(2) * below(7);
    }
    CheckIndexed(spec, random);
  }
  CheckIndexed({kFloat32, {3, {3, 400, 70}}, 1, 50, {400, 1, 0}}, random);
  CheckIndexed({kFloat32, {3, {50, 40, 7}}, 1, 9, {280, 7, 1}}, random);
}

void CheckWindows(UnfoldSpec spec) {
  spec.fill_bits = BitsOf(spec.dtype, 1);
  int64_t input_size = spec.planes, taps = 1, outputs = 1;
  for (int i = 0; i < spec.rank; ++i) {
    input_size *= spec.axes[i].input;
    taps *= spec.axes[i].kernel;
    outputs *= spec.axes[i].output;
  }
  std::vector<int64_t> sources(spec.planes * taps * outputs);
  for (int64_t i = 0; i < std::ssize(sources); ++i) {
    int64_t output = i % outputs, tap = i / outputs % taps, source = 0, step = 1;
    bool inside = true;
    for (int a = spec.rank - 1; a >= 0; --a) {
      const WindowAxis& axis = spec.axes[a];
      const int64_t at =
          output % axis.output * axis.stride + tap % axis.kernel * axis.dilation - axis.pad_before;
      inside = inside && at >= 0 && at < axis.input;
      source += at * step;
      step *= axis.input;
      output /= axis.output;
      tap /= axis.kernel;
    }
    sources[i] = inside ? i / outputs / taps * step + source : -1;
  }
  CheckTransposes(
      spec.dtype, input_size, sources, 1,
      [&](auto* from, auto* to, auto& work) { Unfold(spec, from, to, work); },
      [&](auto* from, auto* to, auto& work) { Fold(spec, from, to, work); });
}

TEST(UnfoldTest, UnfoldAndFoldMatchTheirDefinition) {
  std::mt19937 random(8);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  for (int trial = 0; trial < 300; ++trial) {
    SCOPED_TRACE(trial);
    UnfoldSpec spec = {static_cast<DType>(trial % kDTypeCount), 1 + below(3), 1 + below(2)};
    for (WindowAxis& axis : spec.axes) {
      axis = {below(9), below(6), 1 + below(3), 1 + below(3), 1 + below(2), below(5) - 1, 0};
    }
    CheckWindows(spec);
  }
  CheckWindows({kFloat32, 2, 12, {{20, 20, 3, 1, 1, 1, 1}, {20, 20, 3, 1, 1, 1, 1}}});
}

}  // namespace
}  // namespace scull::cpu
