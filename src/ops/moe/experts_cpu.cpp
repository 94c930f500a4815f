// All of a layer's experts in one parallel pass. A job is an expert and some of its tokens. Its two matmuls (gate_up,
// then down) are cut into small parts. A thread takes consecutive parts, so that it reads memory sequentially and
// quantises the tokens once. A part of the second matmul waits only for its own job's first. On a NUMA host, a thread
// takes the parts on its own node first, and then helps the other nodes.
#include <algorithm>
#include <atomic>
#include <thread>
#include <utility>

#include "device/cpu/work_ranges.h"
#include "kernels/cpu/gemm/strips.h"
#include "ops/gemm/serial_product.h"
#include "ops/moe/experts.h"

namespace anywarp::ops {
namespace {

constexpr int64_t kJobTokens = 192;    // bounds each thread's scratch
constexpr int64_t kPassTokens = 1024;  // bounds the scratch that the threads share

struct alignas(64) ExpertJob {
  int64_t member;
  int64_t first_row;
  int64_t rows;
  int64_t parts_done;  // of the first matmul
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
      jobs[count++] = {member, row + done, std::min(kJobTokens, tokens - done), 0};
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

// The members of `held` that a guess names, in its order.
struct Guessed {
  Guessed(int32_t* guess, int64_t chosen, const Experts& held) {
    for (int64_t place = 0; place < chosen; ++place) {
      const int32_t id = std::atomic_ref(guess[place]).load(std::memory_order_relaxed);
      if (held.holds(id)) members[count++] = id - held.first;
    }
  }

  std::array<int64_t, kMaxChosenExperts> members;
  int64_t count = 0;
};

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
    jobs_ = sort_pairs(job_room_, rows.data<int32_t>(), sources_, routes_, held_);
    if (jobs_.empty()) return;
    if (guesses.own != nullptr) order_as(Guessed(guesses.own, rows.count(), held_));
    for (Stage* stage : {&first_, &second_}) {
      stage->parts = parts_of(held_, stage->set, std::ssize(jobs_));
      stage->tasks.deal(std::ssize(jobs_) * stage->parts);
    }
    // No thread starts on second matmuls before every first one is taken, so what it waits for is already running.
    pool_.run(pool_.size(), [&](int64_t /*index*/, int thread) {
      work_through(first_, thread, &ExpertPass::expand);
      work_through(second_, thread, &ExpertPass::contract);
      pool_.expect(thread, guesses.next != nullptr ? first_reads(guesses, thread) : ThreadPool::Expected{});
    });
  }

  const Tensor rows;
  const Tensor results;

 private:
  template <class T>
  static T* take(Workspace& workspace, int64_t count) {
    return reinterpret_cast<T*>(workspace.take_bytes(count * int64_t{sizeof(T)}));
  }

  // One of the two matmuls of all jobs. Its tasks are numbered by slice, then job, then part.
  struct Stage {
    Stage(Workspace& workspace, const Experts& held, Matrix Experts::Slice::*matrix)
        : set(matrix), tasks(slots_in(workspace), static_cast<int>(held.slices.size())) {}

    Matrix Experts::Slice::*set;
    WorkRanges tasks;
    int64_t parts = 0;
  };
  using Part = void (ExpertPass::*)(ExpertJob&, size_t slice, SerialProducts::Share) const;

  static std::span<WorkRanges::Slot> slots_in(Workspace& workspace) {
    const int threads = cpu_of(workspace.device()).pool().size();
    auto* const slots = take<WorkRanges::Slot>(workspace, threads);
    return {slots, slots == nullptr ? 0 : static_cast<size_t>(threads)};
  }

  int64_t parts_of(const Experts& held, Matrix Experts::Slice::*set, int64_t jobs) const {
    constexpr int64_t kTasksPerThread = 32;
    int64_t parts = INT64_MAX;
    for (const Experts::Slice& slice : held.slices)
      parts = std::min(parts, products_.parts_for(jobs * std::ssize(held.slices), slice.*set, kTasksPerThread));
    return parts;
  }

  // Orders the jobs so that each correctly predicted expert goes to the threads that have prefetched it.
  void order_as(const Guessed& guessed) const {
    for (int64_t place = 0; place < std::min(guessed.count, std::ssize(jobs_)); ++place) {
      const auto job = std::ranges::find(jobs_, guessed.members[place], &ExpertJob::member);
      if (job != jobs_.end()) std::swap(*job, jobs_[place]);
    }
  }

  // Where this thread will start in the next layer, if the guess is right.
  ThreadPool::Expected first_reads(const Guesses& guesses, int thread) const {
    constexpr int64_t kMostBytes = 256 << 10;  // of each panel: both stay in the L2 cache
    const Experts& next = *guesses.next_held;
    const Guessed guessed(guesses.next, rows.count(), next);
    if (guessed.count == 0 || next.slices.size() != held_.slices.size()) return {};
    const int64_t parts = parts_of(next, &Experts::Slice::gate_up, guessed.count);
    const WorkRanges::Range tasks = first_.tasks.dealt_to(thread, guessed.count * parts);
    if (tasks.next == tasks.end) return {};
    const int64_t product = tasks.next / parts;
    const Matrix& set = next.slices[product / guessed.count].gate_up;
    const int64_t strips = cpu::StripLayout(set.rows(), set.gated(), 0).strips;
    const int64_t half = set.member_bytes() / cpu::kStripPanels;
    const int64_t offset = half / strips * cpu::part_of(strips, parts, tasks.next % parts).begin;
    const std::byte* first =
        set.tensor().data<std::byte>() + guessed.members[product % guessed.count] * set.member_bytes() + offset;
    return {first, first + half, std::min(kMostBytes, half - offset)};
  }

  void work_through(Stage& stage, int thread, Part make) const {
    int64_t last = -1;
    while (const std::optional<int64_t> task = stage.tasks.take(thread)) {
      const int64_t product = *task / stage.parts;
      const bool holds_x = product == last || (last >= 0 && &stage == &first_ && most_tokens_ == 1);
      (this->*make)(jobs_[product % jobs_.size()], product / jobs_.size(),
                    {thread, *task % stage.parts, stage.parts, holds_x});
      last = product;
    }
  }

  int64_t first_output(size_t slice, Matrix Experts::Slice::*matrix) const {
    int64_t first = 0;
    for (size_t before = 0; before < slice; ++before) first += (held_.slices[before].*matrix).outputs();
    return first;
  }

  // The job's expert's bias, from the slice's first output on. Null if there is none.
  const float* bias_of(const Tensor& biases, const ExpertJob& job, int64_t first) const {
    return biases ? biases.data<float>() + (held_.first + job.member) * biases.size(1) + first : nullptr;
  }

  // `gate` holds this share of the gate's matmul. The up half has as many strips, so its share is the same columns.
  void gate_with_up(const SerialProducts& products, float* gate, const float* x, const ExpertJob& job, size_t slice,
                    SerialProducts::Share share) const {
    const Matrix& set = held_.slices[slice].up;
    float* const up = ups_ + share.thread * most_tokens_ * width_;
    products.multiply(up, width_, x, job.rows, set, job.member, share,
                      bias_of(held_.biases.up, job, first_output(slice, &Experts::Slice::up)));
    const cpu::Range strips = cpu::part_of(cpu::StripLayout(set.rows(), false, 0).strips, share.parts, share.part);
    const int64_t first = strips.begin * cpu::kStripRows;
    const int64_t count = std::min(strips.end * cpu::kStripRows, set.rows()) - first;
    for (int64_t at = first; at < job.rows * width_; at += width_)
      cpu::glu(isa_, gate + at, gate + at, up + at, count, held_.activation);
  }

  void expand(ExpertJob& job, size_t slice, SerialProducts::Share share) const {
    float* const own = gathered_ + share.thread * most_tokens_ * hidden_;
    for (int64_t i = 0; i < job.rows && !share.holds_x; ++i)
      std::copy_n(x_ + sources_[job.first_row + i] * hidden_, hidden_, own + i * hidden_);
    const int64_t first = first_output(slice, &Experts::Slice::gate_up);
    float* const out = inner_ + job.first_row * width_ + first;
    products_.multiply(out, width_, own, job.rows, held_.slices[slice].gate_up, job.member, share,
                       bias_of(held_.biases.gate_up, job, first), held_.activation);
    if (up_products_) gate_with_up(*up_products_, out, own, job, slice, share);
    std::atomic_ref(job.parts_done).fetch_add(1, std::memory_order_release);
  }

  void contract(ExpertJob& job, size_t slice, SerialProducts::Share share) const {
    while (std::atomic_ref(job.parts_done).load(std::memory_order_acquire) < first_.parts * std::ssize(held_.slices))
      std::this_thread::yield();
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
