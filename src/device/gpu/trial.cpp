#include "device/gpu/trial.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <csignal>

#include "core/format.h"
#include "device/gpu/private_files.h"

namespace anywarp {
namespace {

// A note has one of these letters for each thing that has happened.
constexpr char kStarted = 's';
constexpr char kOverdue = 'o';
constexpr char kCrashed = 'c';

constexpr std::chrono::seconds kUsualTrial(2);
constexpr std::chrono::minutes kLongestTrial(2);
constexpr std::array kFatalSignals = {SIGABRT, SIGSEGV, SIGBUS, SIGILL, SIGFPE};

std::mutex trial_mutex;
std::atomic<int> open_note = -1;
std::array<struct sigaction, NSIG> hosts_actions;

void append_letter(int file, char letter) { [[maybe_unused]] const ssize_t written = write(file, &letter, 1); }

// The host's own handler then gets the signal: a faulting instruction runs again, and any other signal is sent again.
void note_crash(int number, siginfo_t* info, void* /*context*/) {
  append_letter(open_note, kCrashed);
  sigaction(number, &hosts_actions[number], nullptr);
  if (info->si_code <= 0) raise(number);
}

void watch_signals() {
  struct sigaction ours {};
  ours.sa_sigaction = note_crash;
  ours.sa_flags = SA_SIGINFO | SA_ONSTACK;
  for (const int number : kFatalSignals) sigaction(number, &ours, &hosts_actions[number]);
}

// A library that was loaded meanwhile may have set a handler of its own, which stays.
void release_signals() {
  for (const int number : kFatalSignals) {
    struct sigaction current {};
    sigaction(number, nullptr, &current);
    if (current.sa_sigaction == note_crash) sigaction(number, &hosts_actions[number], nullptr);
  }
}

// Each process that is in the trial holds a shared lock on its note.
bool is_under_way(const fs::path& note) {
  const int file = open(note.c_str(), O_RDWR | O_CLOEXEC);
  if (file < 0) return false;
  const bool locked = flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  close(file);
  return locked;
}

}  // namespace

Trial::Trial(const fs::path& note) : turn_(trial_mutex), note_(note) {
  if (note.empty()) return;
  if (!read_private_file(note)) unlink(note.c_str());
  const bool joins_another = is_under_way(note);  // ranks that are killed together count once
  file_ = open(note.c_str(), O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0644);
  if (file_ < 0) return;
  flock(file_, LOCK_SH);
  earlier_letters_ = lseek(file_, 0, SEEK_END);
  if (!joins_another) append_letter(file_, kStarted);
  watchdog_ = std::async(std::launch::async, [file = file_, finished = finished_.get_future()] {
    if (finished.wait_for(kUsualTrial) == std::future_status::ready) return;
    append_letter(file, kOverdue);
    fsync(file);  // a card that hangs may need a reboot
  });
  open_note = file_;
  watch_signals();
}

Trial::~Trial() {
  if (file_ < 0) return;
  release_signals();
  finished_.set_value();
  watchdog_.wait();
  open_note = -1;
  if (!crashed_ && (earlier_letters_ == 0 || ftruncate(file_, earlier_letters_) != 0)) unlink(note_.c_str());
  close(file_);
}

void Trial::remember_as_crash() {
  crashed_ = true;
  append_letter(file_, kCrashed);
}

std::string Trial::objection(const fs::path& note) {
  const bool under_way = is_under_way(note);
  const std::string letters = read_private_file(note).value_or("");
  const std::string remedy = format("Delete {} to try it again.", note.string());
  if (std::ranges::count(letters, kCrashed) > 0) return "It crashed an earlier process, or the card. " + remedy;

  std::error_code absent;
  const std::chrono::duration<double> age = fs::file_time_type::clock::now() - fs::last_write_time(note, absent);
  const auto deaths = static_cast<int>(std::ranges::count(letters, kStarted));
  if (absent || (under_way && age < kLongestTrial)) return {};
  if (deaths < 2 && std::ranges::count(letters, kOverdue) == 0) return {};
  const double hours = std::pow(8.0, std::clamp(deaths - 1, 0, 4));
  if (age > std::chrono::hours(1) * hours) return {};
  return format("An earlier process hung or was stopped while trying it, so it is left alone for {} h. {}",
                static_cast<int>(hours), remedy);
}

}  // namespace anywarp
