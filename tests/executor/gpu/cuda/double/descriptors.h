// A descriptor of the double of cuDNN, and the operations that one can stand for.
#pragma once

#include <cudnn_graph.h>

#include <cstring>
#include <vector>

#include "scull/tests/executor/gpu/cuda/double/machine.h"

namespace cuda_double {

struct Descriptor {
  template <typename T>
  std::vector<T> All(cudnnBackendAttributeName_t name) const {
    Require(attributes.contains(name), "the attribute " + std::to_string(name) + " has been set");
    const std::vector<char>& bytes = attributes.at(name);
    std::vector<T> values(bytes.size() / sizeof(T));
    std::memcpy(static_cast<void*>(values.data()), bytes.data(), bytes.size());
    return values;
  }
  template <typename T>
  T One(cudnnBackendAttributeName_t name) const {
    Require(All<T>(name).size() == 1, "the attribute " + std::to_string(name) + " has one value");
    return All<T>(name)[0];
  }
  // The descriptor that an attribute names, which must still exist.
  const Descriptor& Part(cudnnBackendAttributeName_t name) const;

  cudnnBackendDescriptorType_t type;
  std::map<cudnnBackendAttributeName_t, std::vector<char>> attributes;
  bool is_final = false;
  // For an engine, its configuration or its plan.
  const Descriptor* operation = nullptr;
  std::vector<cudnnBackendNumericalNote_t> notes;
};

// The addresses of an operation's tensors, by their ids.
using Addresses = std::map<int64_t, void*>;

// Checks the operation, and returns whether its tensors are bfloat16.
bool CheckOperation(const Descriptor& operation);
// The work of an operation that has passed that check.
std::function<void()> WorkOf(const Descriptor& operation, const Addresses& addresses);

}  // namespace cuda_double
