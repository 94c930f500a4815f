"""The random models of pooling_models.py as GGUF files, laid out as llama.cpp's converter does."""

import json

import gguf

from . import pooling_models as models
from .quantized_gguf import describe


def _add_tensors(writer, architecture, tensors, kind):
    names = gguf.get_tensor_name_map(architecture, 2)
    for name, tensor in tensors.items():
        stored = names.get_name(name, (".weight", ".bias"))
        if kind != "F32" and tensor.ndim == 2 and (stored.startswith("blk.") or stored == "token_embd.weight"):
            writer.add_tensor(
                stored,
                gguf.quantize(tensor, gguf.GGMLQuantizationType[kind]),
                raw_dtype=gguf.GGMLQuantizationType[kind],
            )
        else:
            writer.add_tensor(stored, tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_vocabulary(writer, folder):
    tokenizer = json.loads((folder / "tokenizer.json").read_text(encoding="utf-8"))
    model, control = tokenizer["model"], {token["content"] for token in tokenizer["added_tokens"]}
    tokens = [entry[0] if model["type"] == "Unigram" else entry for entry in model["vocab"]]
    kinds = [gguf.TokenType.CONTROL if token in control else gguf.TokenType.NORMAL for token in tokens]
    if model["type"] == "WordPiece":
        writer.add_tokenizer_model("bert")
        tokens = [t if t in control else t[2:] if t.startswith("##") else f"▁{t}" for t in tokens]
    elif model["type"] == "Unigram":
        writer.add_tokenizer_model("t5")
        writer.add_token_scores([score for _, score in model["vocab"]])
        writer.add_remove_extra_whitespaces(True)
        kinds[model["unk_id"]] = gguf.TokenType.UNKNOWN
    else:
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre("gpt-2")
        writer.add_token_merges(model["merges"])
        writer.add_eos_token_id(0)
        writer.add_add_eos_token(len(tokenizer["post_processor"]["single"]) > 1)
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)


def _write_encoder(path, folder, family, reranks, kind):
    config, writer = models.encoder_config(family, reranks), gguf.GGUFWriter(path, "bert")
    unused = 0 if family == "bert" else 1 + config["pad_token_id"]
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"] - unused)
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_token_type_count(config["type_vocab_size"])
    if not reranks:
        writer.add_pooling_type(gguf.PoolingType.MEAN if family == "bert" else gguf.PoolingType.CLS)
    _add_vocabulary(writer, folder)
    tensors = {}
    for name, tensor in models.encoder_tensors(family, reranks).items():
        plain = name.removeprefix("bert.").removeprefix("roberta.")
        plain = plain.replace("classifier.", "classifier.out_proj.") if family == "bert" else plain
        if not plain.startswith("pooler."):
            tensors[plain] = tensor[unused:] if "position" in plain else tensor
    _add_tensors(writer, gguf.MODEL_ARCH.BERT, tensors, kind)


def _write_qwen3(path, folder, reranks, kind):
    writer, tensors = gguf.GGUFWriter(path, "qwen3"), models.QWEN3.tensors()
    describe(writer, models.QWEN3)
    _add_vocabulary(writer, folder)
    output = tensors.pop("lm_head.weight")
    writer.add_pooling_type(gguf.PoolingType.RANK if reranks else gguf.PoolingType.LAST)
    if reranks:
        writer.add_classifier_output_labels(["yes", "no"])
        writer.add_chat_template([{"name": "rerank", "template": models.qwen3_prompt("{query}", "{document}")}])
        writer.add_tensor("cls.output.weight", output[[models.YES, models.NO]])
    _add_tensors(writer, gguf.MODEL_ARCH.QWEN3, tensors, kind)


def write_gguf(path, name, folder, kind="F32"):
    """`folder` holds the model of that name."""
    family, _, role = name.rpartition("-")
    if family == "qwen3":
        _write_qwen3(path, folder, role == "reranker", kind)
    else:
        _write_encoder(path, folder, family, role == "reranker", kind)
    return path
