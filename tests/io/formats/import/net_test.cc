#include "scull/io/formats/import/net.h"

#include "scull/tests/support/matchers.h"

namespace scull {
namespace {

Net Chain() {
  return {.inputs = {{"x"}},
          .outputs = {"z"},
          .nodes = {{"Relu", "last", {"y"}, {"z"}}, {"Relu", "first", {"x"}, {"y"}}}};
}

TEST(SortNodes, PutsEachNodeAfterThoseThatItReads) {
  Net net = Chain();
  ASSERT_OK(SortNodes(net));
  EXPECT_EQ(net.nodes[0].name, "first");
}

TEST(SortNodes, NamesANodeOnTheCycleAndNotOneBehindIt) {
  Net net = Chain();
  net.nodes[1].inputs = {"y"};
  EXPECT_ERROR(SortNodes(net), "node 'first' (Relu)", "cycle");
}

TEST(SortNodes, RefusesValuesThatAreMissingOrDefinedTwice) {
  Net missing = Chain(), twice = Chain();
  missing.nodes[1].inputs = {"w"};
  EXPECT_ERROR(SortNodes(missing), "node 'first'", "'w'");
  twice.nodes[1].outputs = {"z"};
  EXPECT_ERROR(SortNodes(twice), "node 'first'", "'z' is already defined");
}

}  // namespace
}  // namespace scull
