// What a caller of the Executor can see.

#include <thread>

#include "oneapi/tbb/task_arena.h"
#include "scull/executor/runtime/replay.h"
#include "scull/executor/runtime/thread_count.h"
#include "scull/operators/operators.h"
#include "scull/tests/executor/fixtures.h"
#include "scull/tests/support/programs.h"
#include "scull/tests/support/temp_dir.h"

namespace scull {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::Not;

std::vector<std::string> KernelsOf(const PlanSummary& plan) {
  std::vector<std::string> kernels;
  for (const StepSummary& step : plan.steps) kernels.push_back(step.kernel);
  return kernels;
}

TEST(Executor, TrainedWeightsHaveIdenticalBitsOnOneTwoAndEightThreads) {
  std::vector<TensorMap> trained;
  for (const int threads : {1, 2, 8}) {
    const Executor executor({.threads = threads});
    LeNet net;
    net.scope = Scope();
    ASSERT_OK(executor.Run(net.programs.startup, {}, {}, net.scope));
    const TensorMap batches[] = {LeNet::Batch(64), LeNet::Batch(37)};
    double loss = 0;
    for (int step = 0; step < 40; ++step)
      loss = net.Step(executor, batches[step % 2]).value()[0].At(0);
    EXPECT_LT(loss, 1.5);
    trained.push_back(net.scope.GetAll().value());
  }
  EXPECT_TRUE(trained[0] == trained[1]);
  EXPECT_TRUE(trained[0] == trained[2]);
}

TEST(Executor, IndependentBranchesOverlap) {
  Builder builder(StandardOps());
  const Var x = builder.Input("x", DType::kFloat32, {96, 96});
  const Var left = Matmul(x, x), right = Matmul(x, x, {.transpose_b = true});
  const Var sum = Matmul(Tanh(left + right), x);

  // Neither product may start its work until the other has been launched too.
  Rendezvous rendezvous;
  const auto device = std::make_shared<WatchedCpu>();
  device->before_launch = [&](const KernelDef* kernel, const cpu::Workspace&) {
    return kernel != &kernels::kMatmul || rendezvous.Meet() ? absl::OkStatus()
                                                            : absl::DeadlineExceededError("alone");
  };
  EXPECT_OK(
      Executor({.threads = 2}, device)
          .Run(builder.Build()->main, {{"x", RandomTensor({96, 96}, 1)}}, {sum.name()}, Scope()));
}

TEST(Executor, OneKernelIsSharedBetweenThreadsWithTheirOwnWorkerNumbers) {
  Rendezvous rendezvous;
  std::atomic<int> workers = 0;
  const auto device = std::make_shared<WatchedCpu>();
  device->before_launch = [&](const KernelDef*, const cpu::Workspace& work) {
    work.parallel.For(
        2, [&](int64_t, int worker) { workers += rendezvous.Meet() ? 1 << worker : 100; });
    return absl::OkStatus();
  };
  Builder builder(StandardOps());
  const Var y = Exp(builder.Input("x", DType::kFloat32, {1 << 20}));
  ASSERT_OK(
      Executor({.threads = 2}, device)
          .Run(builder.Build()->main, {{"x", RandomTensor({1 << 20}, 1)}}, {y.name()}, Scope()));
  EXPECT_EQ(workers, 0b11);
}

TEST(Executor, ALoopRunsEachTaskOnceAndNoWorkerNumberTwiceAtATime) {
  constexpr int kThreads = 7;
  std::atomic<int> faults = 0;
  const auto device = std::make_shared<WatchedCpu>();
  device->before_launch = [&](const KernelDef*, const cpu::Workspace& work) {
    for (int tasks = 0; tasks < 200; ++tasks) {
      std::vector<std::atomic<int>> runs(tasks), users(kThreads);
      work.parallel.For(tasks, [&](int64_t task, int worker) {
        faults += ++users.at(worker) != 1;
        ++runs.at(task);
        std::this_thread::yield();
        --users[worker];
      });
      for (const std::atomic<int>& count : runs) faults += count != 1;
    }
    return absl::OkStatus();
  };
  Builder builder(StandardOps());
  const Var y = Exp(builder.Input("x", DType::kFloat32, {1 << 20}));
  ASSERT_OK(
      Executor({.threads = kThreads}, device)
          .Run(builder.Build()->main, {{"x", RandomTensor({1 << 20}, 1)}}, {y.name()}, Scope()));
  EXPECT_EQ(faults, 0);
}

// The expected times are worked out by hand.
TEST(Replay, FollowsTheLoopsTheDependenciesAndTheCostsOfSharing) {
  // Steps 0 and 1 are independent, and step 2 waits for both.
  const Plan plan{.steps = {{.successors = {2}}, {.successors = {2}}, {.dependency_count = 2}},
                  .first_steps = {0, 1},
                  .worth_threads = true};
  const std::vector<StepTimes> times = {
      {.serial = {3}}, {.serial = {2}}, {.serial = {1, 1}, .loops = {{4, 4, 4, 4, 4, 4}}}};
  const SharingCosts free{0, 0, 0, 0, 0};
  EXPECT_EQ(Replay(plan, times, 1, free).seconds, 3 + 2 + 26);
  EXPECT_EQ(Replay(plan, times, 2, free).seconds, 3 + 2 + 12);
  EXPECT_EQ(Replay(plan, times, 64, free).seconds, 3 + 2 + 4);

  const PredictedRun four = Replay(plan, times, 4, free);
  EXPECT_EQ(four.seconds, 3 + 2 + 8);
  EXPECT_EQ(four.steps[2].tasks, 6);
  EXPECT_EQ(four.steps[2].serial_seconds, 2);
  EXPECT_EQ(four.steps[2].lost_seconds, 10 - 26.0 / 4);

  // The sixth worker of the loop is three levels down the tree.
  EXPECT_EQ(
      Replay(plan, times, 64, {.hand_over = 0.5, .join = 0.25, .claim = 0, .wake = 0}).seconds,
      3 + 2 + 3 * 0.5 + 4 + 0.25);
  // Four of the loop's six workers have slept since the start.
  EXPECT_EQ(
      Replay(plan, times, 64, {.hand_over = 0, .join = 0, .claim = 0, .sleep_after = 3, .wake = 1})
          .seconds,
      3 + 2 + 1 + 4);
}

TEST(Executor, APredictionCutsTheWorkForItsWorkersAndLeavesTheStateToTheProfile) {
  LeNet predicted, plain;
  const auto profile = [](LeNet& net, const ExecutorOptions& options) {
    return Executor(options).Profile(net.programs.main, LeNet::Batch(64), {"loss"}, net.scope, 1);
  };
  ASSERT_OK_AND_ASSIGN(const PlanSummary plan,
                       profile(predicted, {.threads = 2, .predicted_workers = {1, 16}}));
  ASSERT_OK(profile(plain, {.threads = 2}));
  EXPECT_TRUE(*predicted.scope.GetAll() == *plain.scope.GetAll());

  ASSERT_EQ(plan.predictions.size(), 2);
  const auto most_tasks = [](const PredictedRun& run) {
    return std::ranges::max(run.steps, {}, &PredictedStep::tasks).tasks;
  };
  EXPECT_EQ(most_tasks(plan.predictions[0]), 0);
  EXPECT_GE(most_tasks(plan.predictions[1]), 8);
  EXPECT_EQ(plan.predictions[1].arena_bytes, plain.Plan(Executor({.threads = 16})).arena_bytes);
  EXPECT_ERROR(profile(plain, {.predicted_workers = {257}}), "predicted_workers has 257");
}

TEST(Executor, RunsInTheHostsArena) {
  tbb::task_arena arena(2);
  int entered = 0;
  const Executor hosted({.threads = 2, .host_arena = [&](const auto& work) {
                           ++entered;
                           arena.execute(work);
                         }});
  EXPECT_TRUE(LeNet().Step(hosted, LeNet::Batch(64)).value() ==
              LeNet().Step(Executor(), LeNet::Batch(64)).value());
  EXPECT_EQ(entered, 1);
}

TEST(Executor, NamesMissingStateAndBadFeedsWithBothShapes) {
  LeNet net;
  const Executor executor;
  const TensorMap before = net.scope.GetAll().value();
  const auto with = [](const std::string& name, const Tensor& value) {
    TensorMap batch = LeNet::Batch(2);
    batch[name] = value;
    return batch;
  };
  Scope empty;
  EXPECT_ERROR(executor.Run(net.programs.main, LeNet::Batch(2), {}, empty), "state '", "startup");
  EXPECT_TRUE(empty.GetAll()->empty());
  EXPECT_ERROR(net.Step(executor, {{"image", RandomTensor({2, 1, 28, 28}, 1)}}), "'label'",
               "int64[batch]", "not fed");
  EXPECT_ERROR(net.Step(executor, with("lable", Tensor())), "'lable'", "did you mean 'label'");
  EXPECT_ERROR(net.Step(executor, with("image", RandomTensor({2, 28, 28}, 1))), "'image'",
               "[2, 28, 28]", "[batch, 1, 28, 28]");
  EXPECT_ERROR(net.Step(executor, with("label", RandomTensor({2}, 1))), "'label'", "float32[2]",
               "int64[batch]");
  EXPECT_ERROR(net.Step(executor, with("label", LeNet::Batch(3)["label"])), "int64[3]",
               "batch is 2 in feed 'image'");
  EXPECT_ERROR(executor.Run(net.programs.main, LeNet::Batch(2), {"los"}, net.scope),
               "did you mean 'loss'");
  EXPECT_ERROR(executor.Run(net.programs.main, LeNet::Batch(2), {}, std::as_const(net.scope)),
               "const");
  EXPECT_TRUE(net.scope.GetAll().value() == before);
  net.scope.Set("fc.bias", RandomTensor({7}, 1));
  EXPECT_ERROR(net.Step(executor, LeNet::Batch(2)), "'fc.bias'", "[7]", "[120]");
}

TEST(Executor, NamesBadOptions) {
  EXPECT_ERROR(Executor({.threads = -1}).Run({}, {}, {}, Scope()), "threads is -1");
  EXPECT_ERROR(Executor({.device = "tpu"}).Run({}, {}, {}, Scope()), "'tpu'");
}

TEST(Executor, WithBufferReuseAFetchedIntermediateIsRightAndAFeedIsUntouched) {
  Builder builder(StandardOps());
  const Var x = builder.Input("x", DType::kFloat32, {256});
  const Var doubled = x * 2;
  const Var end = CumSum(CumSum(doubled + 1, 0) * 0 + doubled, 0) - 1;
  const std::vector<float> memory(256, 3);
  for (const auto& [name, passes] : PassVariants()) {
    SCOPED_TRACE(name);
    ASSERT_OK_AND_ASSIGN(auto got, RunOnce({doubled, end, x, doubled},
                                           {{"x", Tensor::Borrow({256}, memory.data()).value()}},
                                           {.passes = passes}));
    got[2].mutable_data<float>()[0] = got[3].mutable_data<float>()[0] = -1;
    EXPECT_THAT(ValuesOf(got[0]), testing::Each(6));
    EXPECT_EQ(got[1].At(255), 256 * 6 - 1);
    EXPECT_EQ(got[2].At(1), 3);
    EXPECT_EQ(got[3].At(1), 6);
    EXPECT_THAT(memory, testing::Each(3));
  }
}

TEST(Executor, EveryReadSeesTheStateFromBeforeTheRun) {
  Builder builder(StandardOps());
  const Var a = builder.State("a", {2, 2}, TensorInit(Floats({2, 2}, {1, 2, 3, 4})));
  const Var b = builder.State("b", {2, 2}, ConstantInit(10));
  const Var c = builder.State("c", {2, 2}, ConstantInit(0));
  builder.Assign(a, Transpose(a, {1, 0}) + b);
  builder.Assign(b, a);
  builder.Assign(c, a, builder.Input("write", DType::kBool, {}));
  const ProgramPair programs = builder.Build().value();
  for (const auto& [name, passes] : PassVariants()) {
    SCOPED_TRACE(name);
    const Executor executor({.passes = passes});
    Scope scope;
    ASSERT_OK(executor.Run(programs.startup, {}, {}, scope));
    const Tensor held = scope.Get("a").value();
    const uint64_t version = scope.Version("a");
    ASSERT_OK_AND_ASSIGN(
        const auto old,
        executor.Run(programs.main, {{"write", Tensor::Scalar(false)}}, {"a"}, scope));
    EXPECT_THAT(ValuesOf(old[0]), ElementsAre(1, 2, 3, 4));
    EXPECT_THAT(ValuesOf(held), ElementsAre(1, 2, 3, 4));
    EXPECT_THAT(ValuesOf(*scope.Get("a")), ElementsAre(11, 13, 12, 14));
    EXPECT_THAT(ValuesOf(*scope.Get("b")), ElementsAre(1, 2, 3, 4));
    EXPECT_THAT(ValuesOf(*scope.Get("c")), ElementsAre(0, 0, 0, 0));
    EXPECT_GT(scope.Version("a"), version);
    ASSERT_OK(executor.Run(programs.main, {{"write", Tensor::Scalar(true)}}, {}, scope));
    EXPECT_THAT(ValuesOf(*scope.Get("c")), ElementsAre(11, 13, 12, 14));
  }
}

TEST(Executor, ARefusedStepLeavesTheScopeAsItWas) {
  LeNet net;
  const TensorMap before = net.scope.GetAll().value();
  TensorMap bad_label = LeNet::Batch(64), bad_image = LeNet::Batch(64);
  bad_label["label"].mutable_data<int64_t>()[41] = 10;
  bad_image["image"].mutable_data<float>()[99] = NAN;
  for (const int threads : {1, 8}) {
    const Executor executor({.threads = threads});
    const absl::Status refused = net.Step(executor, bad_label).status();
    EXPECT_ERROR(refused, "label 10", "[0, 10)", "row 41");
    EXPECT_EQ(BatchRowOf(refused), 41);
    EXPECT_ERROR(net.Step(executor, bad_image), "the loss is", "nan");
    EXPECT_TRUE(net.scope.GetAll().value() == before);
  }
  EXPECT_OK(net.Step(Executor(), LeNet::Batch(0)));
}

TEST(Executor, ADeviceFailureInvalidatesTheScopeOnlyOnceWritesHaveBegun) {
  const KernelDef* failing = &kernels::kConv;
  const auto device = std::make_shared<WatchedCpu>();
  int launches = 0, failing_launch = -1;
  device->before_launch = [&](const KernelDef* kernel, const cpu::Workspace&) {
    const bool fails = ++launches == failing_launch || kernel == failing;
    return fails ? absl::UnavailableError("unplugged") : absl::OkStatus();
  };
  const Executor executor({.threads = 1}, device);
  LeNet net;
  const TensorMap saved = net.scope.GetAll().value();
  EXPECT_ERROR(net.Step(executor, LeNet::Batch(64)), "conv1", "unplugged");
  EXPECT_TRUE(net.scope.GetAll().value() == saved);

  // The writes wait for every gradient.
  failing = &kernels::kConvFilterGrad;
  EXPECT_ERROR(net.Step(executor, LeNet::Batch(64)), "unplugged");
  EXPECT_TRUE(net.scope.GetAll().value() == saved);

  failing = &kernels::kCheck;  // No device launches it.
  launches = 0;
  ASSERT_OK(net.Step(executor, LeNet::Batch(64)));
  failing_launch = 2 * launches;  // The last of the next step.
  EXPECT_ERROR(net.Step(executor, LeNet::Batch(64)), "unplugged");
  EXPECT_ERROR(net.scope.GetAll(), "invalid", "unplugged");
  EXPECT_ERROR(net.Step(executor, LeNet::Batch(64)), "invalid");
  net.scope.Restore(saved);
  EXPECT_OK(net.Step(executor, LeNet::Batch(64)));
}

TEST(Executor, LowersOnlyWhatTheDeviceDeclines) {
  const auto device = std::make_shared<WatchedCpu>();
  device->declined = &kernels::kConv;
  const Executor executor({}, device);
  const std::vector<std::string> kernels = KernelsOf(LeNet().Plan(executor));
  EXPECT_THAT(kernels, testing::AllOf(Not(Contains("conv")), Contains("unfold"),
                                      Contains("conv_filter_grad")));
  EXPECT_TRUE(IsClose(LeNet().Step(executor, LeNet::Batch(8))->at(0),
                      LeNet().Step(Executor(), LeNet::Batch(8))->at(0), 1e-6));
}

TEST(Executor, RefusesADecompositionThatIsWrongOrEndless) {
  OpRegistry ops = StandardOps();
  ASSERT_OK(ops.Add(OpDef("endless").Infers(SameAsInput).Decomposes([](const OpContext& op) {
    return op.builder().OpOutputs("endless", op.inputs());
  })));
  ASSERT_OK(ops.Add(OpDef("wrong").Infers(SameAsInput).Decomposes([](const OpContext& op) {
    return Vars{ReduceSum(op.x())};
  })));
  Builder builder(ops);
  const Var x = builder.Constant(Floats({2}, {1, 2}));
  EXPECT_ERROR(RunOnce({builder.Op("endless", {x})}), "'endless'", "back to itself");
  EXPECT_ERROR(RunOnce({builder.Op("wrong", {x})}), "'wrong'", "float32[]", "float32[2]");
}

TEST(Executor, CachesPlansByShapeWithinItsBoundAndKeepsItsArena) {
  const auto device = std::make_shared<WatchedCpu>();
  const Executor executor({.plan_cache_size = 2}, device);
  LeNet net;
  std::vector<int64_t> compilations;
  for (const int rows : {8, 8, 3, 8, 1, 8, 3}) {
    ASSERT_OK(net.Step(executor, LeNet::Batch(rows)));
    compilations.push_back(executor.compilations());
  }
  EXPECT_THAT(compilations, ElementsAre(1, 1, 2, 2, 3, 3, 4));
  const int allocations = device->allocations;
  ASSERT_OK(net.Step(executor, LeNet::Batch(8)));
  EXPECT_EQ(device->allocations, allocations);
}

TEST(Executor, CompilesAPlanOnceForAllThreadsAndRunsOtherPlansMeanwhile) {
  Builder builder(StandardOps());
  const Var y = Exp(builder.Input("x", DType::kFloat32, {"batch"}));
  ASSERT_OK_AND_ASSIGN(const ProgramPair programs, builder.Build());
  // The compilation for 777 rows stands still from the first meeting to the second.
  Rendezvous has_started, may_end;
  const Executor executor({.threads = 1, .dump = [&](const auto& pass, const auto& listing) {
                             if (pass != "bind_shapes" || listing.find("777") == listing.npos)
                               return;
                             EXPECT_TRUE(has_started.Meet() && may_end.Meet());
                           }});
  const auto run = [&](int64_t rows) {
    EXPECT_OK(executor.Run(programs.main, {{"x", RandomTensor({rows}, 1)}}, {y.name()}, Scope()));
  };
  std::vector<std::jthread> callers;
  callers.emplace_back(run, 777);
  ASSERT_TRUE(has_started.Meet());
  for (int caller = 0; caller < 4; ++caller) callers.emplace_back(run, 777);
  for (int64_t rows = 1; rows <= 20; ++rows) run(rows);
  EXPECT_EQ(executor.compilations(), 20);
  EXPECT_TRUE(may_end.Meet());
  callers.clear();
  EXPECT_EQ(executor.compilations(), 21);
}

TEST(Executor, EachPassDoesItsJob) {
  const LeNet net;
  const auto plan = [&](const PassOptions& passes) {
    return net.Plan(Executor({.threads = 1, .passes = passes}));
  };
  const PlanSummary best = plan({});
  EXPECT_LT(best.steps.size() * 2, plan({.fuse = false}).steps.size());
  EXPECT_LT(best.steps.size(), plan({.fold_constants = false}).steps.size());
  EXPECT_LT(best.steps.size(), plan({.merge_repeats = false}).steps.size());
  EXPECT_LT(best.steps.size(), plan({.channels_last = false}).steps.size());
  EXPECT_LT(best.arena_bytes * 2, plan({.reuse_memory = false}).arena_bytes);
  EXPECT_THAT(KernelsOf(plan({.fast_kernels = false})), Not(Contains("conv")));
  // The whole AdamW update of a parameter is one pass over memory.
  EXPECT_EQ(
      std::ranges::count_if(
          best.steps, [](const StepSummary& step) { return step.name.starts_with("fc.weight."); }),
      1);

  std::vector<std::string> dumped;
  net.Plan(Executor({.dump = [&](const std::string& pass, const std::string& listing) {
    if (listing.find("conv1") != std::string::npos) dumped.push_back(pass);
  }}));
  EXPECT_THAT(dumped, ElementsAre("bind_shapes", "join_int8", "lower", "merge_repeats",
                                  "choose_layouts", "fold_constants", "fuse_kernels",
                                  "split_derived", "fuse_maps", "order_steps", "plan_memory"));
}

TEST(ThreadCount, FollowsTheTightestCgroupQuota) {
  const auto quota = [](const std::map<std::string, std::string>& files) {
    const TempDir root;
    for (const auto& [name, contents] : files) {
      const std::string path = JoinPath(root.path(), name);
      EXPECT_OK(FileSystem::Default().MakeDirectories(ParentPath(path)));
      EXPECT_OK(WriteFileAtomically(path, contents));
    }
    return CgroupCpuQuota(root.path());
  };
  EXPECT_EQ(quota({}), std::nullopt);
  EXPECT_EQ(quota({{"proc/self/cgroup", "0::/\n"}, {"sys/fs/cgroup/cpu.max", "max 100000\n"}}),
            std::nullopt);
  EXPECT_EQ(quota({{"proc/self/cgroup", "0::/job/task\n"},
                   {"sys/fs/cgroup/job/cpu.max", "150000 100000\n"},
                   {"sys/fs/cgroup/job/task/cpu.max", "800000 100000\n"}}),
            2);
  EXPECT_EQ(quota({{"proc/self/cgroup", "5:cpuset:/a\n4:cpu,cpuacct:/docker/1\n"},
                   {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "300000\n"},
                   {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n"}}),
            3);
}

}  // namespace
}  // namespace scull
