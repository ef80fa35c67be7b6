// Placement, residency and failures, on a mock chip.
#include <set>
#include <thread>

#include "scull/executor/devices.h"
#include "scull/framework/transforms.h"
#include "scull/tests/executor/chip/mock_chip.h"
#include "scull/tests/executor/fixtures.h"

namespace scull {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

class ChipTest : public testing::Test {
 protected:
  static Executor OnMock() { return Executor({.threads = 2, .device = "mock"}); }

  static std::set<std::string> KernelsOn(const std::string& device, const PlanSummary& plan) {
    std::set<std::string> kernels;
    for (const StepSummary& step : plan.steps) {
      if (step.device == device && step.kernel != "check") kernels.insert(step.kernel);
    }
    return kernels;
  }

  // Takes a step with each executor in turn, and expects what the CPU alone would have given.
  void ExpectToFollowTheCpu(const std::vector<const Executor*>& executors) const {
    LeNet net, reference;
    for (const Executor* executor : executors) {
      ASSERT_OK_AND_ASSIGN(const auto loss, net.Step(*executor, batch_));
      EXPECT_TRUE(IsClose(loss[0], reference.Step(cpu_, batch_).value()[0], 1e-5));
    }
    EXPECT_TRUE(IsClose(*net.scope.Get("head.weight"), *reference.scope.Get("head.weight"), 1e-3));
  }

  MockChip chip_;
  const Executor cpu_{{.threads = 1}};
  const TensorMap batch_ = LeNet::Batch(8);
};

TEST_F(ChipTest, StateStaysOnAChipThatTakesEverything) {
  const Executor executor = OnMock();
  LeNet net;
  const PlanSummary plan = executor.Compile(net.programs.main, batch_, {"loss"}).value();
  EXPECT_THAT(KernelsOn("cpu", plan), IsEmpty());
  EXPECT_THAT(KernelsOn("mock", plan), Contains("conv_filter_grad"));
  ASSERT_OK(net.Step(executor, batch_));

  chip_.counts.clear();
  chip_.bytes_written = chip_.bytes_read = 0;
  ASSERT_OK(net.Step(executor, batch_));
  EXPECT_EQ(chip_.bytes_written, batch_.at("image").byte_size() + batch_.at("label").byte_size());
  EXPECT_EQ(chip_.bytes_written, plan.bytes_to_device);
  EXPECT_EQ(chip_.bytes_read, plan.bytes_from_device);
  // The loss, and what the checks look at: flags, and the labels that a message would show.
  EXPECT_LT(chip_.bytes_read, 2 * batch_.at("label").byte_size());
  EXPECT_EQ(chip_.counts["allocate"] + chip_.counts["compile"], 0);
  ExpectToFollowTheCpu({&executor, &executor, &executor});
}

TEST_F(ChipTest, ARepeatedStepIsRecordedOnceAndThenReplayed) {
  const Executor executor = OnMock();
  LeNet net;
  for (int step = 0; step < 2; ++step) ASSERT_OK(net.Step(executor, batch_));
  chip_.counts.clear();
  ASSERT_OK(net.Step(executor, batch_));
  EXPECT_EQ(chip_.counts["replay"], 2);  // One before the checks, and one after.
  EXPECT_EQ(chip_.counts["record"] + chip_.counts["launch"], 0);

  chip_.fails = [](const std::string& action) { return action == "record"; };
  const Executor unrecorded = OnMock();
  ExpectToFollowTheCpu({&unrecorded, &unrecorded, &unrecorded});
}

TEST_F(ChipTest, AnOpIsLoweredOnlyIfTheChipTakesItsPrimitives) {
  chip_.takes = [](const ScullCall& call) { return call.kernel <= SCULL_PUT_ROWS; };
  const Executor primitives = OnMock();
  EXPECT_THAT(KernelsOn("cpu", LeNet().Plan(primitives)), IsEmpty());
  EXPECT_THAT(KernelsOn("mock", LeNet().Plan(primitives)), Contains("unfold"));
  ExpectToFollowTheCpu({&primitives, &primitives});

  chip_.TakeOnly({SCULL_MATMUL});
  const Executor products = OnMock();
  const PlanSummary plan = LeNet().Plan(products);
  EXPECT_THAT(KernelsOn("mock", plan), ElementsAre("download", "matmul", "upload"));
  EXPECT_THAT(KernelsOn("cpu", plan), Not(Contains("matmul")));
  EXPECT_EQ(std::ranges::find(plan.steps, "conv", &StepSummary::kernel)->reason,
            "the mock declines it");
  ExpectToFollowTheCpu({&products, &products});
}

TEST_F(ChipTest, AStepThatIsNotWorthItsCopiesStaysOnTheCpu) {
  chip_.TakeOnly({SCULL_MAP});
  Builder builder(StandardOps());
  const Var x = builder.Input("x", DType::kFloat32, {32, 32});
  const Var y = ReduceSum(Tanh(Matmul(x, x)), {0});
  const Program program = builder.Build()->main;
  const TensorMap feeds = {{"x", RandomTensor({32, 32}, 1)}};
  const PlanSummary sparing = OnMock().Compile(program, feeds, {y.name()}).value();
  EXPECT_EQ(sparing.bytes_to_device, 0);
  EXPECT_THAT(sparing.steps[1].reason, HasSubstr("copies"));
  const Executor eager({.device = "mock", .passes = {.spare_copies = false}});
  EXPECT_EQ(eager.Compile(program, feeds, {y.name()})->bytes_to_device, 32 * 32 * 4);
}

TEST_F(ChipTest, AChipIsNeverAskedAboutSixteenBitFloats) {
  chip_.takes = [](const ScullCall& call) {
    for (int i = 0; call.kernel == SCULL_MAP && i < call.as.map.instruction_count; ++i)
      EXPECT_LT(call.as.map.instructions[i].dtype, SCULL_BFLOAT16);
    if (call.kernel == SCULL_GATHER) {
      EXPECT_LT(call.as.indexed.dtype, SCULL_BFLOAT16);
    }
    return true;
  };
  Builder builder(StandardOps());
  const Var x = builder.Input("x", DType::kFloat16, {32, 32});
  const Var rows = GatherAlong(x, Iota(builder, {8, 1}, 0) * 3, 0);
  const Var y = Cast(Matmul(rows, x), DType::kBFloat16);
  const TensorMap feeds = {{"x", *RandomTensor({32, 32}, 1).Cast(DType::kFloat16)}};
  ASSERT_OK_AND_ASSIGN(const auto on_chip, RunOnce({y}, feeds, {.device = "mock"}));
  EXPECT_TRUE(IsClose(on_chip[0], RunOnce({y}, feeds).value()[0], 0x1p-8));
  const PlanSummary plan = OnMock().Compile(builder.Build()->main, feeds, {y.name()}).value();
  EXPECT_THAT(KernelsOn("mock", plan), Contains("matmul"));
  EXPECT_THAT(plan.steps, Contains(testing::Field(&StepSummary::reason, HasSubstr("16-bit"))));
}

TEST_F(ChipTest, NoAllocationExceedsTheChipsLargest) {
  chip_.largest_allocation = 160000;  // Holds the first feature map, but not fc's weight.
  const Executor executor = OnMock();
  const PlanSummary plan = executor.Compile(LeNet().programs.main, batch_, {"loss"}).value();
  EXPECT_GT(plan.device_arena_bytes, 2 * chip_.largest_allocation);
  EXPECT_THAT(plan.steps,
              Contains(testing::Field(&StepSummary::reason, HasSubstr("largest allocation"))));
  ExpectToFollowTheCpu({&executor, &executor, &executor});
}

TEST_F(ChipTest, StateFollowsTheRunsFromDeviceToDevice) {
  const Executor first = OnMock(), again = OnMock(), second({.device = "mock:1"});
  ExpectToFollowTheCpu({&first, &cpu_, &first, &second, &again, &first, &cpu_});
}

TEST_F(ChipTest, CopiesOfAScopeAndTensorsReadFromItStayAsTheyWere) {
  const Executor executor = OnMock();
  LeNet net;
  ASSERT_OK(net.Step(executor, batch_));
  const Scope copy = net.scope;
  const uint64_t version = net.scope.Version("head.bias");
  const TensorMap before = net.scope.GetAll().value();
  for (int step = 0; step < 2; ++step) {
    const Tensor bias = *net.scope.Get("head.bias");
    ASSERT_OK(net.Step(executor, batch_));
    EXPECT_FALSE(*net.scope.Get("head.bias") == bias);
  }
  EXPECT_GT(net.scope.Version("head.bias"), version);
  EXPECT_TRUE(*copy.GetAll() == before);
}

TEST_F(ChipTest, WeightsForInferenceAreCopiedOnceForEachVersionAndServeManyThreads) {
  LeNet net;
  const Program test = CloneForTest(net.programs.main).value();
  const Executor executor = OnMock();
  for (uint32_t version = 0; version < 2; ++version) {
    net.scope.Set("head.bias", RandomTensor({10}, version));
    const Tensor expected = cpu_.Run(test, batch_, {"loss"}, net.scope).value()[0];
    const auto run = [&] {
      ASSERT_OK_AND_ASSIGN(const auto loss,
                           executor.Run(test, batch_, {"loss"}, std::as_const(net.scope)));
      EXPECT_TRUE(IsClose(loss[0], expected, 1e-5));
    };
    std::vector<std::jthread> threads;
    for (int i = 0; i < 8; ++i) threads.emplace_back(run);
    threads.clear();
    chip_.bytes_written = 0;
    run();
    EXPECT_EQ(chip_.bytes_written, executor.Compile(test, batch_, {"loss"})->bytes_to_device);
  }
}

TEST_F(ChipTest, ARefusedStepLeavesTheChipsStateAsItWas) {
  const Executor executor = OnMock();
  LeNet net;
  ASSERT_OK(net.Step(executor, batch_));
  const TensorMap before = net.scope.GetAll().value();
  TensorMap bad = batch_;
  bad["label"].mutable_data<int64_t>()[5] = 10;
  EXPECT_ERROR(net.Step(executor, bad), "label 10", "row 5");
  EXPECT_TRUE(*net.scope.GetAll() == before);
}

TEST_F(ChipTest, AFailureAtAnyCallIsReportedAndLeavesTheOldStateOrNone) {
  const LeNet start;
  const TensorMap batch = LeNet::Batch(1);
  for (const std::string action :
       {"allocate", "write", "read", "compile", "launch", "replay", "run", "finish"}) {
    std::set<bool> validities;
    for (int failing = 1;; failing += 1 + failing / 4) {
      SCOPED_TRACE(Text(action, " ", failing));
      const Executor executor = OnMock();
      LeNet net = start;
      chip_.counts.clear();
      chip_.fails = [&](const std::string& now) {
        return now == action && chip_.counts[now] == failing;
      };
      // The second step finds the state on the chip.
      TensorMap before = *start.scope.GetAll();
      absl::Status status = net.Step(executor, batch).status();
      if (status.ok()) {
        const auto saved = net.scope.GetAll();
        status = saved.ok() ? net.Step(executor, batch).status() : saved.status();
        if (!saved.ok()) before = *net.scope.GetAll();
        if (saved.ok()) before = *saved;
      }
      if (chip_.counts[action] < failing) break;
      EXPECT_ERROR(status, "device 'mock' failed to", "the mock was told to fail");
      validities.insert(net.scope.status().ok());
      if (net.scope.status().ok()) {
        EXPECT_TRUE(*net.scope.GetAll() == before);
      }
      net.scope.Restore(before);
      chip_.fails = [](const std::string&) { return false; };
      EXPECT_OK(net.Step(executor, batch));
    }
    EXPECT_THAT(validities, Contains(true)) << action;
    if (action == "launch" || action == "run") {
      EXPECT_THAT(validities, Contains(false)) << action;
    }
  }
}

// The CPU beside the chip, with a look at each of its launches.
class WatchedPair : public Device {
 public:
  explicit WatchedPair(std::function<bool()> before_launch)
      : before_launch_(std::move(before_launch)) {}

  const Chip* chip() const override { return pair_->chip(); }
  bool Supports(const KernelCall& call) const override { return pair_->Supports(call); }
  absl::Status Launch(const BoundKernel& kernel, const void* const* inputs, void* const* outputs,
                      const cpu::Workspace& work) const override {
    if (!before_launch_()) return absl::DeadlineExceededError("alone");
    return pair_->Launch(kernel, inputs, outputs, work);
  }

 private:
  std::function<bool()> before_launch_;
  std::shared_ptr<const Device> pair_ = OpenDevice("mock").value();
};

TEST_F(ChipTest, TheChipAndTheCpuWorkAtOnce) {
  chip_.TakeOnly({SCULL_MATMUL});
  Builder builder(StandardOps());
  const Var x = builder.Input("x", DType::kFloat32, {512, 512});
  const Var sum = Matmul(x, x) + ReduceSum(x, {0});

  // Neither the product nor the reduction may end until the other has begun.
  Rendezvous rendezvous;
  chip_.fails = [&](const std::string& action) { return action == "run" && !rendezvous.Meet(); };
  const Executor executor({.threads = 2},
                          std::make_shared<WatchedPair>([&] { return rendezvous.Meet(); }));
  EXPECT_OK(executor.Run(builder.Build()->main, {{"x", RandomTensor({512, 512}, 1)}}, {sum.name()},
                         Scope()));
}

TEST_F(ChipTest, ATableIsCheckedBeforeItIsUsed) {
  const auto status_with = [](const auto& change) {
    ScullChip table = MockChip::Table();
    change(table);
    return RegisterChip("broken", &table);
  };
  EXPECT_ERROR(status_with([](ScullChip& table) { table.version = 7; }), "version 7", "version 1");
  EXPECT_ERROR(status_with([](ScullChip& table) { table.size = 40; }), "size is 40");
  EXPECT_ERROR(status_with([](ScullChip& table) { table.launch = nullptr; }), "no 'launch'");
  EXPECT_ERROR(status_with([](ScullChip& table) { table.replay = nullptr; }), "'replay'");
  EXPECT_ERROR(RegisterChip("broken", nullptr), "null");
  const ScullChip table = MockChip::Table();
  EXPECT_ERROR(RegisterChip("mock", &table), "already");
  EXPECT_ERROR(RegisterChip("a:1", &table), "cannot name");
  EXPECT_ERROR(OpenDevice("mock:2"), "no device 'mock:2'", "0 to 1");
  EXPECT_ERROR(OpenDevice("mok"), "libscull_mok.so", "'mock'");
  EXPECT_THAT(ListDevices(), Contains(testing::Field(&DeviceInfo::name, "mock:1")));
}

}  // namespace
}  // namespace scull
