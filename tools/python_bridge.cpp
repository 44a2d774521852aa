// The C interface that python/torch_reduce/engine.py calls. It is no public one.

#include <cstring>

#include "support/json.h"
#include "support/text.h"
#include "tools/options/config.h"

namespace {

using namespace torch_reduce;

struct Engine {
  std::shared_ptr<Workers> workers;
  std::pair<std::filesystem::path, bool> cache;
  std::stop_source stop;
  std::string answer;
};

using Predicate = bool (*)(const char* folder);
using OnProgress = void (*)(const char* progress);

Json run(Engine& engine, const std::string& command, const char* config, Predicate predicate,
         OnProgress on_progress) {
  cli::Request request;
  cli::apply_config_text(config, request);
  Options& options = request.options;
  const std::pair cache(options.cache, options.lasting_cache);
  if (!engine.workers || engine.cache != cache) {
    engine.workers = make_workers(options.cache, options.lasting_cache);
  }
  engine.cache = cache;
  options.workers = engine.workers;
  options.stop = engine.stop.get_token();
  if (predicate != nullptr) {
    options.predicate = [=](auto& folder) { return predicate(folder.c_str()); };
  }
  options.on_progress = [=](const Progress& now) {
    on_progress(to_text({now.phase, now.size.ops, now.size.elements, now.size.lines, now.checks,
                         now.seconds, now.calls})
                    .c_str());
  };
  const std::map<std::string, Result (*)(const Options&)> commands = {
      {"check", check}, {"explain", explain}, {"reduce", reduce}};
  const Result result = commands.at(command)(options);
  return {{"result", Json::parse(result.json)}, {"reproducer", result.reproducer}};
}

}  // namespace

extern "C" {

TORCH_REDUCE_API void* torch_reduce_open() {
  return new Engine;
}

TORCH_REDUCE_API void torch_reduce_close(void* engine) {
  delete static_cast<Engine*>(engine);
}

/// Takes back an earlier stop, or stops the call that runs.
TORCH_REDUCE_API void torch_reduce_set_stopped(void* engine, bool stopped) {
  auto& stop = static_cast<Engine*>(engine)->stop;
  if (stopped) {
    stop.request_stop();
  } else {
    stop = {};
  }
}

/// The answer is JSON, and lasts until the next call.
TORCH_REDUCE_API const char* torch_reduce_run(void* handle, const char* command, const char* config,
                                              Predicate predicate, OnProgress on_progress) {
  Engine& engine = *static_cast<Engine*>(handle);
  try {
    engine.answer = to_text(run(engine, command, config, predicate, on_progress));
  } catch (const std::exception& problem) {
    engine.answer = to_text({{"error", printable(problem.what())}});
  }
  return engine.answer.c_str();
}
}
