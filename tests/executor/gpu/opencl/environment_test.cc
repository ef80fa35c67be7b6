// A process reads its drivers, limits and cache once, so these run other tests in new ones.
#include <sys/stat.h>

#define CL_TARGET_OPENCL_VERSION 120
#include <clblast.h>

#include <cstdlib>
#include <filesystem>

#include "scull/tests/executor/gpu/on_gpu.h"
#include "scull/tests/tools/process.h"

namespace scull {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSmallTest = "DropoutMasksEqualTheCpus";

Outcome RunTest(const std::string& test, std::vector<std::string> settings) {
  settings.insert(settings.begin(), "/usr/bin/env");
  settings.insert(settings.end(),
                  {fs::read_symlink("/proc/self/exe"), "--gtest_filter=Gpu." + test});
  return Process(settings).Wait();
}

void ExpectPass(const std::string& test, const std::vector<std::string>& settings) {
  const Outcome outcome = RunTest(test, settings);
  EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
  EXPECT_THAT(outcome.out, testing::HasSubstr("[  PASSED  ] 1 test"));
}

// By inode, which changes when an entry is written again.
std::map<std::string, ino_t> EntriesOf(const std::string& folder) {
  std::map<std::string, ino_t> entries;
  for (const fs::path& path : fs::directory_iterator(folder)) {
    struct stat file = {};
    if (path.extension() == ".scull-cl" && stat(path.c_str(), &file) == 0)
      entries[path] = file.st_ino;
  }
  return entries;
}

TEST_F(Gpu, KernelsAreCachedOnDisk) {
  const TempDir cache;
  const std::vector<std::string> settings = {"SCULL_TEST_CACHE_DIR=" + cache.path()};
  // With these the folder is over its bound. They take no room, since they are all holes.
  const std::string stale = cache.Write("stale.scull-cl", ""), foreign = cache.Write("foreign", "");
  for (const std::string& path : {stale, foreign}) {
    fs::resize_file(path, 256 << 20);
    fs::last_write_time(path, fs::last_write_time(path) - std::chrono::hours(1));
  }
  ExpectPass(kSmallTest, settings);
  EXPECT_FALSE(fs::exists(stale));
  EXPECT_TRUE(fs::exists(foreign));
  const auto entries = EntriesOf(cache.path());
  ASSERT_FALSE(entries.empty());
  ExpectPass(kSmallTest, settings);
  EXPECT_EQ(EntriesOf(cache.path()), entries);

  const std::string path = entries.begin()->first;
  for (const bool truncate : {false, true}) {
    std::string damaged = FileContents(path);
    damaged[damaged.size() * 3 / 4] ^= 1;
    if (truncate) damaged.resize(damaged.size() / 2);
    SetFileContents(path, damaged);
    ExpectPass(kSmallTest, settings);
    EXPECT_TRUE(FileContents(path) != damaged);
  }
  ExpectPass(kSmallTest, {"SCULL_TEST_CACHE_DIR=" + foreign + "/cannot-be-made"});
}

// Too small for CLBlast, so the plain kernel multiplies. Other drivers ignore the setting.
TEST_F(Gpu, SmallWorkGroupsAreEnough) {
  ExpectPass("KernelsMatchTheCpu", {"POCL_MAX_WORK_GROUP_SIZE=12"});
}

// Gives the first device the tuning that CLBlast 1.5.3 has for Intel's Skylake graphics.
void TuneAsIntelGraphics() {
  cl_platform_id platform = nullptr;
  cl_device_id device = nullptr;
  ASSERT_EQ(clGetPlatformIDs(1, &platform, nullptr), CL_SUCCESS);
  ASSERT_EQ(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr), CL_SUCCESS);
  const auto tune = [&](const char* kernel, const std::unordered_map<std::string, size_t>& values) {
    EXPECT_EQ(clblast::OverrideParameters(device, kernel, clblast::Precision::kSingle, values),
              clblast::StatusCode::kSuccess);
  };
  // clang-format off
  tune("Xgemm", {{"GEMMK", 1}, {"KREG", 2}, {"KWG", 1}, {"KWI", 1},
                 {"MDIMA", 4}, {"MDIMC", 4}, {"MWG", 32}, {"VWM", 2},
                 {"NDIMB", 8}, {"NDIMC", 8}, {"NWG", 64}, {"VWN", 2},
                 {"SA", 0}, {"SB", 0}, {"STRM", 0}, {"STRN", 0}});
  // clang-format on
  tune("GemmRoutine", {{"XGEMM_MIN_INDIRECT_SIZE", 64}});
}

TEST_F(Gpu, ATuningThatMultipliesWronglyIsRepaired) {
  if (std::getenv("SCULL_TEST_IS_FRESH") == nullptr) {  // NOLINT(concurrency-mt-unsafe)
    return ExpectPass("ATuningThatMultipliesWronglyIsRepaired", {"SCULL_TEST_IS_FRESH=1"});
  }
  TuneAsIntelGraphics();
  Comparison both;
  const Var left = both.Floats({128, 100});
  both.Add("product", Matmul(left, both.Floats({100, 150})), 1e-4);
  both.Check({"matmul"});
}

TEST_F(Gpu, NoDriverIsAClearError) {
  const TempDir no_drivers;
  const Outcome outcome = RunTest(kSmallTest, {"OCL_ICD_VENDORS=" + no_drivers.path()});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, testing::HasSubstr("there is no OpenCL platform"));
}

}  // namespace
}  // namespace scull
