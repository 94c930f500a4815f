// All of a layer's experts in one pass of the threads. A job is an expert and some of its tokens; its two products are
// cut into parts, and whichever thread is free takes the next. A part of the second waits only for its own job's first.
#include <algorithm>
#include <atomic>
#include <thread>
#include <utility>

#include "ops/experts.h"
#include "ops/serial_product.h"

namespace anywarp::ops {
namespace {

constexpr int64_t kJobTokens = 192;  // bounds each thread's scratch

struct alignas(64) ExpertJob {
  int64_t member;
  int64_t first_row;
  int64_t rows;
  int64_t parts_done;  // of the first product
};

// Fills `rows` and `sources` as kernels/shared/routing.h describes them, and returns the jobs, the longest first.
std::span<ExpertJob> sort_pairs(ExpertJob* jobs, int32_t* rows, int32_t* sources, const Routes& routes,
                                const Experts& held) {
  const std::span<const int32_t> ids(routes.ids.data<int32_t>(), routes.ids.count());
  const auto is_held = [&](int32_t id) { return id >= held.first && id < held.first + held.count(); };
  std::array<int32_t, kMaxExperts> next_row{};
  for (const int32_t id : ids) next_row[id] += is_held(id) ? 1 : 0;
  size_t count = 0;
  int32_t row = 0;
  for (int64_t member = 0; member < held.count(); ++member) {
    const int32_t tokens = std::exchange(next_row[held.first + member], row);
    for (int64_t done = 0; done < tokens; done += kJobTokens)
      jobs[count++] = {member, row + done, std::min(kJobTokens, tokens - done), 0};
    row += tokens;
  }
  for (int64_t pair = 0; pair < std::ssize(ids); ++pair) {
    if (!is_held(ids[pair])) continue;
    rows[pair] = next_row[ids[pair]]++;
    sources[rows[pair]] = static_cast<int32_t>(pair / routes.ids.size(1));
  }
  std::ranges::sort(jobs, jobs + count, std::greater<>(), &ExpertJob::rows);
  return {jobs, count};
}

}  // namespace

void experts_on_cpu(Workspace& workspace, const Tensor& out, const Tensor& x, const Routes& routes,
                    const Experts& held) {
  CpuDevice& device = cpu_of(out.device());
  const int64_t pairs = routes.ids.count();
  const int64_t hidden = x.size(1);
  const int64_t width = held.down.cols();
  const int64_t most_tokens = std::min(kJobTokens, x.size(0));
  const SerialProducts products(workspace, {&held.gate_up, &held.down}, most_tokens);
  const Tensor rows = workspace.take(DType::kInt32, {pairs});
  const Tensor results = workspace.take(DType::kFloat32, {pairs, hidden});
  auto* const sources = workspace.take(DType::kInt32, {pairs}).data<int32_t>();
  auto* const inner = workspace.take(DType::kFloat32, {pairs, width}).data<float>();
  auto* const gathered = workspace.take(DType::kFloat32, {device.pool().size(), most_tokens, hidden}).data<float>();
  std::byte* const room = workspace.take_bytes((held.count() + pairs / kJobTokens) * int64_t{sizeof(ExpertJob)});
  if (device.rehearsing()) return;

  const std::span<ExpertJob> jobs =
      sort_pairs(reinterpret_cast<ExpertJob*>(room), rows.data<int32_t>(), sources, routes, held);
  const int64_t parts = products.parts_for(std::ssize(jobs));
  const int64_t tasks = std::ssize(jobs) * parts;
  // Tasks are handed out in order, so what one waits for is already running.
  device.pool().run(2 * tasks, [&](int64_t task, int thread) {
    ExpertJob& job = jobs[task % tasks / parts];
    const SerialProducts::Share share{thread, task % parts, parts};
    const std::atomic_ref parts_done(job.parts_done);
    if (task >= tasks) {
      while (parts_done.load(std::memory_order_acquire) < parts) std::this_thread::yield();
      return products.multiply(results.data<float>() + job.first_row * hidden, inner + job.first_row * width, job.rows,
                               held.down, job.member, share);
    }
    float* const own = gathered + thread * most_tokens * hidden;
    for (int64_t i = 0; i < job.rows; ++i)
      std::copy_n(x.data<float>() + sources[job.first_row + i] * hidden, hidden, own + i * hidden);
    products.multiply(inner + job.first_row * width, own, job.rows, held.gate_up, job.member, share);
    parts_done.fetch_add(1, std::memory_order_release);
  });
  weighted_sum(out, results, routes, rows, held.first, held.first + held.count());
}

}  // namespace anywarp::ops
