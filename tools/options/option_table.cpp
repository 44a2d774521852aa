#include "tools/options/option_table.h"

#include <fmt/format.h>

#include <charconv>

#include "support/error.h"

namespace torch_reduce::cli {
namespace {

using Values = std::vector<std::string>;
using Takes = OptionSpec::Takes;

template <typename Number>
Number number(const std::string& text) {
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

template <typename Field>
auto text_into(Field Options::* field) {
  return
      [field](Request& request, const Values& values) { request.options.*field = values.back(); };
}

auto list_into(Values Options::* field) {
  return [field](Request& request, const Values& values) { request.options.*field = values; };
}

auto real_into(std::optional<double> Options::* field) {
  return [field](Request& request, const Values& values) {
    request.options.*field = number<double>(values.back());
  };
}

void add_compile_options(Request& request, const Values& values) {
  for (const auto& value : values) {
    const size_t equals = value.find('=');
    if (equals == std::string::npos) throw Error(fmt::format("'{}' is not KEY=JSON", value));
    request.options.compile_options[value.substr(0, equals)] = value.substr(equals + 1);
  }
}

void set_jobs(Request& request, const Values& values) {
  request.options.jobs = number<int>(values.back());
  if (request.options.jobs < 1) throw Error("it must be at least 1");
}

void set_output(Request& request, const Values& values) {
  request.options.output = values.back();
  request.has_output = true;
}

}  // namespace

std::span<const OptionSpec> option_table() {
  static const std::vector<OptionSpec> table = {
      {"output", Takes::path, "DIR", "Where the results go (default: reduced)", set_output},
      {"inputs", Takes::path, "FILE", "The model's saved arguments", text_into(&Options::inputs)},
      {"input", Takes::several, "SPEC", "A seeded random argument, such as 'f32[1,3,224,224]'",
       list_into(&Options::input_specs)},
      {"backend", Takes::text, "NAME",
       "inductor (default), another torch.compile backend, FILE.py:FUNCTION, aoti, torchscript, "
       "tvm, FILE.py or none",
       text_into(&Options::backend)},
      {"compile-option", Takes::several, "KEY=JSON",
       "An argument for the backend, such as dynamic=true", add_compile_options},
      {"device", Takes::text, "DEVICE", "Default: cuda where there is one",
       text_into(&Options::device)},
      {"reference-device", Takes::text, "DEVICE", "Default: the same device",
       text_into(&Options::reference_device)},
      {"grad", Takes::nothing, "", "Compare gradients too",
       [](Request& request, const Values& values) { request.options.grad = values[0] == "true"; }},
      {"setup", Takes::path, "FILE.py", "Run first in every worker and by the reproducer",
       text_into(&Options::setup)},
      {"python", Takes::several, "PATH",
       "The interpreter whose PyTorch is under test; further ones are compared with it",
       list_into(&Options::pythons)},
      {"rtol", Takes::text, "X", "Your own relative tolerance, in place of the fp64 judgement",
       real_into(&Options::rtol)},
      {"atol", Takes::text, "X", "Your own absolute tolerance", real_into(&Options::atol)},
      {"test", Takes::text, "COMMAND", "Your own oracle; exit 0 means that it still fails",
       text_into(&Options::test)},
      {"sanitize", Takes::text, "TOOL",
       "Run the reproducer under compute-sanitizer: memcheck, initcheck or racecheck",
       text_into(&Options::sanitize)},
      {"jobs", Takes::text, "N", "Checks at once (default: what cores and memory allow)", set_jobs},
      {"timeout", Takes::text, "SECONDS", "The limit for one check", real_into(&Options::timeout)},
      {"time-limit", Takes::text, "SECONDS", "The limit for the run",
       real_into(&Options::time_limit)},
      {"max-calls", Takes::text, "N", "Stop a program after that many calls of compiled code",
       [](Request& request, const Values& values) {
         request.options.max_calls = number<int64_t>(values.back());
         if (request.options.max_calls < 1) throw Error("it must be at least 1");
       }},
      {"seed", Takes::text, "N", "For random inputs and gradients (default: 0)",
       [](Request& request, const Values& values) {
         request.options.seed = number<int64_t>(values.back());
       }},
      {"cache", Takes::path, "DIR", "Keep compiled kernels here, for a quicker start next time",
       text_into(&Options::cache)},
      {"no-explain", Takes::nothing, "", "Do not look for the triggers",
       [](Request& request, const Values& values) {
         request.options.explain = values[0] != "true";
       }},
      {"json", Takes::nothing, "", "Print result.json in place of the summary",
       [](Request& request, const Values& values) { request.json = values[0] == "true"; }},
      {"ray", Takes::text, "ADDRESS", "batch: run each model as a task of this Ray cluster",
       [](Request& request, const Values& values) { request.ray = values.back(); }},
  };
  return table;
}

}  // namespace torch_reduce::cli
