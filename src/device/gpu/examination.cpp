#include "device/gpu/examination.h"

#include <algorithm>
#include <future>

#include "core/error.h"
#include "core/log.h"
#include "device/gpu/probe.h"
#include "device/gpu/trial.h"

namespace anywarp {
namespace {

// Trials of what is not a single fast path.
constexpr std::string_view kPlain = "plain";
constexpr std::string_view kTogether = "together";
constexpr std::string_view kLargeShared = "large_shared";

constexpr int kLittleShared = 4 << 10;

// Those that change a kernel's source.
Features compiled_in(Features features) {
  features.graphs = features.mapped_memory = features.blas = false;
  return consistent(features);
}

std::string_view path_name(Feature feature) {
  const auto path = std::ranges::find(fast_paths(), feature, &FastPath::on);
  return path == fast_paths().end() ? kTogether : path->name;
}

// What went wrong in `work`, on one line. Trouble that is not the card's fault is thrown.
std::string failure_of(const std::function<void()>& work) {
  try {
    work();
    return {};
  } catch (const Error& error) {
    if (error.status() != Status::kDevice) throw;
    const std::string_view text = error.what();
    log(LogLevel::kDebug, "{}", text);
    return std::string(text.substr(0, std::min(text.find('\n'), text.find(" Try a newer"))));
  }
}

}  // namespace

fs::path trial_note(std::string_view name, const std::string& subject) {
  fs::path path = KernelCache().path_of(subject);
  return path.empty() ? path : path += format(".{}.trial", name);
}

Examination::Examination(Driver& driver, Target target, const Toolchain& toolchain, const Examinee& examinee)
    : driver_(driver),
      target_(std::move(target)),
      toolchain_(toolchain),
      examinee_(examinee),
      compiler_key_(Compiler(toolchain, with({})).key(probe::kernel({}))),
      objection_(Trial::objection(note_of(kPlain))) {
  for (const FastPath& path : fast_paths()) {
    if (!(target_.features.*path.on)) continue;
    if (std::string why = Trial::objection(note_of(path.name)); !why.empty()) switch_off(path, std::move(why));
  }
}

// BLAS does not depend on the compiler.
fs::path Examination::note_of(std::string_view name) const {
  return trial_note(name, name == "blas" ? examinee_.subject : examinee_.subject + compiler_key_);
}

std::string Examination::key() const {
  return format("{} {} {} {}\n{}", join(names_of(target_.features)), target_.shared_bytes, objection_.empty(),
                Trial::objection(note_of(kLargeShared)).empty(), compiler_key_);
}

Target Examination::with(const Features& features) const {
  Target target = target_;
  target.features = features;
  return target;
}

std::string Examination::compile(const Kernel& kernel, const Features& features) const {
  return Compiler(toolchain_, with(features)).build({kernel})[0];
}

void Examination::switch_off(const FastPath& path, std::string why) {
  failures_[std::string(path.name)] = std::move(why);
  target_.features.*path.on = false;
  target_.features = consistent(target_.features);
}

// `each` is given every step, with the fast path that it uses; null if none.
void Examination::run(const Features& features, const std::string& binary,
                      const std::function<void(Feature, const std::function<void()>&)>& each) const {
  Driver::Launcher launch;
  const auto check = [&](Feature path) {
    driver_.set_early_launch(path == &Features::early_launch && features.early_launch);
    probe::check_primitives(driver_, launch, with(features), path, examinee_.may_flush_float16);
  };
  each(nullptr, [&] {
    launch = driver_.load(probe::kernel(features), binary);
    check(nullptr);
    probe::check_launch(driver_, binary, kLittleShared);
  });
  for (const Feature path :
       {&Features::shuffle, &Features::ballot, &Features::half, &Features::int8_dot, &Features::float16_dot,
        &Features::matrix, &Features::matrix_bfloat16, &Features::matrix_int8, &Features::group_matrix,
        &Features::bulk_copy, &Features::matrix_fp8, &Features::block_matrix, &Features::async_copy,
        &Features::early_launch})
    each(features.*path ? path : nullptr, [&] { check(path); });
}

void Examination::run(const Features& features, const std::string& binary) const {
  run(features, binary, [](Feature, const std::function<void()>& step) { step(); });
}

// After a fault, a card may refuse everything until the process ends. That counts as a crash of what was being tried,
// and not against the other paths.
std::string Examination::attempt(std::string_view name, const std::function<void()>& work) const {
  Trial trial(*notes_.insert(note_of(name)).first);
  std::string failure = failure_of(work);
  if (failure.empty() || failure_of([&] { run({}, plain_); }).empty()) return failure;
  trial.remember_as_crash();
  throw Error(Status::kDevice, "The card stopped working while '{}' was checked. {} Start again to do without it.",
              name, failure);
}

bool Examination::passes_together(const std::string& binary) const {
  bool passes = Trial::objection(note_of(kTogether)).empty();
  run(compiled_in(target_.features), binary, [&](Feature path, const std::function<void()>& step) {
    passes = passes && attempt(path_name(path), step).empty();
  });
  return passes;
}

void Examination::add_paths_in_turn() {
  Features passed;
  binary_ = plain_;
  for (const FastPath& path : fast_paths()) {
    if (!(compiled_in(target_.features).*path.on)) continue;
    Features tried = passed;
    tried.*path.on = true;
    std::string binary;
    std::string failure = failure_of([&] { binary = compile(probe::kernel(tried), tried); });
    if (failure.empty()) failure = attempt(path.name, [&] { run(tried, binary); });
    if (failure.empty()) {
      passed = tried;
      binary_ = binary;
    } else {
      switch_off(path, failure);
    }
  }
}

// Most cards pass with everything on. Only for the others is each fast path added in turn.
std::string Examination::check_compiler() {
  const std::string compiler = toolchain_.compiler;
  if (!objection_.empty()) return format("The code of {} is not tried on {}. {}", compiler, examinee_.id, objection_);
  const Features all = compiled_in(target_.features);
  auto with_all = std::async(std::launch::async, [&] { return compile(probe::kernel(all), all); });
  const auto for_later = std::async(std::launch::async, [&, wanted = target_.features.mapped_memory] {
    if (wanted) compile(probe::hand_over_kernel(), all);
  });
  try {
    plain_ = compile(probe::kernel({}), {});
    const Trial trial(*notes_.insert(note_of(kPlain)).first);
    driver_.load(probe::kernel({}), plain_);
    if (const std::string failure = failure_of([&] { run({}, plain_); }); !failure.empty())
      return format(
          "{} computes wrongly even with the plain primitives, so anywarp will not run on it. {} Check that its driver "
          "and {} belong together, or use --device cpu.",
          examinee_.id, failure, compiler);
  } catch (const Error& error) {
    if (error.status() != Status::kDevice) throw;
    return error.what();
  }
  const bool compiles = failure_of([&] { binary_ = with_all.get(); }).empty();
  for_later.wait();
  if (!compiles || !passes_together(binary_)) add_paths_in_turn();
  return {};
}

void Examination::forget_deaths() const {
  std::error_code ignored;
  for (const fs::path& note : notes_) fs::remove(note, ignored);
}

// A card that cannot give a block what its driver promises gets the most that it can.
void Examination::check_shared_memory() {
  const std::string objection = Trial::objection(note_of(kLargeShared));
  const auto check = [&] { probe::check_launch(driver_, binary_, target_.dynamic_shared_bytes()); };
  const std::string why = objection.empty() ? attempt(kLargeShared, check) : objection;
  if (why.empty()) return;
  for (const int kibibytes : {64, 48, 32, 16}) {
    if (kibibytes << 10 >= target_.shared_bytes || (!objection.empty() && kibibytes > 48)) continue;
    target_.shared_bytes = kibibytes << 10;
    if (!failure_of(check).empty()) continue;
    failures_[std::string(kLargeShared)] = format("A block gets {} KiB. {}", kibibytes, why);
    return;
  }
  throw Error(Status::kDevice, "{} cannot give a block enough shared memory. {} Use --device cpu.", examinee_.id, why);
}

void Examination::check_card() {
  const Features compiled = compiled_in(target_.features);
  driver_.set_early_launch(compiled.early_launch);
  check_shared_memory();
  for (const FastPath& path : fast_paths()) {
    if (!(target_.features.*path.on) || compiled.*path.on || path.on == &Features::blas) continue;
    std::string hand_over;
    std::string failure = failure_of([&] {
      if (path.on == &Features::mapped_memory) hand_over = compile(probe::hand_over_kernel(), compiled);
    });
    // A library that aborts for one type would do so for the others.
    const bool of_blas = path.needs == &Features::blas;
    if (failure.empty())
      failure = attempt(of_blas ? "blas" : path.name, [&] {
        driver_.set_early_launch(compiled.early_launch);
        if (path.on == &Features::graphs)
          return probe::check_graph(driver_, driver_.load(probe::kernel(compiled), binary_));
        if (!of_blas) return probe::check_mapped_memory(driver_, driver_.load(probe::hand_over_kernel(), hand_over));
        probe::check_blas(driver_, parse_float_dtype(path.name.substr(path.name.find('_') + 1)).value(),
                          examinee_.may_flush_float16);
      });
    if (!failure.empty()) switch_off(path, failure);
  }
}

}  // namespace anywarp
