// Everything in cuDNN's graph interface is a descriptor: it is made, given its attributes and
// finalized, and can then be asked about or given to another.
#pragma once

#include <vector>

#include "scull/executor/gpu/cuda/libraries.h"

namespace scull::gpu::cuda {

// Copies share the descriptor. One keeps alive those that it has been given. A failure throws.
class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type) {
    shared_ = Create("cudnnBackendCreateDescriptor", CreateOfType,
                     Dnn().cudnnBackendDestroyDescriptor, type);
  }

  cudnnBackendDescriptor_t handle() const { return shared_.get(); }

  // T must be the C type that `type` stands for.
  template <typename T>
  Descriptor& Set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                  const std::vector<T>& values) {
    return Set(name, type, values.data(), std::ssize(values));
  }
  template <typename T>
  Descriptor& Set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                  const T& value) {
    return Set(name, type, &value, 1);
  }
  Descriptor& Set(cudnnBackendAttributeName_t name, const Descriptor& other) {
    return Keep(other).Set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, other.handle());
  }
  // For a descriptor that this one was derived from.
  Descriptor& Keep(const Descriptor& other) {
    given_.push_back(other);
    return *this;
  }

  Descriptor& Finalize() {
    Check(Dnn().cudnnBackendFinalize(handle()), "cudnnBackendFinalize");
    return *this;
  }

  // Writes at most `most` values, and returns how many the attribute has.
  int64_t Get(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t most,
              void* values) const {
    int64_t count = 0;
    Check(Dnn().cudnnBackendGetAttribute(handle(), name, type, most, &count, values),
          "cudnnBackendGetAttribute");
    return count;
  }

 private:
  static cudnnStatus_t CreateOfType(cudnnBackendDescriptor_t* handle,
                                    cudnnBackendDescriptorType_t type) {
    return Dnn().cudnnBackendCreateDescriptor(type, handle);
  }

  Descriptor& Set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                  const void* values, int64_t count) {
    Check(Dnn().cudnnBackendSetAttribute(handle(), name, type, count, values),
          "cudnnBackendSetAttribute");
    return *this;
  }

  std::vector<Descriptor> given_;  // They are destroyed after this one.
  std::shared_ptr<std::remove_pointer_t<cudnnBackendDescriptor_t>> shared_;
};

}  // namespace scull::gpu::cuda
