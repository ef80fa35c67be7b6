// What a user of the command sees when a GPU is missing, too small, or fails in the middle of a
// run.
#include "scull/io/safetensors.h"
#include "scull/tests/executor/gpu/on_gpu.h"
#include "scull/tests/executor/gpu/small_models.h"
#include "scull/tests/tools/process.h"

namespace scull {
namespace {

using testing::AllOf, testing::HasSubstr;
using Words = std::vector<std::string>;

// Runs the command on the double, with these further settings of its environment.
Outcome Scull(Words settings, const Words& arguments) {
  settings.insert(settings.begin(), {"/usr/bin/env", "LD_LIBRARY_PATH=" SCULL_CUDA_DOUBLE});
  settings.emplace_back(SCULL_COMMAND);
  settings.insert(settings.end(), arguments.begin(), arguments.end());
  return Process(settings).Wait();
}

class Job {
 public:
  Job() {
    const TensorMap batch = BatchOf(0);
    EXPECT_OK(WriteSafetensors(folder_.Path("rows.safetensors"),
                               {{"image", batch.at("image")}, {"label", batch.at("label")}}));
  }

  Outcome Train(const std::string& run, int steps, const Words& settings = {}) const {
    return Scull(settings, {"train", config_, "--device=cuda", "run.model_dir=" + folder_.Path(run),
                            Text("run.max_steps=", steps)});
  }

  TensorMap WeightsOf(const std::string& run) const {
    return ReadSafetensors(folder_.Path(run + "/export/final/weights.safetensors")).value().tensors;
  }

 private:
  TempDir folder_;
  const std::string config_ = folder_.Write("job.yaml", R"(
model:
  layers: [flatten, {type: linear, units: 2048}, relu, {type: linear, units: 4}]
data: {train: rows.safetensors, label: label, batch_size: 4, validation: 0}
loss: softmax_cross_entropy
optimizer: {type: momentum, learning_rate: 0.01}
run: {save_steps: 2}
)");
};

TEST_F(Gpu, DevicesListsEachGpu) {
  EXPECT_THAT(Scull({}, {"devices"}).out,
              AllOf(HasSubstr("Test double 0 (compute capability 9.0"), HasSubstr("cuda:1")));
}

TEST_F(Gpu, WithNoGpuOrAnOldDriverTheCauseIsListedAndRefusesARun) {
  const Job job;
  for (const auto& [setting, cause] :
       {std::pair("DOUBLE_GPUS=0", "CUDA_ERROR_NO_DEVICE"),
        {"DOUBLE_DRIVER_VERSION=11080", "the NVIDIA driver is for CUDA 11.8"}}) {
    const Outcome listed = Scull({setting}, {"devices"}), trained = job.Train("run", 1, {setting});
    EXPECT_EQ(listed.status, 0);
    EXPECT_THAT(listed.out, AllOf(HasSubstr("cuda"), HasSubstr(cause)));
    EXPECT_NE(trained.status, 0);
    EXPECT_THAT(trained.err, HasSubstr(cause));
  }
}

// An empty file hides whatever driver or library the machine has.
TEST_F(Gpu, AMissingLibraryIsNamedWithWhatToInstall) {
  for (const auto& [library, remedy] : {std::pair("libcuda.so.1", "install an NVIDIA driver"),
                                        {"libcudnn.so.9", "install cuDNN 9"}}) {
    const TempDir hiding;
    hiding.Write(library, "");
    const Outcome listed =
        Scull({Text("LD_LIBRARY_PATH=", hiding.path(), ":" SCULL_CUDA_DOUBLE)}, {"devices"});
    EXPECT_EQ(listed.status, 0);
    EXPECT_THAT(listed.out, AllOf(HasSubstr(library), HasSubstr(remedy)));
  }
}

// The real NVRTC would not find that library in the plug-in's run path. The double is version 0.1.
TEST_F(Gpu, ThePluginLoadsTheBuiltinsOfNvrtc) {
  EXPECT_THAT(Scull({"LD_DEBUG=libs"}, {"devices"}).err,
              HasSubstr("find library=libnvrtc-builtins.so.0.1"));
}

TEST_F(Gpu, AfterAFaultOrALackOfMemoryTheRunResumesToTheSameWeights) {
  const Job job;
  ASSERT_EQ(job.Train("whole", 12).status, 0);
  ASSERT_EQ(job.Train("broken", 2).status, 0);
  const Outcome starved = job.Train("broken", 12, {"DOUBLE_MEMORY_MB=3"});
  EXPECT_EQ(starved.status, 1);
  EXPECT_THAT(starved.err, AllOf(HasSubstr("out of memory"), HasSubstr("of its 3 MiB free")));
  // These fall in different parts of a step, the update among them.
  for (const int kernel : {1, 9, 17, 25, 33, 41, 49}) {
    const Outcome faulted = job.Train("broken", 12, {Text("DOUBLE_FAULTING_KERNEL=", kernel)});
    EXPECT_EQ(faulted.status, 1) << kernel;
    EXPECT_THAT(faulted.err, HasSubstr("CUDA_ERROR_ILLEGAL_ADDRESS"));
  }
  ASSERT_EQ(job.Train("broken", 12).status, 0);
  EXPECT_TRUE(job.WeightsOf("broken") == job.WeightsOf("whole"));
}

}  // namespace
}  // namespace scull
