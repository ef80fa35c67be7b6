// The double of NVRTC. The real NVRTC compiles each source for sm_80 and sm_90, and must accept it.
// The host's compiler then makes of the same source what the double of the driver runs.
#include <dlfcn.h>
#include <nvrtc.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <vector>

#include "scull/tests/executor/gpu/cuda/double/host_source.h"
#include "scull/tests/executor/gpu/cuda/double/machine.h"

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): these names are our own.

struct _nvrtcProgram {
  std::string source, log, image;
};

namespace {

using cuda_double::Require;

constexpr std::string_view kArchitectureOption = "--gpu-architecture=sm_";

// It has this library's name, so it is loaded by its path. It would not look there for its
// builtins.
void* RealNvrtc() {
  static void* const library = [] {
    const auto builtins =
        std::filesystem::path(SCULL_REAL_NVRTC).replace_filename("libnvrtc-builtins.so");
    dlopen(builtins.c_str(), RTLD_NOW | RTLD_LOCAL);
    return dlopen(SCULL_REAL_NVRTC, RTLD_NOW | RTLD_LOCAL);
  }();
  Require(library != nullptr, "the real NVRTC loads");
  return library;
}
#define SCULL_REAL(name) reinterpret_cast<decltype(&(name))>(dlsym(RealNvrtc(), #name))

// Empty if the real NVRTC makes machine code of it, and otherwise its complaint.
std::string RealComplaint(const std::string& source, std::vector<const char*> options) {
  for (const char* architecture : {"--gpu-architecture=sm_80", "--gpu-architecture=sm_90"}) {
    options.push_back(architecture);
    nvrtcProgram program = nullptr;
    SCULL_REAL(nvrtcCreateProgram)(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr);
    const nvrtcResult code =
        SCULL_REAL(nvrtcCompileProgram)(program, options.size(), options.data());
    size_t log_bytes = 0, machine_code_bytes = 0;
    SCULL_REAL(nvrtcGetProgramLogSize)(program, &log_bytes);
    std::string log(log_bytes, '\0');
    SCULL_REAL(nvrtcGetProgramLog)(program, log.data());
    SCULL_REAL(nvrtcGetCUBINSize)(program, &machine_code_bytes);
    SCULL_REAL(nvrtcDestroyProgram)(&program);
    if (code != NVRTC_SUCCESS || machine_code_bytes == 0)
      return architecture + ("\n" + log) + source;
    options.pop_back();
  }
  return "";
}

std::string CompiledForHost(const std::string& source) {
  namespace fs = std::filesystem;
  const std::string stem = fs::temp_directory_path() / ("scull-double-" + std::to_string(getpid()));
  constexpr std::string_view kBeforeName = "KERNEL void ";
  const size_t name = source.find(kBeforeName) + kBeforeName.size();
  std::ofstream(stem + ".cc") << "#define KERNEL_NAME "
                              << source.substr(name, source.find('(', name) - name)
                              << cuda_double::kBeforeKernel << cuda_double::kWarpInstructions
                              << source << cuda_double::kAfterKernel;
  const std::string command = "'" SCULL_CXX
                              "' -std=c++17 -O1 -w -ffp-contract=off -fno-strict-aliasing "
                              "-fsanitize=alignment -fsanitize-undefined-trap-on-error "
                              "-shared -fPIC -nostdlib -Wl,-Bsymbolic -o '" +
                              stem + ".so' '" + stem + ".cc'";
  Require(std::system(command.c_str()) == 0, "the host's compiler accepts\n" + source);
  std::ostringstream library;
  library << std::ifstream(stem + ".so", std::ios::binary).rdbuf();
  fs::remove(stem + ".cc");
  fs::remove(stem + ".so");
  return library.str();
}

nvrtcResult GiveSize(const std::string& text, size_t* size) {
  *size = text.size();
  return NVRTC_SUCCESS;
}

nvrtcResult Give(const std::string& text, char* to) {
  std::ranges::copy(text, to);
  return NVRTC_SUCCESS;
}

}  // namespace

// No real NVRTC has this version, so no cache can take the double's images for machine code.
nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = 0;
  *minor = 1;
  return NVRTC_SUCCESS;
}

const char* nvrtcGetErrorString(nvrtcResult /*code*/) { return "NVRTC_ERROR_COMPILATION"; }

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* /*name*/,
                               int header_count, const char* const* /*headers*/,
                               const char* const* /*header_names*/) {
  Require(header_count == 0, "the double knows no headers");
  *program = new _nvrtcProgram{source};
  ++cuda_double::TheMachine().live_handles;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete *program;
  --cuda_double::TheMachine().live_handles;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* given) {
  if (cuda_double::Fails("nvrtcCompileProgram")) {
    program->log = "the double was told to fail";
    return NVRTC_ERROR_COMPILATION;
  }
  cuda_double::ImageHeader header{};
  std::vector<const char*> options;
  for (const std::string_view option : std::vector(given, given + count)) {
    if (option.starts_with(kArchitectureOption)) {
      header.capability = std::atoi(option.data() + kArchitectureOption.size());
    } else {
      options.push_back(option.data());
    }
  }
  Require(std::ranges::count(options, std::string_view("--fmad=false")) == 1,
          "the compiler fuses no operations on its own");
  const std::string complaint = RealComplaint(program->source, options);
  Require(complaint.empty(), "NVRTC accepts the kernel for " + complaint);
  const std::string library = CompiledForHost(program->source);
  header.library_bytes = library.size();
  header.has_barriers = program->source.find("BARRIER;") != std::string::npos;
  program->image = std::string(reinterpret_cast<const char*>(&header), sizeof(header)) + library;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) {
  return GiveSize(program->log, size);
}
nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) { return Give(program->log, log); }
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  return GiveSize(program->image, size);
}
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* image) { return Give(program->image, image); }

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
