#include "scull/executor/cpu/kernels/map/map.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numbers>
#include <numeric>
#include <random>
#include <string_view>
#include <vector>

#include "gtest/gtest.h"
#include "scull/tests/executor/cpu/kernels/elements.h"
#include "scull/tests/executor/cpu/kernels/harness.h"

namespace scull::cpu {
namespace {

using enum Scalar;
using enum DType;
using Kind = MapInstruction::Kind;

uint8_t Append(MapSpec& spec, const MapInstruction& instruction) {
  spec.instructions[spec.instruction_count] = instruction;
  return spec.instruction_count++;
}

uint8_t AppendInput(MapSpec& spec, Kind kind, DType dtype, Strides strides, int64_t bits = 0) {
  spec.inputs[spec.input_count] = strides;
  return Append(spec, {kind, kCast, dtype, {static_cast<uint8_t>(spec.input_count++)}, bits});
}

void RunMap(const MapSpec& spec, const std::vector<const void*>& inputs,
            const std::vector<void*>& outputs, int workers = 1) {
  const MapParams params = PrepareMap(spec);
  const TestWorkspace work(MapScratchBytes(params, workers), workers);
  Map(params, inputs.data(), outputs.data(), work.get());
}

// Runs the spec for the value of its last instruction.
Elements RunForLast(MapSpec spec, const std::vector<const void*>& inputs, int workers = 1) {
  spec.outputs[spec.output_count++] = spec.instruction_count - 1;
  Elements result(spec.instructions[spec.outputs[0]].dtype, PointCount(spec.extent));
  RunMap(spec, inputs, {result.data()}, workers);
  return result;
}

Elements Apply(Scalar op, DType result, const std::vector<Elements>& operands) {
  MapSpec spec = {.extent = {1, {operands[0].size()}}};
  std::vector<const void*> inputs;
  for (const Elements& operand : operands) {
    AppendInput(spec, Kind::kLoad, operand.dtype(), {1});
    inputs.push_back(operand.data());
  }
  Append(spec, {Kind::kCompute, op, result, {0, 1, 2}});
  return RunForLast(spec, inputs);
}

bool IsApproximate(Scalar op) { return (op >= kExp && op <= kCos) || op == kPow; }
bool IsComparison(Scalar op) { return op >= kEqual && op <= kLessEqual; }

// Those whose operands all have this type, except kCast.
std::vector<Scalar> OpsOf(DType dtype) {
  if (IsHalf(dtype)) return {};
  std::vector<Scalar> ops = {kMax, kMin, kEqual, kLess, kLessEqual};
  if (dtype != kBool) ops.insert(ops.end(), {kNeg, kAbs, kAdd, kSub, kMul, kDiv, kRem});
  if (IsFloat(dtype)) {
    ops.insert(ops.end(),
               {kFloor, kRound, kSqrt, kExp, kExpm1, kLog, kLog1p, kTanh, kErf, kSin, kCos, kPow});
  } else {
    ops.insert(ops.end(), {kNot, kAnd, kOr, kXor});
  }
  return ops;
}

// Zeros must have the right sign, and only finite values that are not zero may be off.
bool IsWithinUlps(Number actual, Number expected, int ulps) {
  if (std::isnan(expected)) return std::isnan(actual);
  if (std::signbit(actual) != std::signbit(expected)) return false;
  if (ulps == 0 || expected == 0 || std::isinf(expected)) return actual == expected;
  return std::abs(std::bit_cast<int32_t>(static_cast<float>(actual)) -
                  std::bit_cast<int32_t>(static_cast<float>(expected))) <= ulps;
}

void CheckOp(Scalar op, DType dtype, const std::vector<Number>& a, const std::vector<Number>& b) {
  SCOPED_TRACE(testing::Message() << "op " << static_cast<int>(op) << " " << DTypeName(dtype));
  const DType result = IsComparison(op) ? kBool : dtype;
  std::vector<Number> expected(a.size());
  for (size_t i = 0; i < a.size(); ++i) expected[i] = Evaluate(op, result, a[i], b[i]);
  const std::vector<Elements> operands = {{dtype, a}, {dtype, b}};
  ForEachTarget([&] {
    const Elements actual = Apply(op, result, operands);
    if (!IsFloat(result) || op == kMax || op == kMin) return ExpectElements(actual, expected);
    const int ulps = dtype == kFloat32 && IsApproximate(op) ? 3 : 0;
    for (int64_t i = 0; i < std::ssize(a); ++i) {
      if (IsWithinUlps(actual[i], expected[i], ulps)) continue;
      FAIL() << a[i] << ", " << b[i] << " gave " << actual[i] << ", not " << expected[i];
    }
  });
}

TEST(MapTest, EveryInstructionOnSpecialValues) {
  for (const DType dtype : AllDTypes()) {
    const std::vector<Number> specials = SpecialValues(dtype);
    std::vector<Number> a, b;
    for (const Number value : specials) {
      a.insert(a.end(), specials.size(), value);
      b.insert(b.end(), specials.begin(), specials.end());
    }
    for (const Scalar op : OpsOf(dtype)) CheckOp(op, dtype, a, b);
    for (const DType to : AllDTypes()) {
      std::vector<Number> expected = specials;
      for (Number& value : expected) {
        const bool wraps = IsInteger(dtype) && IsInteger(to);
        value = Evaluate(wraps ? kOr : kCast, to, value);
      }
      ForEachTarget([&] { ExpectElements(Apply(kCast, to, {{dtype, specials}}), expected); });
    }
  }
}

TEST(MapTest, FloatFunctionsAreAccurateAtEveryScale) {
  std::vector<Number> x;
  for (uint64_t bits = 0; bits < uint64_t{1} << 32; bits += 500009) {
    x.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  }
  for (const float value : RandomFloats(3000, 1))
    x.insert(x.end(), {value, 5 * value, 110 * value});
  for (int i = 1; i < 4000; ++i) x.push_back(static_cast<float>(i * std::numbers::pi / 2));
  for (const Scalar op : OpsOf(kFloat32)) {
    if (Arity(op) == 1) CheckOp(op, kFloat32, x, x);
  }
}

TEST(MapTest, AnElementsBitsDoNotDependOnItsPosition) {
  std::vector<Number> x;
  for (const float value : RandomFloats(70, 2)) x.push_back(std::fabs(value) * 3);
  x[5] = 1e9;  // Sends its vector's sines down the slow path.
  ForEachTarget([&] {
    for (const Scalar op : OpsOf(kFloat32)) {
      const DType result = IsComparison(op) ? kBool : kFloat32;
      Elements whole = Apply(op, result, {{kFloat32, x}, {kFloat32, x}});
      for (int64_t skip = 1; skip < std::ssize(x); ++skip) {
        const Elements rest(kFloat32, {x.begin() + skip, x.end()});
        ASSERT_EQ(std::memcmp(Apply(op, result, {rest, rest}).data(), whole.data(skip),
                              rest.size() * SizeOf(result)),
                  0)
            << "op " << static_cast<int>(op) << " from " << skip;
      }
    }
  });
}

// Expressions are in reverse Polish notation over the inputs a to d, with r for a square root.
TEST(MapTest, WideInstructionsKeepTheirMeaning) {
  const std::string_view symbols = "+-*/r=<[?";
  const Scalar ops[] = {kAdd, kSub, kMul, kDiv, kSqrt, kEqual, kLess, kLessEqual, kSelect};
  constexpr int64_t kPoints = 81;  // Every choice of three values for the four inputs.
  std::vector<std::vector<Number>> leaves(4);
  for (int64_t i = 0; i < kPoints; ++i) {
    for (int64_t k = 0, rest = i; k < 4; ++k, rest /= 3) {
      leaves[k].push_back((rest % 3 + 2) * (rest % 3 + 2));  // Squares keep every product exact.
    }
  }
  for (const std::string_view text :
       {"ab*c+", "cab*+", "ab*c-", "cab*-", "ab*cd*+", "ab*cdd**+", "ab*dd*c*+", "ab*cda**+",
        "abrc+/", "acbr+/", "abrc*d+/", "adcbr*+/", "abc*dr+/", "ab=cd?", "ab<cd?", "ab[cd?"}) {
    SCOPED_TRACE(text);
    MapSpec spec = {.extent = {1, {kPoints}}};
    std::vector<std::vector<Number>> values = leaves;
    std::vector<Elements> x;
    for (const std::vector<Number>& leaf : leaves) {
      AppendInput(spec, Kind::kLoad, kFloat32, {1});
      x.emplace_back(kFloat32, leaf);
    }
    std::vector<uint8_t> stack;
    for (const char symbol : text) {
      if (symbols.find(symbol) == std::string_view::npos) {
        stack.push_back(symbol - 'a');
        continue;
      }
      const Scalar op = ops[symbols.find(symbol)];
      MapInstruction instruction = {Kind::kCompute, op, IsComparison(op) ? kBool : kFloat32};
      std::copy(stack.end() - Arity(op), stack.end(), instruction.operands);
      stack.resize(stack.size() - Arity(op));
      stack.push_back(Append(spec, instruction));
      const auto [a, b, c] = instruction.operands;
      values.emplace_back();
      for (int64_t i = 0; i < kPoints; ++i) {
        values.back().push_back(Evaluate(op, kFloat32, values[a][i], values[b][i], values[c][i]));
      }
    }
    ForEachTarget([&] {
      ExpectElements(RunForLast(spec, {x[0].data(), x[1].data(), x[2].data(), x[3].data()}),
                     values.back());
    });
  }
}

// The known answers that Random123 publishes, with word 0 in the low half.
TEST(MapTest, HashIsThreefry) {
  const Elements keys(kInt64, {0, -1, 0x0370734413198a2e});
  const Elements counters(kInt64, {0, -1, static_cast<int64_t>(0x85a308d3243f6a88)});
  ForEachTarget([&] {
    ExpectElements(Apply(kHash, kInt64, {keys, counters}),
                   {static_cast<int64_t>(0x99ba4efe6b200159),
                    static_cast<int64_t>(0xbb002be71cb996fc), 0x483df7a0c4923a9c});
    ExpectElements(Apply(kUniform, kFloat32, {keys, counters}),
                   {0x6b2001p-24, 0x1cb996p-24, 0xc4923ap-24});
  });
}

TEST(MapTest, UniformOfAnIndexMatchesSingleDraws) {
  constexpr int64_t kKey = 0x123456789abc;
  const int64_t offset = (int64_t{1} << 32) - 500;  // The counter carries into its high word.
  MapSpec spec = {.extent = {1, {1003}}};
  const uint8_t key = Append(spec, {.kind = Kind::kConstant, .dtype = kInt64, .bits = kKey});
  const uint8_t index = AppendInput(spec, Kind::kIndex, kInt64, {1}, 7);
  const uint8_t start = AppendInput(spec, Kind::kLoad, kInt64, {0});
  const uint8_t counter = Append(spec, {Kind::kCompute, kAdd, kInt64, {index, start}});
  Append(spec, {Kind::kCompute, kUniform, kFloat32, {key, counter}});
  std::vector<Number> expected(1003);
  for (int64_t i = 0; i < std::ssize(expected); ++i) {
    const Elements at(kInt64, std::vector{static_cast<Number>(offset + 7 + i)});
    expected[i] = Apply(kUniform, kFloat32, {{kInt64, std::vector<Number>{kKey}}, at})[0];
  }
  ForEachTarget([&] { ExpectElements(RunForLast(spec, {nullptr, &offset}), expected); });
}

TEST(MapTest, TransposesEverySize) {
  std::mt19937 random(3);
  for (const DType dtype : {kUInt8, kInt16, kFloat32, kInt64}) {
    for (const int64_t rows : {2, 3, 4, 9, 16, 25, 70}) {
      for (const int64_t columns : {2, 3, 5, 8, 16, 25, 300}) {
        MapSpec spec = {.extent = {3, {2, rows, columns}}};
        AppendInput(spec, Kind::kLoad, dtype, {rows * columns, 1, rows});
        const Elements x = SmallNumbers(dtype, 2 * rows * columns, random);
        std::vector<Number> expected(x.size());
        for (int64_t i = 0; i < x.size(); ++i) {
          expected[i] = x[OffsetOf(spec.extent, spec.inputs[0], i)];
        }
        const Elements want(dtype, expected);
        ForEachTarget([&] {
          EXPECT_TRUE(RunForLast(spec, {x.data()}) == want) << rows << " by " << columns;
        });
      }
    }
  }
}

// A random spec with its inputs, and every instruction's value at every point.
class RandomMap {
 public:
  RandomMap(uint32_t seed, int64_t most_points, int most_instructions) : random_(seed) {
    spec_.extent.rank = most_points > 10000 ? 3 : Below(5);
    for (int axis = 0; axis < spec_.extent.rank; ++axis) {
      const double share = std::pow(most_points, 1.0 / spec_.extent.rank);
      spec_.extent.dims[axis] = Below(50) == 0 ? 0 : 1 + Below(static_cast<int>(2 * share));
    }
    points_ = PointCount(spec_.extent);
    AddLeaf();
    for (const int count = 1 + Below(most_instructions); spec_.instruction_count < count;) {
      if (spec_.input_count < kMaxMapInputs && Below(spec_.instruction_count) < 3) {
        AddLeaf();
      } else {
        AddCompute();
      }
    }
    spec_.output_count = 1 + Below(kMaxMapOutputs);
    for (int i = 0; i < spec_.output_count; ++i) spec_.outputs[i] = Below(spec_.instruction_count);
    spec_.outputs[Below(spec_.output_count)] = spec_.instruction_count - 1;
  }

  // Some outputs, different each time, are the memory of a dense input.
  void Check(int workers) {
    std::vector<Input> inputs = inputs_;
    std::vector<const void*> input_pointers;
    for (Input& input : inputs) {
      input_pointers.push_back(input.elements.size() ? input.elements.data(input.origin) : nullptr);
    }
    std::vector<Elements> outputs;
    outputs.reserve(spec_.output_count);
    std::vector<void*> output_pointers;
    for (int i = 0; i < spec_.output_count; ++i) {
      outputs.emplace_back(TypeOf(spec_.outputs[i]), points_);
      for (Input& input : inputs) {
        if (input.dense && input.elements.dtype() == outputs[i].dtype() && Below(2) == 0) {
          std::swap(outputs[i], input.elements);
          input.dense = false;
          break;
        }
      }
      output_pointers.push_back(outputs[i].data());
    }
    RunMap(spec_, input_pointers, output_pointers, workers);
    for (int i = 0; i < spec_.output_count; ++i) {
      ExpectElements(outputs[i], values_[spec_.outputs[i]]);
    }
  }

 private:
  struct Input {
    Elements elements;
    int64_t origin;
    bool dense;
  };

  int Below(int limit) { return static_cast<int>(random_() % limit); }
  DType TypeOf(int id) const { return spec_.instructions[id].dtype; }
  DType RandomType() { return Below(3) > 0 ? kFloat32 : static_cast<DType>(Below(kDTypeCount)); }

  // An earlier value of this type, or -1.
  int Pick(DType dtype) {
    const int start = Below(spec_.instruction_count);
    for (int i = 0; i < spec_.instruction_count; ++i) {
      const int id = (start + i) % spec_.instruction_count;
      if (TypeOf(id) == dtype) return id;
    }
    return -1;
  }

  // Any mixture of transposing, slicing, reversing and broadcasting, unless `dense`.
  Strides RandomStrides(bool dense) {
    std::vector<int> order(spec_.extent.rank);
    std::iota(order.rbegin(), order.rend(), 0);
    if (!dense && Below(3) == 0) std::shuffle(order.begin(), order.end(), random_);
    Strides strides = {};
    int64_t step = 1;
    for (const int axis : order) {
      if (!dense && Below(3) == 0) continue;
      if (!dense && Below(6) == 0) step *= 2;
      strides.of[axis] = !dense && Below(6) == 0 ? -step : step;
      step *= spec_.extent.dims[axis];
    }
    return strides;
  }

  void AddLeaf() {
    std::vector<Number>& values = values_.emplace_back(points_);
    const DType dtype = RandomType();
    const int choice = Below(10);
    if (choice < 2) {
      const Number value = SmallNumbers(dtype, 1, random_)[0];
      Append(spec_, {.kind = Kind::kConstant, .dtype = dtype, .bits = BitsOf(dtype, value)});
      std::fill(values.begin(), values.end(), value);
      return;
    }
    const bool dense = choice >= 7;
    const Strides strides = RandomStrides(dense);
    if (choice == 2) {
      AppendInput(spec_, Kind::kIndex, kInt64, strides, -5);
      inputs_.push_back({Elements(kInt64, 0), 0, false});
      for (int64_t i = 0; i < points_; ++i) values[i] = OffsetOf(spec_.extent, strides, i) - 5;
      return;
    }
    int64_t origin = 0, size = points_ > 0 ? 1 : 0;
    for (int axis = 0; axis < spec_.extent.rank && points_ > 0; ++axis) {
      const int64_t reach = strides.of[axis] * (spec_.extent.dims[axis] - 1);
      origin -= std::min<int64_t>(reach, 0);
      size += std::abs(reach);
    }
    AppendInput(spec_, Kind::kLoad, dtype, strides);
    inputs_.push_back({SmallNumbers(dtype, size, random_), origin, dense});
    for (int64_t i = 0; i < points_; ++i) {
      values[i] = inputs_.back().elements[origin + OffsetOf(spec_.extent, strides, i)];
    }
  }

  // Keeps only instructions whose results are the same whether or not they are fused.
  void AddCompute() {
    const int newest = spec_.instruction_count - 1;
    int a = Below(2) == 0 ? newest : Below(spec_.instruction_count);
    DType dtype = TypeOf(a);
    int b = Pick(dtype), c = Pick(dtype);
    const std::vector<Scalar> ops = OpsOf(dtype);
    Scalar op = ops.empty() ? kCast : ops[Below(static_cast<int>(ops.size()))];
    const int choice = ops.empty() ? 0 : Below(10);
    if (choice == 0) {
      op = kCast;
      dtype = IsInteger(dtype) ? kFloat32 : RandomType();
    } else if (dtype == kBool && choice < 7) {
      op = kSelect;
      b = Below(spec_.instruction_count);
      dtype = TypeOf(b);
      c = Pick(dtype);
    } else {
      if (dtype != kBool && choice < 7) op = std::vector{kAdd, kSub, kMul, kMul}[Below(4)];
      if (Arity(op) == 2 && Below(2) == 0) std::swap(a, b);
      if (IsComparison(op)) dtype = kBool;
    }
    if (IsApproximate(op) || (IsFloat(dtype) && op == kDiv)) return;
    std::vector<Number> values(points_);
    for (int64_t i = 0; i < points_; ++i) {
      values[i] = Evaluate(op, dtype, values_[a][i], values_[b][i], values_[c][i]);
      if (op == kMul && IsFloat(dtype) && values[i] != values_[a][i] * values_[b][i]) return;
    }
    values_.push_back(std::move(values));
    Append(spec_, {Kind::kCompute,
                   op,
                   dtype,
                   {static_cast<uint8_t>(a), static_cast<uint8_t>(b), static_cast<uint8_t>(c)}});
  }

  std::mt19937 random_;
  MapSpec spec_ = {};
  int64_t points_;
  std::vector<Input> inputs_;
  std::vector<std::vector<Number>> values_;
};

TEST(MapTest, RandomProgramsWithRandomStridesAndAliasing) {
  for (uint32_t seed = 0; seed < 600; ++seed) {
    SCOPED_TRACE(seed);
    RandomMap map(seed, seed % 6 == 0 ? 3000 : 60, seed % 5 == 0 ? kMaxMapInstructions : 16);
    ForEachTarget([&] { map.Check(1); });
  }
}

TEST(MapTest, LargeRandomProgramsOnSeveralWorkers) {
  for (uint32_t seed = 0; seed < 6; ++seed) {
    SCOPED_TRACE(seed);
    RandomMap map(seed, 60000, 10);
    for (const int workers : {2, 8}) map.Check(workers);
  }
}

TEST(MapTest, BitsDoNotDependOnTheWorkerCount) {
  MapSpec spec = {.extent = {2, {30011, 7}}};
  const uint8_t x = AppendInput(spec, Kind::kLoad, kFloat32, {7, 1});
  const uint8_t bias = AppendInput(spec, Kind::kLoad, kFloat32, {0, 1});
  const uint8_t square = Append(spec, {Kind::kCompute, kMul, kFloat32, {x, x}});
  const uint8_t sum = Append(spec, {Kind::kCompute, kAdd, kFloat32, {square, bias}});
  Append(spec, {Kind::kCompute, kTanh, kFloat32, {sum}});
  const std::vector<float> values = RandomFloats(PointCount(spec.extent), 4);
  const std::vector<const void*> inputs = {values.data(), values.data()};
  ForEachTarget([&] {
    const Elements alone = RunForLast(spec, inputs);
    for (const int workers : {2, 8}) EXPECT_TRUE(RunForLast(spec, inputs, workers) == alone);
  });
}

}  // namespace
}  // namespace scull::cpu
