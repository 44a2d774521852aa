#include "session/option_table.h"

#include <fmt/format.h>

#include <charconv>

#include "support/error.h"
#include "support/json.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

template <typename Number>
Number parse_number(const std::string& text) {
  Number value{};
  const char* end = text.data() + text.size();
  const auto [stop, problem] = std::from_chars(text.data(), end, value);
  if (problem != std::errc() || stop != end) {
    throw Error(
        fmt::format("'{}' is not a {}", text,
                    std::is_integral_v<Number> ? "whole number" : "number such as 0.5 or 1e-5"));
  }
  return value;
}

}  // namespace

std::span<const OptionSpec> option_table() {
  using enum OptionSpec::Scope;
  static const std::vector<OptionSpec> table = {
      {"source", &Options::source, source},
      {"args", &Options::script_arguments, source},
      {"command", &Options::command, source},
      {"output", &Options::output, call, "DIR", "Where the results go (default: reduced)"},
      {"inputs", &Options::inputs, source, "FILE", "The model's saved arguments"},
      {"input", &Options::input_specs, source, "SPEC",
       "A seeded random argument, such as 'f32[1,3,224,224]'"},
      {"backend", &Options::backend, verdict, "NAME",
       "inductor (default), another torch.compile backend, FILE.py:FUNCTION, aoti, torchscript, "
       "libtorch, onnxruntime, tvm, FILE.py or none",
       ".py"},
      {"libtorch", &Options::libtorch, source, "DIR",
       "The LibTorch for --backend libtorch (default: that of the PyTorch under test)"},
      {"reference", &Options::reference, source, "FILE.pt2",
       "The exported program that an AOTInductor package was built from"},
      {"compile-option", &Options::compile_options, source, "KEY=JSON",
       "An argument for the backend, such as dynamic=true"},
      {"device", &Options::device, verdict, "DEVICE", "Default: cuda where there is one"},
      {"reference-device", &Options::reference_device, verdict, "DEVICE",
       "Default: the same device"},
      {"reference-dtype", &Options::reference_dtype, verdict, "float64",
       "Compare eager ops with themselves in float64"},
      {"reference-python", &Options::reference_python, report, "PATH",
       "Compare eager ops with those of this interpreter's PyTorch", "/"},
      {"grad", &Options::grad, verdict, "", "Compare gradients too"},
      {"setup", &Options::setup, verdict, "FILE.py",
       "Run first in every worker and by the reproducer"},
      {"python", &Options::pythons, report, "PATH",
       "The interpreter whose PyTorch is under test; further ones are compared with it", "/"},
      {"versions", &Options::versions, report, "A..B",
       "Find the releases of PyTorch in which the fault came or went, such as 2.8..2.14"},
      {"rtol", &Options::rtol, verdict, "X",
       "Your own relative tolerance, in place of the fp64 judgement"},
      {"atol", &Options::atol, verdict, "X", "Your own absolute tolerance"},
      {"test", &Options::test, verdict, "COMMAND",
       "Your own oracle; exit 0 means that it still fails"},
      {"candidate-format", &Options::candidate_format, report, "FORMAT",
       "Give your own oracle only model.pt (pt) or model.pt2 (pt2), which is quicker"},
      {"sanitize", &Options::sanitize, report, "TOOL",
       "Run the reproducer under compute-sanitizer: memcheck, initcheck or racecheck"},
      {"jobs", &Options::jobs, call, "N", "Checks at once (default: what cores and memory allow)",
       "", 1},
      {"timeout", &Options::timeout, report, "SECONDS", "The limit for one check"},
      {"time-limit", &Options::time_limit, call, "SECONDS", "The limit for the run"},
      {"max-calls", &Options::max_calls, source, "N",
       "Stop a program after that many calls of compiled code", "", 1},
      {"seed", &Options::seed, source, "N", "For random inputs and gradients (default: 0)"},
      {"cache", &Options::cache, call, "DIR",
       "Keep compiled kernels here, and not in your cache folder"},
      {"no-cache", &Options::lasting_cache, call, "", "Keep nothing in your cache folder"},
      {"unconfined", &Options::unconfined, call, "",
       "Let reruns of your program use your real files and network"},
      {"no-explain", &Options::explain, report, "",
       "Look for neither the triggers nor a workaround"},
      {"no-workaround", &Options::workaround, report, "", "Do not look for a workaround"},
  };
  return table;
}

bool OptionSpec::names_file(const std::string& value) const {
  return takes<Path>() || (!file_mark.empty() && contains(value, file_mark));
}

void OptionSpec::set(Options& options, const Texts& values) const {
  const auto assign = [&]<typename Type>(Type Options::* member) {
    Type& target = options.*member;
    if constexpr (std::is_same_v<Type, bool>) {
      target = (values.back() == "true") != name.starts_with("no-");
    } else if constexpr (std::is_integral_v<Type>) {
      target = parse_number<Type>(values.back());
      if (target < least) throw Error(fmt::format("it must be at least {}", least));
    } else if constexpr (std::is_same_v<Type, std::optional<double>>) {
      target = parse_number<double>(values.back());
    } else if constexpr (std::is_same_v<Type, Keywords>) {
      for (const auto& value : values) {
        const size_t equals = value.find('=');
        if (equals == std::string::npos) throw Error(fmt::format("'{}' is not KEY=JSON", value));
        target[value.substr(0, equals)] = value.substr(equals + 1);
      }
    } else if constexpr (std::is_same_v<Type, Texts>) {
      target = values;
    } else {
      target = values.back();
    }
  };
  std::visit(assign, field);
  options.named.insert(name);
}

Json OptionSpec::get(const Options& options) const {
  Json value = std::visit([&](auto member) { return Json(options.*member); }, field);
  if (value.is_boolean()) return (value == true) != name.starts_with("no-");
  if (value.is_object()) {
    Texts entries;
    for (const auto& [key, text] : value.get<Keywords>())
      entries.push_back(fmt::format("{}={}", key, text));
    value = entries;
  }
  const bool is_blank = value.is_string() ? value.get<std::string>().empty() : value.empty();
  return is_blank || (value.is_number_integer() && value < least) ? Json() : value;
}

}  // namespace torch_reduce
