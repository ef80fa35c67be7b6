#include "scull/io/data/chat/jinja/budget.h"

#include <algorithm>

#include "scull/io/data/chat/jinja/refusal.h"

namespace scull::jinja {
namespace {

constexpr size_t kBytesInStep = 16;

thread_local Budget* current_budget = nullptr;

}  // namespace

Budget::Budget(int64_t steps)
    : outer_(current_budget), steps_(std::max<int64_t>(steps, 0)), left_(steps_) {
  current_budget = this;
}

Budget::~Budget() { current_budget = outer_; }

void Spend(size_t steps) {
  Budget* const budget = current_budget;
  if (budget == nullptr) return;
  if (steps > budget->left_) Refuse("it takes more than ", budget->steps_, " steps");
  budget->left_ -= steps;
}

void SpendOnBytes(size_t bytes) { Spend(1 + bytes / kBytesInStep); }

void Append(std::string& text, std::string_view piece) {
  if (text.size() + piece.size() > kMostTextBytes)
    Refuse("it makes a text of more than ", kMostTextBytes, " bytes");
  SpendOnBytes(piece.size());
  text += piece;
}

Level::Level(int& depth, int most, int line) : depth_(depth) {
  if (depth >= most) RefuseAt(line, "it nests more than ", most, " levels deep");
  ++depth;
}

}  // namespace scull::jinja
