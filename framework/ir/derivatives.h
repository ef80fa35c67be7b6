// A derivative that a model asks for is ordinary forward work, which may be differentiated again.
// This header has what layers and the readers of programs need to know about such derivatives.
#pragma once

#include <functional>

#include "scull/framework/var.h"

namespace scull {

// The last op of such a derivative is an identity in this name scope.
inline constexpr char kDerivativeScope[] = "scull.derivative";
// Just before that op come identities in this scope, which nothing reads. They are of each
// differentiated value and its seed, and then of the value that the derivative is with respect to.
// So they say what the derivative means, however its ops compute it.
inline constexpr char kDerivativeSourceScope[] = "scull.derivative_source";

// For a `value` that uses StopGradient as a shortcut, and so has only its first derivative right.
// The derivatives that a model asks for follow what `exact` builds instead, which must have the
// same type and first derivative. Its ops stay in the program only if a derivative needs them.
// Returns `value`.
Var DifferentiatedAs(const Var& value, const std::function<Var()>& exact);

}  // namespace scull
