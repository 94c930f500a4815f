"""What each flag of `vllm serve` means here, if it is not one of our own. Names are written without their dashes."""

from typing import NamedTuple

ALIASES = {
    "-tp": "tensor-parallel-size",
    "-pp": "pipeline-parallel-size",
    "-dp": "data-parallel-size",
    "-pcp": "prefill-context-parallel-size",
    "-dcp": "decode-context-parallel-size",
    "-ep": "enable-expert-parallel",
    "-q": "quantization",
    "--q": "quantization",
    "-sc": "speculative-config",
    "-cc": "compilation-config",
    "--cc": "compilation-config",
    "-ac": "attention-config",
    "-O": "optimization-level",
    "-asc": "api-server-count",
    "-n": "nnodes",
    "-r": "node-rank",
    "-dpn": "data-parallel-rank",
    "-dpr": "data-parallel-start-rank",
    "-dpl": "data-parallel-size-local",
    "-dpa": "data-parallel-address",
    "-dpp": "data-parallel-rpc-port",
    "-dpb": "data-parallel-backend",
    "-dph": "data-parallel-hybrid-lb",
    "-dpe": "data-parallel-external-lb",
    "--device-memory-utilization": "gpu-memory-utilization",
    "--max-num-queued-reqs": "max-queue",
}

# Each stands for one key of a flag that takes a JSON object.
KEYS = {
    "spec-method": "speculative-config.method",
    "spec-model": "speculative-config.model",
    "spec-tokens": "speculative-config.num_speculative_tokens",
    "rope-scaling": "hf-overrides.rope_scaling",
    "rope-theta": "hf-overrides.rope_theta",
}

OBJECTS = {  # take a JSON object
    *("hf-overrides", "override-generation-config", "speculative-config"),
    *("default-chat-template-kwargs", "chat-template-kwargs"),
}
SIZES = {"max-model-len", "max-num-batched-tokens", "kv-cache-memory-bytes"}  # may end in k, K, m, M, g, G, t or T
LISTS = {  # take every word up to the next flag
    *("served-model-name", "api-key", "cudagraph-capture-sizes", "cuda-graph-sizes", "allowed-media-domains"),
    *("ignore-patterns", "cpu-offload-params", "offload-params", "numa-bind-nodes", "numa-bind-cpus"),
}
MORE_RANKS = ("prefill-context-parallel-size",)  # other ways to split
TRANSLATED = {"model", "config", "load-format", "generation-config", *MORE_RANKS}


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These choose vLLM's kernels, tune its scheduler or its log, or ask for what anywarp always does.
UNNEEDED_SWITCHES = _names("""
    trust-remote-code enable-auto-tool-choice enable-reasoning enable-lora
    enforce-eager enable-flashinfer-autotune disable-cascade-attn disable-custom-all-reduce monokernel
    enable-chunked-prefill async-scheduling enable-prefix-caching scheduler-reserve-full-isl use-v2-block-manager
    disable-hybrid-kv-cache-manager kv-sharing-fast-prefill calculate-kv-scales enable-extensible-kv-cache
    enable-expert-parallel enable-ep-weight-filter enable-eplb enable-dbo disable-nccl-for-dp-synchronization numa-bind
    enable-mamba-cache-stochastic-rounding enable-mamba-shared-prefix-checkpoint use-fp64-gumbel
    disable-chunked-mm-input skip-mm-profiling interleave-mm-strings
    allow-deprecated-quantization use-tqdm-on-load release-weight-page-cache enable-sleep-mode enable-cumem-allocator
    enable-log-requests enable-log-outputs enable-log-deltas aggregate-engine-logging log-error-stack
    kv-cache-metrics cudagraph-metrics enable-mfu-metrics enable-logging-iteration-details
    enable-prompt-tokens-details enable-request-id-headers enable-server-load-tracking disable-fastapi-docs
    enable-offline-docs disable-frontend-multiprocessing
""")
UNNEEDED = _names("""
    quantization tool-call-parser reasoning-parser tool-parser-plugin reasoning-parser-plugin
    chat-template-content-format structured-outputs-config guided-decoding-backend
    tokenizer-mode config-format model-impl code-revision seed max-logprobs
    safetensors-load-strategy model-loader-extra-config max-parallel-loading-workers ignore-patterns
    compilation-config optimization-level performance-mode kernel-config attention-config additional-config
    attention-backend moe-backend linear-backend all2all-backend gdn-prefill-backend
    cudagraph-capture-sizes cuda-graph-sizes max-cudagraph-capture-size max-seq-len-to-capture
    block-size swap-space prefix-caching-hash-algo prefix-cache-retention-interval prefix-match-unit
    kv-offloading-size kv-offloading-backend cpu-offload-gb cpu-offload-params offload-backend offload-params
    offload-group-size offload-num-in-group offload-prefetch-step
    mamba-backend mamba-cache-mode mamba-cache-dtype mamba-ssm-cache-dtype mamba-block-size mamba-ssu-algorithm
    mamba-prefill-backend mamba-cache-philox-rounds
    num-scheduler-steps max-num-scheduled-tokens long-prefill-token-threshold max-num-partial-prefills
    max-long-partial-prefills stream-interval async-scheduling-depth watermark
    distributed-executor-backend distributed-timeout-seconds master-addr master-port numa-bind-nodes numa-bind-cpus
    decode-context-parallel-size dcp-comm-backend cp-kv-cache-interleave-size data-parallel-backend
    data-parallel-address data-parallel-rpc-port eplb-config expert-placement-strategy
    limit-mm-per-prompt media-io-kwargs allowed-local-media-path allowed-media-domains video-pruning-rate
    mm-processor-kwargs mm-processor-cache-gb mm-processor-cache-type mm-encoder-tp-mode mm-encoder-attn-backend
    max-loras max-lora-rank max-cpu-loras lora-dtype
    api-server-count renderer-num-workers max-log-len uvicorn-log-level log-level logging-config
    disable-access-log-for-endpoints sse-keep-alive-interval
""")

# Said where a user could expect more of an unneeded flag.
REMARKS = {
    "trust-remote-code": "a checkpoint's code is never run",
    "quantization": "the files say how they are quantised; see --quantize",
    "no-enable-prefix-caching": "prefixes are always reused",
    "disable-prefix-caching": "prefixes are always reused",
    "seed": "each request gives its own",
    "limit-mm-per-prompt": "the limits are fixed; see --language-model-only",
    "mm-processor-kwargs": "see --max-image-tokens",
    **dict.fromkeys(("allowed-local-media-path", "allowed-media-domains"), "only data: URLs are read"),
    "cpu-offload-gb": "what does not fit goes to the host",
}


class Lack(NamedTuple):
    remedy: str
    neutral: tuple[str, ...] = ()  # values that ask for nothing
    is_switch: bool = False


_MACHINES = (
    "To use several machines, run one command that starts a process for each rank, as in "
    "`mpiexec -hosts first,second -ppn 8 -n 16 anywarp serve MODEL -tp 8 -pp 2`, or the same with srun."
)
_PROXY = "Put a proxy in front of the server for that."
_CODE = "anywarp loads no plug-ins. Leave it out."
_FOLDER = "Put the files that you want into one folder, and give that as the model."
_TASK = "The model's own files say whether it generates, embeds or reranks, and how it pools."
_LEAVE = "Leave it out."

# These would change the answers, or who can get them, and anywarp lacks them.
REFUSED = {
    "nnodes": Lack(_MACHINES, ("1",)),
    "node-rank": Lack(_MACHINES, ("0",)),
    **dict.fromkeys(("data-parallel-rank", "data-parallel-start-rank", "data-parallel-size-local"), Lack(_MACHINES)),
    **dict.fromkeys(("headless", "data-parallel-hybrid-lb", "data-parallel-external-lb"), Lack(_MACHINES, (), True)),
    "device-ids": Lack("Name the cards with --device, as in --device gpu:2,gpu:3."),
    "kv-transfer-config": Lack("One server computes both prefill and decode, and keeps its own cache. Leave it out."),
    "num-gpu-blocks-override": Lack("Set the cache's size with --kv-cache-memory-bytes."),
    "kv-cache-dtype-skip-layers": Lack("--kv-cache-dtype applies to every layer."),
    **dict.fromkeys(("tokenizer", "hf-config-path"), Lack(_FOLDER)),
    **dict.fromkeys(("revision", "tokenizer-revision"), Lack("Download it, and give its folder.", ("main",))),
    "download-dir": Lack("Set HF_HUB_CACHE or MODELSCOPE_CACHE."),
    "hf-token": Lack("Set HF_TOKEN."),
    "lora-modules": Lack("--lora merges one adapter into the weights."),
    "quantization-config": Lack("--quantize quantises the weights as they load."),
    **dict.fromkeys(("runner", "task"), Lack(_TASK, ("auto", "generate", "pooling", "embed", "score"))),
    "convert": Lack(_TASK, ("auto", "none")),
    "pooler-config": Lack(_TASK),
    **dict.fromkeys(("logits-processors", "middleware", "worker-cls", "scheduler-cls", "tool-server"), Lack(_CODE)),
    **dict.fromkeys(("ssl-keyfile", "ssl-certfile", "ssl-ca-certs", "ssl-cert-reqs", "ssl-ciphers"), Lack(_PROXY)),
    **dict.fromkeys(("uds", "root-path"), Lack(_PROXY)),
    **dict.fromkeys(("allowed-methods", "allowed-headers"), Lack(_PROXY, ('["*"]',))),
    "allow-credentials": Lack(_PROXY, is_switch=True),
    "scheduling-policy": Lack("Requests start in order of arrival.", ("fcfs",)),
    "logprobs-mode": Lack("Logprobs are those before any sampling setting.", ("raw_logprobs",)),
    "response-role": Lack(_LEAVE, ("assistant",)),
    "masked-token-ids": Lack("List them as suppress_tokens in generation_config.json."),
    **dict.fromkeys(("reasoning-config", "reasoning-effort-map", "watermark-config"), Lack(_LEAVE)),
    "return-tokens-as-token-ids": Lack("Set return_token_ids in the request.", is_switch=True),
    "enable-force-include-usage": Lack("Set stream_options.include_usage in the request.", is_switch=True),
    **dict.fromkeys(
        ("disable-sliding-window", "skip-tokenizer-init", "enable-prompt-embeds", "tokens-only", "grpc"),
        Lack(_LEAVE, is_switch=True),
    ),
}

SWITCHES = UNNEEDED_SWITCHES | {name for name, lack in REFUSED.items() if lack.is_switch}
NAMES = frozenset({*KEYS, *TRANSLATED, *UNNEEDED_SWITCHES, *UNNEEDED, *REFUSED})


def is_negation(name: str) -> bool:
    """vLLM turns a switch off with no- before it, and with disable- in place of enable- or the reverse."""
    prefix, _, rest = name.partition("-")
    opposite = {"no": "", "enable": "disable-", "disable": "enable-"}.get(prefix)
    if opposite is None or name in SWITCHES:
        return False
    return opposite + rest in SWITCHES or (prefix == "no" and is_negation(rest))
