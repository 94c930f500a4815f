#include "device/gpu/proof.h"

#include <mutex>
#include <sstream>

#include "core/error.h"
#include "core/log.h"
#include "device/gpu/examination.h"
#include "device/gpu/trial.h"

namespace anywarp {
namespace {

// A verdict is a line with the toolchain and the shared memory, then a line for each failure: its name, a space, and
// why.
std::string to_text(const Proof& proof) {
  std::string text = format("{} {}\n", proof.toolchain, proof.target.shared_bytes);
  for (const auto& [name, why] : proof.failures) text += format("{} {}\n", name, why);
  return text;
}

Proof from_text(const std::string& text, const Target& target) {
  Proof proof{.target = target};
  std::istringstream(text) >> proof.toolchain >> proof.target.shared_bytes;
  for (const std::string& line : split(text.substr(text.find('\n')), '\n'))
    proof.failures[line.substr(0, line.find(' '))] = line.substr(line.find(' ') + 1);
  for (const FastPath& path : fast_paths())
    proof.target.features.*path.on &= !proof.failures.contains(std::string(path.name));
  proof.target.features = consistent(proof.target.features);
  return proof;
}

// The examinations of one card, one for each compiler.
class Prover {
 public:
  Prover(Driver& driver, const Target& target, const std::vector<Toolchain>& toolchains, const Examinee& examinee)
      : target_(target), examinee_(examinee), key_(format("verdict {}\n", examinee.subject)) {
    for (const Toolchain& toolchain : toolchains)
      key_ += examinations_.emplace_back(driver, target, toolchain, examinee).key();
  }

  bool wants_blas() const { return examinations_[0].target().features.blas; }

  std::optional<Proof> cached() const {
    const std::optional<std::string> verdict = examinee_.again ? std::nullopt : KernelCache().find(key_);
    return verdict ? std::optional(from_text(*verdict, target_)) : std::nullopt;
  }

  Proof examine() {
    const size_t chosen = choose_compiler();
    Examination& best = examinations_[chosen];
    best.check_card();
    for (const Examination& examination : examinations_) examination.forget_deaths();
    Proof proof{chosen, best.target(), best.failures()};
    KernelCache().store(key_, to_text(proof));
    return proof;
  }

 private:
  // A later compiler is tried only while those before it lack something.
  size_t choose_compiler() {
    std::vector<std::string> refusals;
    size_t best = examinations_.size();
    size_t most_paths = 0;
    for (size_t i = 0; i < examinations_.size(); ++i) {
      Examination& examination = examinations_[i];
      if (const std::string refusal = examination.check_compiler(); !refusal.empty()) {
        log(LogLevel::kInfo, "{}", refusals.emplace_back(refusal));
        continue;
      }
      if (const size_t paths = names_of(examination.target().features).size(); best > i || paths > most_paths) {
        best = i;
        most_paths = paths;
      }
      if (examination.failures().size() == examination.failures().count("blas")) break;
    }
    if (best == examinations_.size()) throw Error(Status::kDevice, "{}", join(refusals, "\n"));
    return best;
  }

  Target target_;
  const Examinee& examinee_;
  std::string key_;
  std::vector<Examination> examinations_;
};

Proof find_or_make_verdict(Driver& driver, Target target, const std::vector<Toolchain>& toolchains,
                           const Examinee& examinee) {
  Prover prover(driver, target, toolchains, examinee);
  if (std::optional<Proof> proof = prover.cached()) return std::move(*proof);
  const auto starts_blas = [&] {
    const Trial trial(trial_note("blas", examinee.subject));
    return examinee.start_blas();
  };
  if (!prover.wants_blas() || starts_blas()) return prover.examine();
  target.features.blas = false;
  target.features = consistent(target.features);
  return find_or_make_verdict(driver, target, toolchains, examinee);
}

}  // namespace

Proof prove(Driver& driver, const Target& target, const std::vector<Toolchain>& toolchains, const Examinee& examinee) {
  // The ranks of a model open equal cards at the same time. One is examined, and the others find its verdict.
  static std::mutex turn;
  std::unique_lock lock(turn);
  Proof proof = find_or_make_verdict(driver, target, toolchains, examinee);
  lock.unlock();
  Features& features = proof.target.features;
  features.blas = features.blas && examinee.start_blas();
  features = consistent(features);
  for (const auto& [name, why] : proof.failures)
    log(LogLevel::kWarning, "The fast path '{}' is switched off on {}, which only costs speed. {}{}", name, examinee.id,
        why, why.find(".trial") == std::string::npos ? " `anywarp doctor` checks it again." : "");
  return proof;
}

}  // namespace anywarp
