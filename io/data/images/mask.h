// A mask is an image whose pixels say which class each pixel of another image has.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "scull/framework/status.h"

namespace scull {

struct ImageRegion;

// A level of grey, a place in a palette, or kColorFlag with a colour as 0xRRGGBB. A colour whose
// three parts are equal counts as that level of grey.
using MaskValue = int32_t;
inline constexpr MaskValue kColorFlag = 1 << 24;

// The value as Column::codes has it: "3" or "#ff0000".
std::string MaskCode(MaskValue value);
absl::StatusOr<MaskValue> ParseMaskCode(const std::string& code);

struct Mask {
  int64_t height = 0;
  int64_t width = 0;
  std::vector<MaskValue> values;  // Row by row.
  // The colour at each place of the file's palette, if it has one.
  std::vector<MaskValue> palette;
};

// Only a PNG keeps each value exactly, so any other format is refused. Opacity plays no part.
absl::StatusOr<Mask> DecodeMask(std::string_view bytes);
// A PNG that DecodeMask reads as the same values.
absl::StatusOr<std::string> EncodeMask(const Mask& mask);

// Each pixel of the result takes the value that lies under its middle.
Mask ResampleMask(const Mask& mask, const ImageRegion& region, int64_t height, int64_t width);

}  // namespace scull
