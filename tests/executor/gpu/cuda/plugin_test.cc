// What the CUDA plug-in asks of the driver and the libraries, and what it does when they refuse.
#include <thread>

#include "scull/executor/devices.h"
#include "scull/tests/executor/gpu/cuda/double/machine.h"
#include "scull/tests/executor/gpu/on_gpu.h"
#include "scull/tests/executor/gpu/small_models.h"
#include "scull/tests/support/temp_dir.h"

namespace scull {
namespace {

using cuda_double::TheMachine;
using testing::DoubleNear, testing::Pointwise;

void Refuse(const std::string& refused) {
  TheMachine().refuses = [refused](const std::string& name) { return name == refused; };
}

std::vector<double> Losses(Body body, const std::string& device, int64_t steps,
                           RunPrecision precision = RunPrecision::kFloat32) {
  Trainer trainer = TrainerOf(body, device, precision).value();
  return Train(trainer, steps);
}

// It is large enough to be multiplied in bfloat16, which is all that cuDNN gets.
void CheckLargeConvolution() {
  Comparison c;
  const Var x = c.Floats({2, 16, 12, 12}) / 4;
  const Var y = Conv2D("conv", x, {.channels = 16, .kernel = 3, .padding = 1});
  c.AddWithGradients("conv", y, {x, c.builder.Find("conv.weight")}, 0.05);
  c.Check({"conv", "conv_input_grad", "conv_filter_grad"}, RunPrecision::kBFloat16);
}

void CheckLargeProduct() {
  Comparison c;
  c.Add("product", Matmul(c.Floats({96, 96}), c.Floats({96, 96})) + c.Floats({96}), 0.1);
  c.Check({"matmul"}, RunPrecision::kBFloat16);
}

TEST_F(Gpu, ASteadyStepIsOneGraphOnEachSideOfItsChecks) {
  for (const Body body : {LeNet, Transformer}) {
    Trainer trainer = TrainerOf(body, kGpu).value();
    Train(trainer, 2);
    auto& counts = TheMachine().counts;
    counts.clear();
    Train(trainer, 3);
    EXPECT_EQ(counts["cuGraphLaunch"], 2);
    EXPECT_GT(counts["kernels run"], 20);
    for (const char* call : {"queued", "captured", "cuMemAlloc", "cuMemFree", "cuModuleLoadData"})
      EXPECT_EQ(counts[call], 0) << call;
  }
}

TEST_F(Gpu, GraphsChangeNoBitAndAreNotNeeded) {
  const std::vector<double> expected = Losses(LeNet, kGpu, 4);
  for (const char* call : {"cuStreamBeginCapture", "cuStreamEndCapture", "cuGraphInstantiate"}) {
    Refuse(call);
    TheMachine().counts.clear();
    EXPECT_EQ(Losses(LeNet, kGpu, 4), expected) << call;
    EXPECT_EQ(TheMachine().counts[call], 2) << call << " is tried once for each graph";
    EXPECT_EQ(TheMachine().counts["cuGraphLaunch"], 0);
  }
}

TEST_F(Gpu, AGraphIsNotReplayedOnMemoryThatHasBeenReplaced) {
  const std::vector<double> expected = Losses(LeNet, kGpu, 7);
  const TempDir folder;
  Trainer trainer = TrainerOf(LeNet, kGpu).value();
  Train(trainer, 3);
  ASSERT_OK(trainer.Save(folder.path()));
  Train(trainer, 5);
  ASSERT_OK(trainer.Restore(folder.path()));
  EXPECT_EQ(Train(trainer, 7), std::vector(expected.begin() + 3, expected.end()));
}

TEST_F(Gpu, ARefusedBatchStopsAReplayedStepBeforeItsUpdate) {
  Trainer trainer = TrainerOf(LeNet, kGpu).value();
  Train(trainer, 3);
  const TensorMap before = trainer.GetWeights().value();
  TensorMap bad = BatchOf(3);
  bad["label"].mutable_data<int64_t>()[5] = 99;
  EXPECT_ERROR(trainer.Step(bad), "label 99", "row 5");
  EXPECT_TRUE(trainer.GetWeights().value() == before);
}

TEST_F(Gpu, TheLibrariesDoTheProductsAndConvolutions) {
  CheckLargeProduct();
  CheckLargeConvolution();
  for (const char* work : {"cuDNN's convolution", "cuBLASLt's epilogues", "cuBLASLt's bfloat16"})
    EXPECT_GT(TheMachine().counts[work], 0) << work;
}

TEST_F(Gpu, ConvolutionsInFloat32NeverGoToCudnn) {
  Losses(ResidualNet, kGpu, 1);
  EXPECT_EQ(TheMachine().counts["cuDNN's convolution"], 0);
}

TEST_F(Gpu, WhatALibraryHasNoAlgorithmForIsDoneAnotherWay) {
  const std::vector<double> lenet = Losses(LeNet, "cpu", 3);
  for (const char* ability : {"cuBLASLt's epilogues", "cuBLASLt's algorithms"}) {
    Refuse(ability);
    EXPECT_THAT(Losses(LeNet, kGpu, 3), Pointwise(DoubleNear(1e-4), lenet)) << ability;
  }
  for (const char* ability : {"cuDNN's graphs", "cuDNN's plain engines", "cuBLASLt's bfloat16"}) {
    Refuse(ability);
    CheckLargeProduct();
    CheckLargeConvolution();
  }
}

TEST_F(Gpu, TheVerboseNoteSaysWhyCudnnWasPassedOver) {
  setenv("SCULL_CUDA_VERBOSE", "1", 1);
  for (const auto& [refused, cause] :
       {std::pair("cuDNN's plain engines", "no engine that is both exact and deterministic"),
        {"cuDNN's plans", "cudnnBackendFinalize gave CUDNN_STATUS_NOT_SUPPORTED"}}) {
    Refuse(refused);
    testing::internal::CaptureStderr();
    CheckLargeConvolution();
    EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::HasSubstr(cause));
  }
  unsetenv("SCULL_CUDA_VERBOSE");
}

TEST_F(Gpu, AGpuBeforeAmpereStoresBFloat16ButMultipliesInFloat32) {
  TheMachine().capability = 75;
  const DeviceInfo device = DescribeDevice(kGpu).value();
  EXPECT_TRUE(device.has_bfloat16);
  EXPECT_FALSE(device.has_fast_bfloat16);
  Comparison c;
  const Var narrow =
      Cast(c.Input(*RandomTensor({40, 40}, 1).Cast(DType::kBFloat16)), DType::kFloat32);
  c.Add("product", Matmul(narrow, narrow), 1e-5);
  c.Check({"matmul"}, RunPrecision::kBFloat16);
}

TEST_F(Gpu, CopiesLargerThanThePinnedMemoryArriveWhole) {
  Comparison c;
  c.Add("doubled", c.Floats({9'000'011}) * 2);
  c.Check({"map"});
}

TEST_F(Gpu, ThreadsThatPredictAtOnceGetTheirOwnResults) {
  Builder builder(StandardOps());
  const Var x = builder.Input("x", DType::kFloat32, {32, 32});
  const Var y = Softmax(Matmul(Tanh(Matmul(x, x)), x));
  const Program program = builder.Build()->main;
  const Executor cpu, gpu({.device = kGpu});
  std::vector<std::jthread> threads;
  for (uint32_t thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, thread] {
      for (uint32_t run = 0; run < 10; ++run) {
        const TensorMap feeds = {{"x", RandomTensor({32, 32}, 10 * thread + run)}};
        EXPECT_TRUE(IsClose(gpu.Run(program, feeds, {y.name()}, Scope()).value()[0],
                            cpu.Run(program, feeds, {y.name()}, Scope()).value()[0], 1e-4));
      }
    });
  }
  threads.clear();
  EXPECT_GT(TheMachine().counts["cuGraphLaunch"], 0);
}

TEST_F(Gpu, EachLocalRankTakesItsOwnGpuUnlessOneIsNamed) {
  const auto opened_by = [](const char* rank, const std::string& name) {
    setenv("OMPI_COMM_WORLD_LOCAL_RANK", rank, 1);
    EXPECT_OK(CheckDeviceOpens(name));
    unsetenv("OMPI_COMM_WORLD_LOCAL_RANK");
    return TheMachine().last_opened_gpu;
  };
  EXPECT_EQ(opened_by("0", "cuda"), 0);
  EXPECT_EQ(opened_by("1", "cuda"), 1);
  EXPECT_EQ(opened_by("2", "cuda"), 0);
  EXPECT_EQ(opened_by("1", "cuda:0"), 0);
  EXPECT_ERROR(CheckDeviceOpens("cuda:2"), "no device 'cuda:2'", "0 to 1");
}

TEST_F(Gpu, AFailureOfAnyCallNamesItAndLeaksNothing) {
  for (const char* call :
       {"cuStreamCreate", "cuMemAllocHost", "cuEventCreate", "cublasLtCreate", "cudnnCreate",
        "cuModuleLoadData", "cuMemAlloc", "cuMemcpyHtoDAsync", "cuLaunchKernel", "cublasLtMatmul",
        "cuMemcpyDtoHAsync", "cuGraphLaunch"}) {
    Refuse(call);
    absl::StatusOr<Trainer> trainer = TrainerOf(LeNet, kGpu);
    absl::Status status = trainer.status();
    for (int step = 0; status.ok() && step < 3; ++step)
      status = trainer->Step(BatchOf(step)).status();
    EXPECT_ERROR(status, "device 'cuda'", call);
  }
}

TEST_F(Gpu, AKernelThatDoesNotCompileShowsTheCompilersLog) {
  setenv("SCULL_CACHE_DIR", "/dev/null", 1);
  Refuse("nvrtcCompileProgram");
  EXPECT_ERROR(TrainerOf(LeNet, kGpu).value().Step(BatchOf(0)), "sm_90",
               "the double was told to fail");
}

TEST_F(Gpu, KernelsAreCompiledOnceAndKeptOnDisk) {
  const TempDir cache;
  setenv("SCULL_CACHE_DIR", cache.path().c_str(), 1);
  for (int process = 0; process < 2; ++process) {
    Comparison c;
    c.Add("small", c.Floats({3}) * 2);
    c.Add("large", c.Floats({300}) * 2);
    c.Check({"map"});
    EXPECT_EQ(TheMachine().counts["nvrtcCompileProgram"], 1);
  }
}

}  // namespace
}  // namespace scull
