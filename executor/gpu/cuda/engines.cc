#include "scull/executor/gpu/cuda/engines.h"

#include <algorithm>
#include <string>

#include "scull/executor/gpu/codegen/text.h"

namespace scull::gpu::cuda {
namespace {

constexpr int64_t kMostWorkspaceBytes = 1 << 30;

// cuDNN fills in descriptors that the caller has made.
std::vector<Descriptor> ConfigurationsOf(const Descriptor& heuristics) {
  constexpr auto kResults = CUDNN_ATTR_ENGINEHEUR_RESULTS;
  const int64_t most = heuristics.Get(kResults, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr);
  if (most == 0) return {};
  std::vector<Descriptor> configurations;
  std::vector<cudnnBackendDescriptor_t> handles;
  while (std::ssize(handles) < most)
    handles.push_back(configurations.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).handle());
  const int64_t count =
      heuristics.Get(kResults, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, handles.data());
  configurations.erase(configurations.begin() + std::min(count, most), configurations.end());
  return configurations;
}

// An engine that is not for tensor cores is several times slower, and may have no notes although it
// is inexact.
bool IsExactAndDeterministic(const Descriptor& configuration) {
  const Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  cudnnBackendDescriptor_t handle = engine.handle();
  configuration.Get(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                    static_cast<void*>(&handle));
  std::vector<cudnnBackendNumericalNote_t> notes(CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  notes.resize(engine.Get(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                          std::ssize(notes), notes.data()));
  std::erase(notes, CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP);
  return notes.size() == 1 && notes[0] == CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
}

// The heuristics may name an engine that then turns out not to support the operation, or whose code
// cannot be compiled or loaded. This throws for such an engine.
Descriptor PlanOf(cudnnHandle_t library, const Descriptor& configuration) {
  Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  plan.Set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, library)
      .Set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration)
      .Finalize();
  if (const int64_t bytes = WorkspaceBytesOf(plan); bytes > kMostWorkspaceBytes)
    throw std::runtime_error(Text("it needs ", bytes >> 20, " MiB of workspace"));
  return plan;
}

}  // namespace

Descriptor ExecutionPlanFor(cudnnHandle_t library, const Descriptor& operation) {
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.Set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation)
      .Set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, library)
      .Finalize();
  std::string cause = "it offers no engine that is both exact and deterministic";
  // Mode B takes longer to ask than mode A, and chooses better.
  for (const auto mode : {CUDNN_HEUR_MODE_B, CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    heuristics.Set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
        .Set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
    if (Dnn().cudnnBackendFinalize(heuristics.handle()) != CUDNN_STATUS_SUCCESS) continue;
    for (Descriptor& configuration : ConfigurationsOf(heuristics)) {
      if (!IsExactAndDeterministic(configuration)) continue;
      try {
        return PlanOf(library, configuration.Keep(heuristics));
      } catch (const std::runtime_error& error) {
        cause = Text("for the last engine that was tried, ", error.what());
      }
    }
  }
  throw std::runtime_error(cause);
}

int64_t WorkspaceBytesOf(const Descriptor& plan) {
  int64_t bytes = 0;
  plan.Get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &bytes);
  return bytes;
}

}  // namespace scull::gpu::cuda
