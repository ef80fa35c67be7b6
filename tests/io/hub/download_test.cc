// One file's way into the cache, over a connection and onto a disk that may both fail.
#include <algorithm>

#include "absl/strings/str_replace.h"
#include "scull/tests/io/hub/fake_hub.h"

namespace scull {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;

class HubDownloadTest : public FakeHub {
 protected:
  std::string Partial() const { return WeightsBlob() + ".incomplete"; }

  void LeavePartial(const std::string& contents) {
    ASSERT_OK(unsynced_files_.MakeDirectories(InCache("blobs")));
    SetFileContents(Partial(), contents);
  }

  // The Range header of each request for the weights since the last call.
  std::vector<std::string> Ranges() {
    std::vector<std::string> ranges;
    for (const Request& request : server_.TakeRequests(kWeights)) {
      ranges.push_back(request.Header("Range"));
    }
    return ranges;
  }
};

TEST_F(HubDownloadTest, ResumesAPartialFileAndReportsProgress) {
  LeavePartial(files_[kWeights].substr(0, 1000));
  std::vector<uint64_t> bytes;
  options_.on_progress = [&](const HubProgress& progress) {
    EXPECT_EQ(progress.total, files_[progress.file].size());
    if (progress.file == kWeights) bytes.push_back(progress.bytes);
  };
  ExpectFetchesAll();
  EXPECT_THAT(Ranges(), ElementsAre("bytes=1000-"));
  EXPECT_FALSE(Exists(Partial()));
  ASSERT_FALSE(bytes.empty());
  EXPECT_TRUE(std::ranges::is_sorted(bytes));
  EXPECT_EQ(bytes.front(), 1000);
  EXPECT_EQ(bytes.back(), files_[kWeights].size());
}

TEST_F(HubDownloadTest, AWholePartialFileIsOnlyChecked) {
  LeavePartial(files_[kWeights]);
  ExpectFetchesAll();
  EXPECT_THAT(Ranges(), IsEmpty());
}

TEST_F(HubDownloadTest, StartsAgainIfTheServerIgnoresTheRange) {
  LeavePartial(files_[kWeights].substr(0, 1000));
  Answer(kWeights, {.body = files_[kWeights]});
  ExpectFetchesAll();
  EXPECT_THAT(Ranges(), ElementsAre("bytes=1000-"));
}

TEST_F(HubDownloadTest, StartsAgainIfTheServerRefusesOrMistakesTheRange) {
  for (const Reply& wrong : {Reply{416}, Reply{206, {{"Content-Range", "bytes 5-7/9"}}, "abc"}}) {
    ASSERT_OK(RemoveTree(InCache("blobs")));
    LeavePartial(files_[kWeights].substr(0, 1000));
    Tamper(kWeights, [=](Reply& reply) {
      if (reply.status == 206) reply = wrong;
    });
    ExpectFetchesAll();
    EXPECT_THAT(Ranges(), ElementsAre("bytes=1000-", ""));
  }
}

TEST_F(HubDownloadTest, StartsAgainIfThePartialFileIsBad) {
  LeavePartial("wrong");
  ExpectFetchesAll();
  EXPECT_THAT(Ranges(), ElementsAre("bytes=5-", ""));

  ASSERT_OK(RemoveTree(InCache("blobs")));
  LeavePartial(files_[kWeights] + "more");
  ExpectFetchesAll();
  EXPECT_THAT(Ranges(), ElementsAre(""));
}

TEST_F(HubDownloadTest, OutlastsCutsForAsLongAsItGetsFurther) {
  options_.retries = 1;
  Tamper(kWeights, [](Reply& reply) { reply.cut_after = 80'000; });
  ExpectFetchesAll();
  EXPECT_THAT(Ranges(), ElementsAre("", "bytes=80000-", "bytes=160000-", "bytes=240000-"));
}

TEST_F(HubDownloadTest, GivesUpOnCutsThatGetNoFurtherAndResumesLater) {
  Answer(kWeights, {.body = files_[kWeights], .cut_after = 1000});
  EXPECT_ERROR(Fetch(), kWeights, "was cut");
  EXPECT_THAT(Ranges(), SizeIs(1 + options_.retries));
  EXPECT_FALSE(Exists(WeightsBlob()));
  Behave();
  ExpectFetchesAll();
  EXPECT_THAT(Ranges(), ElementsAre("bytes=1000-"));
}

TEST_F(HubDownloadTest, GivesUpOnAStall) {
  options_.retries = 0;
  // The time-out is short only for the weights, so that a busy machine cannot trip it earlier.
  options_.on_progress = [this](const HubProgress& progress) {
    if (progress.file == kWeights) options_.stall_timeout = std::chrono::milliseconds(100);
  };
  Answer(kWeights, {.body = files_[kWeights], .cut_after = 1000, .stalls = true});
  EXPECT_ERROR(Fetch(), kWeights, "stalled", "0.1 s");
}

TEST_F(HubDownloadTest, KeepsNothingWithTheWrongChecksumOrSize) {
  for (const char* path : {"vocab.txt", kWeights}) {
    Tamper(path, [](Reply& reply) { reply.body[3] ^= 1; });
    EXPECT_ERROR(Fetch(), path, "checksum");
    Tamper(path, [](Reply& reply) { reply.body += "more"; });
    EXPECT_ERROR(Fetch(), path, "more than");
    EXPECT_FALSE(Exists(JoinPath(Snapshot(), path)));
  }
  EXPECT_FALSE(Exists(WeightsBlob()));
  EXPECT_FALSE(Exists(Partial()));
}

TEST_F(HubDownloadTest, StopsWhenAskedAndKeepsWhatItHas) {
  bool has_some = false;
  options_.on_progress = [&](const HubProgress& progress) {
    has_some = progress.file == kWeights && progress.bytes == 1000;
  };
  options_.should_stop = [&] { return has_some; };
  Answer(kWeights, {.body = files_[kWeights], .cut_after = 1000, .stalls = true});
  EXPECT_TRUE(absl::IsCancelled(Fetch().status()));
  EXPECT_THAT(FileContents(Partial()), SizeIs(1000));
}

TEST_F(HubDownloadTest, RefusesAFileThatWouldFillTheDisk) {
  Tamper("/tree/", [](Reply& reply) {
    reply.body = absl::StrReplaceAll(reply.body, {{": 300000", ": 9000000000000000000"}});
  });
  EXPECT_ERROR(Fetch(), kWeights, "disk is too full", "HF_HUB_CACHE");
  EXPECT_THAT(Ranges(), IsEmpty());
}

TEST_F(HubDownloadTest, RecoversFromAFaultAtAnyWrite) {
  files_ = {{"config.json", "{}"}, {kWeights, RandomBytes(100, 2)}};
  for (const Fault fault : {Fault::kDiskFull, Fault::kDeath}) {
    for (size_t at = 0;; ++at) {
      SCOPED_TRACE(at);
      const TempDir cache;
      FaultyFileSystem faulty(fault, at);
      options_.cache_folder = cache.path();
      options_.files = &faulty;
      const absl::Status status = Fetch().status();
      if (!faulty.triggered()) break;
      if (fault == Fault::kDiskFull && !status.ok()) {
        EXPECT_ERROR(status, "No space left", "HF_HUB_CACHE");
      }
      options_.files = &unsynced_files_;
      ExpectFetchesAll();
    }
  }
}

TEST_F(HubDownloadTest, WaitsForWhoeverHoldsTheLock) {
  const std::string locks = cache_.Path(".locks/models--owner--net");
  ASSERT_OK(unsynced_files_.MakeDirectories(locks));
  ASSERT_OK_AND_ASSIGN(auto lock,
                       unsynced_files_.Lock(Text(locks, "/", Sha256(files_[kWeights]), ".lock")));
  int waits = 0;
  options_.should_stop = [&] {
    if (Exists(Snapshot() + "/vocab.txt") && ++waits == 3) {
      SetFileContents(WeightsBlob(), files_[kWeights]);
      lock.reset();
    }
    return false;
  };
  ExpectFetchesAll();
  EXPECT_THAT(Ranges(), IsEmpty());
}

// The locks keep threads apart just as they do processes.
TEST_F(HubDownloadTest, SeveralFetchesAtOnceDownloadEachFileOnce) {
  {
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) thread = std::jthread([this] { ExpectFetchesAll(); });
  }
  EXPECT_THAT(server_.TakeRequests("/resolve/"), SizeIs(files_.size()));
}

}  // namespace
}  // namespace scull
