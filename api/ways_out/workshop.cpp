#include "api/ways_out/workshop.h"

#include <fmt/format.h>

namespace torch_reduce {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Measures, place, ops, ops_of_last_graph, stops_compiling,
                                   compiled, eager)

Workshop::Workshop(const SourceContext& context, const Surroundings& surroundings)
    : stop_(context.monitor.stop()),
      scratch_(context.machine.site().scratch()),
      oracle_(context.machine.site(), server_for_source(context),
              setting_for(context, surroundings, {})),
      checker_(jobs_for_source(context), stop_) {}

Outcome Workshop::profile(const std::string& text, const Symptom& fault, const fs::path& events,
                          bool tells_steps) {
  const Source source = ask("describe", {{"text", text}});
  const Json watch = {{"tells_steps", tells_steps}};
  return checker_.start(check_of(source, text, fault, watch, events)).outcome.get();
}

search::Check Workshop::check_of(const Source& edited, const std::string& original,
                                 const Symptom& fault, const Json& watch, const fs::path& events) {
  Json arguments = {
      {"text", edited.text}, {"unpatched", original}, {"watch", watch}, {"events", events}};
  return {to_text(arguments), [this, edited, arguments, fault](const std::stop_token& stop) {
            auto [outcome, is_check] = oracle_.run_as("run", edited, arguments, stop);
            if (is_check && !ends_program(fault.kind)) outcome.symptoms = {fault};
            return outcome;
          }};
}

Measures Workshop::measures(const fs::path& events) {
  return ask("measures", {{"events", events}});
}

Json Workshop::ask(const std::string& question, const Json& arguments) {
  return oracle_.ask(question, arguments, stop_);
}

fs::path Workshop::new_folder() {
  auto folder = scratch_.path() / std::to_string(++folders_);
  fs::create_directory(folder);
  return folder;
}

std::string flaw_in_compiling(const Measures& cured, const Measures& faulty) {
  // The op at fault and its neighbours may be most of a small function.
  constexpr int64_t kOpsThatMayGo = 4;
  if (!cured.ops) return "";
  if (*cured.ops == 0) return "nothing of that call is compiled any more";
  const int64_t before = faulty.ops > 0 ? *faulty.ops : faulty.ops_of_last_graph;
  if (before - *cured.ops > std::max(kOpsThatMayGo, before / 2)) {
    return fmt::format("only {} of that call's {} ops are still compiled", *cured.ops, before);
  }
  return cured.stops_compiling ? "later calls are no longer compiled" : "";
}

}  // namespace torch_reduce
