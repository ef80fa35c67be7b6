#include "scull/tests/executor/chip/mock_chip.h"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "scull/executor/cpu/kernels/conv/conv_spec.h"
#include "scull/executor/cpu/kernels/gemm/matmul.h"
#include "scull/executor/cpu/kernels/indexing/indexed.h"
#include "scull/executor/cpu/kernels/indexing/rows.h"
#include "scull/executor/cpu/kernels/rows/reduce.h"
#include "scull/executor/cpu/kernels/rows/sequence.h"
#include "scull/executor/cpu/kernels/windows/pool.h"
#include "scull/executor/cpu/kernels/windows/unfold.h"
#include "scull/executor/devices.h"
#include "scull/executor/kernel_defs/kernel_list.h"
#include "scull/executor/plan/device.h"
#include "scull/framework/tensor.h"
#include "scull/tests/support/matchers.h"

struct ScullMemory {
  scull::Tensor cells;
};

struct ScullKernel {
  scull::BoundKernel bound;
};

struct ScullRecording {
  std::vector<std::pair<const ScullKernel*, ScullOperands>> launches;
};

namespace scull {
namespace {

MockChip* current = nullptr;

int64_t Size(int64_t size) {
  EXPECT_GE(size, 1);
  return size;
}

Extent Of(const ScullExtent& extent) {
  Extent own{extent.rank};
  std::transform(extent.dims, extent.dims + extent.rank, own.dims, Size);
  return own;
}

Strides Of(const int64_t (&strides)[SCULL_MAX_RANK]) {
  Strides own;
  std::ranges::copy(strides, own.of);
  return own;
}

WindowAxis Of(const ScullWindow& w) {
  return {Size(w.input), Size(w.output), w.kernel, w.stride, w.dilation, w.pad_before, w.pad_after};
}

MapSpec Of(const ScullMap& map) {
  MapSpec spec{Of(map.extent), map.input_count, map.output_count, map.instruction_count};
  for (int i = 0; i < map.input_count; ++i) spec.inputs[i] = Of(map.strides[i]);
  std::ranges::copy(map.outputs, spec.outputs);
  for (int i = 0; i < map.instruction_count; ++i) {
    const ScullInstruction& x = map.instructions[i];
    spec.instructions[i] = {static_cast<MapInstruction::Kind>(x.kind),
                            static_cast<Scalar>(x.op),
                            static_cast<DType>(x.dtype),
                            {},
                            x.bits};
    std::ranges::copy(x.operands, spec.instructions[i].operands);
  }
  return spec;
}

KernelSpec SpecOf(const ScullCall& call) {
  const auto& [map, axis, matmul, indexed, unfold, rows, concat, conv, pool] =
      std::tie(call.as.map, call.as.axis, call.as.matmul, call.as.indexed, call.as.unfold,
               call.as.put_rows, call.as.concat, call.as.conv, call.as.pool);
  const auto type = [](int32_t code) { return static_cast<DType>(code); };
  switch (call.kernel) {
    case SCULL_MAP:
      return Of(map);
    case SCULL_REDUCE:
      return cpu::ReduceSpec{static_cast<Scalar>(axis.op), type(axis.dtype), Size(axis.outer),
                             Size(axis.length), Size(axis.inner)};
    case SCULL_CUMSUM:
      return cpu::CumSumSpec{type(axis.dtype), axis.outer, axis.length, axis.inner};
    case SCULL_ARGSORT:
      return cpu::ArgSortSpec{type(axis.dtype), axis.descending != 0, axis.outer, axis.length,
                              axis.inner};
    case SCULL_MATMUL:
      return cpu::MatmulSpec{type(matmul.dtype),
                             Of(matmul.batch),
                             Of(matmul.a_batch_strides),
                             Of(matmul.b_batch_strides),
                             Size(matmul.m),
                             Size(matmul.n),
                             Size(matmul.k),
                             matmul.a_row_stride,
                             matmul.a_column_stride,
                             matmul.b_row_stride,
                             matmul.b_column_stride};
    case SCULL_GATHER:
    case SCULL_SCATTER:
      return cpu::IndexedSpec{type(indexed.dtype), Of(indexed.list), indexed.axis,
                              Size(indexed.table_length), Of(indexed.index_strides)};
    case SCULL_UNFOLD:
    case SCULL_FOLD: {
      cpu::UnfoldSpec spec{
          type(unfold.dtype), unfold.rank, Size(unfold.planes), {}, unfold.fill_bits};
      for (int i = 0; i < unfold.rank; ++i) spec.axes[i] = Of(unfold.axes[i]);
      return spec;
    }
    case SCULL_PUT_ROWS:
      return cpu::PutRowsSpec{Size(rows.count), rows.table_rows, rows.row_bytes};
    case SCULL_CONCAT: {
      cpu::ConcatSpec spec{concat.count, Size(concat.outer)};
      std::ranges::copy(concat.row_bytes, spec.row_bytes);
      return spec;
    }
    case SCULL_CONV:
    case SCULL_CONV_INPUT_GRAD:
    case SCULL_CONV_FILTER_GRAD:
      return cpu::ConvSpec{
          Size(conv.batch), conv.in_channels, conv.out_channels,           conv.groups,
          Of(conv.height),  Of(conv.width),   {.bias = conv.has_bias != 0}};
    default:
      return cpu::PoolSpec{Size(pool.batch), pool.channels, Of(pool.height), Of(pool.width),
                           pool.count_padding != 0};
  }
}

KernelCall CallOf(const ScullCall& call) {
  const auto code = [](const KernelDef* kernel) { return kernel->chip.code; };
  return {*std::ranges::find(kernels::kAll, call.kernel, code), SpecOf(call)};
}

std::byte* At(ScullPlace place, uint64_t bytes = 1) {
  if (place.memory == nullptr) return nullptr;
  EXPECT_LE(place.offset + bytes, place.memory->cells.byte_size());
  return place.memory->cells.mutable_bytes() + place.offset;
}

}  // namespace
}  // namespace scull

struct ScullDevice {
  using Launch = std::pair<const ScullKernel*, ScullOperands>;

  ScullDevice() { ++chip.open_handles_; }
  ~ScullDevice() { --chip.open_handles_; }

  // Held during each call.
  std::unique_lock<std::mutex> Enter(int new_handles = 0) {
    std::unique_lock lock(busy, std::try_to_lock);
    EXPECT_TRUE(lock.owns_lock()) << "two calls at once";
    chip.open_handles_ += new_handles;
    return lock;
  }

  ScullError Try(const char* action) {
    ++chip.counts[action];
    return chip.fails(action) ? "the mock was told to fail" : nullptr;
  }

  void Drain() {
    for (const auto& [kernel, operands] : std::exchange(queue, {})) {
      if (late_error == nullptr) late_error = Try("run");
      if (late_error != nullptr) return;
      const void* inputs[SCULL_MAX_INPUTS];
      void* outputs[SCULL_MAX_OUTPUTS];
      std::ranges::transform(operands.inputs, inputs, [](ScullPlace x) { return scull::At(x); });
      std::ranges::transform(operands.outputs, outputs, [](ScullPlace x) {
        EXPECT_EQ(x.offset % 64, 0);
        return scull::At(x);
      });
      EXPECT_OK(cpu.Launch(kernel->bound, inputs, outputs,
                           {scull::At(operands.scratch, kernel->bound.scratch_bytes)}));
    }
  }

  ScullError Wait(const char* action) {
    Drain();
    return late_error != nullptr ? std::exchange(late_error, nullptr) : Try(action);
  }

  void ExpectUnused(const void* handle) const {
    for (const auto& [kernel, operands] : queue) {
      EXPECT_NE(handle, kernel);
      for (const ScullPlace& input : operands.inputs) EXPECT_NE(handle, input.memory);
      for (const ScullPlace& output : operands.outputs) EXPECT_NE(handle, output.memory);
    }
  }

  scull::MockChip& chip = *scull::current;
  const scull::Device cpu;
  std::mutex busy;
  std::vector<Launch> queue;
  ScullError late_error = nullptr;
};

namespace scull {

ScullChip MockChip::Table() {
  return {
      .size = sizeof(ScullChip),
      .version = SCULL_CHIP_VERSION,
      .count_devices = [](int32_t* count) -> ScullError {
        *count = 2;
        return current == nullptr ? "no test has made a mock" : nullptr;
      },
      .describe = [](int32_t, ScullDeviceInfo* info) -> ScullError {
        std::strcpy(info->description, "a mock");
        info->largest_allocation = current->largest_allocation;
        return nullptr;
      },
      .open = [](int32_t, ScullDevice** device) -> ScullError {
        *device = new ScullDevice;
        return nullptr;
      },
      .close = [](ScullDevice* device) { delete device; },
      .allocate = [](ScullDevice* device, uint64_t bytes, ScullMemory** memory) -> ScullError {
        const auto lock = device->Enter();
        EXPECT_LE(Size(bytes) - 1, device->chip.largest_allocation - 1);
        if (const ScullError error = device->Try("allocate")) return error;
        *memory = new ScullMemory{*Tensor::Allocate(DType::kUInt8, {Size(bytes)})};
        std::memset(At({*memory}), 0xff, bytes);
        ++device->chip.open_handles_;
        return nullptr;
      },
      .release =
          [](ScullDevice* device, ScullMemory* memory) {
            const auto lock = device->Enter(-1);
            device->ExpectUnused(memory);
            delete memory;
          },
      .write =
          [](ScullDevice* device, ScullPlace to, const void* from, uint64_t bytes) {
            const auto lock = device->Enter();
            device->Drain();
            const ScullError error = device->Try("write");
            if (error == nullptr) std::memcpy(At(to, bytes), from, bytes);
            device->chip.bytes_written += bytes;
            return error;
          },
      .read =
          [](ScullDevice* device, void* to, ScullPlace from, uint64_t bytes) {
            const auto lock = device->Enter();
            const ScullError error = device->Wait("read");
            if (error == nullptr) std::memcpy(to, At(from, bytes), bytes);
            device->chip.bytes_read += bytes;
            return error;
          },
      .decline = [](ScullDevice* device, const ScullCall* call) -> ScullError {
        const auto lock = device->Enter();
        EXPECT_FALSE(call->epilogue.has_addend || call->epilogue.activation ||
                     call->narrow_inputs || call->narrow_outputs || call->may_round)
            << "it has none of the features";
        if (!device->chip.takes(*call) || call->kernel > SCULL_AVG_POOL_GRAD)
          return "the mock declines it";
        const auto bound = device->cpu.Bind(CallOf(*call), 1);
        return bound->scratch_bytes > device->chip.largest_allocation - 1
                   ? "its scratch is too large"
                   : nullptr;
      },
      .compile = [](ScullDevice* device, const ScullCall* call, ScullKernel** kernel,
                    uint64_t* scratch_bytes) -> ScullError {
        const auto lock = device->Enter();
        EXPECT_TRUE(device->chip.takes(*call));
        if (const ScullError error = device->Try("compile")) return error;
        *kernel = new ScullKernel{*device->cpu.Bind(CallOf(*call), 1)};
        *scratch_bytes = (*kernel)->bound.scratch_bytes;
        ++device->chip.open_handles_;
        return nullptr;
      },
      .discard =
          [](ScullDevice* device, ScullKernel* kernel) {
            const auto lock = device->Enter(-1);
            device->ExpectUnused(kernel);
            delete kernel;
          },
      .launch =
          [](ScullDevice* device, ScullKernel* kernel, const ScullOperands* operands) {
            const auto lock = device->Enter();
            const ScullError error = device->Try("launch");
            if (error == nullptr) device->queue.emplace_back(kernel, *operands);
            return error;
          },
      .finish =
          [](ScullDevice* device) {
            const auto lock = device->Enter();
            return device->Wait("finish");
          },
      .record = [](ScullDevice* device, int64_t count, ScullKernel* const* kernels,
                   const ScullOperands* const* operands, ScullRecording** recording) -> ScullError {
        const auto lock = device->Enter();
        if (const ScullError error = device->Try("record")) return error;
        *recording = new ScullRecording;
        for (int64_t i = 0; i < count; ++i)
          (*recording)->launches.emplace_back(kernels[i], *operands[i]);
        ++device->chip.open_handles_;
        return nullptr;
      },
      .replay =
          [](ScullDevice* device, ScullRecording* recording) {
            const auto lock = device->Enter();
            const ScullError error = device->Try("replay");
            if (error == nullptr)
              std::ranges::copy(recording->launches, std::back_inserter(device->queue));
            return error;
          },
      .forget =
          [](ScullDevice* device, ScullRecording* recording) {
            const auto lock = device->Enter(-1);
            delete recording;
          },
  };
}

MockChip::MockChip() {
  static const ScullChip kTable = Table();
  static const absl::Status registered = RegisterChip("mock", &kTable);
  EXPECT_OK(registered);
  current = this;
}

MockChip::~MockChip() {
  EXPECT_EQ(open_handles_, 0);
  current = nullptr;
}

void MockChip::TakeOnly(const std::vector<int>& kernels) {
  takes = [kernels](const ScullCall& call) { return std::ranges::count(kernels, call.kernel) > 0; };
}

}  // namespace scull
