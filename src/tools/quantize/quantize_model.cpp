#include "tools/quantize/quantize_model.h"

#include "ops/dispatch.h"
#include "tools/quantize/gguf_keys.h"

namespace anywarp {

gguf::Written quantize_model(const fs::path& model, const fs::path& out, std::string_view metadata,
                             const LoadOptions& options) {
  const Mix& mix = find_mix(options.quantize.value_or(""));
  const Model source = check_and_open(model, options);
  if (source.config.pooling)
    throw Error(Status::kUnsupported,
                "An embedder or a reranker cannot be written as GGUF. Load it with --quantize, or convert it with "
                "llama.cpp.");
  const gguf::Description description = describe_for_gguf(source.config, mix, metadata);
  declare_model(source);  // which lists its tensors
  const OpenedDevice cpu = open_device("cpu", options.threads);
  return gguf::write(dynamic_cast<const QuantizingCheckpoint&>(*source.checkpoint), description, out,
                     ops::cpu_of(*cpu.device).pool(), options.progress);
}

}  // namespace anywarp
