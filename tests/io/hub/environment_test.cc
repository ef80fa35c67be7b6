// The variables that huggingface_hub reads mean the same here.
#include <unistd.h>

#include <map>
#include <utility>

#include "scull/io/hub/hub.h"
#include "scull/tests/support/matchers.h"
#include "scull/tests/support/temp_dir.h"

namespace scull {
namespace {

// The options in an environment that has only these variables.
HubOptions OptionsWith(const std::map<std::string, std::string>& variables) {
  std::vector<std::string> lines;
  std::vector<char*> pointers;
  for (const auto& [name, value] : variables) lines.push_back(Text(name, "=", value));
  for (std::string& line : lines) pointers.push_back(line.data());
  pointers.push_back(nullptr);
  char** const real = std::exchange(environ, pointers.data());
  HubOptions options = HubOptions::FromEnvironment();
  environ = real;
  return options;
}

TEST(HubEnvironmentTest, EachFolderOverridesTheOneBefore) {
  const TempDir home;
  std::map<std::string, std::string> variables;
  const auto cache_with = [&](const char* name, const std::string& value) {
    variables[name] = value;
    return OptionsWith(variables).cache_folder;
  };
  EXPECT_EQ(cache_with("HF_HOME", ""), "");
  EXPECT_EQ(cache_with("HOME", home.path()), home.Path(".cache/huggingface/hub"));
  EXPECT_EQ(cache_with("XDG_CACHE_HOME", home.Path("x")), home.Path("x/huggingface/hub"));
  EXPECT_EQ(cache_with("HF_HOME", "~/h"), home.Path("h/hub"));
  EXPECT_EQ(cache_with("HF_HUB_CACHE", "models"), "models");
}

TEST(HubEnvironmentTest, TheTokenComesFromAVariableOrAFile) {
  const TempDir home;
  std::map<std::string, std::string> variables;
  const auto token_with = [&](const char* name, const std::string& value) {
    variables[name] = value;
    return OptionsWith(variables).token;
  };
  EXPECT_EQ(token_with("HF_HOME", home.path()), "");
  home.Write("token", "stored\n");
  EXPECT_EQ(token_with("HF_TOKEN", ""), "stored");
  EXPECT_EQ(token_with("HF_TOKEN_PATH", home.Write("other", "other")), "other");
  EXPECT_EQ(token_with("HF_TOKEN", " given "), "given");
  EXPECT_EQ(token_with("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1"), "");
}

TEST(HubEnvironmentTest, ReadsTheOtherSettings) {
  EXPECT_EQ(OptionsWith({}).endpoint, "https://huggingface.co");
  EXPECT_EQ(OptionsWith({{"HF_ENDPOINT", "https://mirror"}}).endpoint, "https://mirror");
  EXPECT_TRUE(OptionsWith({{"HF_HUB_OFFLINE", "true"}}).offline);
  EXPECT_FALSE(OptionsWith({{"HF_HUB_OFFLINE", "0"}}).offline);
  EXPECT_EQ(OptionsWith({{"HF_HUB_DOWNLOAD_TIMEOUT", "7"}}).stall_timeout.count(), 7000);
  EXPECT_EQ(OptionsWith({{"SSL_CERT_FILE", "ours.pem"}}).certificates_file, "ours.pem");
}

}  // namespace
}  // namespace scull
