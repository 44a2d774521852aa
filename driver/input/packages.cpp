#include "driver/input/packages.h"

#include <fmt/format.h>

#include "driver/input/models.h"
#include "oracles/compiler_oracle.h"
#include "oracles/scrub.h"
#include "oracles/serialise.h"
#include "session/options.h"
#include "support/error.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

Outcome package_outcome(const Reply& reply) {
  Outcome outcome = reply.end == Reply::End::answered ? reply.message.get<Outcome>()
                                                      : outcome_without_answer(reply);
  if (outcome.verdict >= Verdict::invalid) throw Error(outcome.message, reply.cause);
  for (Symptom& symptom : outcome.symptoms) {
    if (symptom.raised) symptom.raised->words = scrub(symptom.raised->text, {});
  }
  return outcome;
}

std::string settings_or_none(const Json& settings) {
  return settings.empty() ? "none" : join(settings.get<std::vector<std::string>>(), " ");
}

}  // namespace

PackageCheck::PackageCheck(fs::path package, fs::path reference, const Options& options,
                           WorkerSet& workers)
    : package_(std::move(package)),
      reference_(std::move(reference)),
      options_(options),
      workers_(workers),
      folder_(workers.workspace().scratch()) {
  const Reply reply = ask(inputs_file(options, workers, folder_), {});
  outcome_ = package_outcome(reply);
  if (reply.end == Reply::End::answered) calls_ = reply.message.at("calls");
}

Reply PackageCheck::ask(const fs::path& inputs, const fs::path& rebuild) const {
  const Json request = {
      {"task", "package"},
      {"package", package_},
      {"reference", reference_},
      {"inputs", inputs},
      {"latest_inputs", latest_inputs()},
      {"libtorch", options_.backend == "libtorch" ? Json(options_.libtorch) : Json()},
      {"rebuild", rebuild},
      {"rtol", options_.rtol},
      {"atol", options_.atol}};
  return workers_.start_python_worker()->ask(request, timeout_of(options_), workers_.stop());
}

Graph PackageCheck::graph() const {
  // It has no source of its own to be moved from, so it stays on the package's device.
  Options options{.inputs = latest_inputs(),
                  .backend = "aoti",
                  .compile_options = options_.compile_options,
                  .seed = options_.seed};
  options.compile_options.erase("libtorch");
  return load_archive(reference_, options, workers_);
}

std::vector<std::string> PackageCheck::notes_on_rebuild() const {
  const Reply reply = ask(latest_inputs(), folder_.path() / "rebuilt.pt2");
  if (package_outcome(reply).verdict == Verdict::mismatch) {
    return {
        "A rebuild of the whole program is wrong too, but a rebuild of its recorded ops is right, "
        "so nothing is reduced."};
  }
  const Json& answer = reply.message;
  if (answer.at("lacks_weights")) {
    return {fmt::format(
        "A rebuild is right, and the package does not hold the weights of {}. It may have been "
        "built from another checkpoint.",
        reference_.filename().string())};
  }
  const Json& theirs = answer.at("only_in_package");
  const Json& ours = answer.at("only_in_rebuild");
  return {"A rebuild here is right, so the fault lies in this build.",
          theirs.empty() && ours.empty()
              ? "Their recorded settings are the same. A package records neither Inductor's "
                "configs nor the version of PyTorch, so compare those."
              : fmt::format("Settings of the package alone: {}. Of the rebuild alone: {}.",
                            settings_or_none(theirs), settings_or_none(ours))};
}

}  // namespace torch_reduce
