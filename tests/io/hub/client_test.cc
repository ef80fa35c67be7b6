// What the hub's answers mean, and who sees the token.
#include <filesystem>

#include "absl/strings/str_replace.h"
#include "scull/io/hub/shared_library.h"
#include "scull/tests/io/hub/fake_hub.h"

namespace scull {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::SizeIs;

using HubClientTest = FakeHub;

Reply RedirectTo(const std::string& url) { return {302, {{"Location", url}}, "Found"}; }

TEST_F(HubClientTest, NamesWhatIsMissing) {
  EXPECT_ERROR(FetchHubModel("hf:owner/other", options_), "hf:owner/other", "no such model");
  EXPECT_ERROR(Fetch("@v2"), "no revision 'v2'");
  EXPECT_ERROR(Fetch("@" + std::string(40, 'b')), "no revision 'bbb");
  EXPECT_THAT(server_.TakeRequests(), SizeIs(3));
  Answer(kWeights, {404, {{"X-Error-Code", "EntryNotFound"}}});
  EXPECT_ERROR(Fetch(), kWeights, "lacks the file");
  Answer("", {401});
  EXPECT_ERROR(Fetch(), "no such model", "private", "HF_TOKEN");
}

TEST_F(HubClientTest, SaysHowToGetAGatedModel) {
  const std::string licence = Text("accept its licence at ", server_.url(), "/owner/net");
  Tamper("/tree/", [this](Reply& reply) {
    reply.body =
        absl::StrReplaceAll(reply.body, {{Sha256(files_[kWeights]), std::string(64, '*')}});
  });
  EXPECT_ERROR(Fetch(), "gated", licence, "HF_TOKEN");
  Tamper("/tree/", [](Reply& reply) {
    reply.body = absl::StrReplaceAll(reply.body, {{R"("lfs")", R"("xetHash": "****", "lfs")"}});
  });
  EXPECT_ERROR(Fetch(), "gated", licence, "HF_TOKEN");
  Answer("/resolve/", {401, {{"X-Error-Code", "GatedRepo"}}});
  EXPECT_ERROR(Fetch(), "gated", licence, "HF_TOKEN");
  options_.token = kToken;
  Answer("/resolve/", {403, {{"X-Error-Code", "GatedRepo"}}});
  EXPECT_ERROR(Fetch(), "gated", licence, "HF_TOKEN");
  Answer("/resolve/", {403});
  EXPECT_ERROR(Fetch(), "check the name", licence, "HF_TOKEN");
  Behave();
  ExpectFetchesAll();
}

TEST_F(HubClientTest, ReportsABadTokenWithoutShowingIt) {
  options_.token = kToken;
  Answer("", {401, {{"X-Error-Message", kToken}, {"X-Error-Code", kToken}}, kToken});
  EXPECT_ERROR(Fetch(), "refused the token", "HF_TOKEN");
  EXPECT_THAT(Fetch().status().ToString(), Not(HasSubstr(kToken)));

  server_.TakeRequests();
  options_.token += "\r\nX-Other: 1";
  EXPECT_ERROR(Fetch(), "character that no token has");
  EXPECT_THAT(Fetch().status().ToString(), Not(HasSubstr(kToken)));
  EXPECT_THAT(server_.TakeRequests(), IsEmpty());
}

TEST_F(HubClientTest, SendsTheTokenToTheEndpointAndNeverStoresIt) {
  options_.token = kToken;
  // The hub redirects in this way from a model's former name.
  Answer("/former/", RedirectTo("/api/models/owner/net/revision/main"));
  FetchHubModel("hf:owner/former", options_).IgnoreError();
  ExpectFetchesAll();
  const std::vector<Request> requests = server_.TakeRequests();
  ASSERT_GE(requests.size(), 2);
  EXPECT_EQ(requests[1].target, "/api/models/owner/net/revision/main");
  for (const Request& request : requests) {
    EXPECT_EQ(request.Header("Authorization"), Text("Bearer ", kToken)) << request.target;
  }
  for (const auto& entry : std::filesystem::recursive_directory_iterator(cache_.path())) {
    if (!entry.is_regular_file()) continue;
    EXPECT_THAT(FileContents(entry.path()), Not(HasSubstr(kToken))) << entry.path();
  }
}

TEST_F(HubClientTest, ARedirectToAnotherServerKeepsTheRangeAndDropsTheToken) {
  options_.token = kToken;
  const std::string target = Text("/owner/net/resolve/", commit_, "/", kWeights);
  LoopbackServer store([this](const Request& request) {
    Reply reply = HubReply(request);
    reply.cut_after = 200'000;
    return reply;
  });
  Answer(kWeights, RedirectTo(store.url() + target));
  ExpectFetchesAll();
  const std::vector<Request> requests = store.TakeRequests();
  ASSERT_THAT(requests, SizeIs(2));
  EXPECT_EQ(requests[1].Header("Range"), "bytes=200000-");
  for (const Request& request : requests) EXPECT_THAT(request.text, Not(HasSubstr(kToken)));
}

TEST_F(HubClientTest, TheTokenDoesNotComeBackAfterAnotherServer) {
  options_.token = kToken;
  LoopbackServer other([this](const Request&) { return RedirectTo(server_.url() + "/back"); });
  Answer(kWeights, RedirectTo(other.url()));
  EXPECT_FALSE(Fetch().ok());
  const std::vector<Request> requests = server_.TakeRequests("/back");
  ASSERT_THAT(requests, SizeIs(1));
  EXPECT_THAT(requests[0].text, Not(HasSubstr(kToken)));
}

TEST_F(HubClientTest, ANextPageOnAnotherServerDoesNotGetTheToken) {
  options_.token = kToken;
  LoopbackServer other([](const Request&) { return Reply{.body = "[]"}; });
  Tamper("/tree/",
         [&](Reply& reply) { reply.headers["Link"] = Text("<", other.url(), ">; rel=\"next\""); });
  ExpectFetchesAll();
  const std::vector<Request> requests = other.TakeRequests();
  ASSERT_THAT(requests, SizeIs(1));
  EXPECT_THAT(requests[0].text, Not(HasSubstr(kToken)));
}

TEST_F(HubClientTest, RefusesRedirectsThatLoopOrLeaveHttp) {
  Answer("", RedirectTo("/again"));
  EXPECT_ERROR(Fetch(), "redirects too many times");
  Answer("", RedirectTo("file://" + cache_.Write("local.json", "{}")));
  EXPECT_ERROR(Fetch(), "not HTTPS");
}

TEST_F(HubClientTest, RetriesAServersFault) {
  Tamper("", [count = 0](Reply& reply) mutable {
    if (count++ % 2 == 0) reply = {502};
  });
  ExpectFetchesAll();
}

TEST_F(HubClientTest, RefusesAnswersThatAreMalformedOrEndless) {
  Answer("/revision/", {.body = R"({"sha": "../../elsewhere"})"});
  EXPECT_ERROR(Fetch(), "does not answer as a hub does", "no commit");
  for (const std::string& listing :
       {Text("{}"), Text("["), std::string(2'000'000, '['),
        Text(R"([{"type": "file", "path": "config.json", "size": 1, "oid": "../x"}])"),
        Text(R"([{"type": "file", "path": "a", "size": -1, "oid": ")", commit_, "\"}]")}) {
    Answer("/tree/", {.body = listing});
    EXPECT_ERROR(Fetch(), "malformed");
  }
  Answer("/tree/", {.body = std::string(33 << 20, ' ')});
  EXPECT_ERROR(Fetch(), "too long");
  Answer("/tree/", {404, {}, std::string(2 << 20, ' ')});
  EXPECT_ERROR(Fetch(), "too long");
  Answer("/tree/", {200, {{"Link", Text("<", server_.url(), "/tree/>; rel=\"next\"")}}, "[]"});
  EXPECT_ERROR(Fetch(), "does not end");
}

TEST_F(HubClientTest, RefusesBadOptions) {
  options_.endpoint = "file://" + cache_.path();
  EXPECT_ERROR(Fetch(), "HF_ENDPOINT", "https://");
  options_.cache_folder = "";
  EXPECT_ERROR(Fetch(), "HF_HOME");
}

TEST(HubLibraryTest, AMissingLibraryNamesItsPackage) {
  hub::SharedLibrary library("libscull-absent.so.1", "libabsent1");
  EXPECT_EQ(library.Find<void()>("anything"), nullptr);
  EXPECT_ERROR(library.status(), "downloading needs libscull-absent.so.1", "libabsent1");
}

}  // namespace
}  // namespace scull
