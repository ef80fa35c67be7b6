// What the tests of the executor and of chips share.
#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>

#include "scull/executor/kernel_defs/kernel_list.h"
#include "scull/executor/plan/device.h"
#include "scull/operators/operators.h"
#include "scull/tests/support/programs.h"

namespace scull {

// Lets threads through in pairs. One that waits in vain gives up, so that a fault fails the test.
class Rendezvous {
 public:
  bool Meet() {
    std::unique_lock lock(mutex_);
    ++arrived_;
    changed_.notify_all();
    return changed_.wait_for(lock, std::chrono::seconds(60), [this] { return arrived_ >= 2; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  int arrived_ = 0;
};

// The CPU, with a say in what it supports and a look at each launch.
class WatchedCpu : public Device {
 public:
  bool Supports(const KernelCall& call) const override {
    return call.kernel != declined && Device::Supports(call);
  }
  absl::StatusOr<std::shared_ptr<std::byte>> Allocate(size_t bytes) const override {
    ++allocations;
    return Device::Allocate(bytes);
  }
  absl::Status Launch(const BoundKernel& kernel, const void* const* inputs, void* const* outputs,
                      const cpu::Workspace& work) const override {
    SCULL_RETURN_IF_ERROR(before_launch(kernel.kernel, work));
    return Device::Launch(kernel, inputs, outputs, work);
  }

  const KernelDef* declined = &kernels::kCheck;
  std::function<absl::Status(const KernelDef*, const cpu::Workspace&)> before_launch =
      [](auto&&...) { return absl::OkStatus(); };
  mutable std::atomic<int> allocations = 0;
};

struct LeNet {
  LeNet() {
    Builder builder(StandardOps(), {.seed = 5});
    Var x = builder.Input("image", DType::kFloat32, {"batch", 1, 28, 28});
    x = MaxPool2D(Relu(Conv2D("conv1", x, {.channels = 6, .kernel = 5, .padding = 2})),
                  {.kernel = 2});
    x = MaxPool2D(Relu(Conv2D("conv2", x, {.channels = 16, .kernel = 5})), {.kernel = 2});
    x = Linear("head", Dropout(Relu(Linear("fc", Flatten(x), {.units = 120})), 0.2), {.units = 10});
    const Var labels = builder.Input("label", DType::kInt64, {"batch"});
    Minimize(builder.Name("loss", SoftmaxCrossEntropy(x, labels)), AdamW({.learning_rate = 3e-3}));
    programs = builder.Build().value();
    EXPECT_OK(Executor({.threads = 1}).Run(programs.startup, {}, {}, scope));
  }

  static TensorMap Batch(int64_t rows) {
    Ints labels(rows);
    for (int64_t i = 0; i < rows; ++i) labels[i] = i % 10;
    return {{"image", RandomTensor({rows, 1, 28, 28}, 1)},
            {"label", Tensor::FromValues({rows}, labels).value()}};
  }
  absl::StatusOr<std::vector<Tensor>> Step(const Executor& executor, const TensorMap& batch) {
    return executor.Run(programs.main, batch, {"loss"}, scope);
  }
  PlanSummary Plan(const Executor& executor) const {
    return executor.Compile(programs.main, Batch(64), {"loss"}).value();
  }

  ProgramPair programs;
  Scope scope;
};

}  // namespace scull
