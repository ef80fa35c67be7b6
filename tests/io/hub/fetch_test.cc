// Which files are fetched, where they go, and when the cache stands in for the hub.
#include <filesystem>

#include "scull/tests/io/hub/fake_hub.h"

namespace scull {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

using HubFetchTest = FakeHub;

constexpr char kIndex[] = "model.safetensors.index.json";

std::vector<std::string> NamesIn(const std::string& folder) {
  return FileSystem::Default().List(folder).value();
}

TEST_F(HubFetchTest, LaysOutTheCacheAsHuggingfaceHubDoes) {
  files_["added_tokens.json"] = "";
  ExpectFetchesAll();
  EXPECT_EQ(Fetch().value(), Snapshot());
  EXPECT_EQ(FileContents(InCache("refs/main")), commit_);
  // This is what `git hash-object` gives.
  EXPECT_EQ(std::filesystem::read_symlink(Snapshot() + "/vocab.txt"),
            "../../blobs/ce013625030ba8dba906f756967f9e9ca394464a");
  const std::string sha256 = Sha256(files_[kWeights]);
  EXPECT_EQ(std::filesystem::read_symlink(JoinPath(Snapshot(), kWeights)), "../../blobs/" + sha256);
  EXPECT_THAT(NamesIn(InCache("blobs")), SizeIs(files_.size()));
  EXPECT_TRUE(Exists(cache_.Path(Text(".locks/models--owner--net/", sha256, ".lock"))));
  EXPECT_THAT(FileContents(InCache(Text("trees/", commit_, ".json"))),
              HasSubstr(Text(R"("lfs_sha256": ")", sha256)));
}

TEST_F(HubFetchTest, TakesOnlyWhatScullReads) {
  files_["modules.json"] = R"([{"path": ""}, {"path": "1_Pooling"}, {"path": "2_Normalize"}])";
  for (const char* path : {"1_Pooling/config.json", "1_Pooling/notes.txt", "onnx/config.json",
                           "README.md", "pytorch_model.bin", "../../outside", kIndex}) {
    files_[path] = path;
  }
  ASSERT_OK(Fetch());
  EXPECT_THAT(NamesIn(Snapshot()),
              ElementsAre("1_Pooling", "config.json", kWeights, "modules.json", "vocab.txt"));
  EXPECT_EQ(FileContents(Snapshot() + "/1_Pooling/config.json"), "1_Pooling/config.json");
  EXPECT_THAT(server_.TakeRequests("/resolve/"), SizeIs(5));
}

TEST_F(HubFetchTest, TakesTheShardsThatTheIndexNames) {
  files_.erase(kWeights);
  files_["one.safetensors"] = RandomBytes(1000, 2);
  files_["two.safetensors"] = RandomBytes(2000, 3);
  files_[kIndex] = R"({"weight_map": {"a": "one.safetensors", "b": "two.safetensors",
                                      "c": "one.safetensors"}})";
  ExpectFetchesAll();

  options_.offline = true;
  ASSERT_OK(Fetch());
  std::filesystem::remove(Snapshot() + "/two.safetensors");
  EXPECT_ERROR(Fetch(), "incomplete", "two.safetensors");
  std::filesystem::remove_all(InCache("trees"));
  EXPECT_ERROR(Fetch(), "incomplete", "two.safetensors");
}

TEST_F(HubFetchTest, TakesAnAdapter) {
  files_ = {{"adapter_config.json", "{}"}, {"adapter_model.safetensors", "weights"}};
  ExpectFetchesAll();
}

TEST_F(HubFetchTest, RefusesWhatItCannotUseBeforeDownloading) {
  files_ = {{"config.json", "{}"}, {"pytorch_model.bin", "pickle"}};
  EXPECT_ERROR(Fetch(), "hf:owner/net", "pytorch_model.bin", "pickle", "save_pretrained");
  files_ = {{"config.json", "{}"}, {"model.onnx", "onnx"}};
  EXPECT_ERROR(Fetch(), "no model.safetensors");
  files_ = {{kWeights, "weights"}};
  EXPECT_ERROR(Fetch(), "no config.json");
  EXPECT_THAT(server_.TakeRequests("/resolve/"), IsEmpty());
  EXPECT_THAT(NamesIn(cache_.path()), IsEmpty());
}

TEST_F(HubFetchTest, RefusesPathsThatLeaveTheSnapshot) {
  files_.erase(kWeights);
  for (const std::string& shard : {Text("../out.safetensors"), Text("a/../../out.safetensors"),
                                   cache_.Path("out.safetensors")}) {
    ++commit_[0];
    files_[shard] = "weights";
    files_[kIndex] = Text(R"({"weight_map": {"a": ")", shard, "\"}}");
    EXPECT_ERROR(Fetch(), kIndex, "outside");
  }
  ++commit_[0];
  files_["modules.json"] = R"([{"path": "../out"}])";
  files_["../out/config.json"] = "{}";
  EXPECT_ERROR(Fetch(), "modules.json", "outside");
  EXPECT_THAT(server_.TakeRequests("out"), IsEmpty());
}

TEST_F(HubFetchTest, RefusesABadIndex) {
  files_.erase(kWeights);
  files_[kIndex] = R"({"weight_map": {"a": "gone.safetensors"}})";
  EXPECT_ERROR(Fetch(), "gone.safetensors is missing");
  for (const char* index : {"[", R"({"weight_map": {}})", R"({"weight_map": {"a": "a.bin"}})"}) {
    ++commit_[0];
    files_[kIndex] = index;
    EXPECT_ERROR(Fetch(), kIndex, "malformed");
  }
}

TEST_F(HubFetchTest, TakesANameWithNoOwnerAndARevisionWithSlashes) {
  repository_ = "gpt2";
  branch_ = "refs%2Fpr%2F1";
  options_.endpoint += "/";
  ASSERT_OK_AND_ASSIGN(const std::string folder, Fetch("@refs/pr/1"));
  EXPECT_EQ(folder, cache_.Path("models--gpt2/snapshots/" + commit_));
  EXPECT_EQ(FileContents(cache_.Path("models--gpt2/refs/refs/pr/1")), commit_);
}

TEST_F(HubFetchTest, RefusesMalformedNames) {
  for (const char* name :
       {"",          "owner/net", "hf:",     "hf:/net", "hf:owner/",  "hf://owner/net", "hf:a/b/c",
        "hf:../net", "hf:a--b",   "hf:a b",  "hf:-a",   "hf:a/b.git", "hf:a?b",         "hf:@main",
        "hf:a@",     "hf:a@../b", "hf:a@/b", "hf:a@b/", "hf:a@.",     "hf:a@b\nc"}) {
    EXPECT_ERROR(FetchHubModel(name, options_), "malformed", "hf:OWNER/NAME") << name;
  }
  EXPECT_THAT(server_.TakeRequests(), IsEmpty());
  EXPECT_TRUE(IsHubName("hf:"));
  EXPECT_FALSE(IsHubName("./hf:a"));
}

TEST_F(HubFetchTest, ReadsEveryPageOfAListing) {
  const std::string next = Text("<", server_.url(), "/api/models/owner/net/tree/more>");
  Tamper("/tree/", [&, pages = 0](Reply& reply) mutable {
    reply = {.body = Text("[", ListingEntry(pages == 0 ? "config.json" : kWeights), "]")};
    reply.headers["Link"] = next + (pages++ == 0 ? "; rel=\"next\"" : "; rel=\"prev\"");
  });
  ASSERT_OK(Fetch());
  EXPECT_THAT(NamesIn(Snapshot()), ElementsAre("config.json", kWeights));
}

TEST_F(HubFetchTest, DownloadsOnlyWhatHasChanged) {
  ASSERT_OK(Fetch());
  server_.TakeRequests();
  options_.on_progress = [](const HubProgress& progress) { EXPECT_EQ(progress.file, "vocab.txt"); };
  ASSERT_OK(Fetch());
  EXPECT_THAT(server_.TakeRequests(), SizeIs(1));

  commit_[0] = 'b';
  files_["vocab.txt"] = "goodbye\n";
  ExpectFetchesAll();
  EXPECT_THAT(server_.TakeRequests("/resolve/"), SizeIs(1));
  EXPECT_EQ(FileContents(InCache("refs/main")), commit_);
}

TEST_F(HubFetchTest, ACachedCommitNeedsNoRequest) {
  ASSERT_OK(Fetch("@" + commit_));
  EXPECT_FALSE(Exists(InCache("refs")));
  server_.TakeRequests();
  EXPECT_EQ(Fetch("@" + commit_).value(), Snapshot());
  EXPECT_THAT(server_.TakeRequests(), IsEmpty());
}

TEST_F(HubFetchTest, OfflineUsesOnlyTheCache) {
  options_.offline = true;
  EXPECT_ERROR(Fetch(), "HF_HUB_OFFLINE", "not in the cache", cache_.path());
  EXPECT_THAT(server_.TakeRequests(), IsEmpty());
  options_.offline = false;
  ASSERT_OK(Fetch());
  server_.TakeRequests();

  options_.offline = true;
  ExpectFetchesAll();
  std::filesystem::remove_all(InCache("trees"));
  ExpectFetchesAll();
  SetFileContents(InCache("refs/main"), "../..");
  EXPECT_ERROR(Fetch(), "not in the cache");
  EXPECT_THAT(server_.TakeRequests(), IsEmpty());
}

TEST_F(HubFetchTest, TheCacheStandsInForAHubThatIsOutOfReach) {
  Answer("", {.status = 0});
  EXPECT_ERROR(Fetch(), server_.url(), "not in the cache");
  EXPECT_THAT(server_.TakeRequests(), SizeIs(1 + options_.retries));
  Behave();
  ASSERT_OK(Fetch());
  server_.TakeRequests();

  for (const Reply& reply : {Reply{0}, Reply{503}, Reply{429}, Reply{.body = "<html>Log in"}}) {
    Answer("", reply);
    ExpectFetchesAll();
    EXPECT_THAT(server_.TakeRequests(), SizeIs(1));
  }
  Answer("", {404});
  EXPECT_ERROR(Fetch(), "no such model", "HF_HUB_OFFLINE=1");
}

TEST_F(HubFetchTest, AFailedUpdateLeavesTheOlderSnapshotInUse) {
  ASSERT_OK_AND_ASSIGN(const std::string older, Fetch());
  commit_[0] = 'b';
  files_[kWeights] = "newer";
  Answer(kWeights, {500});
  EXPECT_ERROR(Fetch(), kWeights, "status 500");
  options_.offline = true;
  EXPECT_EQ(Fetch().value(), older);
  EXPECT_ERROR(Fetch("@" + commit_), "incomplete", kWeights);
}

TEST_F(HubFetchTest, MendsADamagedCache) {
  ASSERT_OK(Fetch());
  SetFileContents(WeightsBlob(), "too short");
  SetFileContents(Snapshot() + "/config.json", "not a link");
  SetFileContents(InCache(Text("trees/", commit_, ".json")), "{");
  std::filesystem::remove(InCache("blobs/" + GitSha1(files_["vocab.txt"])));
  ExpectFetchesAll();
}

}  // namespace
}  // namespace scull
