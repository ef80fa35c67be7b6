#include "scull/executor/gpu/cuda/programs.h"

#include "scull/executor/gpu/codegen/text.h"

namespace scull::gpu::cuda {
namespace {

std::string NvrtcVersion() {
  int major = 0, minor = 0;
  Check(Nvrtc().nvrtcVersion(&major, &minor), "nvrtcVersion");
  return Text("NVRTC ", major, ".", minor);
}

void DestroyProgram(nvrtcProgram program) { Nvrtc().nvrtcDestroyProgram(&program); }

// Calls one of the pairs of functions that give the size of a program's text, and then the text.
std::string TextOf(nvrtcProgram program, nvrtcResult (*get_size)(nvrtcProgram, size_t*),
                   nvrtcResult (*get)(nvrtcProgram, char*)) {
  size_t size = 0;
  Check(get_size(program, &size), "NVRTC");
  std::string text(size, '\0');
  Check(get(program, text.data()), "NVRTC");
  return text;
}

}  // namespace

// Without --fmad=false, a result would depend on which operations the compiler fuses. Division and
// square roots are exact by default, and subnormals are kept.
Programs::Programs(int capability)
    : options_({Text("--gpu-architecture=sm_", capability), "--std=c++17", "-default-device",
                "--fmad=false", "--disable-warnings"}) {}

CUfunction Programs::KernelOf(const std::string& name, const std::string& source) {
  auto found = modules_.find(source);
  if (found == modules_.end()) found = modules_.emplace(source, Load(source)).first;
  CUfunction kernel = nullptr;
  Check(Driver().cuModuleGetFunction(&kernel, found->second.get(), name.c_str()),
        "cuModuleGetFunction");
  return kernel;
}

Programs::Module Programs::Load(const std::string& source) const {
  std::string key = NvrtcVersion();
  for (const std::string& option : options_) key += " " + option;
  key += "\n" + source;
  std::optional<std::string> binary = cache_.Load(key);
  if (!binary) {
    binary = Compile(source);
    if (cache_.CanStore()) cache_.Store(key, *binary);
  }
  return Create("cuModuleLoadData", Driver().cuModuleLoadData, Driver().cuModuleUnload,
                binary->data());
}

std::string Programs::Compile(const std::string& source) const {
  const auto program = Create("nvrtcCreateProgram", Nvrtc().nvrtcCreateProgram, DestroyProgram,
                              source.c_str(), "kernel.cu", 0, nullptr, nullptr);
  std::vector<const char*> options;
  for (const std::string& option : options_) options.push_back(option.c_str());
  const nvrtcResult code =
      Nvrtc().nvrtcCompileProgram(program.get(), static_cast<int>(options.size()), options.data());
  if (code != NVRTC_SUCCESS) {
    const std::string log =
        TextOf(program.get(), Nvrtc().nvrtcGetProgramLogSize, Nvrtc().nvrtcGetProgramLog);
    throw std::runtime_error(Text(NvrtcVersion(), " gave ", Nvrtc().nvrtcGetErrorString(code),
                                  " for ", options_[0], ":\n", log));
  }
  return TextOf(program.get(), Nvrtc().nvrtcGetCUBINSize, Nvrtc().nvrtcGetCUBIN);
}

}  // namespace scull::gpu::cuda
