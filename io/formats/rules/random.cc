// These rules import the ops that draw random values.
#include "scull/operators/tensor/random.h"

#include "scull/io/formats/rules/families.h"
#include "scull/io/formats/rules/operands.h"
#include "scull/operators/tensor/reductions.h"

namespace scull {
namespace {

// `values` in the type that the node asks for.
RuleResult Drawn(const NodeUse& use, const Var& values, DType by_default) {
  use.Note(Text(use.type(),
                " follows Scull's seed and not the file's, and draws new values only "
                "from one training step to the next"));
  SCULL_ASSIGN_OR_RETURN(const DType dtype, TypeAttribute(use, "dtype", by_default));
  return Vars{Cast(values, dtype)};
}

// An input to imitate gives the shape and the default type; an absent one counts as float32.
Shape WantedShape(const NodeUse& use) {
  return use.x() ? use.x().shape() : ToShape(use.IntList("shape"));
}

RuleResult Uniform(const NodeUse& use) {
  return Drawn(
      use, RandomUniform(use.builder(), WantedShape(use), use.Float("low"), use.Float("high", 1)),
      use.x().dtype());
}

RuleResult Normal(const NodeUse& use) {
  return Drawn(
      use, RandomNormal(use.builder(), WantedShape(use), use.Float("mean"), use.Float("scale", 1)),
      use.x().dtype());
}

RuleResult Bernoulli(const NodeUse& use) {
  const Var draw = Cast(RandomUniform(use.builder(), use.x().shape()), use.x().dtype());
  return Drawn(use, draw < use.x(), use.x().dtype());
}

// With Gumbel noise added, each logit is the largest as often as its probability says.
RuleResult Multinomial(const NodeUse& use) {
  const Var logits = use.x();
  SCULL_RETURN_IF_ERROR(ExpectRank(logits, "the input", 2, 2));
  const Shape shape = {logits.dim(0), use.Int("sample_size", 1), logits.dim(1)};
  const Var uniform = Maximum(Cast(RandomUniform(use.builder(), shape), logits.dtype()), 1e-30);
  const Var noise = -Log(-Log(uniform));
  return Drawn(use, ArgMax(Unsqueeze(logits, 1) + noise), DType::kInt32);
}

}  // namespace

Rules RandomRules() {
  return {
      {"RandomUniform", 0, 0, "dtype high low seed shape", Uniform},
      {"RandomUniformLike", 1, 1, "dtype high low seed", Uniform},
      {"RandomNormal", 0, 0, "dtype mean scale seed shape", Normal},
      {"RandomNormalLike", 1, 1, "dtype mean scale seed", Normal},
      {"Bernoulli", 1, 1, "dtype seed", Bernoulli},
      {"Multinomial", 1, 1, "dtype sample_size seed", Multinomial},
  };
}

}  // namespace scull
