#include "runtime/parallel/relay.h"

#include "ops/rows/copy.h"
#include "ops/transfer/collectives.h"

namespace anywarp {

Relay::Relay(Device& device, const ModelConfig& config, const Sharding& sharding, const Limits& limits)
    : config_(config), sharding_(sharding), storage_(std::make_shared<Storage>(device)) {
  storage_->append(lay_out(limits.batch_tokens).bytes);
}

void Relay::allocate(const Limits& limits) {
  Device& device = storage_->device();
  storage_->allocate();
  device.zero(storage_->data(), storage_->bytes());  // the gaps between the parts are sent too
  outboxes_.resize(sharding_.rank == 0 ? limits.steps_in_pipeline() : 0);
  for (auto& outbox : outboxes_) outbox = device.allocate_staging(lay_out(limits.batch_tokens).bytes);
}

Relay::Layout Relay::lay_out(int64_t tokens) const {
  Layout layout;
  const auto next = [&](const Shape& shape) {
    Tensor part(storage_, layout.bytes, DType::kFloat32, shape);
    layout.bytes += round_up(part.bytes(), Storage::kAlignment);
    return part;
  };
  Carried& carried = layout.parts.carried;
  carried.hidden = next({tokens, config_.stream_width()});
  if (config_.reads_token_ids()) carried.token_ids = next({tokens, 1});
  if (const std::optional<LayerInputSpec>& input = config_.layers[0].own_input)
    carried.layer_inputs = next({config_.num_layers(), tokens, input->width});
  layout.carried_bytes = layout.bytes;
  if (const std::vector<int>& layers = sharding_.stage.tapped_layers; !layers.empty() && sharding_.rank == 0)
    layout.parts.taps = {layers, next({tokens, std::ssize(layers) * config_.hidden_size})};
  return layout;
}

void Relay::fill(const Carried& from) const {
  const Carried to = parts(from.hidden.size(0)).carried;
  for (const auto member : {&Carried::hidden, &Carried::token_ids, &Carried::layer_inputs}) {
    if (from.*member) ops::copy(to.*member, from.*member);
  }
}

void Relay::take(std::span<const std::byte> payload, int64_t tokens) const {
  const Layout layout = lay_out(tokens);
  const Tensor carried(storage_, 0, DType::kFloat32, {layout.carried_bytes / size_of(DType::kFloat32)});
  Device& device = storage_->device();
  if (sharding_.rank > 0) {
    ops::clear(carried);
  } else {
    device.execute([&] {
      if (std::ssize(payload) != layout.bytes)
        throw Error(Status::kInternal,
                    "A stage sent {} bytes in place of {}. Give every rank the same model and flags.", payload.size(),
                    layout.bytes);
      if (layout.bytes > 0) device.upload(storage_->data(), payload.data(), layout.bytes);
    });
  }
  if (sharding_.collectives != nullptr) sharding_.collectives->sum(carried);
}

std::span<const std::byte> Relay::give(int64_t tokens) {
  Device& device = storage_->device();
  std::span<std::byte> outbox;
  if (!outboxes_.empty()) {
    outbox = {outboxes_[given_++ % outboxes_.size()].get(), static_cast<size_t>(lay_out(tokens).bytes)};
    if (!outbox.empty()) device.download(outbox.data(), storage_->data(), std::ssize(outbox));
  }
  device.synchronize();
  return outbox;
}

}  // namespace anywarp
