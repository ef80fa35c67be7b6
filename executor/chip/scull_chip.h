// The whole interface between Scull and a chip. Plain C99; a plug-in links nothing of Scull's.
//
// A plug-in is a shared library that exports scull_chip(). It takes as few kinds of call as it
// likes: Scull lowers the rest to what it does take, or runs them on the CPU.
#ifndef SCULL_CHIP_H_
#define SCULL_CHIP_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// Changes only if old plug-ins can no longer work. Otherwise the structs that start with `size`
// grow at their ends, and the enums get new values, which a plug-in must decline.
#define SCULL_CHIP_VERSION 1

enum {
  SCULL_MAX_RANK = 8,
  SCULL_MAX_WINDOW_RANK = 3,
  SCULL_MAX_INPUTS = 12,
  SCULL_MAX_OUTPUTS = 6,
  SCULL_MAX_INSTRUCTIONS = 64,
};

// Element types. A bool is one byte that holds 0 or 1.
enum {
  SCULL_FLOAT32,
  SCULL_FLOAT64,
  SCULL_BOOL,
  SCULL_INT8,
  SCULL_UINT8,
  SCULL_INT16,
  SCULL_UINT16,
  SCULL_INT32,
  SCULL_UINT32,
  SCULL_INT64,
  SCULL_UINT64,
  // Only a device with SCULL_STORES_BFLOAT16 gets this one, and only to cast or move it. A cast to
  // it rounds to the nearest value, and a tie to the even one.
  SCULL_BFLOAT16,
  SCULL_FLOAT16,  // No call has this one: the CPU runs the steps that cast or move it.
};

// The bits of ScullDeviceInfo::features. Scull makes no call that needs a feature which the device
// lacks, so a plug-in can ignore the members of ScullCall that belong to one.
enum {
  SCULL_HAS_EPILOGUES = 1,        // It reads ScullCall::epilogue.
  SCULL_STORES_BFLOAT16 = 2,      // It reads ScullCall::narrow_inputs and narrow_outputs.
  SCULL_MULTIPLIES_BFLOAT16 = 4,  // It also reads ScullCall::may_round, and is faster for it.
  // If a launcher such as mpirun has started several processes on one machine, and the user names
  // no index, each process takes another of the plug-in's devices. Scull reads this from device 0.
  SCULL_ONE_FOR_EACH_RANK = 8,
};

// Scalar operations. Operands have one type, which is also the result's unless a comment says
// otherwise. Integers wrap, and floats follow IEEE 754, infinities and NaN included.
enum {
  // One operand.
  SCULL_CAST,  // Any type to any, as in C. A float truncates and saturates, and NaN becomes the
               // integer 0. Whatever is not 0 becomes the bool 1.
  SCULL_NEG,
  SCULL_ABS,
  SCULL_NOT,  // Logical on bools, bitwise on integers; likewise AND, OR and XOR.
  // One float operand.
  SCULL_FLOOR,
  SCULL_ROUND,  // Halves go to the even neighbour.
  SCULL_SQRT,
  SCULL_EXP,
  SCULL_EXPM1,
  SCULL_LOG,
  SCULL_LOG1P,
  SCULL_TANH,
  SCULL_ERF,
  SCULL_SIN,
  SCULL_COS,
  // Two operands.
  SCULL_ADD,
  SCULL_SUB,
  SCULL_MUL,
  SCULL_DIV,  // Integers truncate, and x / 0 is 0.
  SCULL_REM,  // Takes the dividend's sign, as fmod; an integer x % 0 is 0.
  SCULL_POW,  // Floats.
  SCULL_MAX,  // NaN if either operand is; likewise MIN.
  SCULL_MIN,
  SCULL_AND,
  SCULL_OR,
  SCULL_XOR,
  SCULL_EQUAL,  // To bool; likewise the next two.
  SCULL_LESS,
  SCULL_LESS_EQUAL,
  // Threefry-2x32 with 20 rounds, of an int64 key and an int64 counter, to int64. Word 0 of each is
  // its low half. Dropout masks are the same on every device because this is exact.
  SCULL_HASH,
  SCULL_UNIFORM,  // To float32: the top 24 bits of HASH's word 0, times 2^-24.
  // Three operands.
  SCULL_SELECT,  // The second where the first, a bool, is 1, and otherwise the third.
};

// Functions of a float32, which keep a NaN. A gradient that is pulled back through one is
// multiplied by its slope.
enum {
  SCULL_NO_ACTIVATION,
  SCULL_RELU,        // max(x, 0). The gradient is 0 unless x > 0.
  SCULL_RELU6,       // min(max(x, 0), 6). The gradient is 0 if x <= 0 or x >= 6.
  SCULL_HARD_SWISH,  // x * min(max(x / 6 + 0.5, 0), 1)
  SCULL_SWISH,       // x / (1 + exp(-x))
  SCULL_GELU,        // x * (1 + erf(x / sqrt(2))) / 2
  SCULL_TANH_GELU,   // x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2
};

// ---- Calls ----
//
// Sizes are at least 1, and axes are listed from the outermost. Strides count elements, and may be
// zero or negative. An operand with no strides is dense and row-major. An output starts as garbage
// and overlaps no input, unless a comment says otherwise.

typedef struct ScullExtent {
  int32_t rank;  // 0 is one point.
  int64_t dims[SCULL_MAX_RANK];
} ScullExtent;

enum {
  SCULL_LOAD,      // The element of input operands[0].
  SCULL_INDEX,     // The int64 `bits`, plus the offset that input operands[0]'s strides give. That
                   // input has no memory.
  SCULL_CONSTANT,  // The value whose bytes start `bits`.
  SCULL_COMPUTE,   // `op` of the values that the earlier instructions operands[...] define.
};

typedef struct ScullInstruction {
  int32_t kind, op;
  int32_t dtype;  // Of the result.
  int32_t operands[3];
  int64_t bits;
} ScullInstruction;

// Runs the instructions at every point of the extent. An output may be the very memory of an input,
// element for element, so store nothing for a point until all its loads are done.
typedef struct ScullMap {
  ScullExtent extent;
  int32_t input_count, output_count, instruction_count;
  int64_t strides[SCULL_MAX_INPUTS][SCULL_MAX_RANK];
  int32_t outputs[SCULL_MAX_OUTPUTS];  // The instruction that each output stores.
  ScullInstruction instructions[SCULL_MAX_INSTRUCTIONS];
} ScullMap;

// Works along the middle axis of [outer, length, inner].
typedef struct ScullAxis {
  int32_t dtype;
  int32_t op;          // For a reduction: SCULL_ADD, SCULL_MAX or SCULL_MIN.
  int32_t descending;  // For a sort.
  int64_t outer, length, inner;
} ScullAxis;

// c[batch..., m, n] = a[batch..., m, k] times b[batch..., k, n].
typedef struct ScullMatmul {
  int32_t dtype;
  ScullExtent batch;
  int64_t a_batch_strides[SCULL_MAX_RANK], b_batch_strides[SCULL_MAX_RANK];
  int64_t m, n, k;
  int64_t a_row_stride, a_column_stride, b_row_stride, b_column_stride;
} ScullMatmul;

// A table and a list have the same extent except along `axis`. An int64 index, read through
// `index_strides` over the list's extent, says where along that axis of the table each element of
// the list belongs. It may be out of range.
typedef struct ScullIndexed {
  int32_t dtype, axis;
  ScullExtent list;
  int64_t table_length;
  int64_t index_strides[SCULL_MAX_RANK];
} ScullIndexed;

typedef struct ScullPutRows {
  int64_t count, table_rows, row_bytes;
} ScullPutRows;

// A window that slides along one axis. Tap t of output o is input o * stride + t * dilation -
// pad_before, which may be outside [0, input) by any amount, even past pad_after.
typedef struct ScullWindow {
  int64_t input, output, kernel, stride, dilation, pad_before, pad_after;
} ScullWindow;

// An image is [planes, input...], and its windows are [planes, kernel..., output...].
typedef struct ScullUnfold {
  int32_t dtype, rank;
  int64_t planes;
  ScullWindow axes[SCULL_MAX_WINDOW_RANK];
  int64_t fill_bits;  // Its first bytes are the value outside the image.
} ScullUnfold;

// Joins each part, [outer, row_bytes[i]], into one [outer, their sum].
typedef struct ScullConcat {
  int32_t count;
  int64_t outer;
  int64_t row_bytes[SCULL_MAX_INPUTS];
} ScullConcat;

// Float32. Images are [batch, height, width, channels], and the filter is
// [out_channels, in_channels / groups, kernel height, kernel width].
typedef struct ScullConv {
  int64_t batch, in_channels, out_channels, groups;
  ScullWindow height, width;
  int32_t has_bias;
} ScullConv;

// Float32, with images as for a convolution.
//
// Max pooling gives, as uint8 in y's shape, the row-major number of each winning tap: the first
// NaN, or else the first of the largest. Taps outside the image are -inf, and a gradient sent to
// one is dropped. Average pooling divides by the number of taps inside the image or, with
// `count_padding`, inside the padded image; a window with no such tap gives 0.
typedef struct ScullPool {
  int64_t batch, channels;
  ScullWindow height, width;
  int32_t count_padding;
} ScullPool;

// Float32 work on an x of [rows, width]. The first output may be the very memory of an input of its
// size, element for element.
typedef struct ScullRows {
  int64_t rows, width;
  float epsilon;  // A deviation is sqrt(variance + epsilon).
  int32_t activation;
  int32_t has_addend;
} ScullRows;

// A matrix for each point of a batch. The elements of a row are adjacent.
typedef struct ScullMatrices {
  int64_t batch_strides[SCULL_MAX_RANK], row_stride;
} ScullMatrices;

// Float32. The weights are the softmax, over the keys, of scale * query * transposed key + mask,
// and y is the weights times the value. If it is `causal`, query i sees only the keys up to i. A
// query whose scores are all -inf gets weights of 0, and a log sum of 0.
//
// If `dropout` is not 0, the weights are numbered in row-major order, starting from the row offset
// times `scores_per_row`. One is kept, and multiplied by `kept_scale`, if SCULL_UNIFORM of the
// random key and its number is at least `dropout`. The others become 0.
//
// The log sums are each query's log of the sum of exp(score), and the row sums its sum of y * dy.
// Both are dense [batch..., queries].
typedef struct ScullAttention {
  ScullExtent batch;
  int64_t queries, keys, features, value_features;
  float scale;
  int32_t causal, has_mask;
  float dropout, kept_scale;
  int64_t scores_per_row;
  ScullMatrices query, key, value, mask;
  ScullMatrices y;  // For the gradient, dy.
  ScullMatrices dquery, dkey, dvalue;
} ScullAttention;

// What follows the float32 sums of SCULL_MATMUL, SCULL_CONV or SCULL_CONV_INPUT_GRAD, in this
// order.
typedef struct ScullEpilogue {
  int32_t has_bias;    // Input 2 is added to each row. A ScullConv's has_bias says the same.
  int32_t has_addend;  // Input 3, which has the result's shape, is added.
  int32_t activation;
  // The result is instead a gradient, which is pulled back through the activation. Input 3 is then
  // not added: it is that activation's input.
  int32_t pulls_back;
} ScullEpilogue;

// Each comment gives the member of ScullCall, and then the inputs -> the outputs.
enum {
  // The primitives, which are enough to run everything.
  SCULL_MAP,       // map
  SCULL_REDUCE,    // axis: x -> [outer, inner]
  SCULL_CUMSUM,    // axis: x -> inclusive running sums
  SCULL_ARGSORT,   // axis: x -> int64 positions. Stable in both directions; NaN is the largest.
  SCULL_MATMUL,    // matmul: a, b -> c
  SCULL_GATHER,    // indexed: table, index -> list. Out of range gives 0.
  SCULL_SCATTER,   // indexed: list, index -> zeros plus the list. Out of range is skipped.
  SCULL_UNFOLD,    // unfold: image -> windows
  SCULL_FOLD,      // unfold: windows -> their sum at each point of the image
  SCULL_PUT_ROWS,  // put_rows: list, int64 row numbers -> table, whose other rows stay as they are.
                   // The last of equal numbers wins, and one out of range is skipped.
  // Whole ops.
  SCULL_CONCAT,            // concat: parts -> whole
  SCULL_CONV,              // conv: x, filter, bias if it has one -> y
  SCULL_CONV_INPUT_GRAD,   // conv: dy, filter -> dx
  SCULL_CONV_FILTER_GRAD,  // conv: x, dy -> dfilter
  SCULL_MAX_POOL,          // pool: x -> y, taps (which has no memory if nothing needs it)
  SCULL_MAX_POOL_GRAD,     // pool: dy, taps -> dx
  SCULL_AVG_POOL,          // pool: x -> y
  SCULL_AVG_POOL_GRAD,     // pool: dy -> dx
  // Whole ops that take each row by itself. Means and biased variances are the rows'. RMS norm
  // takes each mean to be 0, and its gradient lacks layer norm's term for the mean.
  SCULL_LAYER_NORM,       // rows: x, weight, bias -> y, mean, variance
  SCULL_LAYER_NORM_GRAD,  // rows: x, weight, mean, variance, dy -> dx, dweight, dbias
  SCULL_RMS_NORM,         // As SCULL_LAYER_NORM.
  SCULL_RMS_NORM_GRAD,    // As SCULL_LAYER_NORM_GRAD.
  SCULL_SOFTMAX,          // rows: x -> y
  // Labels are int64, and a row whose label is out of range gives zeros.
  SCULL_CROSS_ENTROPY,       // rows: logits, labels -> losses
  SCULL_CROSS_ENTROPY_GRAD,  // rows: logits, labels, dlosses -> dlogits
  // Batch norm. Means and biased variances are the columns', and a scale is a weight over the
  // deviation. y is the activation of (x - mean) * scale + shift + addend. The gradient has no
  // addend, takes the mean and the variance to be x's own, and has a shift only with an activation.
  SCULL_MOMENTS,         // rows: x -> mean, variance
  SCULL_NORMALIZE,       // rows: x, mean, scale, shift, addend if it has one -> y
  SCULL_NORMALIZE_GRAD,  // rows: x, mean, scale, variance, dy, shift -> dx, dweight, dbias
  SCULL_ACTIVATE,        // rows: x -> y
  SCULL_ACTIVATE_GRAD,   // rows: x, dy -> dx
  // After the inputs that are listed come the mask, and the int64 random key and row offset. Those
  // that the call does not use may have no memory.
  SCULL_ATTENTION,       // attention: query, key, value -> y, log sums
  SCULL_ATTENTION_GRAD,  // attention: query, key, value, log sums, row sums, dy -> dquery, dkey,
                         // dvalue
  // y is the activation of the gate, times x.
  SCULL_GATED,       // rows: gate, x -> y
  SCULL_GATED_GRAD,  // rows: gate, x, dy -> dgate, dx
};

typedef struct ScullCall {
  size_t size;
  int32_t kernel;
  union {
    ScullMap map;
    ScullAxis axis;
    ScullMatmul matmul;
    ScullIndexed indexed;
    ScullUnfold unfold;
    ScullPutRows put_rows;
    ScullConcat concat;
    ScullConv conv;
    ScullPool pool;
    ScullRows rows;
    ScullAttention attention;
  } as;  // Its size never changes.
  // The members from here on exist only if `size` says so. A Scull that lacks them also lacks
  // ScullDeviceInfo::features.
  ScullEpilogue epilogue;
  // A bit for each float32 input, and each output, that is stored as bfloat16. The lowest bit is
  // the first operand's. The arithmetic is still float32, and a result is rounded as it is stored.
  uint32_t narrow_inputs, narrow_outputs;
  // The factors of the call's products may be rounded to bfloat16. So may each finished sum, and a
  // bias, but the terms must be added up in float32.
  int32_t may_round;
  // A bit for each input whose offset will be a multiple of 16 in every launch. Only `compile` is
  // told; for `decline` it is 0.
  uint32_t aligned_inputs;
} ScullCall;

// ---- The table ----

// A plug-in defines these as it likes; Scull only holds pointers to them.
typedef struct ScullDevice ScullDevice;
typedef struct ScullMemory ScullMemory;
typedef struct ScullKernel ScullKernel;
typedef struct ScullRecording ScullRecording;

// A place in the chip's memory. An input's offset is a multiple of its element's size, and that of
// an output or of scratch is a multiple of 64. `memory` is NULL for an operand that is left out.
typedef struct ScullPlace {
  ScullMemory* memory;
  uint64_t offset;  // In bytes.
} ScullPlace;

typedef struct ScullOperands {
  size_t size;
  ScullPlace inputs[SCULL_MAX_INPUTS], outputs[SCULL_MAX_OUTPUTS], scratch;
} ScullOperands;

// Scull sets `size` and zeroes the rest. 0 stands for unknown, or for no limit.
typedef struct ScullDeviceInfo {
  size_t size;
  char description[256];
  uint64_t memory_bytes;
  uint64_t largest_allocation;  // Scull never asks for more at once.
  uint64_t features;            // Write it only if `size` shows that it exists.
} ScullDeviceInfo;

// The CPU's threads, lent for one call. `run` calls `body(closure, task, thread)` for each task
// from 0 up to `tasks`, several at once, and returns when all have ended.
typedef struct ScullThreads {
  void (*run)(void* context, int64_t tasks,
              void (*body)(const void* closure, int64_t task, int thread), const void* closure);
  void* context;
} ScullThreads;

// NULL for success. Otherwise the cause, as text that lasts until the same thread's next call.
typedef const char* ScullError;

// Calls come from any thread, but never two at once for one ScullDevice. Those that take none, such
// as `describe`, also come one at a time, but may come while a device is at work. What a pointer
// argument points to lasts only for the call.
//
// A device has one queue: copies and launches take effect in the order of their calls. A launch may
// return before it has run; if it then fails, the next `read` or `finish` must say so.
typedef struct ScullChip {
  size_t size;       // sizeof(ScullChip)
  uint32_t version;  // SCULL_CHIP_VERSION

  ScullError (*count_devices)(int32_t* count);
  ScullError (*describe)(int32_t index, ScullDeviceInfo* info);
  ScullError (*open)(int32_t index, ScullDevice** device);
  // All its memory and kernels have been given back.
  void (*close)(ScullDevice* device);

  // `bytes` is at least 1.
  ScullError (*allocate)(ScullDevice* device, uint64_t bytes, ScullMemory** memory);
  // No queued work uses it.
  void (*release)(ScullDevice* device, ScullMemory* memory);
  // Returns once `from` is no longer needed, which may be before the copy has arrived.
  ScullError (*write)(ScullDevice* device, ScullPlace to, const void* from, uint64_t bytes);
  // Returns once `to` is filled.
  ScullError (*read)(ScullDevice* device, void* to, ScullPlace from, uint64_t bytes);

  // NULL if the chip can run the call, and otherwise the reason, which users see. Scull asks often,
  // also about calls that it will not make, so this should be quick.
  ScullError (*decline)(ScullDevice* device, const ScullCall* call);
  // Readies a call that was not declined. `scratch_bytes`, which starts as 0, is the working memory
  // that each launch will get.
  ScullError (*compile)(ScullDevice* device, const ScullCall* call, ScullKernel** kernel,
                        uint64_t* scratch_bytes);
  // No queued work uses it.
  void (*discard)(ScullDevice* device, ScullKernel* kernel);
  ScullError (*launch)(ScullDevice* device, ScullKernel* kernel, const ScullOperands* operands);
  // Waits until the queue is empty.
  ScullError (*finish)(ScullDevice* device);

  // These three are optional, but go together. They spare a step the cost of its many launches.
  //
  // Makes one thing of `count` launches, and queues nothing. Each has been launched before with
  // these very operands. If it fails, Scull goes on launching them one by one.
  ScullError (*record)(ScullDevice* device, int64_t count, ScullKernel* const* kernels,
                       const ScullOperands* const* operands, ScullRecording** recording);
  // Queues those launches. All their memory still exists.
  ScullError (*replay)(ScullDevice* device, ScullRecording* recording);
  // No queued work uses it. Its kernels still exist, but its memory may not.
  void (*forget)(ScullDevice* device, ScullRecording* recording);

  // Optional. Scull calls it in place of `write` when it has threads to lend, since one core copies
  // a large batch far more slowly than the bus carries it.
  ScullError (*write_with)(ScullDevice* device, ScullPlace to, const void* from, uint64_t bytes,
                           const ScullThreads* threads);
} ScullChip;

// The plug-in's one export. The table lasts as long as the library is loaded.
#ifdef __GNUC__
__attribute__((visibility("default")))
#endif
const ScullChip*
scull_chip(void);

#ifdef __cplusplus
}
#endif

#endif  // SCULL_CHIP_H_
