// This file plans a strided convolution of an image with few channels, as the first layer of a
// network for photos is. Tensor cores need channels in multiples of 8 or 16, so such an image would
// be mostly padding. Each block of stride by stride pixels therefore becomes one pixel, with their
// channels side by side, and the library runs a smaller window over those with a stride of 1.
#include "scull/executor/gpu/codegen/staged.h"

namespace scull::gpu {
namespace {

constexpr int64_t kChannelUnit = kVectorBytes / 2;

// The window over blocks. Its input includes the padding.
ScullWindow OverBlocks(const ScullWindow& window) {
  const int64_t taps = CeilDiv(window.kernel, window.stride);
  return {window.output + taps - 1, window.output, taps, 1, 1, 0, 0};
}

// [count, rows, columns, channels], which has these strides, and its padding above and to the left.
struct Images {
  Strided where;
  Ints dims;
  int64_t above, left;
};

// Writes them as [count, block rows, block columns, width]. All that lies outside them is 0.
void AddBlocks(Plan& plan, const ScullConv& conv, const Images& images, const Ints& blocks,
               Operand to) {
  const Ints& strides = images.where.strides;
  const int64_t width = blocks[3];
  plan.Add("blocks", Count(blocks) / kChannelUnit)
      .InRuns(kChannelUnit)
      .Loads("from", images.where.start)
      .StoresRuns("to", to)
      .Shape("width", width)
      .Shape("channels", images.dims[3])
      .Shape("block_height", conv.height.stride)
      .Shape("block_width", conv.width.stride)
      .Int("block_rows", blocks[1])
      .Int("block_columns", blocks[2])
      .Int("rows", images.dims[1])
      .Int("columns", images.dims[2])
      .Int("above", images.above)
      .Int("left", images.left)
      .Int("image_stride", strides[0])
      .Int("row_stride", strides[1])
      .Int("column_stride", strides[2])
      .Int("channel_stride", strides[3])
      .Do(R"(
const uint at = i * RUN, block = at / width, line = block / block_columns, image = line / block_rows;
const int top = (line - image * block_rows) * block_height - above;
const int first = (block - line * block_columns) * block_width - left;
Floats values;
FOR_RUN {
  const uint within = at % width + e, pixel = within / channels;
  const int y = top + pixel / block_width, x = first + pixel % block_width;
  const bool exists = pixel < block_height * block_width && y >= 0 && y < rows && x >= 0 && x < columns;
  values.of[e] = !exists ? 0 : from(image * image_stride + y * row_stride + x * column_stride +
                                    within % channels * channel_stride);
}
store_to(at, values);)");
}

// Picks each weight's gradient out of the filter over blocks.
void AddFilterFromBlocks(Plan& plan, const ScullConv& conv, const Ints& blocks, Operand from,
                         Operand to) {
  const int64_t taps = conv.height.kernel * conv.width.kernel;
  plan.Add("filter_from_blocks", conv.out_channels * conv.in_channels * taps)
      .Loads("from", from)
      .Stores("to", to)
      .Int("channels", conv.in_channels)
      .Int("rows", conv.height.kernel)
      .Int("columns", conv.width.kernel)
      .Int("block_height", conv.height.stride)
      .Int("block_width", conv.width.stride)
      .Int("block_rows", blocks[1])
      .Int("block_columns", blocks[2])
      .Int("width", blocks[3])
      .Do(R"(
const int x = i % columns, y = i / columns % rows, channel = i / columns / rows % channels;
const int filter = i / columns / rows / channels;
const int block = (filter * block_rows + y / block_height) * block_columns + x / block_width;
const int pixel = y % block_height * block_width + x % block_width;
store_to(i, from(block * width + pixel * channels + channel));)");
}

bool SuitsBlocks(const ScullWindow& window) {
  return window.stride > 1 && window.dilation == 1 && window.kernel >= window.stride;
}

}  // namespace

bool AddConvOnBlocks(Plan& plan, int32_t kernel, const ScullConv& conv, Operand result) {
  const auto& [batch, ins, outs, groups, height, width, has_bias] = conv;
  if (!plan.limits().library_conv || !plan.rounds() || kernel == SCULL_CONV_INPUT_GRAD ||
      groups > 1 || ins >= kChannelUnit || !SuitsBlocks(height) || !SuitsBlocks(width)) {
    return false;
  }
  const int64_t channels = RoundUp(Count({ins, height.stride, width.stride}), kChannelUnit);
  const ScullConv blocked{batch, channels, outs, 1, OverBlocks(height), OverBlocks(width)};
  const Ints x_blocks = {batch, blocked.height.input, blocked.width.input, channels};
  const Ints filter_blocks = {outs, blocked.height.kernel, blocked.width.kernel, channels};
  const Scratch x(plan, Count(x_blocks), SCULL_BFLOAT16);
  const Scratch filter(plan, Count(filter_blocks), SCULL_BFLOAT16);
  const bool is_forward = kernel == SCULL_CONV;
  const Staged y(plan, {Count({batch, height.output, width.output, outs})},
                 {is_forward ? result : plan.Input(1), {1}}, true);

  const Ints x_dims = {batch, height.input, width.input, ins};
  AddBlocks(plan, conv,
            {{plan.Input(0), DenseStrides(x_dims)}, x_dims, height.pad_before, width.pad_before},
            x_blocks, x);
  if (is_forward) {
    const int64_t taps = height.kernel * width.kernel;
    const Strided weights = {plan.Input(1), {ins * taps, width.kernel, 1, taps}};
    AddBlocks(plan, conv, {weights, {outs, height.kernel, width.kernel, ins}, 0, 0}, filter_blocks,
              filter);
  } else {
    y.Fill();
  }
  plan.Add(LibraryConv{kernel, blocked, x, filter, y.used().start});
  if (is_forward) {
    y.Deliver();
  } else {
    AddFilterFromBlocks(plan, conv, filter_blocks, filter, result);
  }
  return true;
}

}  // namespace scull::gpu
