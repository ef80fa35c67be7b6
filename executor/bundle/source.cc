#include "scull/executor/bundle/source.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "scull/executor/runtime/plan_run.h"

namespace scull::bundling {
namespace {

// Of the arena and of each constant, as the kernels expect of their scratch.
constexpr size_t kAlignment = 64;

// The library's header. $0 is its name, and $1 the prefix of its macros.
constexpr char kHeader[] =
    R"(/* Written by `scull bundle`. Link with lib$0.a and the C++ runtime: -l$0 -lstdc++ -lm. */
#ifndef $1_BUNDLE_H_
#define $1_BUNDLE_H_

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The elements of each array, which is dense and row-major. */
$2
/* Working memory, with any alignment and any contents. */
#define $1_MEMORY_BYTES $3

$4/* Returns null, or a constant message that says why the inputs were refused. It allocates
   nothing and keeps nothing; calls that overlap need memory of their own. No two arrays may
   overlap. */
$5;

#ifdef __cplusplus
}
#endif
#endif
)";

// What the header also holds if the library may use several threads.
constexpr char kThreadsPart[] = R"(#define $1_THREADS $2
/* `run` must call body(closure, task, worker) for each task in [0, tasks), and wait.
   Calls that overlap need different workers, below $1_THREADS. */
typedef struct {
  void (*run)(void* context, int64_t tasks,
              void (*body)(const void* closure, int64_t task, int worker), const void* closure);
  void* context;
} $0_threads; /* Null runs on the calling thread. */

)";

// The library's source. The linker keeps only the kernels whose entries, $2, are declared here.
constexpr char kCode[] =
    R"code(// Written by `scull bundle`: the compiled plan, one kernel call a step.
#include "$0.h"

asm(".pushsection .rodata\n.balign $1\n$0_constants:\n.incbin \"$0.bin\"\n.popsection");
extern const char constants[] asm("$0_constants") __attribute__((visibility("hidden")));

namespace scull {
namespace cpu { struct Workspace; }
typedef void Entry(const void*, const void* const*, void* const*, const cpu::Workspace&);
namespace bundle {
struct Threads;
void Launch(Entry* kernel, const void* params, const void* const* inputs, void* const* outputs,
            void* scratch, int workers, const Threads* threads);
}
}

$2
struct Inputs { const void* of[$3]; };
struct Outputs { void* of[$4]; };

template <scull::Entry* kKernel>
static void Run(const void* params, const Inputs& inputs, const Outputs& outputs, void* scratch,
                const scull::bundle::Threads* threads) {
  scull::bundle::Launch(kKernel, params, inputs.of, outputs.of, scratch, $5, threads);
}

$6 {
$7  if (memory == nullptr) return "memory is null";
  char* const arena = (char*)memory + -(uintptr_t)memory % $1;
  const auto* const pool = (const scull::bundle::Threads*)$8;
$9  return nullptr;
}
)code";

// A bundle is one list of kernel calls, with no loop and no branch.
class StraightLineCpu final : public Device {
 public:
  bool RunsBodies() const override { return false; }
};

// `text` as a C string literal. Names come from files, so whatever could end a string or a comment
// is written in octal.
std::string Quoted(std::string_view text) {
  std::string quoted = "\"";
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if (absl::ascii_isprint(byte) &&
        std::string_view("\"\\?*").find(letter) == std::string_view::npos) {
      quoted += letter;
    } else {
      quoted += Text('\\', byte / 64, byte / 8 % 8, byte % 8);
    }
  }
  return quoted + '"';
}

std::string CType(DType dtype) {
  if (IsHalf(dtype)) return "uint16_t";  // C has no such floats, so the caller gives their bits.
  if (IsFloat(dtype)) return dtype == DType::kFloat32 ? "float" : "double";
  return dtype == DType::kBool ? "uint8_t" : Text(dtype, "_t");
}

// Runs a plan's preparation, and returns what it fetches. The results start as zeros, so that bytes
// which no kernel writes are the same in every bundle.
absl::StatusOr<std::vector<Tensor>> Prepare(const Plan& plan, const TensorMap& weights,
                                            const Device& cpu) {
  SCULL_ASSIGN_OR_RETURN(const auto arena, cpu.Allocate(plan.summary.arena_bytes));
  std::vector<void*> blocks = {nullptr, arena.get()};  // Address::kNowhere and Address::kArena.
  std::vector<Tensor> values;
  for (const External& external : plan.externals) {
    Tensor& value = values.emplace_back(
        external.kind == Buffer::Kind::kState ? weights.at(external.name) : external.constant);
    if (external.kind == Buffer::Kind::kFetch) {
      SCULL_ASSIGN_OR_RETURN(value, Tensor::Zeros(external.dtype, external.dims));
    }
    blocks.push_back(const_cast<std::byte*>(value.bytes()));  // Only the fetches are written.
  }
  PlanRun run(plan, cpu, std::move(blocks));
  for (int step = 0; step < std::ssize(plan.steps); ++step) run.Launch(step, {});
  SCULL_RETURN_IF_ERROR(run.status());
  std::vector<Tensor> fetched;
  for (const int external : plan.fetches) fetched.push_back(values[external]);
  return fetched;
}

// Compiles the request for the CPU, and works out every value that no call changes, such as packed
// weights. Each external that is no feed and no fetch then has its value in `constant`.
absl::StatusOr<Plan> FrozenPlan(const SourceRequest& request) {
  std::vector<std::string> fetches;
  for (const auto& [name, var] : request.outputs.outputs) fetches.push_back(var);
  const StraightLineCpu cpu;
  SCULL_ASSIGN_OR_RETURN(
      Plan plan, CompilePlan(request.program, request.feeds, fetches, cpu, {}, request.threads));
  std::vector<Tensor> derived;
  if (plan.preparation != nullptr) {
    SCULL_ASSIGN_OR_RETURN(derived, Prepare(*plan.preparation, request.weights, cpu));
  }
  for (External& external : plan.externals) {
    if (external.kind == Buffer::Kind::kState)
      external.constant = request.weights.at(external.name);
    if (external.kind == Buffer::Kind::kDerived)
      external.constant = derived[external.derivation.fetch];
  }
  return plan;
}

class Printer {
 public:
  Printer(const Plan& plan, const SourceRequest& request)
      : plan_(plan),
        request_(request),
        macro_(absl::AsciiStrToUpper(request.name)),
        blocks_(Address::kFirstExternal + plan_.externals.size()) {}

  Source Print() && {
    for (const VarDesc& input : request_.program.VarsOfKind(VarKind::kInput)) {
      const auto found = std::ranges::find(plan_.externals, input.name, &External::name);
      const int64_t external =
          found == plan_.externals.end() ? -1 : found - plan_.externals.begin();
      AddPort(input.name, input.type.dtype, request_.feeds.at(input.name).dims(), external, true);
    }
    for (size_t i = 0; i < plan_.fetches.size(); ++i) {
      const External& fetch = plan_.externals[plan_.fetches[i]];
      AddPort(request_.outputs.outputs[i].first, fetch.dtype, fetch.dims, plan_.fetches[i], false);
    }
    parameters_.emplace_back("void* memory");
    if (request_.threads > 1)
      parameters_.push_back(Text("const ", request_.name, "_threads* threads"));
    source_.declaration =
        Text("const char* ", request_.name, "_run(", absl::StrJoin(parameters_, ", "), ")");
    source_.memory_bytes = plan_.summary.arena_bytes + kAlignment;
    source_.header = Header(request_.class_names);
    source_.code = Code();
    return std::move(source_);
  }

 private:
  // Adds a parameter of the function, its macro and its null check. The prefix keeps a name from
  // being a keyword or a macro. `external` is an index into Plan::externals, or -1 for an input
  // whose shape alone is read.
  void AddPort(const std::string& port, DType dtype, const Ints& dims, int64_t external,
               bool is_input) {
    std::string name = Identifier(Text(is_input ? "in_" : "out_", port));
    while (!taken_.insert(absl::AsciiStrToUpper(name)).second) name += '2';
    parameters_.push_back(Text(is_input ? "const " : "", CType(dtype), "* ", name));
    counts_ += Text("#define ", macro_, "_", absl::AsciiStrToUpper(name), "_COUNT ",
                    ElementCount(dims), " /* ", Quoted(port), ": ", dtype, dims, " */\n");
    if (external < 0 || ElementCount(dims) == 0) return;
    blocks_[Address::kFirstExternal + external] =
        Text(is_input ? "(const char*)" : "(char*)", name);
    checks_ += Text("  if (", name, " == nullptr) return \"", name, " is null\";\n");
  }

  std::string Header(const std::vector<std::string>& class_names) const {
    std::string parts;
    if (!class_names.empty()) {
      parts = absl::Substitute("#define $0_CLASS_COUNT $1\n#define $0_CLASS_NAMES {", macro_,
                               class_names.size());
      for (const std::string& name : class_names) parts += Text(" \\\n    ", Quoted(name), ",");
      parts += "}\n\n";
    }
    if (request_.threads > 1)
      parts += absl::Substitute(kThreadsPart, request_.name, macro_, request_.threads);
    return absl::Substitute(kHeader, request_.name, macro_, counts_, source_.memory_bytes, parts,
                            source_.declaration);
  }

  // Adds bytes to the constants and returns their offset. Equal small values, such as the kernels'
  // parameters, are stored once.
  size_t Store(std::string_view bytes) {
    constexpr size_t kLargestShared = 8 << 10;
    const size_t next = (source_.constants.size() + kAlignment - 1) / kAlignment * kAlignment;
    if (bytes.size() <= kLargestShared) {
      if (const auto [entry, is_new] = stored_.emplace(bytes, next); !is_new) return entry->second;
    }
    source_.constants.resize(next);
    source_.constants += bytes;
    return next;
  }

  // The C++ expression for an address. A constant is stored when it is first used.
  std::string Pointer(const Address& address) {
    if (address.block == Address::kNowhere) return "nullptr";
    if (address.block == Address::kArena) return Text("arena + ", address.offset);
    std::string& block = blocks_[address.block];
    if (block.empty()) {
      const Tensor& value = plan_.externals[address.block - Address::kFirstExternal].constant;
      block = Text("constants + ",
                   Store({reinterpret_cast<const char*>(value.bytes()), value.byte_size()}));
    }
    return address.offset == 0 ? block : Text(block, " + ", address.offset);
  }

  std::string Pointers(const std::vector<Address>& addresses) {
    std::vector<std::string> pointers;
    for (const Address& address : addresses) pointers.push_back(Pointer(address));
    return absl::StrJoin(pointers, ", ");
  }

  // A bundle's messages are constant text, so they show only values that no call changes.
  std::string Check(const PlanStep& step) {
    std::string message = step.check.message;
    for (size_t i = 0; i < step.check.shown.size(); ++i) {
      const Address& address = step.inputs[i + 1];
      const int external = address.block - Address::kFirstExternal;
      const Tensor value = external >= 0 ? plan_.externals[external].constant : Tensor();
      absl::StrReplaceAll({{Text("{", i, "}"), value.size() == 1 ? Text(value.At(0)) : "_"}},
                          &message);
    }
    return Text("  if (__builtin_memchr(", Pointer(step.inputs[0]), ", 0, ",
                ElementCount(step.check.dims), ")) return ", Quoted(message), ";\n");
  }

  std::string Call(const PlanStep& step) {
    const std::span<const std::byte> params = step.bound.params.bytes();
    entries_.insert(step.bound.kernel->cpu.symbol);
    // Each of these may store a constant, so their order fixes that of the constants.
    std::string call = Text("  Run<", step.bound.kernel->cpu.symbol, ">(constants + ",
                            Store({reinterpret_cast<const char*>(params.data()), params.size()}));
    call += Text(", {{", Pointers(step.inputs), "}}");
    return Text(call, ", {{", Pointers(step.outputs), "}}, ", Pointer(step.scratch), ", pool);\n");
  }

  std::string Code() {
    std::string steps;
    for (size_t i = 0; i < plan_.steps.size(); ++i) {
      const PlanStep& step = plan_.steps[i];
      steps +=
          Text("  // ", step.bound.kernel->name, " ", Quoted(plan_.summary.steps[i].name), "\n");
      steps += step.bound.kernel == &kernels::kCheck ? Check(step) : Call(step);
    }
    std::string entries;
    for (const std::string& symbol : entries_)
      entries += Text("extern \"C\" scull::Entry ", symbol, ";\n");
    return absl::Substitute(kCode, request_.name, kAlignment, entries, kMaxMapInputs,
                            kMaxMapOutputs, request_.threads, source_.declaration, checks_,
                            request_.threads > 1 ? "threads" : "nullptr", steps);
  }

  const Plan& plan_;
  const SourceRequest& request_;
  const std::string macro_;
  std::vector<std::string> blocks_;  // The expression for each Address::block, once it is known.
  std::vector<std::string> parameters_;
  std::set<std::string> taken_;  // The parameters' names, in upper case as their macros have them.
  std::set<std::string> entries_;         // The functions of the kernels that are called.
  std::string counts_;                    // The macros that give the arrays' sizes.
  std::string checks_;                    // The statements that refuse a null array.
  std::map<std::string, size_t> stored_;  // The offsets of the small constants.
  Source source_;
};

}  // namespace

std::string Identifier(std::string_view text) {
  std::string name;
  for (const char letter : text) {
    if (absl::ascii_isalnum(letter)) {
      name += letter;
    } else if (!name.empty() && name.back() != '_') {
      name += '_';
    }
  }
  if (name.ends_with('_')) name.pop_back();
  return name.empty() || absl::ascii_isdigit(name[0]) ? "model" + name : name;
}

absl::StatusOr<Source> PrintProgram(const SourceRequest& request) {
  SCULL_ASSIGN_OR_RETURN(const Plan plan, FrozenPlan(request));
  return Printer(plan, request).Print();
}

}  // namespace scull::bundling
