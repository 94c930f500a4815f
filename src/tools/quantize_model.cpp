#include "tools/quantize_model.h"

#include "ops/dispatch.h"

namespace anywarp {

gguf::Written quantize_model(const fs::path& model, const fs::path& out, std::string_view metadata,
                             const LoadOptions& options) {
  const Mix& mix = find_mix(options.quantize.value_or(""));
  QuantizingCheckpoint checkpoint(find_checkpoint(model, options.random_weights), mix);
  if (!checkpoint.config().mixture.in_layer.empty())
    throw Error(Status::kUnsupported,
                "A model with experts cannot be written as GGUF. Use --quantize when you run it.");
  if (const std::string& type = checkpoint.config().model_type;
      type == "qwen3_5" || type.find("glm") != std::string::npos)
    throw Error(Status::kUnsupported, "A {} model cannot be written as GGUF. Use --quantize when you run it.", type);
  const OpenedDevice cpu = open_device("cpu", options.threads);
  // Declaring the model checks its tensors and lists them. It allocates nothing.
  Weights weights(checkpoint, *cpu.device, checkpoint.dtype());
  const Decoder decoder(weights, checkpoint.config());
  checkpoint.check_all_used();
  return gguf::write(checkpoint, out, metadata, ops::cpu_of(*cpu.device).pool(), options.progress);
}

}  // namespace anywarp
