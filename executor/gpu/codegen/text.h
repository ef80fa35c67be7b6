// Text joins strings and integers, for generated source and for messages. The plug-in has its own,
// since it links none of Scull's libraries.
#pragma once

#include <string>
#include <type_traits>

namespace scull::gpu {

template <typename... Pieces>
std::string Text(const Pieces&... pieces) {
  std::string text;
  const auto append = [&]<typename Piece>(const Piece& piece) {
    if constexpr (std::is_integral_v<Piece>) {
      text += std::to_string(piece);
    } else {
      text += piece;
    }
  };
  (append(pieces), ...);
  return text;
}

}  // namespace scull::gpu
