#include "runtime/pooling/pooling_stage.h"

#include "ops/rows/mean_rows.h"

namespace anywarp {

PoolingStage::PoolingStage(const Model& model, ModelBuilder& builder)
    : spec_(model.config.pooling.value()), width_(model.config.hidden_size) {
  using Logit = PoolingSpec::Logit;
  const ModelConfig& config = model.config;
  Checkpoint& files = *model.checkpoint;
  if (!config.encoder) {
    norm_.emplace(builder, "model.norm", width_, config.rms_norm_eps);
    // Some embedders keep the output matrix of the language model that they came from.
    if (files.has(kOutputName)) files.expect(kOutputName, {config.vocab_size, width_});
  }
  if (spec_.logit == Logit::kVocabulary) {
    const char* name = model.tied() && !files.has(kOutputName) ? kEmbeddingName : kOutputName;
    SliceRuns cut{.rows = {{spec_.yes, 1}}};
    if (spec_.no) cut.rows.push_back({*spec_.no, 1});
    score_rows_.emplace(files, files.expect(name, {config.vocab_size, width_}), cut);
  } else if (spec_.reranks()) {
    const int rows = spec_.logit == Logit::kYesAndNo ? 2 : 1;
    score_rows_.emplace(files, files.expect(format("{}.weight", kScoreModule), {rows, width_}));
  }
  if (spec_.logit != Logit::kTanh) return;
  pooler_ = builder.linear({{kPoolerModule, width_}}, width_, {.bias = true, .exact = true});
  score_bias_.emplace(files, files.expect(format("{}.bias", kScoreModule), {1}));
}

Tensor PoolingStage::forward(const Pass& pass, Tensor hidden) const {
  const Step& step = pass.step;
  std::vector<int32_t> ranges;
  for (int end = 0; const ops::BatchItem& item : pass.items) {
    const int first = end;
    end += static_cast<int>(item.tokens.size());
    for (int row = 0; row < item.logit_rows; ++row) {
      ranges.push_back(spec_.rows == PoolingSpec::Rows::kLast ? end - 1 : first);
      ranges.push_back(spec_.rows == PoolingSpec::Rows::kFirst ? first + 1 : end);
    }
  }
  const int64_t rows = std::ssize(ranges) / 2;
  Tensor pooled = step.workspace.take(DType::kFloat32, {rows, width_});
  if (rows == 0) return pooled;
  const Tensor device_ranges = step.workspace.take(DType::kInt32, {rows, 2});
  device_ranges.upload(ranges.data());
  ops::mean_rows(pooled, hidden, device_ranges);
  if (pooler_) return Pending{step, *pooler_, {pooled}}.as(DType::kFloat32);
  if (norm_) ops::rms_norm(step.workspace, pooled, pooled, norm_->norm());
  return pooled;
}

PoolingStage::Score PoolingStage::read_score() const {
  const Slice& rows = score_rows_.value();
  Score score{std::vector<float>(rows.tensor().shape[0] * width_)};
  rows.read(0, std::ssize(score.weights), score.weights.data(), DType::kFloat32);
  for (size_t i = width_; i < score.weights.size(); ++i) score.weights[i - width_] -= score.weights[i];
  score.weights.resize(width_);
  if (score_bias_) score_bias_->read(0, 1, &score.bias, DType::kFloat32);
  return score;
}

}  // namespace anywarp
