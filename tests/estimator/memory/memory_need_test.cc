#include "scull/estimator/memory/memory_need.h"

#include "scull/estimator/memory/process_memory.h"
#include "scull/io/in_memory_dataset.h"
#include "scull/operators/operators.h"
#include "scull/tests/support/matchers.h"

namespace scull {
namespace {

// A resumed run holds a checkpoint beside its first state, but an imported weight has no first
// copy.
TEST(MemoryForecast, CountsAFrozenImportedWeightOnce) {
  const Ints dims = {4096, 8192};
  const Tensor imported = Tensor::FromValues(dims, std::vector<float>(ElementCount(dims))).value();
  ASSERT_OK_AND_ASSIGN(const auto data, InMemoryDataset::FromTensors(
                                            {{"id", *Tensor::FromValues({2}, Ints{1, 2})}}));
  const auto need = [&](const Initializer& first_value) {
    const ModelFunction model = [&](const Features& in, Mode mode) {
      Builder builder = in.builder();
      const Var rows = Gather(builder.State("table", dims, first_value), in["id"]);
      const Var y = Linear("head", rows, {.units = 1});
      ModelSpec spec{.predictions = {{"y", y}}};
      if (mode != Mode::kPredict) spec.loss = ReduceMean(y * y);
      if (mode == Mode::kTrain) Minimize(spec.loss, Sgd({.learning_rate = 0.1}));
      return spec;
    };
    const RunConfig config{.batch_size = 2};
    return MemoryForecast::For(model, config, *data, nullptr)->NeedWith({1, 2}).value().total;
  };
  const double shared = need(TensorInit(imported));
  EXPECT_LT(shared, need(ConstantInit(1)) - 0.75 * imported.byte_size());
}

}  // namespace
}  // namespace scull
