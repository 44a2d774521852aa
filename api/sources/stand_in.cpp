// Which capture of a faulty call shows the program's own fault.

#include <algorithm>

#include "api/sources/examination.h"
#include "api/sources/program_verdict.h"
#include "minifier/editing/rewrite.h"
#include "minifier/head_start.h"
#include "oracles/signature.h"
#include "oracles/source_oracle.h"
#include "support/error.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

/// It showed only since a check makes the call many times, so the calls before may be its cause.
bool took_repeats(const Symptom& symptom) {
  return symptom.kind == Kind::nondeterministic || (ends_program(symptom.kind) && symptom.runs > 1);
}

/// The rest of a message may quote the program's source.
std::string opening_of(const Symptom& exception, const Program& program) {
  constexpr size_t kWords = 8;
  auto words = split(scrub(exception.message, program), ' ');
  words.resize(kWords, "#");
  return join(words, " ");
}

std::optional<Program> with_steps(Program program, const CapturedSteps& captured, Toolkit tools) {
  program.steps = captured.steps;
  // Otherwise it is the change of sizes between the calls that makes them dynamic.
  if (!captured.has_marks) {
    std::erase_if(program.settings,
                  [](const Setting& setting) { return setting.scope == Setting::Scope::marks; });
  }
  return validated(std::move(program), tools.evaluator);
}

}  // namespace

bool Examination::shows_fault(const Program& program, const Symptom* of_program) {
  const Outcome outcome = examine(program, GradMode::known);
  const auto same = std::ranges::find_if(outcome.symptoms, [&](const Symptom& symptom) {
    if (of_program == nullptr) return true;
    // Steps are a guess, and a wrong one has exceptions of its own.
    const bool has_other_words =
        program.steps.exist() && symptom.kind == Kind::exception &&
        !same_signature(opening_of(symptom, program), opening_of(*of_program, program));
    return shows_same_fault(symptom, *of_program) && !has_other_words;
  });
  if (same == outcome.symptoms.end()) findings_.failing.reset();
  if (findings_.failing) findings_.failing->symptom = *same;
  return findings_.failing.has_value();
}

bool Examination::part_shows_fault(const Program& program, const CallFault& fault) {
  Symptom wanted{.kind = fault.symptom.kind};
  if (wanted.kind == Kind::exception) {
    wanted.signature = fault.symptom.signature + " " + scrub(fault.symptom.message, program);
  } else if (wanted.kind == Kind::value) {
    wanted.difference = Difference{};
  } else if (wanted.kind != Kind::gradient || !fault.symptom.signature.empty()) {
    return false;
  }
  // A later call may be wrong for what went before it, and a part for quite another reason.
  if (sequel_ != Sequel::reduction || fault.place.call > 1 ||
      program.op_count() < kLeastOpsForHeadStart) {
    return false;
  }
  begin_checking(program);
  const Failing part = GraphEngine(*bench_.checker, crew().tools(), target_)
                           .reduce({program, wanted}, all_passes().first(1));
  if (part.program.op_count() == program.op_count() || !shows_fault(part.program, &fault.symptom)) {
    return false;
  }
  findings_.before = Extent::of(program);
  return true;
}

bool Examination::needs_its_steps(const Failing& failing) {
  const auto shows = [&](const Program& program) {
    return bench_.checker->check(program, target_).find(failing.symptom) != nullptr;
  };
  Program alone = failing.program;
  alone.steps = {.last_call = alone.steps.last_call};
  Program again = failing.program;
  for (int repeat = 0; repeat < 2; ++repeat) {
    ++again.seed;
    if (!shows(again)) return false;
  }
  return !shows(alone);
}

bool Examination::find_in_captures(Watched& run, bool is_doubtful) {
  if (!run.fault) return false;
  const CallFault& fault = *run.fault;
  const Symptom* wanted = is_doubtful ? nullptr : &fault.symptom;
  const bool gradients = fault.place.in_backward || fault.symptom.kind == Kind::gradient;
  const auto any_capture = [&](const std::function<bool(const CapturedCall&, Program)>& serves) {
    return std::ranges::any_of(run.captures, [&](const CapturedCall& call) {
      try {
        const auto program = adopt(call, gradients);
        return program && serves(call, *program);
      } catch (const Error& problem) {
        if (std::ranges::count(run.reasons, problem.what()) == 0) {
          run.reasons.emplace_back(problem.what());
        }
        return false;
      }
    });
  };
  const auto by_itself = [&](const CapturedCall&, const Program& program) {
    return (!is_doubtful && part_shows_fault(program, fault)) || shows_fault(program, wanted);
  };
  const bool shows_by_itself = any_capture(by_itself);
  if (shows_by_itself && findings_.failing && !took_repeats(findings_.failing->symptom))
    return true;

  const auto after_steps = [&](const CapturedCall& call, const Program& program) {
    return std::ranges::any_of(call.steps, [&](const CapturedSteps& steps) {
      const auto stepped = with_steps(program, steps, crew().tools());
      // A race would show there too, by chance.
      return stepped && shows_fault(*stepped, wanted) && findings_.failing &&
             (!shows_by_itself || needs_its_steps(*findings_.failing));
    });
  };
  if (fault.symptom.kind != Kind::nondeterministic && any_capture(after_steps)) return true;
  if (shows_by_itself) return any_capture(by_itself);
  // A fault can need the spelling that the user wrote.
  return any_capture([&](const CapturedCall&, Program program) {
    spell_readably(program);
    return shows_fault(program, wanted);
  });
}

}  // namespace torch_reduce
