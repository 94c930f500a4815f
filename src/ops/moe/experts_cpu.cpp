// All of a layer's experts in one parallel pass. A job is an expert and some of its tokens. Its two matmuls (gate_up,
// then down) are cut into small parts. A thread takes consecutive parts, so that it reads memory sequentially and
// quantises the tokens once. A part of the second matmul waits only for its own job's first. On a NUMA host, a thread
// takes the parts on its own node first, and then helps the other nodes. If only some experts are in
// memory, there are several passes, with reads from the files between them.
//
// For a lone token a part is only a few microseconds, and each exchange between cores is a good share of that. So a
// thread takes a run of parts at once. It prefetches them from a Lookahead, which starts with what the guess had
// fetched.
#include <algorithm>
#include <atomic>
#include <thread>
#include <utility>

#include "device/cpu/lookahead.h"
#include "device/cpu/work_ranges.h"
#include "kernels/cpu/gemm/strips.h"
#include "ops/gemm/serial_product.h"
#include "ops/moe/expert_tasks.h"
#include "ops/moe/experts.h"

namespace anywarp::ops {
namespace {

constexpr int64_t kJobTokens = 192;    // bounds each thread's scratch
constexpr int64_t kPassTokens = 1024;  // bounds the scratch that the threads share

// The threads prefetch so many of the guessed experts at most, and stop when each has so many bytes in its L2 cache.
constexpr int64_t kMostPrefetchedExperts = 4;
constexpr int64_t kMostPrefetchedBytes = 512 << 10;

struct alignas(64) ExpertJob {
  int64_t expert;  // from the first that is held
  int64_t member;  // of the sets
  int64_t first_row;
  int64_t rows;
  alignas(64) int64_t parts_done;  // of the first matmul
};

// Fills `rows` and `sources` as kernels/shared/routing.h describes them, and returns the jobs, the longest first.
std::span<ExpertJob> sort_pairs(ExpertJob* jobs, int32_t* rows, int32_t* sources, const Routes& routes,
                                const Experts& held) {
  const std::span<const int32_t> ids(routes.ids.data<int32_t>(), routes.ids.count());
  std::array<int32_t, kMaxExperts> next_row{};
  for (const int32_t id : ids) next_row[id] += held.holds(id) ? 1 : 0;
  size_t count = 0;
  int32_t row = 0;
  for (int64_t member = 0; member < held.count(); ++member) {
    const int32_t tokens = std::exchange(next_row[held.first + member], row);
    for (int64_t done = 0; done < tokens; done += kJobTokens)
      jobs[count++] = {member, member, row + done, std::min(kJobTokens, tokens - done), 0};
    row += tokens;
  }
  for (int64_t pair = 0; pair < std::ssize(ids); ++pair) {
    if (!held.holds(ids[pair])) continue;
    rows[pair] = next_row[ids[pair]]++;
    sources[rows[pair]] = static_cast<int32_t>(pair / routes.ids.size(1));
  }
  std::ranges::sort(jobs, jobs + count, std::greater<>(), &ExpertJob::rows);
  return {jobs, count};
}

// Other cores have just written them. This waits for all their lines at once, where a loop would wait for each.
void prefetch_floats(const float* values, int64_t count) {
  for (int64_t i = 0; i < count; i += cpu::kLineFloats) __builtin_prefetch(values + i);
}

// The first few members that a guess names, in its order.
struct Guessed {
  Guessed(const Guess& guess, int64_t chosen) {
    for (int64_t rank = 0; guess.ids != nullptr && rank < chosen && count < kMostPrefetchedExperts; ++rank) {
      int32_t id = std::atomic_ref(guess.ids[rank]).load(std::memory_order_relaxed);
      if (id >= 0 && id < std::ssize(guess.places)) id = guess.places[id];
      const Experts& held = *guess.held;
      if (!held.holds(id)) continue;
      const int64_t member = held.cache ? held.cache->slot_of(id - held.first) : id - held.first;
      if (member >= 0) members[count++] = member;
    }
  }

  std::array<int64_t, kMostPrefetchedExperts> members;
  int64_t count = 0;
};

// Where some consecutive strips of a member lie: those of a run of its `parts`.
Lookahead::Run run_of(const Matrix& set, int64_t member, int64_t parts, int64_t part, int64_t run = 1) {
  const int64_t strips = cpu::StripLayout(set.rows(), set.gated(), 0).strips;
  const int64_t half = set.member_bytes() / cpu::kStripPanels;
  const cpu::Range own = cpu::part_of(strips, parts, part, run);
  const std::byte* first = set.tensor().data<std::byte>() + member * set.member_bytes() + half / strips * own.begin;
  return {first, half, half / strips * own.size()};
}

std::vector<const Matrix*> matrices_of(const Experts& held, std::initializer_list<Matrix Experts::Slice::*> sets) {
  std::vector<const Matrix*> matrices;
  for (const Experts::Slice& slice : held.slices)
    for (const auto set : sets) matrices.push_back(&(slice.*set));
  return matrices;
}

class ExpertPass {
 public:
  ExpertPass(Workspace& workspace, const Tensor& x, const Routes& routes, const Experts& held)
      : rows(workspace.take(DType::kInt32, {routes.ids.count()})),
        results(workspace.take(DType::kFloat32, {routes.ids.count(), x.size(1)})),
        pool_(cpu_of(workspace.device()).pool()),
        isa_(cpu_of(workspace.device()).isa()),
        routes_(routes),
        held_(held),
        x_(x.data<float>()),
        hidden_(x.size(1)),
        width_(held.slices[0].down.cols()),
        most_tokens_(std::min(kJobTokens, x.size(0))),
        products_(workspace, matrices_of(held, {&Experts::Slice::gate_up, &Experts::Slice::down}), most_tokens_),
        sources_(take<int32_t>(workspace, rows.count())),
        inner_(take<float>(workspace, rows.count() * width_)),
        gathered_(take<float>(workspace, pool_.size() * most_tokens_ * hidden_)),
        job_room_(take<ExpertJob>(workspace, held.count() + rows.count() / kJobTokens)),
        first_(workspace, held, &Experts::Slice::gate_up),
        second_(workspace, held, &Experts::Slice::down) {
    if (!held.slices[0].has_own_up()) return;
    up_products_.emplace(workspace, matrices_of(held, {&Experts::Slice::up}), most_tokens_);
    ups_ = take<float>(workspace, pool_.size() * most_tokens_ * width_);
  }

  void run(const Guesses& guesses) {
    std::span<ExpertJob> left = sort_pairs(job_room_, rows.data<int32_t>(), sources_, routes_, held_);
    ExpertCache* const cache = held_.cache.get();
    if (cache == nullptr) return compute(left, guesses);
    constexpr float kMostCountedTokens = 32;  // so that a prompt does not outweigh the steps that decode
    const float weight = std::min(1.0F, kMostCountedTokens / static_cast<float>(routes_.ids.size(0)));
    cache->begin_step();
    for (const ExpertJob& job : left) cache->want(job.expert, weight * static_cast<float>(job.rows));
    while (!left.empty()) {
      cache->read_some();
      for (ExpertJob& job : left) job.member = cache->slot_of(job.expert);
      const auto absent = std::ranges::partition(left, [](const ExpertJob& job) { return job.member >= 0; });
      compute({left.begin(), absent.begin()}, guesses);
      for (const ExpertJob& job : jobs_) cache->release(job.expert);
      left = absent;
    }
  }

  const Tensor rows;
  const Tensor results;

 private:
  template <class T>
  static T* take(Workspace& workspace, int64_t count) {
    return reinterpret_cast<T*>(workspace.take_bytes(count * int64_t{sizeof(T)}));
  }

  // One of the two matmuls of all jobs. Its tasks are numbered by slice, and then as TaskOrder says.
  struct Stage {
    Stage(Workspace& workspace, const Experts& held, Matrix Experts::Slice::*matrix)
        : set(matrix), tasks(slots_in(workspace), static_cast<int>(held.slices.size())) {}

    Matrix Experts::Slice::*set;
    WorkRanges tasks;
    int64_t parts = 0;
    int64_t leading = 0;  // as in TaskOrder
  };

  // A thread in a pass.
  struct Worker {
    Lookahead& start_on(const Lookahead::Run& run) {
      if (own.start_at(run.first)) return own;
      stolen.clear();
      stolen.add(run);
      stolen.start_at(run.first);
      return stolen;
    }

    int thread;
    const Stage* last_stage = nullptr;  // with `last_job`: whose input its scratch holds
    int64_t last_job = -1;
    Lookahead own;  // for a lone token: the weights of the tasks that it was dealt
    Lookahead stolen;
  };

  static std::span<WorkRanges::Slot> slots_in(Workspace& workspace) {
    const int threads = cpu_of(workspace.device()).pool().size();
    auto* const slots = take<WorkRanges::Slot>(workspace, threads);
    return {slots, slots == nullptr ? 0 : static_cast<size_t>(threads)};
  }

  int64_t parts_of(const Experts& held, Matrix Experts::Slice::*set, int64_t jobs) const {
    const int64_t tasks_per_thread = most_tokens_ == 1 ? INT32_MAX : 32;  // a lone token's part is one strip
    int64_t parts = INT64_MAX;
    for (const Experts::Slice& slice : held.slices)
      parts = std::min(parts, products_.parts_for(jobs * std::ssize(held.slices), slice.*set, tasks_per_thread));
    return parts;
  }

  void compute(std::span<ExpertJob> jobs, const Guesses& guesses) {
    jobs_ = jobs;
    if (jobs_.empty() && guesses.next.ids == nullptr) return;
    first_.leading = lead_with(Guessed(guesses.own, rows.count()));
    for (Stage* stage : {&first_, &second_}) {
      stage->parts = parts_of(held_, stage->set, std::ssize(jobs_));
      stage->tasks.deal(std::ssize(jobs_) * stage->parts,
                        [&](int64_t member, int64_t members) { return order_of(*stage, members).start(member); });
    }
    const bool is_lone = most_tokens_ == 1;
    pool_.run(pool_.size(), [&](int64_t /*index*/, int thread) {
      Worker worker{thread};
      if (is_lone) plan_reads(worker);
      // Stolen tasks are not prefetched. So for a lone token, first matmuls are stolen only by a thread that needs
      // them.
      while (const auto task = is_lone ? first_.tasks.take_own(thread) : first_.tasks.take(thread))
        work_on(first_, *task, worker);
      while (const auto task = second_.tasks.take(thread)) work_on(second_, *task, worker);
      expect(guesses.next, thread);
    });
  }

  TaskOrder order_of(const Stage& stage, int64_t threads) const {
    return {std::ssize(jobs_), stage.leading, stage.parts, threads};
  }

  // Puts the jobs first that the threads have prefetched, and returns their number.
  int64_t lead_with(const Guessed& guessed) const {
    auto next = jobs_.begin();
    for (const int64_t member : std::span(guessed.members).first(guessed.count)) {
      const auto job = std::ranges::find(next, jobs_.end(), member, &ExpertJob::member);
      if (job != jobs_.end()) std::swap(*job, *next++);
    }
    return next - jobs_.begin();
  }

  // This thread's band of each guessed expert. The best guesses are nearly always right, so all threads start on those.
  void expect(const Guess& guess, int thread) const {
    Lookahead& reads = Lookahead::while_idle();
    reads.clear();
    const Guessed guessed(guess, rows.count());
    const size_t slices = held_.slices.size();
    if (guessed.count == 0 || guess.held->slices.size() != slices) return;
    const size_t slice = home_slice(thread, slices);
    for (const Stage* stage : {&first_, &second_}) {
      for (const int64_t member : std::span(guessed.members).first(guessed.count)) {
        Lookahead::Run band =
            run_of(guess.held->slices[slice].*stage->set, member, stage->tasks.members_of(static_cast<int64_t>(slice)),
                   thread / std::ssize(held_.slices));
        band.bytes = std::min(band.bytes, kMostPrefetchedBytes / 2 - reads.bytes());
        reads.add(band);
      }
    }
  }

  void plan_reads(Worker& worker) const {
    prefetch_floats(x_, hidden_);
    const size_t slice = home_slice(worker.thread, held_.slices.size());
    const int64_t rank = worker.thread / std::ssize(held_.slices);
    for (const Stage* stage : {&first_, &second_}) {
      const TaskOrder order = order_of(*stage, stage->tasks.members_of(static_cast<int64_t>(slice)));
      for (int64_t task = order.start(rank), last = order.start(rank + 1); task < last;) {
        const auto [job, part, end] = order[task];
        const int64_t run = std::min(end - part, last - task);
        worker.own.add(run_of(held_.slices[slice].*stage->set, jobs_[job].member, stage->parts, part, run));
        task += run;
      }
    }
    worker.own.skip_fetched(Lookahead::while_idle());
  }

  // It waits only once every first matmul is taken, so what it waits for is already running.
  void await_inner(ExpertJob& job, Worker& worker) {
    const int64_t parts = first_.parts * std::ssize(held_.slices);
    const auto is_ready = [&] { return std::atomic_ref(job.parts_done).load(std::memory_order_acquire) == parts; };
    // It finishes all that it steals, since a thread that found nothing meanwhile does not look again.
    while (const auto task = is_ready() ? first_.tasks.take_own(worker.thread) : first_.tasks.take(worker.thread))
      work_on(first_, *task, worker);
    while (!is_ready()) {
      if (!worker.own.fetch_some()) std::this_thread::yield();
    }
  }

  // For a lone token, also on some of the tasks that follow it.
  void work_on(Stage& stage, int64_t task, Worker& worker) {
    const int64_t per_slice = std::ssize(jobs_) * stage.parts;
    const int64_t slice = task / per_slice;
    const TaskOrder order = order_of(stage, stage.tasks.members_of(slice));
    const auto [job, part, end] = order[task % per_slice];
    const bool is_first = &stage == &first_;
    if (!is_first) await_inner(jobs_[job], worker);
    const bool holds_x = worker.last_stage == &stage && (job == worker.last_job || (is_first && most_tokens_ == 1));
    SerialProducts::Share share{worker.thread, part, stage.parts, holds_x};
    if (most_tokens_ == 1) {
      if (!is_first && !holds_x) prefetch_floats(inner_ + jobs_[job].first_row * width_, width_);
      share.run += stage.tasks.extend(worker.thread, end - part - 1);
      const Matrix& set = held_.slices[slice].*stage.set;
      share.lookahead = &worker.start_on(run_of(set, jobs_[job].member, stage.parts, part, share.run));
    }
    is_first ? expand(jobs_[job], slice, share) : contract(jobs_[job], slice, share);
    worker.last_stage = &stage;
    worker.last_job = job;
  }

  int64_t first_output(size_t slice, Matrix Experts::Slice::*matrix) const {
    int64_t first = 0;
    for (size_t before = 0; before < slice; ++before) first += (held_.slices[before].*matrix).outputs();
    return first;
  }

  // The job's expert's bias, from the slice's first output on. Null if there is none.
  const float* bias_of(const Tensor& biases, const ExpertJob& job, int64_t first) const {
    return biases ? biases.data<float>() + (held_.first + job.expert) * biases.size(1) + first : nullptr;
  }

  // `gate` holds this share of the gate's matmul. The up half has as many strips, so its share is the same columns.
  void gate_with_up(const SerialProducts& products, float* gate, const float* x, const ExpertJob& job, size_t slice,
                    SerialProducts::Share share) const {
    const Matrix& set = held_.slices[slice].up;
    share.lookahead = nullptr;
    float* const up = ups_ + share.thread * most_tokens_ * width_;
    products.multiply(up, width_, x, job.rows, set, job.member, share,
                      bias_of(held_.biases.up, job, first_output(slice, &Experts::Slice::up)));
    const cpu::Range strips =
        cpu::part_of(cpu::StripLayout(set.rows(), false, 0).strips, share.parts, share.part, share.run);
    const int64_t first = strips.begin * cpu::kStripRows;
    const int64_t count = std::min(strips.end * cpu::kStripRows, set.rows()) - first;
    for (int64_t at = first; at < job.rows * width_; at += width_)
      cpu::glu(isa_, gate + at, gate + at, up + at, count, held_.activation);
  }

  // The job's tokens, side by side.
  const float* input_of(const ExpertJob& job, const SerialProducts::Share& share) const {
    if (most_tokens_ == 1) return x_;
    float* const own = gathered_ + share.thread * most_tokens_ * hidden_;
    for (int64_t i = 0; i < job.rows && !share.holds_x; ++i)
      std::copy_n(x_ + sources_[job.first_row + i] * hidden_, hidden_, own + i * hidden_);
    return own;
  }

  void expand(ExpertJob& job, size_t slice, SerialProducts::Share share) const {
    const float* const own = input_of(job, share);
    const int64_t first = first_output(slice, &Experts::Slice::gate_up);
    float* const out = inner_ + job.first_row * width_ + first;
    products_.multiply(out, width_, own, job.rows, held_.slices[slice].gate_up, job.member, share,
                       bias_of(held_.biases.gate_up, job, first), held_.activation);
    if (up_products_) gate_with_up(*up_products_, out, own, job, slice, share);
    std::atomic_ref(job.parts_done).fetch_add(share.run, std::memory_order_release);
  }

  void contract(ExpertJob& job, size_t slice, SerialProducts::Share share) const {
    const int64_t first = first_output(slice, &Experts::Slice::down);
    products_.multiply(results.data<float>() + job.first_row * hidden_ + first, hidden_,
                       inner_ + job.first_row * width_, job.rows, held_.slices[slice].down, job.member, share,
                       bias_of(held_.biases.down, job, first));
  }

  ThreadPool& pool_;
  Isa isa_;
  const Routes& routes_;
  const Experts& held_;
  const float* x_;
  int64_t hidden_;
  int64_t width_;
  int64_t most_tokens_;
  SerialProducts products_;
  int32_t* sources_;
  float* inner_;
  float* gathered_;  // each thread's tokens, side by side
  ExpertJob* job_room_;
  Stage first_;
  Stage second_;
  std::span<ExpertJob> jobs_;
  // These two only if the up half is a set of its own. Its scratch is apart, so that both halves keep their rounded x.
  std::optional<SerialProducts> up_products_;
  float* ups_ = nullptr;  // each thread's [tokens, width]
};

}  // namespace

void experts_on_cpu(Workspace& workspace, const Tensor& out, const Tensor& x, const Routes& routes, const Experts& held,
                    const Guesses& guesses) {
  for (int64_t first = 0; first < x.size(0); first += kPassTokens) {
    const int64_t count = std::min(kPassTokens, x.size(0) - first);
    const Routes some{routes.ids.rows(first, count), routes.weights.rows(first, count)};
    const Workspace::Scope scope(workspace);
    ExpertPass pass(workspace, x.rows(first, count), some, held);
    out.device().execute([&] { pass.run(guesses); });
    weighted_sum(out.rows(first, count), pass.results, some, pass.rows, held.first, held.first + held.count());
  }
}

}  // namespace anywarp::ops
