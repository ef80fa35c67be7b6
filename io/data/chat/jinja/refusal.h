// All the code in and below this folder reports a fault by throwing a Refusal. Caught() turns one
// into a status for callers outside.
#pragma once

#include <string>

#include "scull/framework/status.h"

namespace scull::jinja {

struct Refusal {
  std::string message;
  int line = 0;  // The template's line, counted from 1. It is 0 until a caller knows it.
};

template <typename... Pieces>
[[noreturn]] void RefuseAt(int line, const Pieces&... pieces) {
  throw Refusal{Text(pieces...), line};
}

template <typename... Pieces>
[[noreturn]] void Refuse(const Pieces&... pieces) {
  RefuseAt(0, pieces...);
}

template <typename Work>
auto Caught(const Work& work) -> absl::StatusOr<decltype(work())> {
  try {
    return work();
  } catch (const Refusal& refusal) {
    if (refusal.line == 0) return InvalidArgument(refusal.message);
    return InvalidArgument("line ", refusal.line, " of the chat template: ", refusal.message);
  }
}

}  // namespace scull::jinja
