// A library that is loaded when it is first needed. libcurl brings some thirty others with it, and
// linking it would cost every command their time and memory.
#pragma once

#include <dlfcn.h>

#include <string>
#include <string_view>

#include "scull/framework/status.h"

namespace scull::hub {

// It is never unloaded.
class SharedLibrary {
 public:
  SharedLibrary(const std::string& file, std::string_view debian_package)
      : name_(Text(file, " (Debian's ", debian_package, ")")),
        handle_(dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr) NoteFailure();
  }

  // Null if it is missing, and status() then says so.
  template <typename Function>
  Function* Find(const char* name) {
    if (!status_.ok()) return nullptr;
    void* symbol = dlsym(handle_, name);
    if (symbol == nullptr) NoteFailure();
    return reinterpret_cast<Function*>(symbol);
  }

  const absl::Status& status() const { return status_; }

 private:
  void NoteFailure() {
    const char* reason = dlerror();
    status_ = absl::FailedPreconditionError(
        Text("downloading needs ", name_, ": ", reason == nullptr ? "it is incomplete" : reason));
  }

  std::string name_;
  void* handle_;
  absl::Status status_;
};

}  // namespace scull::hub

// Declares a member that points to `function`, in a struct whose first member is `library`.
#define SCULL_HUB_FUNCTION(member, function) \
  decltype(function)* const member = library.Find<decltype(function)>(#function)
