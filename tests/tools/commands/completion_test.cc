// Completes command lines, both by asking the command and through each shell's script.
#include <filesystem>

#include "absl/strings/str_split.h"
#include "gmock/gmock.h"
#include "scull/tests/tools/run_scull.h"

namespace scull {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::IsEmpty;

constexpr char kScripts[] = SCULL_SOURCE_DIR "/tools/completion";

Words WordsPrinted(const Outcome& outcome) {
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return absl::StrSplit(outcome.out, '\n', absl::SkipEmpty());
}

Words Offered(Words words) {
  words.insert(words.begin(), "--complete");
  return WordsPrinted(Scull(words));
}

TEST(CompletionTest, OffersCommandsAndTheirOwnFlags) {
  EXPECT_THAT(Offered({"con"}), ElementsAre("convert", "conform"));
  EXPECT_THAT(Offered({"help", "tr"}), ElementsAre("train"));
  EXPECT_THAT(Offered({"train", "job.yaml", "--t"}), ElementsAre("--threads="));
  EXPECT_THAT(Offered({"train", "--j"}), ElementsAre("--json"));
  EXPECT_THAT(Offered({"train", "--inp"}), IsEmpty());
  EXPECT_THAT(Offered({"nonsense", "--"}), IsEmpty());
}

TEST(CompletionTest, OffersAConfigsKeysOnlyWhereAnOverrideMayStand) {
  EXPECT_THAT(Offered({"train", "job.yaml", "da"}), ElementsAre("data."));
  EXPECT_THAT(Offered({"train", "job.yaml", "run.max_s"}), ElementsAre("run.max_steps="));
  EXPECT_THAT(Offered({"train", "--json", "job.yaml", "data.image."}),
              Contains("data.image.size="));
  EXPECT_THAT(Offered({"train", "job.yaml", "run.max_steps.x"}), IsEmpty());
  EXPECT_THAT(Offered({"train", "job.yaml", "nonsense."}), IsEmpty());
  // The shell offers files in these places.
  EXPECT_THAT(Offered({"train", "da"}), IsEmpty());
  EXPECT_THAT(Offered({"train", "--threads", "2", "da"}), IsEmpty());
  EXPECT_THAT(Offered({"eval", "job.yaml", "--model", "ex"}), IsEmpty());
  EXPECT_THAT(Offered({"train", "job.yaml", "data.train="}), IsEmpty());
  EXPECT_THAT(Offered({"quantize", "model", "da"}), IsEmpty());
  EXPECT_THAT(Offered({"predict", "model", "da"}), IsEmpty());
}

TEST(CompletionTest, WorksInBash) {
  const auto completed = [](const std::string& typed) {
    return WordsPrinted(Process({"/usr/bin/env", "bash", "-c", R"(
      source "$0/scull.bash"
      COMP_LINE=$1 COMP_POINT=${#1}
      _scull
      printf '%s\n' "${COMPREPLY[@]}")",
                                 kScripts, SCULL_COMMAND " " + typed})
                            .Wait());
  };
  EXPECT_THAT(completed("pre"), ElementsAre("predict"));
  EXPECT_THAT(completed("train job.yaml run.seed=1 "), Contains("data."));
  EXPECT_THAT(completed("predict out --input=ro"), IsEmpty());
}

TEST(CompletionTest, WorksInFish) {
  if (!std::filesystem::exists("/usr/bin/fish")) GTEST_SKIP() << "fish is not installed";
  const TempDir dir;
  const std::string config = dir.Write("job.yaml", "");
  const auto completed = [&](const std::string& typed) {
    return WordsPrinted(
        Process({"/usr/bin/env", "HOME=" + dir.Path(""), "/usr/bin/fish", "--no-config", "-c",
                 "source $argv[1]/scull.fish; complete --do-complete $argv[2]", kScripts,
                 SCULL_COMMAND " " + typed})
            .Wait());
  };
  EXPECT_THAT(completed("pre"), ElementsAre("predict"));
  EXPECT_THAT(completed("train job.yaml run.max_s"), ElementsAre("run.max_steps="));
  EXPECT_THAT(completed("train " + dir.Path("jo")), ElementsAre(config));
}

// zsh completes only on a terminal, so this types into one and presses Tab twice. It then puts a
// command before the line, which writes the line to a file.
TEST(CompletionTest, WorksInZsh) {
  if (!std::filesystem::exists("/usr/bin/zsh")) GTEST_SKIP() << "zsh is not installed";
  const TempDir dir;
  dir.Write("_scull", FileContents(std::string(kScripts) + "/scull.zsh"));
  dir.Write("job.yaml", "");
  const Outcome outcome = Process({"/usr/bin/zsh", "-f", "-c", R"(
    cd $0
    zmodload zsh/zpty
    zpty shell zsh -f -i
    zpty -w shell "path+=(${1:h}); fpath+=($0); autoload compinit; compinit -u -D; bindkey -e"
    zpty -w shell $'scull train jo\trun.max_s\t5\C-aprint >typed '
    zpty -w shell exit
    zpty -r shell)",
                                   dir.Path(""), SCULL_COMMAND})
                              .Wait();
  EXPECT_EQ(FileContents(dir.Path("typed")), "scull train job.yaml run.max_steps=5\n")
      << outcome.out;
}

}  // namespace
}  // namespace scull
