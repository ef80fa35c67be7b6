// For check.sh, which runs this under ThreadSanitizer. It must report each Planted test, and no
// other.
#include <atomic>
#include <thread>

#include "scull/estimator/predictor.h"
#include "scull/io/quantize/quantize.h"
#include "scull/tests/estimator/shapes/models.h"
#include "scull/tests/executor/fixtures.h"

namespace scull {
namespace {

// Makes two threads write one number at once. Its counter is relaxed, and so orders nothing.
class Race {
 public:
  void Join() {
    arrived_.fetch_add(1, std::memory_order_relaxed);
    while (arrived_.load(std::memory_order_relaxed) < 2) std::this_thread::yield();
    ++unguarded_;
  }

 private:
  std::atomic<int> arrived_ = 0;
  alignas(64) int unguarded_ = 0;
};

// Runs two products that the scheduler starts side by side.
void RunWatched(const std::function<void(const cpu::Workspace&)>& before_launch) {
  Builder builder(StandardOps());
  const Var x = builder.Input("x", DType::kFloat32, {116, 116});
  const Vars products = {Matmul(x, x), Matmul(x, x, {.transpose_b = true})};
  const auto device = std::make_shared<WatchedCpu>();
  device->before_launch = [&](const KernelDef*, const cpu::Workspace& work) {
    before_launch(work);
    return absl::OkStatus();
  };
  EXPECT_OK(Executor({.threads = 2}, device)
                .Run(builder.Build()->main, {{"x", RandomTensor({116, 116}, 1)}}, NamesOf(products),
                     Scope()));
}

TEST(Planted, BetweenSteps) {
  Race race;
  RunWatched([&](const cpu::Workspace&) { race.Join(); });
}

TEST(Planted, InsideAKernel) {
  Race race;
  std::atomic<bool> is_first = true;
  RunWatched([&](const cpu::Workspace& work) {
    if (is_first.exchange(false)) work.parallel.For(2, [&](int64_t, int) { race.Join(); });
  });
}

// The callers compile, evict plans and derive the packed weights at once, on one pool of threads.
TEST(Predictor, ServesCallersWithManyBatchSizes) {
  Builder builder(StandardOps());
  Var x = builder.Input("image", DType::kFloat32, {"batch", 8, 20, 20});
  x = MaxPool2D(Relu(Conv2D("conv", x, {.channels = 64, .kernel = 3, .padding = 1})),
                {.kernel = 2});
  const Var y = Linear("head", Flatten(x), {.units = 10});
  ASSERT_OK_AND_ASSIGN(const ProgramPair programs, builder.Build());
  Scope scope;
  ASSERT_OK(Executor().Run(programs.startup, {}, {}, scope));
  const InferenceModel model{*WithSignatures(programs.main, {{"predict", {{"y", y.name()}}}}),
                             *scope.GetAll()};
  const Tensor images = RandomTensor({12, 8, 20, 20}, 1);
  ASSERT_OK_AND_ASSIGN(const QuantizedModel int8,
                       QuantizeModel(model, *ProfileModel(model, {{{"image", images}}})));

  for (const InferenceModel& served : {model, int8.model}) {
    const Tensor expected = Predictor::Create(served)->Predict({{"image", images}})->at("y");
    ASSERT_OK_AND_ASSIGN(
        const Predictor predictor,
        Predictor::Create(
            served, {.executor = {.threads = 3, .plan_cache_size = 2}, .exact_shapes = true}));
    std::vector<std::jthread> callers;
    for (int caller = 0; caller < 6; ++caller) {
      callers.emplace_back([&, caller] {
        for (int call = 0; call < 6; ++call) {
          const int rows = 9 + (caller + call) % 4;
          EXPECT_TRUE(IsClose(predictor.Predict({{"image", *images.Rows(0, rows)}})->at("y"),
                              *expected.Rows(0, rows), 1e-5));
        }
      });
    }
  }
}

TEST(Predictor, ServesVariedLengthsWhileItWarms) {
  const Predictors encoder(SmallEncoder);
  std::vector<std::jthread> callers;
  callers.emplace_back([&] { EXPECT_OK(encoder.shaped.Warm({.most_rows = 4, .longest = 16})); });
  for (int caller = 0; caller < 4; ++caller) {
    callers.emplace_back([&, caller] {
      std::mt19937 random(caller);
      const std::vector<TensorMap> requests = {RandomCall(3, 5, random), RandomCall(1, 12, random)};
      encoder.ExpectExact(requests[0]);
      encoder.ExpectExact(requests[1], encoder.shaped.PredictTogether(requests)[1]);
    });
  }
}

}  // namespace
}  // namespace scull
