#include <algorithm>

#include "oracles/outcome.h"
#include "support/gpus.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

/// The rest of a message may quote the source, or be cut short.
constexpr size_t kOpeningWords = 8;

/// A `#` stands for any one word.
bool same_words(const Raised& first, const Raised& second, size_t most = SIZE_MAX) {
  const auto words_of = [&](const Raised& raised) {
    auto words = split(raised.words, ' ');
    words.resize(std::min(words.size(), most));
    return words;
  };
  return std::ranges::equal(words_of(first), words_of(second),
                            [](auto& a, auto& b) { return a == b || a == "#" || b == "#"; });
}

bool same_exception(const Raised& wanted, const Raised& found, Precision precision) {
  if (may_be_of_other_process(wanted.text) != may_be_of_other_process(found.text)) return false;
  // Whichever library next asks the GPU raises a kernel's error, each with a type of its own.
  const auto of_kernel = error_of_kernel_in(wanted.text);
  if (precision != Precision::exact && !of_kernel.empty() && contains(found.text, of_kernel)) {
    return true;
  }
  if (wanted.type != found.type) return false;
  const bool same_place = wanted.stage == found.stage && wanted.place == found.place;
  switch (precision) {
    case Precision::exact:
      return same_place && same_words(wanted, found);
    case Precision::as_source:
      return same_place || wanted.stage == Raised::Stage::unknown;
    case Precision::by_ending:
      // Releases move their code about, but a reproducer's check stays on its line.
      return (!wanted.is_check || same_place) && same_words(wanted, found, kOpeningWords);
    default:
      return true;
  }
}

bool is_any(const Symptom& symptom, std::initializer_list<Kind> kinds) {
  return std::ranges::count(kinds, symptom.kind) > 0;
}

/// A stray read gives a wrong number or ends the run, by what lies there. The words are CUDA's.
bool is_stray_read(const Symptom& wanted, const Symptom& found) {
  return is_any(wanted, {Kind::value, Kind::gradient, Kind::nondeterministic}) &&
         !wanted.is_rounding && found.raised &&
         contains(found.raised->text, "illegal memory access");
}

bool graph_shows(const Symptom& wanted, const Symptom& found) {
  switch (wanted.kind) {
    case Kind::crash:
      // Whether a stray access ends the process depends on what lies there.
      return is_any(found, {Kind::crash, Kind::nondeterministic});
    case Kind::gradient:
      return is_any(found, {Kind::gradient, Kind::nondeterministic}) && wanted.aspect.empty();
    case Kind::nondeterministic:
    case Kind::mutation:
    case Kind::value:
      // A graph's output may be what the Python code writes, or reads the next graph's shape from.
      return is_any(found, {Kind::value, Kind::mutation, Kind::nondeterministic, Kind::crash});
    default:
      return found.kind == wanted.kind && found.aspect == wanted.aspect;
  }
}

}  // namespace

bool same_fault(const Symptom& wanted, const Symptom& found, Precision precision) {
  if (wanted.raised && found.raised)
    return same_exception(*wanted.raised, *found.raised, precision);
  const bool is_alike = wanted.kind == found.kind && wanted.aspect == found.aspect;
  switch (precision) {
    case Precision::exact:
      return is_alike && wanted.exit == found.exit && wanted.is_rounding == found.is_rounding;
    case Precision::as_graph:
      return graph_shows(wanted, found);
    case Precision::as_source:
      // Source runs once for each check, so a race shows there as a wrong result.
      return wanted.kind == Kind::nondeterministic ? is_any(found, {Kind::value, Kind::mutation})
                                                   : is_alike;
    case Precision::by_ending:
      return ends_program(wanted.kind)
                 ? is_alike && wanted.exit == found.exit
                 : (found.raised && found.raised->is_check) || is_stray_read(wanted, found);
    default:
      return (!wanted.raised && !found.raised) || is_stray_read(wanted, found);
  }
}

bool disturbs_gpu(const Symptom& symptom) {
  return symptom.raised && !error_of_kernel_in(symptom.raised->text).empty();
}

bool ends_program(Kind kind) {
  return kind == Kind::exception || kind == Kind::crash || kind == Kind::hang;
}

}  // namespace torch_reduce
