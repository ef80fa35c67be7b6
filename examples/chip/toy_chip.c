// A whole plug-in, for a chip that has memory of its own and multiplies float32 matrices.
//
// Here the chip's memory is malloc's and its one instruction is a loop. Scull cannot tell: it holds
// only handles, and moves bytes with Write and Read.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "scull/executor/chip/scull_chip.h"

static const uint64_t kCapacity = 256 << 20;

struct ScullDevice {
  uint64_t used_bytes;
};

struct ScullMemory {
  uint64_t bytes;
  unsigned char* cells;
};

struct ScullKernel {
  ScullMatmul product;
};

static void* CellsAt(ScullPlace place) { return place.memory->cells + place.offset; }

static ScullError CountDevices(int32_t* count) {
  *count = 1;
  return NULL;
}

static ScullError Describe(int32_t index, ScullDeviceInfo* info) {
  snprintf(info->description, sizeof(info->description), "toy matrix unit %d", index);
  info->memory_bytes = kCapacity;
  info->largest_allocation = kCapacity / 4;
  return NULL;
}

static ScullError Open(int32_t index, ScullDevice** device) {
  (void)index;
  *device = calloc(1, sizeof(ScullDevice));
  return *device == NULL ? "the host is out of memory" : NULL;
}

static void Close(ScullDevice* device) { free(device); }

static ScullError Allocate(ScullDevice* device, uint64_t bytes, ScullMemory** memory) {
  if (bytes > kCapacity - device->used_bytes) return "the chip's memory is full";
  *memory = malloc(sizeof(ScullMemory) + bytes);
  if (*memory == NULL) return "the host is out of memory";
  **memory = (ScullMemory){bytes, (unsigned char*)(*memory + 1)};
  device->used_bytes += bytes;
  return NULL;
}

static void Release(ScullDevice* device, ScullMemory* memory) {
  device->used_bytes -= memory->bytes;
  free(memory);
}

static ScullError Write(ScullDevice* device, ScullPlace to, const void* from, uint64_t bytes) {
  (void)device;
  memcpy(CellsAt(to), from, bytes);
  return NULL;
}

static ScullError Read(ScullDevice* device, void* to, ScullPlace from, uint64_t bytes) {
  (void)device;
  memcpy(to, CellsAt(from), bytes);
  return NULL;
}

static ScullError Decline(ScullDevice* device, const ScullCall* call) {
  (void)device;
  if (call->kernel != SCULL_MATMUL) return "the chip only multiplies matrices";
  if (call->as.matmul.dtype != SCULL_FLOAT32) return "the chip only has float32";
  return NULL;
}

// A real chip would choose its tiles or build its program here, once for many launches.
static ScullError Compile(ScullDevice* device, const ScullCall* call, ScullKernel** kernel,
                          uint64_t* scratch_bytes) {
  (void)device;
  (void)scratch_bytes;
  *kernel = malloc(sizeof(ScullKernel));
  if (*kernel == NULL) return "the host is out of memory";
  (*kernel)->product = call->as.matmul;
  return NULL;
}

static void Discard(ScullDevice* device, ScullKernel* kernel) {
  (void)device;
  free(kernel);
}

// Multiplies the matrices of the batch from `axis` inwards, and returns where the next result goes.
static float* Multiply(const ScullMatmul* p, int32_t axis, const float* a, const float* b,
                       float* c) {
  if (axis < p->batch.rank) {
    for (int64_t i = 0; i < p->batch.dims[axis]; ++i) {
      c = Multiply(p, axis + 1, a + i * p->a_batch_strides[axis], b + i * p->b_batch_strides[axis],
                   c);
    }
    return c;
  }
  for (int64_t row = 0; row < p->m; ++row) {
    for (int64_t column = 0; column < p->n; ++column) {
      float sum = 0;
      for (int64_t i = 0; i < p->k; ++i) {
        sum += a[row * p->a_row_stride + i * p->a_column_stride] *
               b[i * p->b_row_stride + column * p->b_column_stride];
      }
      *c++ = sum;
    }
  }
  return c;
}

static ScullError Launch(ScullDevice* device, ScullKernel* kernel, const ScullOperands* operands) {
  (void)device;
  Multiply(&kernel->product, 0, CellsAt(operands->inputs[0]), CellsAt(operands->inputs[1]),
           CellsAt(operands->outputs[0]));
  return NULL;
}

// Launch has left nothing in the queue.
static ScullError Finish(ScullDevice* device) {
  (void)device;
  return NULL;
}

const ScullChip* scull_chip(void) {
  static const ScullChip kTable = {
      .size = sizeof(ScullChip),
      .version = SCULL_CHIP_VERSION,
      .count_devices = CountDevices,
      .describe = Describe,
      .open = Open,
      .close = Close,
      .allocate = Allocate,
      .release = Release,
      .write = Write,
      .read = Read,
      .decline = Decline,
      .compile = Compile,
      .discard = Discard,
      .launch = Launch,
      .finish = Finish,
  };
  return &kTable;
}
