// The file system, atomic writes and checkpoints.

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <limits>

#include "scull/framework/file_system.h"
#include "scull/io/checkpoint.h"
#include "scull/tests/io/file_bytes.h"
#include "scull/tests/support/faulty_file_system.h"
#include "scull/tests/support/matchers.h"
#include "scull/tests/support/temp_dir.h"

namespace scull {
namespace {

using Names = std::vector<std::string>;

Names NamesIn(const std::string& folder) { return FileSystem::Default().List(folder).value(); }

// Runs `scenario` with each kind of fault at each of its operations, and then past the last.
void ForEveryFault(const std::function<void(FaultyFileSystem&)>& scenario) {
  for (const Fault fault : {Fault::kDiskFull, Fault::kDeath}) {
    for (size_t at = 0;; ++at) {
      SCOPED_TRACE(Text(fault == Fault::kDeath ? "death" : "full disk", " at operation ", at));
      FaultyFileSystem files(fault, at);
      scenario(files);
      if (files.triggered()) continue;
      EXPECT_GT(at, 4);
      break;
    }
  }
}

TEST(FileSystem, SplitsAndJoinsPaths) {
  EXPECT_EQ(JoinPath("a/", "b"), "a/b");
  EXPECT_EQ(JoinPath("a", "/b"), "/b");
  EXPECT_EQ(ParentPath("a//b/"), "a");
  EXPECT_EQ(ParentPath("/b"), "/");
  EXPECT_EQ(ParentPath("b"), ".");
  EXPECT_EQ(BaseName("a/b/"), "b");
}

TEST(FileSystem, AppendsAndReadsAtOffsetsWithinLimits) {
  const TempDir dir;
  const std::string path = dir.Write("log", "abc");
  ASSERT_OK_AND_ASSIGN(const auto out,
                       FileSystem::Default().OpenForWrite(path, WriteMode::kAppend));
  EXPECT_OK(out->Append("def"));
  ASSERT_OK_AND_ASSIGN(const auto in, FileSystem::Default().OpenForRead(path));
  std::string two(2, ' ');
  EXPECT_OK(in->ReadAt(2, std::as_writable_bytes(std::span(two))));
  EXPECT_EQ(two, "cd");
  EXPECT_TRUE(absl::IsDataLoss(in->ReadAt(5, std::as_writable_bytes(std::span(two)))));
  EXPECT_EQ(ReadFile(path, 6).value(), "abcdef");
  EXPECT_ERROR(ReadFile(path, 5), path, "6 bytes", "limit is 5");
  EXPECT_TRUE(absl::IsNotFound(ReadFile(dir.Path("missing"), 5).status()));
}

TEST(FileSystem, PipesAndFoldersAreRefusedWithoutWaiting) {
  const TempDir dir;
  const std::string pipe = dir.Path("pipe");
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  EXPECT_ERROR(ReadFile(pipe, 10), pipe, "is a pipe");
  EXPECT_ERROR(FileSystem::Default().OpenForWrite(pipe, WriteMode::kAppend), pipe, "is a pipe");
  EXPECT_ERROR(WriteFileAtomically(pipe, "x"), pipe, "not a regular file");
  EXPECT_ERROR(ReadFile(dir.path(), 10), "is a folder");
  EXPECT_ERROR(WriteFileAtomically(dir.path(), "x"), "not a regular file");
  EXPECT_ERROR(FileSystem::Default().MakeDirectories(JoinPath(pipe, "below")), pipe);
}

int leased_file = -1;

TEST(FileSystem, WaitsForALeaseToBeGivenUp) {
  const TempDir dir;
  const std::string path = dir.Write("leased", "abc");
  leased_file = open(path.c_str(), O_RDWR);
  const auto inherited = std::signal(SIGIO, [](int) { fcntl(leased_file, F_SETLEASE, F_UNLCK); });
  const bool is_leased = fcntl(leased_file, F_SETLEASE, F_WRLCK) == 0;
  const absl::StatusOr<std::string> contents = ReadFile(path, 3);
  close(leased_file);
  std::signal(SIGIO, inherited);
  if (!is_leased) GTEST_SKIP() << "this file system has no leases";
  EXPECT_EQ(contents.value_or("unread"), "abc");
}

TEST(FileSystem, RemoveTreeDoesNotFollowLinks) {
  const TempDir kept, dir;
  kept.Write("file", "x");
  ASSERT_OK(FileSystem::Default().MakeDirectories(dir.Path("a/b")));
  ASSERT_EQ(symlink(kept.path().c_str(), dir.Path("a/b/link").c_str()), 0);
  EXPECT_OK(RemoveTree(dir.Path("a")));
  EXPECT_EQ(NamesIn(dir.path()), Names{});
  EXPECT_EQ(NamesIn(kept.path()), Names{"file"});
}

TEST(FileSystemDeathTest, ALockExcludesOthersUntilItsProcessDies) {
  const TempDir dir;
  const std::string path = dir.Path("lock");
  const auto die_holding_lock = [&] {
    if (const auto lock = FileSystem::Default().Lock(path); lock.ok()) raise(SIGKILL);
  };
  EXPECT_EXIT(die_holding_lock(), testing::KilledBySignal(SIGKILL), "");
  ASSERT_OK_AND_ASSIGN(auto lock, FileSystem::Default().Lock(path));
  EXPECT_TRUE(absl::IsAborted(FileSystem::Default().Lock(path).status()));
  lock.reset();
  EXPECT_OK(FileSystem::Default().Lock(path));
}

TEST(AtomicFile, SyncsTheFileBeforeTheRenameAndTheFolderAfter) {
  const TempDir dir;
  FaultyFileSystem files;
  EXPECT_OK(WriteFileAtomically(dir.Path("file"), "new", files));
  EXPECT_EQ(files.operations(),
            (Names{"OpenForWrite", "Append", "Sync", "Close", "Rename", "SyncDirectory"}));
}

TEST(AtomicFile, IsOldOrNewAfterAnyFault) {
  ForEveryFault([](FaultyFileSystem& files) {
    const TempDir dir;
    const std::string path = dir.Write("file", "old");
    const bool ok = WriteFileAtomically(path, "new contents", files).ok();
    EXPECT_EQ(ok, !files.triggered());
    const std::string contents = FileContents(path);
    EXPECT_TRUE(contents == "new contents" || (!ok && contents == "old")) << contents;
    EXPECT_OK(RemoveStaleTemporaries(dir.path()));
    EXPECT_EQ(NamesIn(dir.path()), Names{"file"});
  });
}

absl::Status Export(const std::string& path, std::string_view version, FileSystem& files) {
  const auto fill = [&](const std::string& folder) {
    SCULL_RETURN_IF_ERROR(WriteFileAtomically(JoinPath(folder, "a"), version, files));
    return WriteFileAtomically(JoinPath(folder, "b"), version, files);
  };
  return ReplaceDirectoryAtomically(path, fill, files);
}

std::string Exported(const std::string& path) {
  const std::string folder = CommittedDirectory(path);
  return FileContents(JoinPath(folder, "a")) + FileContents(JoinPath(folder, "b"));
}

TEST(AtomicFolder, IsAllOldOrAllNewAfterAnyFaultOnAnyFileSystem) {
  enum class Can : uint8_t { kExchange, kRename, kOnlyCopy };
  for (const Can can : {Can::kExchange, Can::kRename, Can::kOnlyCopy}) {
    ForEveryFault([&](FaultyFileSystem& files) {
      const TempDir dir;
      if (can == Can::kRename) files.DisableExchange();
      if (can == Can::kOnlyCopy) files.DisableFolderRenames();
      const std::string path = dir.Path("best/");
      FaultyFileSystem healthy;
      ASSERT_OK(Export(path, "1", healthy));
      const bool ok = Export(path, "2", files).ok();
      EXPECT_EQ(ok, !files.triggered());
      const std::string found = Exported(path);
      EXPECT_TRUE(found == "22" || (!ok && found == "11")) << found;

      const auto refuse = [](const std::string&) { return InvalidArgument("refused"); };
      EXPECT_ERROR(ReplaceDirectoryAtomically(path, refuse, healthy), "refused");
      EXPECT_EQ(Exported(path), found);
      EXPECT_EQ(NamesIn(dir.path()), Names{"best"});
    });
  }
}

Checkpoint AtStep(int64_t step) {
  return {step,
          {{"w", Tensor::Scalar(static_cast<float>(step))}, {"count", Tensor::Scalar(step)}},
          {{"dataset", Text(step * 32)}, {"step", "\"quoted\"\n"}}};
}

void Save(const TempDir& dir, const Ints& steps, int keep = 3) {
  FaultyFileSystem files;
  for (const int64_t step : steps)
    EXPECT_OK(SaveCheckpoint(dir.path(), AtStep(step), {keep}, files));
}

// The step of the latest checkpoint, whose contents must be that step's.
int64_t LatestStep(const TempDir& dir, size_t warnings = 0) {
  const absl::StatusOr<LatestCheckpoint> latest = LoadLatestCheckpoint(dir.path());
  EXPECT_OK(latest);
  if (!latest.ok()) return -1;
  const Checkpoint expected = AtStep(latest->checkpoint.step);
  EXPECT_TRUE(latest->checkpoint.tensors == expected.tensors);
  EXPECT_EQ(latest->checkpoint.state, expected.state);
  EXPECT_EQ(latest->warnings.size(), warnings);
  return expected.step;
}

TEST(Checkpoint, KeepsTheNewestAndLeavesOtherFilesAlone) {
  const TempDir dir;
  dir.Write("step-1.safetensors", "the user's");
  Save(dir, {0, 200, 99'999'999, 100'000'000}, 2);
  EXPECT_EQ(NamesIn(dir.path()), (Names{"step-1.safetensors", "step-100000000.safetensors",
                                        "step-99999999.safetensors"}));
  EXPECT_EQ(LatestStep(dir), 100'000'000);
  EXPECT_EQ(CheckpointPath("d", 200), "d/step-00000200.safetensors");
  Save(dir, {100'000'001}, 0);
  EXPECT_EQ(ListCheckpointSteps(dir.path())->size(), 3);
}

TEST(Checkpoint, AFaultOrDeathAtAnyOperationFailsTheSaveAndLosesNothing) {
  ForEveryFault([](FaultyFileSystem& files) {
    const TempDir dir;
    Save(dir, {100});
    const bool ok = SaveCheckpoint(dir.path(), AtStep(200), {.keep = 1}, files).ok();
    EXPECT_EQ(ok, !files.triggered());
    const int64_t step = LatestStep(dir);
    EXPECT_TRUE(step == 200 || (!ok && step == 100)) << step;
    Save(dir, {300}, 1);
    EXPECT_EQ(NamesIn(dir.path()), Names{"step-00000300.safetensors"});
  });
}

TEST(Checkpoint, ATruncatedOrBitFlippedNewestFileIsSkippedWithAWarning) {
  const TempDir dir;
  Save(dir, {100, 200});
  const std::string path = CheckpointPath(dir.path(), 200);
  const std::string good = FileContents(path);
  for (size_t i = 0; i < good.size(); ++i) {
    SCOPED_TRACE(i);
    for (const std::string& bad : {good.substr(0, i), WithBitFlipped(good, i * 8 + i % 8)}) {
      SetFileContents(path, bad);
      ASSERT_EQ(LatestStep(dir, 1), 100);
    }
  }
  EXPECT_NE(LoadLatestCheckpoint(dir.path())->warnings[0].find(path), std::string::npos);
}

TEST(Checkpoint, DamagedNewerFilesDoNotPushOutTheLastGoodOne) {
  const TempDir dir;
  for (const int step : {300, 400}) SetFileContents(CheckpointPath(dir.path(), step), "damaged");
  Save(dir, {100, 200}, 1);
  EXPECT_EQ(ListCheckpointSteps(dir.path()).value(), (Ints{200, 300, 400}));
  EXPECT_EQ(LatestStep(dir, 2), 200);
}

TEST(Checkpoint, OnlyHavingNoneIsNotFound) {
  const TempDir dir;
  EXPECT_TRUE(absl::IsNotFound(LoadLatestCheckpoint(dir.path()).status()));
  EXPECT_TRUE(absl::IsNotFound(LoadLatestCheckpoint(dir.Path("missing")).status()));
  const std::string path = CheckpointPath(dir.path(), 1);
  ASSERT_EQ(symlink("missing", path.c_str()), 0);
  EXPECT_TRUE(absl::IsFailedPrecondition(LoadLatestCheckpoint(dir.path()).status()));
  SetFileContents(path, SafetensorsBytes(R"({"__metadata__":{"step":"1"}})", ""));
  EXPECT_TRUE(absl::IsDataLoss(LoadLatestCheckpoint(dir.path()).status()));
  EXPECT_ERROR(LoadLatestCheckpoint(dir.path()), "every checkpoint", path, "no checksums");
}

TEST(Checkpoint, ANewerFormatVersionIsAnErrorAndNotSkipped) {
  const TempDir dir;
  Save(dir, {100});
  SetFileContents(
      CheckpointPath(dir.path(), 200),
      SealedSafetensorsBytes(R"(","scull.format_version":"2"},"w":{"dtype":"F4"}})", ""));
  EXPECT_ERROR(LoadLatestCheckpoint(dir.path()), "step-00000200", "newer", "format version 2");
}

TEST(Checkpoint, RefusesNonFiniteValuesByNameUnlessExempt) {
  const TempDir dir;
  Save(dir, {100});
  Checkpoint checkpoint = AtStep(200);
  checkpoint.tensors["mask"] = Tensor::Scalar(-std::numeric_limits<double>::infinity());
  EXPECT_ERROR(SaveCheckpoint(dir.path(), checkpoint, {.keep = 1}), "step 200", "'mask'", "-inf");
  const SaveCheckpointOptions exempt{.may_be_non_finite = {"mask"}};
  EXPECT_EQ(LatestStep(dir), 100);
  EXPECT_OK(SaveCheckpoint(dir.path(), checkpoint, exempt));
  checkpoint.tensors["w"] = Tensor::Scalar(std::numeric_limits<float>::quiet_NaN());
  EXPECT_ERROR(SaveCheckpoint(dir.path(), checkpoint, exempt), "'w'", "nan");
}

}  // namespace
}  // namespace scull
