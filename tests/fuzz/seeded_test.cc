// A short run of each fuzz target, on the same changes every time.
#include <random>

#include "scull/tests/fuzz/targets.h"
#include "scull/tests/support/matchers.h"

namespace scull {
namespace {

std::string Mutated(std::string bytes, std::mt19937& random) {
  const std::string_view pieces[] = {"0", "-1", "99999999999",      "\"",     "\n", ",",
                                     "[", "{",  "\xFF\xFF\xFF\x7F", {"\0", 1}};
  for (int changes = 1 + static_cast<int>(random() % 3); changes > 0 && !bytes.empty(); --changes) {
    const size_t at = random() % bytes.size(), length = 1 + random() % 16;
    switch (random() % 6) {
      case 0:
        bytes[at] = static_cast<char>(bytes[at] ^ (1 << random() % 8));
        break;
      case 1:
        bytes[at] = static_cast<char>(random());
        break;
      case 2:
        bytes.erase(at, random() % 8 == 0 ? bytes.size() : length);
        break;
      case 3:
        bytes.insert(random() % bytes.size(), bytes.substr(at, length));
        break;
      default:
        bytes.replace(at, 1, pieces[random() % std::size(pieces)]);
    }
  }
  return bytes;
}

TEST(FuzzTest, EachParserReadsItsSeedsAndSurvivesChangesToThem) {
  constexpr int kRuns = 1500;
  for (const auto& [name, target] : FuzzTargets()) {
    SCOPED_TRACE(name);
    for (const std::string& seed : target.seeds) EXPECT_OK(target.run(seed));
    std::mt19937 random(1);
    for (int run = 0; run < kRuns; ++run) {
      const absl::Status status =
          target.run(Mutated(target.seeds[run % target.seeds.size()], random));
      ASSERT_TRUE(status.ok() || (!status.message().empty() && !absl::IsInternal(status)))
          << run << ": " << status;
    }
  }
}

}  // namespace
}  // namespace scull
