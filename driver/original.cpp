#include "driver/original.h"

#include "driver/input/models.h"
#include "minifier/diagnosis.h"

namespace torch_reduce {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Command, arguments, environment, folder)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(UsersCommand, command, backend, max_calls)

namespace {

Failing reloaded_model(const Json& original, Options options, const Target& target,
                       GraphSession* graphs) {
  if (graphs == nullptr || !original.contains("model")) throw Error("the run has not kept it");
  const Json& saved = original["model"];
  options.source = saved.at("source").get<std::string>();
  options.inputs = saved.at("inputs").get<std::string>();
  saved.at("input_specs").get_to(options.input_specs);
  saved.at("compile_options").get_to(options.compile_options);
  options.seed = saved.at("seed");
  const Graph model = load_model(checked(options), graphs->workers());
  auto diagnosis =
      diagnose(model, GradMode::unknown, target, graphs->checker(), graphs->workers().tools());
  if (!diagnosis.failing) throw Error("it no longer shows the fault");
  return *diagnosis.failing;
}

}  // namespace

void save_original(const RunContext& context, const Start& start, const RunFolder& folder) {
  const Options& options = context.options;
  Json saved = Json::object();
  if (start.command) {
    Command command = command_of(options, context.workspace().installation());
    command.folder = start.command->folder;
    saved["command"] = UsersCommand{command, backend_in_program(options), options.max_calls};
  } else if (!is_program(options) && !is_saved_fault(options.source) && options.reference.empty() &&
             kind_of(options.source) != ModelKind::capture) {
    saved["model"] = {{"source", options.source},
                      {"inputs", options.inputs},
                      {"input_specs", options.input_specs},
                      {"compile_options", options.compile_options},
                      {"seed", options.seed}};
  }
  folder.save_original(saved);
}

std::optional<UsersCommand> saved_command(const RunFolder& folder) {
  return folder.load_original()["command"].get<std::optional<UsersCommand>>();
}

Original load_original(const RunContext& context, const Start& start, const RunFolder& folder) {
  const auto write_model = [&](const fs::path& into) {
    const InitialCheck& check = start.check;
    const Failing model = check.failing ? *check.failing
                                        : reloaded_model(folder.load_original(), context.options,
                                                         check.target, start.graphs.get());
    return ModelScript{write_reproducer_files(model, check.target, style_for(context.options),
                                              into / "repro.py", start.graphs->workers()),
                       model.symptom};
  };
  const auto& model = start.check.failing;
  const bool fits =
      start.command ? start.command->runs_at_once > 1 && !disturbs_gpu(start.command->fault.symptom)
                    : model && start.graphs && start.graphs->has_jobs_to_spare(*model);
  return {saved_command(folder), start.command, write_model, fits};
}

}  // namespace torch_reduce
