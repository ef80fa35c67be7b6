// The plan checker must catch planted faults, or its silence on real plans would mean nothing.
#include "scull/executor/passes/passes.h"
#include "scull/executor/plan/map_assembler.h"
#include "scull/tests/support/matchers.h"

namespace scull {
namespace {

using Kind = Buffer::Kind;

class CheckPlanTest : public testing::Test {
 protected:
  int Add(Kind kind, size_t offset = 0) {
    flow_.arena_bytes = 1024;
    return flow_.Add({.kind = kind, .dims = {16}, .name = "w", .offset = offset});
  }
  static View Whole(int buffer) { return View::Dense(buffer, {16}, {0}); }
  static View Reversed(int buffer) { return {buffer, 15, {16}, {-1}}; }
  void Copy(const View& from, int to, const std::vector<int>& after) {
    flow_.steps.push_back(CopyStep(flow_, Text("step", flow_.steps.size()), from, to));
    flow_.steps.back().after = after;
  }

  Flow flow_;
  const int feed_ = Add(Kind::kFeed);
};

TEST_F(CheckPlanTest, BytesAreSharedOnlyAcrossADependency) {
  const int first = Add(Kind::kTemporary, 0), second = Add(Kind::kTemporary, 32);
  Copy(Whole(feed_), first, {});
  Copy(Whole(first), Add(Kind::kFetch), {0});
  Copy(Whole(feed_), second, {0});
  EXPECT_ERROR(CheckPlan(flow_), "step2", "does not wait for 'step1'");
  flow_.steps[2].after = {1};
  EXPECT_OK(CheckPlan(flow_));
  Copy(Whole(first), Add(Kind::kFetch), {2});
  EXPECT_ERROR(CheckPlan(flow_), "step3", "not in memory");
}

TEST_F(CheckPlanTest, AReaderWaitsForItsWriterAndStaysInBounds) {
  const int value = Add(Kind::kTemporary);
  Copy(Whole(feed_), value, {});
  Copy(Whole(value), Add(Kind::kFetch), {});
  EXPECT_ERROR(CheckPlan(flow_), "does not wait for 'step0'");
  flow_.steps[1].after = {0};
  flow_.steps[1].inputs[0].offset = 1;
  EXPECT_ERROR(CheckPlan(flow_), "out of bounds");
}

TEST_F(CheckPlanTest, AMapWorksInPlaceOnlyElementForElement) {
  const int value = Add(Kind::kTemporary);
  Copy(Whole(feed_), value, {});
  Copy(Whole(value), Add(Kind::kTemporary), {0});
  EXPECT_OK(CheckPlan(flow_));
  flow_.steps[1].inputs[0] = Reversed(value);
  EXPECT_ERROR(CheckPlan(flow_), "its own input");
}

TEST_F(CheckPlanTest, StateIsWrittenAfterItsReadersAndEveryCheck) {
  const int state = Add(Kind::kState);
  Copy(Whole(state), Add(Kind::kFetch), {});
  flow_.steps.push_back({.name = "check", .call = {&kernels::kCheck}, .inputs = {Whole(feed_)}});
  Copy(Whole(feed_), state, {1});
  EXPECT_ERROR(CheckPlan(flow_), "does not wait for 'step0'");
  flow_.steps[2].after = {0};
  EXPECT_ERROR(CheckPlan(flow_), "does not wait for 'check'");
  flow_.steps[2].after = {0, 1};
  EXPECT_OK(CheckPlan(flow_));
  Copy(Whole(state), Add(Kind::kFetch), {2});
  EXPECT_ERROR(CheckPlan(flow_), "after the write");
}

}  // namespace
}  // namespace scull
