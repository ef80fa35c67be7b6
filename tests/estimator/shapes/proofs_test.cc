// What is proven about rows and lengths, against runs at exact shapes.
#include "scull/tests/estimator/shapes/models.h"

namespace scull {
namespace {

enum class Rows : uint8_t { kIndependent, kDependent };
enum class Length : uint8_t { kPadded, kExact };
using enum Rows;
using enum Length;

struct Case {
  const char* name;
  Rows rows;
  Length length;
  ModelBody body;
};

// A model of x alone, with one output.
template <typename F>
ModelBody OfX(F function) {
  return [function](Inputs& in) -> Vars { return {function(in.x())}; };
}

Var Places(const Var& x, int64_t axis) {
  return Cast(Iota(x.builder(), x.shape(), axis), DType::kFloat32);
}

// Picks x[row, position] by a flat index that `index_of` makes of the two numbers and the length.
ModelBody Picked(Var (*index_of)(const Var& row, const Var& position, const Var& length)) {
  return OfX([index_of](const Var& x) {
    const Builder builder = x.builder();
    const Var row = Unsqueeze(Iota(builder, {x.dim(0)}, 0), 1),
              position = Iota(builder, {x.dim(1)}, 0);
    const Var index = index_of(row, position, DimValue(builder, x.dim(1)));
    return Gather(Reshape(x, {x.dim(0) * x.dim(1), kWidth}), index);
  });
}

// The last state and all the states of a scan from x's last position to its first.
Vars Decayed(const Var& x, const std::function<Var(const Var&)>& decay) {
  const auto turn = [&](const Vars& h, const Vars& slice) {
    const Var next = decay(h[0]) + slice[0];
    return ScanValues{{next}, {next}};
  };
  const Var first = BroadcastTo(x.builder().Scalar(1), {x.dim(0), kWidth});
  const ScanValues run = Scan({first}, {Transpose(x, {1, 0, 2})}, turn, {.reverse = true});
  return {run.carried[0], Transpose(run.outputs[0], {1, 0, 2})};
}

// Halves x while the condition holds for the count of turns and x.
Var Halved(const Var& x, const std::function<Var(const Vars&)>& condition) {
  const auto turn = [](const Vars& now) { return ScanValues{{now[0] + 1, now[1] * 0.5}}; };
  return While({x.builder().Scalar(0), x}, condition, turn, {.most_turns = 30}).carried[1];
}

std::vector<Case> Cases() {
  using X = const Var&;
  return {
      {"Encoder", kIndependent, kPadded, SmallEncoder},
      {"FiniteMask", kIndependent, kPadded,
       [](Inputs& in) -> Vars {
         const Var x = in.x(), hidden = Cast(Equal(in.mask(), 0), DType::kFloat32);
         return {ScaledDotProductAttention(x, x, x, {.mask = Unsqueeze(hidden * -3e38, 1)})};
       }},
      {"CausalAttention", kIndependent, kPadded,
       OfX([](X x) { return ScaledDotProductAttention(x, x, x, {.causal = true}); })},
      {"SpelledOutAttention", kIndependent, kPadded,
       OfX([](X x) { return Matmul(Softmax(Matmul(x, x, {.transpose_b = true})), x); })},
      {"SquareOutput", kIndependent, kPadded, OfX([](X x) { return Matmul(x, x, {false, true}); })},
      {"Covariance", kIndependent, kPadded, OfX([](X x) { return Matmul(x, x, {true, false}); })},
      {"MergedHeads", kIndependent, kPadded, OfX([](X x) {
         const Var by_head = Transpose(Reshape(x, {x.dim(0), x.dim(1), 2, 4}), {0, 2, 1, 3});
         const Var merged = Reshape(by_head, {x.dim(0) * 2, x.dim(1), 4});
         return Reshape(ScaledDotProductAttention(merged, merged, merged), by_head.shape());
       })},
      {"Bags", kIndependent, kPadded,
       [](Inputs& in) -> Vars {
         const Var ids = in.ids();
         Vars bags;
         for (const char* mode : {"mean", "sum", "max"})
           bags.push_back(EmbeddingBag(mode, ids, {.rows = kVocabulary, .units = 4, .mode = mode}));
         return bags;
       }},
      {"Mean", kIndependent, kPadded, OfX([](X x) { return ReduceMean(x, {1}); })},
      {"NormOverLength", kIndependent, kPadded,
       OfX([](X x) { return x - ReduceMean(x, {1, 2}, true); })},
      // These rise or fall along the length, so any padding that is seen would win.
      {"Extremes", kIndependent, kPadded,
       [](Inputs& in) -> Vars {
         const Var x = in.x(), rising = x + 3 * Places(x, 1);
         return {ReduceMax(rising, {1}), ReduceMin(-rising, {1}), ArgMax(rising, {.axis = 1}),
                 ReduceMax(Places(x, 1) > 10.5, {1}), ReduceMin(Places(x, 1) < 10.5, {1})};
       }},
      {"NanInThePadding", kIndependent, kPadded, OfX([](X x) {
         const Var y =
             x * Sqrt(DimValue(x.builder(), x.dim(1), DType::kFloat32) - Places(x, 1) - 1);
         return ScaledDotProductAttention(x, y * 0.1, y);
       })},
      {"GatherPastTheEnd", kIndependent, kPadded,
       [](Inputs& in) -> Vars { return {GatherAlong(in.x(), Unsqueeze(in.ids(), 2), 1)}; }},
      {"OwnPlaces", kIndependent, kPadded,
       Picked([](X row, X at, X length) { return row * length + at; })},
      {"RunningSum", kIndependent, kPadded, OfX([](X x) { return CumSum(x, 1); })},
      {"ThirdToken", kIndependent, kPadded, OfX([](X x) { return Slice(x, 1, 2, 1); })},
      {"PositionTable", kIndependent, kPadded,
       OfX([](X x) { return PositionEmbedding("places", x, {.max_length = 21}); })},

      {"Reversed", kIndependent, kExact,
       OfX([](X x) { return Slice(x, 1, x.dim(1) - 1, x.dim(1), -1); })},
      {"LastToken", kIndependent, kExact, OfX([](X x) { return Slice(x, 1, x.dim(1) - 1, 1); })},
      {"Sorted", kIndependent, kExact, OfX([](X x) { return ArgSort(x, 1); })},
      {"Doubled", kIndependent, kExact, OfX([](X x) { return Concat({x, x}, {.axis = 1}); })},
      {"FlattenedOutput", kIndependent, kExact,
       OfX([](X x) { return Flatten(Transpose(x, {0, 2, 1})); })},
      {"ReshapedAcrossLength", kIndependent, kExact,
       OfX([](X x) { return Reshape(x, {x.dim(0), kWidth, x.dim(1)}); })},
      {"Convolution", kIndependent, kExact, OfX([](X x) {
         return Conv1D("conv", Transpose(x, {0, 2, 1}), {.channels = 2, .kernel = 3, .padding = 1});
       })},
      {"Recurrent", kIndependent, kPadded,
       OfX([](X x) { return Gru("gru", x, {.units = 2}).sequence; })},
      {"BothDirections", kIndependent, kPadded,
       [](Inputs& in) -> Vars {
         const auto run = Lstm("lstm", in.x(), {.units = 3, .bidirectional = true});
         return {run.sequence, run.hidden, run.cell};
       }},
      {"RecurrentWithItsOwnLengths", kIndependent, kPadded,
       [](Inputs& in) -> Vars {
         const auto run = Gru("gru", in.x(), {.units = 3, .bidirectional = true},
                              {.lengths = ReduceSum(in.mask(), {1})});
         return {run.sequence, run.hidden};
       }},
      {"ScanBackwards", kIndependent, kPadded,
       [](Inputs& in) { return Decayed(in.x(), [](X h) { return Sin(h); }); }},
      {"ScanThatReadsTheLength", kIndependent, kExact,
       [](Inputs& in) {
         const Var x = in.x();
         return Decayed(x, [&](X h) { return Sin(ReduceMax(Unsqueeze(h, 1) * x, {1})); });
       }},
      {"ScanThatMixesRows", kDependent, kPadded,
       [](Inputs& in) { return Decayed(in.x(), [](X h) { return Softmax(h, {.axis = 0}); }); }},
      {"CountedWhile", kIndependent, kPadded,
       OfX([](X x) { return Halved(x, [](const Vars& now) { return now[0] < 3; }); })},
      {"WhileThatLooksAtAllRows", kDependent, kExact, OfX([](X x) {
         return Halved(x, [](const Vars& now) { return ReduceSum(Abs(now[1])) > 1; });
       })},

      {"CentredRows", kDependent, kPadded, OfX([](X x) { return x - ReduceMean(x, {0}, true); })},
      {"SoftmaxOverRows", kDependent, kPadded, OfX([](X x) { return Softmax(x, {.axis = 0}); })},
      {"RowNumbers", kDependent, kPadded, OfX([](X x) { return x + Places(x, 0); })},
      {"RowCount", kDependent, kPadded,
       OfX([](X x) { return x * DimValue(x.builder(), x.dim(0), x.dtype()); })},
      {"RunningSumOfRows", kDependent, kPadded, OfX([](X x) { return CumSum(x, 0); })},
      {"FirstRow", kDependent, kPadded, OfX([](X x) { return x + Slice(x, 0, 0, 1); })},
      {"Total", kDependent, kPadded, OfX([](X x) { return ReduceSum(x); })},
      {"RowsComeSecond", kDependent, kPadded, OfX([](X x) { return Transpose(x, {1, 0, 2}); })},
      {"AttentionOverRows", kDependent, kPadded, OfX([](X x) {
         const Var y = Transpose(x, {1, 0, 2});
         return Transpose(ScaledDotProductAttention(y, y, y), {1, 0, 2});
       })},
      {"OtherPlaces", kDependent, kExact, Picked([](X row, X at, X) { return row + at; })},
      {"CheckedPlaces", kDependent, kExact, Picked([](X row, X at, X length) {
         return Checked(row, row < 20, "there are too many rows") * length + at;
       })},
      {"Scrambled", kDependent, kExact,
       OfX([](X x) { return Reshape(Transpose(x, {1, 0, 2}), x.shape()); })},
      {"AddedAcrossLayouts", kDependent, kExact, OfX([](X x) {
         const Shape flat = {x.dim(0) * x.dim(1), kWidth};
         return Reshape(Reshape(x, flat) + Reshape(Transpose(x, {1, 0, 2}), flat), x.shape());
       })},
  };
}

class ProofTest : public testing::TestWithParam<int> {
 protected:
  const Case case_ = Cases()[GetParam()];
  const Predictors predictors_{case_.body};
  std::mt19937 random_{7};
};

TEST_P(ProofTest, PadsOnlyWhatItCanProve) {
  EXPECT_EQ(predictors_.shaped.HasIndependentRows(), case_.rows == kIndependent);
  for (const int length : {9, 11, 16}) {
    const TensorMap call = RandomCall(2, length, random_);
    ASSERT_OK_AND_ASSIGN(const TensorMap outputs, predictors_.shaped.Predict(call));
    predictors_.ExpectExact(call, outputs);
  }
  EXPECT_EQ(predictors_.compilations(), case_.length == kPadded ? 1 : 3);
}

TEST_P(ProofTest, GivesWhatExactShapesGive) {
  for (int trial = 0; trial < 12; ++trial) {
    const auto rows = static_cast<int64_t>(trial == 0 ? 0 : 1 + random_() % 35);
    predictors_.ExpectExact(
        RandomCall(rows, trial < 3 ? trial : static_cast<int64_t>(1 + random_() % 24), random_));
  }
}

TEST_P(ProofTest, GivesEachOfSeveralRequestsWhatItWouldGetAlone) {
  std::vector<TensorMap> requests;
  for (const int length : {5, 12, 5, 2, 16, 23, 12, 7})
    requests.push_back(RandomCall(static_cast<int64_t>(1 + random_() % 4), length, random_));
  const auto results = predictors_.shaped.PredictTogether(requests);
  ASSERT_EQ(results.size(), requests.size());
  for (size_t i = 0; i < requests.size(); ++i) predictors_.ExpectExact(requests[i], results[i]);
}

INSTANTIATE_TEST_SUITE_P(Shapes, ProofTest, testing::Range(0, static_cast<int>(Cases().size())),
                         [](const auto& info) { return Cases()[info.param].name; });

}  // namespace
}  // namespace scull
