#include "minifier/releases/ending.h"

#include <algorithm>

#include "oracles/signature.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

/// The last traceback that passes through the reproducer.
struct Traceback {
  std::string place;      ///< Its innermost line there.
  std::string exception;  ///< The type, and the first line of the message.
};

Traceback traceback_in(const std::string& output) {
  constexpr std::string_view kFrame = "repro.py\", line ";
  const size_t frame = output.rfind(kFrame);
  if (frame == std::string::npos) return {};
  const auto lines = split(std::string_view(output).substr(frame), '\n');
  const auto exception = std::find_if(lines.begin() + 1, lines.end(), [](const std::string& line) {
    return !line.empty() && line.front() != ' ';
  });
  return {lines.front(), exception == lines.end() ? "" : *exception};
}

/// Releases wrap a compiler's exception in different ones, so only the innermost counts.
std::string words_after_type(const std::string& output, const Symptom& symptom) {
  const size_t start = output.rfind(symptom.message.substr(0, symptom.message.find(':')));
  return start == std::string::npos ? "" : scrub(first_line(output.substr(start)), {});
}

}  // namespace

bool ends_alike(const Finished& known, const Finished& other, const Symptom& symptom) {
  if (!known.exit || !other.exit || known.exit->name() != other.exit->name()) return false;
  if (symptom.kind == Kind::crash) return symptom.signature == other.exit->name();
  if (symptom.kind == Kind::hang) return contains(other.output, "Timeout (");
  if (symptom.kind == Kind::exception) {
    const auto words = words_after_type(other.output, symptom);
    return !words.empty() && same_signature(words_after_type(known.output, symptom), words);
  }
  // The compiler raises AssertionError too, but not from the line that compares.
  const auto [place, exception] = traceback_in(known.output);
  const Traceback found = traceback_in(other.output);
  return !place.empty() && place == found.place &&
         same_signature(scrub(exception, {}), scrub(found.exception, {}));
}

std::string last_words_of(const Finished& run) {
  if (!run.exit) return "it gives no result in time";
  if (run.exit->signal != 0) return "it ends with " + run.exit->name();
  const auto exception = traceback_in(run.output).exception;
  return exception.empty() ? last_lines(run.output, 1) : exception;
}

}  // namespace torch_reduce
