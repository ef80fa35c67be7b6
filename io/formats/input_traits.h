// These types say what an imported model's file shows about the data that it expects.
// ImportedModel::AsImage and ChannelAxisOf give them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace scull {

// Where a tensor has its channels or features: straight after the batch axis, or at the end.
enum class ChannelAxis : uint8_t { kUnknown, kFirst, kLast };

// The values from black to white: 0 to 255, 0 to 1, or -1 to 1.
enum class PixelRange : uint8_t { kUnknown, kBytes, kUnit, kCentered };

struct ImageTraits {
  ChannelAxis channel_axis = ChannelAxis::kUnknown;
  PixelRange range = PixelRange::kUnknown;
  // How the range is known, as a phrase for the user.
  std::string range_evidence;
  // Whether blue comes first and red last. No value if the file does not show that.
  std::optional<bool> is_bgr;
};

}  // namespace scull
