// Builds the loop ops, which loop_form.h describes.
#pragma once

#include <vector>

#include "scull/framework/ir/body.h"

namespace scull {

// Appends a scan, or a while if there is a `limit`, and returns all of the op's outputs. `attrs`
// need not have the body or the counts. `body` maps (position, carried..., slices...) to
// (carried..., outputs...).
Vars EmitLoop(Builder builder, const Var& limit, const Vars& initial, const Vars& sequences,
              Attrs attrs, const BodyFunction& body);

template <typename T>
std::vector<T> Part(const std::vector<T>& all, int64_t begin, int64_t end) {
  return {all.begin() + begin, all.begin() + end};
}

template <typename T>
std::vector<T> From(const std::vector<T>& all, int64_t begin) {
  return {all.begin() + begin, all.end()};
}

template <typename T>
std::vector<T> Joined(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace scull
