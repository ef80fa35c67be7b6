// The functions that a template can call by name, apart from `namespace`, which is the evaluator's.
#pragma once

#include <string>

#include "absl/time/civil_time.h"
#include "scull/io/data/chat/jinja/value.h"

namespace scull::jinja {

Value Range(const Arguments& arguments);
Value MakeDict(const Arguments& arguments);
[[noreturn]] Value RaiseException(const Arguments& arguments);

// `strftime_now`, for which it is always the start of `day`. Names are English in every locale.
Function StrftimeOn(absl::CivilDay day);

}  // namespace scull::jinja
