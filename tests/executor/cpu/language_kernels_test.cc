// The fast kernels of language models, against their ops' decompositions.
#include <random>

#include "scull/operators/nn/gated.h"
#include "scull/tests/executor/cpu/kernel_checks.h"

namespace scull {
namespace {

using testing::Contains, testing::Not;

Var Integers(Operands& in, const Ints& dims, const std::function<int64_t(int64_t)>& value_at) {
  std::vector<int64_t> values(ElementCount(dims));
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = value_at(i);
  const std::string name = Text("x", in.feeds.size());
  in.feeds[name] = *Tensor::FromValues(dims, values);
  return in.builder.Input(name, DType::kInt64, ToShape(dims));
}

Var Stored(Operands& in, const Tensor& value) {
  return in.builder.State(Text("stored", value.dtype(), value.size()), value.dims(),
                          TensorInit(value), value.dtype());
}

// A frozen [rows, columns] in the type of `like`, which is kept in 16, 8 or 4 bits.
Var Frozen(Operands& in, const std::string& form, int64_t rows, int64_t columns, const Var& like) {
  if (form.ends_with("float16"))
    return Cast(Stored(in, *in.Next({rows, columns}, 0).Cast(*DTypeNamed(form))), like.dtype());
  const int64_t bits = form == "8 bits" ? 8 : 4;
  std::vector<uint8_t> codes(rows * columns * bits / 8);
  for (size_t i = 0; i < codes.size(); ++i) codes[i] = i * i * 2654435761U >> 11;
  const Var scales = Stored(in, *in.Next({rows, columns / 32}, 0).Cast(DType::kBFloat16));
  Vars operands = {Stored(in, *Tensor::FromValues({rows, columns * bits / 8}, codes)),
                   Cast(scales, DType::kFloat32)};
  if (bits == 4) operands.push_back(in.builder.Constant(RandomTensor({16}, 5)));
  return Cast(in.builder.Op("expand_blocks", operands, {{"bits", bits}}), like.dtype());
}

constexpr const char* kForms[] = {"bfloat16", "float16", "8 bits", "4 bits"};

TEST(LanguageKernels, RotateReadsThroughStrides) {
  for (const int64_t pairs : {3, 32}) {
    const Model model = [=](Operands& in) {
      const Var heads = Transpose(in.Fed({2, 3, 25, 2 * pairs}), {0, 2, 1, 3});
      return Rotated(heads, {in.Fed({25, 1, pairs}), in.Fed({25, 1, pairs})});
    };
    EXPECT_THAT(Check(model), Contains("rotate"));
  }
}

TEST(LanguageKernels, AGateAndItsGradientAreOnePassEach) {
  for (const Gate activation : {Gate::kSwish, Gate::kTanhGelu}) {
    const Names kernels = Check([=](Operands& in) {
      return Gated(in.Fed({301, 131}) * 9, in.Fed({301, 131}), activation);
    });
    EXPECT_THAT(kernels, testing::IsSupersetOf({"gated", "gated_grad"}));
  }
}

TEST(LanguageKernels, NormsAndGatesAreRepeatedAndNotKeptAndThatChangesNoBit) {
  const Model model = [](Operands& in) {
    Var x = in.Fed({1024, 64});
    for (int layer = 0; layer < 12; ++layer) {
      const Var normed = RmsNorm(Text("norm", layer), x);
      x = x +
          Matmul(Gated(Matmul(normed, in.Weight({64, 64})), Matmul(normed, in.Weight({64, 64}))),
                 in.Weight({64, 64})) *
              0.01;
    }
    return x;
  };
  const Case net(model, DType::kFloat32, Phase::kTraining);
  const PlanSummary plan = Executor().Compile(net.program, net.operands.feeds, net.fetches).value();
  EXPECT_GE(std::ranges::count_if(plan.steps, &StepSummary::is_recomputed), 12);
  EXPECT_TRUE(net.Run({}) == net.Run({.passes = {.reuse_memory = false}}));
}

TEST(LanguageKernels, ALayerItsAdapterAndAResidualAreSummedByTheProducts) {
  const Model model = [](Operands& in) {
    const Var x = in.Fed({40, 24}), layer = Matmul(x, in.Weight({24, 24}));
    return x + (layer + Matmul(Matmul(x, in.Weight({24, 4})), in.Weight({4, 24})));
  };
  Check(model);
  EXPECT_THAT(Check(model, Phase::kInference), Not(Contains("map")));
}

TEST(LanguageKernels, ATermThatIsAlsoAFactorTakesNoOtherTerm) {
  const Model model = [](Operands& in) {
    const Var x = in.Fed({40, 24}), hidden = Matmul(x, in.Weight({24, 24}));
    return (Matmul(hidden, in.Weight({24, 24})) + hidden) + x;
  };
  Check(model);
  Check(model, Phase::kInference);
}

TEST(LanguageKernels, RandomSumsOfProductsKeepTheirValues) {
  for (uint32_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    const Model model = [seed](Operands& in) {
      std::mt19937 random(seed);
      const Var x = in.Fed({16, 16}), weight = in.Weight({16, 16});
      Vars values = {x, weight, Matmul(x, weight)};
      // Each value reads the one before it, and mostly another recent one.
      for (int i = 0; i < 5; ++i) {
        const size_t back = random() % (random() % 2 == 0 ? 2 : values.size());
        const Var last = values.back(), other = values[values.size() - 1 - back];
        values.push_back(random() % 3 == 0 ? Matmul(other, last) : last + other);
      }
      return values.back();
    };
    Check(model, seed % 2 == 0 ? Phase::kTraining : Phase::kInference);
  }
}

TEST(LanguageKernels, LinearCrossEntropyTakesBlocksOfClassesAndChunksOfRows) {
  for (const auto& [rows, classes] : {std::pair(50, 3101), {2400, 37}}) {
    const Model model = [rows, classes](Operands& in) {
      const Var labels =
          Integers(in, {rows}, [&](int64_t i) { return i % 4 == 1 ? -100 : i * 769 % classes; });
      return LinearCrossEntropy(in.Fed({rows, 34}), in.Weight({classes, 34}), labels);
    };
    EXPECT_THAT(Check(model), Contains("linear_cross_entropy"));
  }
}

TEST(LanguageKernels, LinearCrossEntropyWithNoLabelGivesZeros) {
  Check([](Operands& in) {
    return LinearCrossEntropy(in.Fed({5, 8}), in.Weight({9, 8}),
                              Integers(in, {5}, [](int64_t) { return -1; }));
  });
}

TEST(LanguageKernels, AFewRowsAreMultipliedByWeightsAsTheyAreStored) {
  for (const std::string form : kForms) {
    for (const int64_t rows : {1, 7}) {
      SCOPED_TRACE(Text(form, ", ", rows, " rows"));
      const Model model = [&](Operands& in) {
        const Var x = in.Fed({rows, 96});
        const Var product = Matmul(x, Frozen(in, form, 1003, 96, x), {.transpose_b = true});
        return Relu(product + in.Fed({1003}) + in.Fed({rows, 1003}));
      };
      const Names kernels = Check(model, Phase::kInference);
      EXPECT_THAT(kernels, Contains("thin_product"));
      EXPECT_THAT(kernels, Not(Contains("expand_blocks")));
    }
  }
}

TEST(LanguageKernels, BlocksWhoseScalesAreExpandedTooNeedNoFusion) {
  const Case net(
      [](Operands& in) {
        const Var x = in.Fed({20, 1024});
        return Matmul(x, Frozen(in, "4 bits", 2048, 1024, x), {.transpose_b = true});
      },
      DType::kFloat32, Phase::kInference);
  const std::vector<Tensor> unfused = net.Run({.passes = {.fuse = false}});
  ASSERT_EQ(unfused.size(), 1);
  EXPECT_LT(ErrorOf(unfused[0], net.Run({})[0]), 1e-5);
}

TEST(LanguageKernels, AnExpansionIsNeverKept) {
  constexpr int64_t kWidth = 256, kLayers = 12;
  for (const std::string form : kForms) {
    SCOPED_TRACE(form);
    const Model model = [&](Operands& in) {
      Var x = in.Fed({20, kWidth});
      for (int64_t layer = 0; layer < kLayers; ++layer) {
        const auto in_scope = in.builder.InScope(Text("layer", layer));
        const double shrink = form == "8 bits" ? 0.001 : 0.1;
        x = Tanh(Matmul(x, Frozen(in, form, kWidth, kWidth, x), {.transpose_b = true}) * shrink);
      }
      return x;
    };
    Check(model);
    const Case net(model, DType::kFloat32, Phase::kTraining);
    const Executor executor({.threads = 2, .passes = {.packed_bytes = 0}});
    const PlanSummary plan = executor.Compile(net.program, net.operands.feeds, net.fetches).value();
    size_t bytes = plan.arena_bytes;
    for (const auto& [key, kept] : plan.kept_bytes) bytes += kept;
    EXPECT_LT(bytes, kLayers * kWidth * kWidth * sizeof(float) * 2 / 3);
  }
}

TEST(LanguageKernels, AttentionReadsTheCacheInPlaceOrInTiles) {
  for (const int64_t length : {1, 3, 70}) {
    for (const int64_t window : {0, 2, 30}) {
      SCOPED_TRACE(Text("length ", length, ", window ", window));
      const Model model = [&](Operands& in) {
        const Ints pasts = {40, 0, 7};
        return in.builder.Op("attention_with_cache",
                             {in.Fed({3, length, 6, 22}), in.Fed({3, length, 2, 22}),
                              in.Fed({3, length, 2, 22}), in.Fed({120, 44}), in.Fed({120, 44}),
                              Integers(in, {3}, [](int64_t i) { return 80 - 40 * i; }),
                              Integers(in, {3}, [&](int64_t i) { return pasts[i]; })},
                             {{"scale", 0.3}, {"window", window}, {"capacity", int64_t{40}}});
      };
      EXPECT_THAT(Check(model, Phase::kInference), Contains("attention_with_cache"));
    }
  }
}

}  // namespace
}  // namespace scull
