#include "api/source.h"

#include <algorithm>

#include "api/options.h"
#include "support/error.h"
#include "support/text.h"

namespace torch_reduce {

Program load_model(Workbench& bench) {
  const Options& options = bench.options();
  const auto settings = settings_of(options);
  const bool is_dynamic =
      std::ranges::count(settings, Setting{Setting::Scope::argument, "dynamic", "True"}) > 0;
  const ScriptSource source{options.source, options.inputs, options.input_specs,
                            options.device, options.seed,   is_dynamic};
  Program program;
  try {
    program = bench.native().capture(source);
  } catch (const Error& problem) {
    if (options.setup.empty() || !contains(problem.what(), "needs a custom op")) throw;
    bench.use_setup_ops();
    program = bench.native().capture(source);
  }
  program.settings = settings;
  return program;
}

}  // namespace torch_reduce
