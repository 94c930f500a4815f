#include "ops/sparse/head_rows.h"

#include "ops/team.h"

namespace anywarp::ops {
namespace {

constexpr std::string_view kHeadRowsFile = "sparse/head_rows";
constexpr int kHeadThreads = 128;

// All but its input and its angles.
sparse::HeadsWork work_on_heads(int64_t heads, int64_t dim, const HeadNorm& norm, const HeadColumns& columns) {
  require(dim <= kMaxLatentDim, "Sparse attention cannot have heads of {}.", dim);
  return {.cache = columns.cache.view(),
          .gain = norm.gain.data<float>(),
          .bias = norm.bias.data<float>(),
          .heads = static_cast<int>(heads),
          .dim = static_cast<int>(dim),
          .column = columns.first,
          .room = columns.room,
          .pitch = columns.pitch,
          .norm = norm.kind,
          .eps = norm.eps,
          .direction = 1};
}

sparse::HeadsWork work_of_job(const HeadsJob& job, DType dtype) {
  const int64_t heads = job.x.size(1);
  const int64_t dim = job.x.size(2);
  const HeadColumns& columns = job.columns;
  require(job.out ? job.out.shape() == job.x.shape()
                  : columns.room >= dim && columns.cache.layout.ratio == 1 &&
                        columns.first + (heads - 1) * columns.pitch + columns.room <= columns.cache.layout.width,
          "Heads of shape {} do not fit where they are to go.", job.x.shape());
  sparse::HeadsWork work = work_on_heads(heads, dim, job.norm, columns);
  work.from = view_of_heads(job.x, dtype);
  work.gates = view_of_heads(job.gates, DType::kFloat32);
  work.to = view_of_heads(job.out, dtype);
  const HeadRotation& rotation = job.rotation;
  if (!rotation.angles) return work;
  work.angles = rotation.angles.data<float>();
  work.rotary_first = rotation.first;
  work.rotary_dim = static_cast<int>(rotation.angles.size(1));
  work.direction = rotation.backwards ? -1 : 1;
  work.interleaved = rotation.interleaved;
  require(rotation.first >= 0 && rotation.first + work.rotary_dim <= dim, "A head of {} has no {} elements to rotate.",
          dim, work.rotary_dim);
  return work;
}

}  // namespace

Tensor heads_in(const Tensor& x, int64_t first, int64_t heads, int64_t dim, int64_t pitch) {
  if (pitch == 0) pitch = dim;
  require(first + (heads - 1) * pitch + dim <= x.size(1), "Rows of {} have no {} heads of {} from column {} on.",
          x.size(1), heads, dim, first);
  return x.restride(first, {x.size(0), heads, dim}, {x.strides()[0], pitch, 1});
}

sparse::HeadsView view_of_heads(const Tensor& heads, DType dtype) {
  if (!heads) return {};
  const bool narrow = heads.dtype() != DType::kFloat32;
  require(heads.shape().rank() == 3 && heads.strides()[2] == 1 && (!narrow || heads.dtype() == dtype),
          "A tensor of shape {} and type {} cannot be heads beside a cache of {}.", heads.shape(), heads.dtype(),
          dtype);
  return {heads.data(), heads.strides()[0], heads.strides()[1], narrow};
}

void prepare_heads(DType dtype, std::initializer_list<HeadsJob> jobs) {
  require(jobs.size() > 0 && jobs.size() <= sparse::kMaxJobs, "One launch cannot take {} jobs.", jobs.size());
  sparse::HeadsArguments arguments{};
  int64_t heads = 0;
  for (int index = 0; const HeadsJob& job : jobs) {
    arguments.jobs[index++] = work_of_job(job, dtype);
    heads += job.x.size(1);
  }
  const Tensor& x = jobs.begin()->x;
  run_teams(x.device(), {kHeadRowsFile, "sparse_prepare", {x.size(0), heads}, x.size(2), dtype, kHeadThreads},
            arguments, sparse::prepare_heads<cpu::Team>);
}

void pool_spans(const Tensor& x, const Tensor& angles, const Pooling& pooling, const RowCache& terms,
                const RowCache& spans) {
  const DType dtype = terms.layout.dtype;
  require(!terms.layout.quantized() && pooling.room <= spans.layout.width &&
              pooling.dim + pooling.rotary_dim <= kTeamFloats &&
              pooling.rotary_first + pooling.rotary_dim <= pooling.dim,
          "Heads of {} cannot be pooled in these caches.", pooling.dim);
  prepare_heads(dtype, {{.x = x, .columns = {terms, 0, pooling.room}},
                        {.x = heads_in(angles, 0, 1, pooling.rotary_dim),
                         .columns = {terms, pooling.angles_at(), pooling.rotary_dim}}});
  sparse::PoolArguments arguments{.job = work_on_heads(1, pooling.dim, pooling.norm, {spans, 0, pooling.room}),
                                  .terms = terms.view(),
                                  .score_bias = pooling.score_bias.data<float>(),
                                  .series = pooling.series};
  arguments.job.rotary_first = pooling.rotary_first;
  arguments.job.rotary_dim = pooling.rotary_dim;
  arguments.job.interleaved = pooling.interleaved;
  run_teams(x.device(), {kHeadRowsFile, "sparse_pool", {x.size(0)}, x.size(1) * pooling.dim, dtype, kHeadThreads},
            arguments, sparse::pool_rows<cpu::Team>);
}

}  // namespace anywarp::ops
