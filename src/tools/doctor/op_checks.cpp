#include "tools/doctor/op_checks.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "core/error.h"
#include "device/cpu/cpu_device.h"
#include "ops/attention/attention.h"
#include "ops/attention/delta_rule.h"
#include "ops/attention/latent_attention.h"
#include "ops/attention/rope.h"
#include "ops/gemm/linear.h"
#include "ops/moe/experts.h"
#include "ops/rows/copy.h"
#include "ops/rows/elementwise.h"
#include "ops/rows/embedding.h"
#include "ops/sampling/argmax.h"
#include "ops/sampling/logprobs.h"
#include "ops/sampling/sample.h"

namespace anywarp::doctor {
namespace {

// The operands of one check, with the same values on every device and in every type. They are laid out first and
// filled later, as a model's weights are.
class Operands {
 public:
  Operands(Device& device, DType type)
      : dtype(type), workspace(device), batches(device), storage_(std::make_shared<Storage>(device)) {}

  // Multiples of scale / 64, up to `scale`: every float type holds them exactly.
  Tensor random(DType type, const Shape& shape, float scale = 1) {
    return holding(type, shape, draw(shape.count(), scale));
  }
  Tensor zeros(DType type, const Shape& shape) { return holding(type, shape, Floats(shape.count())); }

  ops::KvCache cache(int64_t pages, int64_t page_bytes, CacheFormat format) {
    return {zeros(DType::kUInt8, {pages, page_bytes}), dtype, format};
  }

  Tensor integers(const std::vector<int32_t>& values) {
    Tensor tensor = Tensor::append_to(storage_, DType::kInt32, {std::ssize(values)});
    fills_.emplace_back([tensor, values] { tensor.upload(values.data()); });
    return tensor;
  }

  ops::Matrix matrix(int64_t rows, int64_t cols, bool gated = false, int64_t members = 1) {
    ops::Matrix set(storage_, dtype, rows, cols, gated, {}, members);
    for (int64_t member = 0; member < members; ++member) fill_later(set.members(member, 1));
    return set;
  }

  void fill_later(const ops::Matrix& matrix) {
    const int64_t rows = matrix.rows();
    const int64_t cols = matrix.cols();
    fills_.emplace_back([=, this, values = draw(rows * cols, 0.125F)] {
      ops::MatrixWriter(storage_->device(), [](int64_t) {
      }).write(matrix, 0, rows, [&](int64_t first, int64_t count, void* out) {
        convert(out, dtype, &values[first * cols], DType::kFloat32, count * cols);
      });
    });
  }

  void fill() {
    storage_->allocate();
    workspace.allocate();
    batches.allocate(64 << 10);
    for (const auto& fill_one : fills_) fill_one();
  }

  const DType dtype;
  Workspace workspace;
  ops::BatchBuffer batches;

 private:
  Floats draw(int64_t count, float scale) {
    Floats values(count);
    for (float& value : values) value = (static_cast<float>(random_() % 129) - 64) * scale / 64;
    return values;
  }

  Tensor holding(DType type, const Shape& shape, const Floats& values) {
    Tensor tensor = Tensor::append_to(storage_, type, shape);
    std::vector<std::byte> bytes(tensor.bytes());
    if (is_float(type)) convert(bytes.data(), type, values.data(), DType::kFloat32, tensor.count());
    fills_.emplace_back([tensor, bytes] { tensor.upload(bytes.data()); });
    return tensor;
  }

  std::shared_ptr<Storage> storage_;
  std::vector<std::function<void()>> fills_;
  std::mt19937 random_;
};

struct Trial {
  Tensor out;
  std::function<void()> run;
};

using SetUp = std::function<Trial(Operands&)>;

SetUp binary(void (*op)(Workspace&, const Tensor&, const Tensor&, const Tensor&)) {
  return [op](Operands& o) {
    const Tensor a = o.random(o.dtype, {5, 203}, 4);
    const Tensor b = o.random(o.dtype, a.shape());
    return Trial{a, [=, &o] { op(o.workspace, a, a, b); }};
  };
}

void geglu(Workspace& workspace, const Tensor& out, const Tensor& gate, const Tensor& up) {
  ops::glu(workspace, out, gate, up, Activation::kGeluTanh);
}

Trial argmax(Operands& o) {
  const Tensor x = o.random(o.dtype, {9, 1001});
  const Tensor out = o.zeros(DType::kInt32, {9, 1});
  return {out, [=, &o] { ops::argmax(o.workspace, out.reshape({9}), x); }};
}

Trial strided_copy(Operands& o) {
  const Tensor x = o.random(o.dtype, {37, 70});
  const Tensor out = o.zeros(DType::kFloat32, {70, 37});
  return {out, [=] { ops::copy(out, x.permute({1, 0})); }};
}

Trial embedding(Operands& o) {
  const ops::Matrix table = o.matrix(50, 200);
  const Tensor ids = o.integers({49, 0, 17, 17});
  const Tensor out = o.zeros(DType::kFloat32, {4, 200});
  return {out, [=, &o] { ops::embedding(o.workspace, out, table, ids); }};
}

Trial rms_norm(Operands& o) {
  const Tensor x = o.random(o.dtype, {3, 1100}, 8);
  const ops::Norm norm{o.random(DType::kFloat32, {1100}), 1e-6F};
  const Tensor out = o.zeros(o.dtype, x.shape());
  return {out, [=, &o] { ops::rms_norm(o.workspace, out, x, norm); }};
}

Trial rope(Operands& o) {
  const Tensor x = o.random(o.dtype, {4, 3, 40});
  const Tensor positions = o.integers({0, 1, 500, 30000});
  const Tensor frequencies = o.random(DType::kFloat32, {20});
  const Tensor angles = o.zeros(DType::kFloat32, {4, 40});
  return {x, [=, &o] {
            ops::rotary_angles(angles, positions, frequencies, 1);
            ops::rope(o.workspace, x, x, angles);
          }};
}

// With everything fused that can be.
SetUp linear(int64_t tokens) {
  return [tokens](Operands& o) {
    const ops::Matrix weight = o.matrix(262, 328, /*gated=*/true);
    const Tensor x = o.random(DType::kFloat32, {tokens, weight.cols()});
    const Tensor out = o.random(DType::kFloat32, {tokens, weight.outputs()}, 0.0625F);
    ops::Fusion fusion{.accumulate = true};
    fusion.norm = {o.random(DType::kFloat32, {weight.cols()}), 1e-6F};
    fusion.bias = o.random(DType::kFloat32, {weight.rows()});
    return Trial{out, [=, &o] { ops::linear(o.workspace, out, x, weight, fusion); }};
  };
}

enum class Rows { kPrefill, kDecode, kBoth };

// A prompt long enough for its keys to be split, and then one more token.
SetUp attention(Rows checked, const ops::AttentionHeads& heads, CacheFormat format = CacheFormat::kAuto) {
  return [=](Operands& o) {
    constexpr int kPrompt = 150;
    constexpr int64_t kTokens = kPrompt + 1;
    const ops::KvCache cache = o.cache(5, heads.page_bytes(o.dtype, format), format);
    const Tensor qkv = o.random(DType::kFloat32, {kTokens, heads.qkv_width()});
    const Tensor angles = o.random(DType::kFloat32, {kTokens, heads.rotary_dim});
    const Tensor gain = o.random(DType::kFloat32, {heads.head_dim}, 2);
    const Tensor out = o.zeros(ops::attention_dtype(cache), {kTokens, heads.out_width()});
    const auto attend = [=, &o](int first, int count) {
      const ops::BatchItem item{.tokens = std::vector<int32_t>(count), .cached = first, .pages = {3, 0, 4, 1, 2}};
      ops::attention(o.workspace, out.rows(first, count),
                     {qkv.rows(first, count), angles.rows(first, count), gain, gain, 1e-6F}, heads, cache,
                     o.batches.upload({&item, 1}));
    };
    const int skipped = checked == Rows::kDecode ? kPrompt : 0;
    return Trial{out.rows(skipped, (checked == Rows::kPrefill ? kPrompt : kTokens) - skipped), [=] {
                   attend(0, kPrompt);
                   if (checked != Rows::kPrefill) attend(kPrompt, 1);
                 }};
  };
}

// A prompt of several chunks, and then a token that goes on from its state in another row.
Trial delta_rule(Operands& o) {
  constexpr int kPrompt = 70;
  const DeltaHeads heads{.key_heads = 1, .value_heads = 2, .key_dim = 32, .value_dim = 32, .taps = 4};
  const ops::DeltaWeights weights{o.random(DType::kFloat32, {heads.taps, heads.channels()}),
                                  o.random(DType::kFloat32, {heads.value_heads}, 2),
                                  o.random(DType::kFloat32, {heads.value_heads}),
                                  {o.random(DType::kFloat32, {heads.value_dim}, 2), 1e-2F}};
  const Tensor states = o.zeros(DType::kFloat32, {2, heads.state_floats()});
  const Tensor x = o.random(DType::kFloat32, {kPrompt + 1, heads.row_width()}, 2);
  const Tensor out = o.zeros(DType::kFloat32, {kPrompt + 1, heads.value_width()});
  return {out, [=, &o] {
            for (const auto& [first, count] : {std::pair{0, kPrompt}, {kPrompt, 1}}) {
              const ops::BatchItem item{.tokens = std::vector<int32_t>(count),
                                        .cached = first,
                                        .pages = {0, 0, 0},
                                        .state = {0, first / kPrompt}};
              ops::delta_rule(o.workspace, out.rows(first, count), x.rows(first, count), weights, heads, o.dtype,
                              states, o.batches.upload({&item, 1}));
            }
          }};
}

// The logits are exact in every type, so all devices choose alike.
SetUp experts(int64_t tokens) {
  return [tokens](Operands& o) {
    constexpr Routing kRouting{.experts = 12, .chosen = 3, .groups = 4, .chosen_groups = 2, .normalize = true};
    const ops::Experts held{
        {{o.matrix(96, 200, /*gated=*/true, kRouting.experts), o.matrix(200, 48, false, kRouting.experts)}}};
    const Tensor x = o.random(DType::kFloat32, {tokens, 200});
    const Tensor logits = o.random(DType::kFloat32, {tokens, kRouting.experts}, 2);
    const Tensor out = o.zeros(DType::kFloat32, x.shape());
    return Trial{out, [=, &o] {
                   const Workspace::Scope scope(o.workspace);
                   ops::experts(o.workspace, out, x, ops::route(o.workspace, logits, {}, kRouting), held,
                                kRouting.experts);
                 }};
  };
}

// A prompt, and then a token whose keys are split.
Trial latent_attention(Operands& o, CacheFormat format) {
  constexpr int kPrompt = 70;
  const ops::LatentHeads heads{
      .heads = 4, .rank = 128, .plain_dim = 32, .rotary_dim = 16, .value_dim = 32, .scale = 0.15F};
  const ops::KvCache cache = o.cache(3, heads.page_bytes(o.workspace.device(), o.dtype, format), format);
  const ops::Norm norm{o.random(DType::kFloat32, {128}, 2), 1e-6F};
  const ops::LatentInputs all{.queries = o.random(DType::kFloat32, {kPrompt + 1, int64_t{4} * 48}),
                              .compressed = o.random(DType::kFloat32, {kPrompt + 1, 144}),
                              .angles = o.random(DType::kFloat32, {kPrompt + 1, 16}),
                              .norm = norm,
                              .keys = o.matrix(128, 32, false, 4),
                              .values = o.matrix(32, 128, false, 4)};
  const Tensor out = o.zeros(DType::kFloat32, {kPrompt + 1, 128});
  return {
      out, [=, &o] {
        for (const auto& [first, count] : {std::pair{0, kPrompt}, {kPrompt, 1}}) {
          const ops::BatchItem item{.tokens = std::vector<int32_t>(count), .cached = first, .pages = {2, 0, 1}};
          ops::LatentInputs some = all;
          for (Tensor* input : {&some.queries, &some.compressed, &some.angles}) *input = input->rows(first, count);
          ops::latent_attention(o.workspace, out.rows(first, count), some, heads, cache, o.batches.upload({&item, 1}));
        }
      }};
}

constexpr int kLogitColumns = 3001;

SetUp sample(bool steered) {
  return [=](Operands& o) -> Trial {
    static constexpr LogitBias kBiases[] = {{3, -100}, {1500, 9}, {2999, 8}};
    const std::vector<SamplingRow> rows = {{.top_p = 1, .repetition_penalty = 1},
                                           {.temperature = 1, .top_p = 1, .repetition_penalty = 1},
                                           {.temperature = 2, .top_k = 90, .top_p = 0.7F, .repetition_penalty = 1}};
    const Tensor logits = o.random(DType::kFloat32, {3, kLogitColumns}, 8);
    const ops::SamplerState state{o.zeros(DType::kInt32, {3, kLogitColumns}), o.zeros(DType::kInt32, {3})};
    const Tensor out = o.zeros(DType::kInt32, {3, 1});
    std::vector<ops::BatchItem> items;
    for (SamplingRow row : rows) {
      row.slot = static_cast<int>(items.size());
      items.push_back({.tokens = {0}, .pages = {0}, .logit_rows = 1, .sampling = row});
    }
    if (steered) {
      items[0].biases = kBiases;
      items[1].mask = items[2].mask = std::vector<uint32_t>(ops::mask_words(kLogitColumns), 0x10010);
    }
    return {out, [=, &o] { ops::sample(o.workspace, out.reshape({3}), logits, o.batches.upload(items), state); }};
  };
}

// Read as floats, the ids among the logprobs are next to nothing.
Trial logprobs(Operands& o) {
  const Tensor logits = o.random(DType::kFloat32, {1, kLogitColumns}, 8);
  const Tensor drawn = o.integers({1234});
  const Tensor out = o.zeros(DType::kFloat32, {1, ops::kLogprobsWords});
  const ops::BatchItem item{.tokens = {0}, .pages = {0}, .logit_rows = 1, .alternatives = kMaxAlternatives};
  return {out, [=, &o] { ops::logprobs(o.workspace, out, logits, drawn, o.batches.upload({&item, 1}), [] {}); }};
}

struct NamedTrial {
  std::string name;
  SetUp set_up;
  double least_bound = 0;  // if the type's own bound is too tight
};

std::vector<NamedTrial> trials() {
  // Two devices may round a rare element of an 8-bit cache to neighbouring codes.
  constexpr double kCodeBound = 2e-2;
  constexpr ops::AttentionHeads kPlain{.heads = 4, .kv_heads = 2, .head_dim = 64};
  const auto latent = [](CacheFormat format) { return [=](Operands& o) { return latent_attention(o, format); }; };
  constexpr ops::AttentionHeads kWindowed{
      .heads = 4, .kv_heads = 2, .head_dim = 32, .rotary_dim = 8, .gated = true, .window = 40};
  return {{"add", binary(ops::add)},
          {"swiglu", binary(ops::swiglu)},
          {"geglu", binary(geglu)},
          {"argmax", argmax},
          {"copy", strided_copy},
          {"embedding", embedding},
          {"rms_norm", rms_norm},
          {"rope", rope},
          {"linear, 1 token", linear(1)},
          {"linear, 33 tokens", linear(33)},
          {"linear, 300 tokens", linear(300)},
          {"attention, prompt", attention(Rows::kPrefill, kPlain)},
          {"attention, decode", attention(Rows::kDecode, kPlain)},
          {"attention, window, prompt", attention(Rows::kPrefill, kWindowed)},
          {"attention, window, decode", attention(Rows::kDecode, kWindowed)},
          {"attention, latent", latent(CacheFormat::kAuto)},
          {"attention, int8 cache", attention(Rows::kBoth, kPlain, CacheFormat::kInt8), kCodeBound},
          {"attention, fp8 cache", attention(Rows::kBoth, kPlain, CacheFormat::kFp8), kCodeBound},
          {"attention, latent, int8", latent(CacheFormat::kInt8), kCodeBound},
          {"delta rule", delta_rule},
          {"experts, 2 tokens", experts(2)},
          {"experts, 40 tokens", experts(40)},
          {"sample", sample(false)},
          {"sample, steered", sample(true)},
          {"logprobs", logprobs}};
}

struct Outcome {
  Floats values;
  int64_t cols;
  bool exact;
};

Outcome run_trial(Device& device, DType dtype, const SetUp& set_up) {
  Operands operands(device, dtype);
  const Trial trial = set_up(operands);
  device.dry_run(trial.run);
  operands.fill();
  trial.run();
  const Tensor& out = trial.out;
  std::vector<int32_t> words(out.count());
  out.download(words.data());
  Floats values(words.begin(), words.end());
  if (is_float(out.dtype())) convert(values.data(), DType::kFloat32, words.data(), out.dtype(), out.count());
  return {values, out.size(out.shape().rank() - 1), !is_float(out.dtype())};
}

// A few roundings to the type.
double op_bound(DType dtype) { return dtype == DType::kFloat32 ? 1e-4 : dtype == DType::kFloat16 ? 3e-3 : 2e-2; }

}  // namespace

std::vector<Check> check_ops(Device& device, DType dtype) {
  // Compiles them all at once. A kernel that does not compile fails again in its own check.
  run_check("", dtype, 0, [&] {
    for (const NamedTrial& trial : trials()) {
      Operands operands(device, dtype);
      device.dry_run(trial.set_up(operands).run);
    }
    device.prepare_kernels([] {});
    return 0;
  });
  CpuDevice cpu(1, Isa::kPortable);
  std::vector<Check> checks;
  for (const auto& trial : trials()) {
    const Outcome expected = run_trial(cpu, DType::kFloat32, trial.set_up);
    checks.push_back(
        run_check(trial.name, dtype, expected.exact ? 0 : std::max(op_bound(dtype), trial.least_bound), [&] {
          return worst_row_error(run_trial(device, dtype, trial.set_up).values, expected.values, expected.cols);
        }));
  }
  return checks;
}

}  // namespace anywarp::doctor
