"""Small random models that see, and pictures for them. After changing one, run make_expected_images.py."""

import base64
import io
import json
import zlib
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from .checkpoint import round_to_16_bits
from .family_models import FamilyModel
from .mixture_models import MixtureModel
from .sparse_models import SPARSE_MODELS, write_model
from .texts import TOY_TOKENIZERS

VOCAB = 288
COLUMNS = slice(None, None, 9)  # the logits that are stored
SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"

_SPECIAL = ["<|im_start|>", "<|im_end|>", "<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<image>"]
_SPECIAL += ["<fake_token_around_image>", "<global-img>", "<end_of_utterance>"]
_SPECIAL += [f"<row_{row}_col_{column}>" for row in (1, 2, 3) for column in (1, 2, 3)]

# As SmolVLM's does, it writes a message differently if that starts with an image.
_TEMPLATE = """\
{%- for m in messages %}<|im_start|>{{ m.role }}
    {%- if m.content is string %} {{ m.content }}{% else %}{{ ':' if m.content[0].type == 'image' else ' ' }}
        {%- for part in m.content %}{{ 'IMAGE' if part.type == 'image' else part.text }}{% endfor %}
    {%- endif %}<|im_end|>
{%- endfor %}{% if add_generation_prompt %}<|im_start|>assistant {% endif %}"""


def picture(width, height, seed=0):
    """Coloured waves with noise, so that both the place of a patch and the resizing filter matter."""
    random = np.random.RandomState(seed)
    y, x = np.mgrid[:height, :width]
    waves = [np.sin(x * a + y * b + c) for a, b, c in random.uniform(-0.4, 0.4, (3, 3))]
    values = 128 + 80 * np.stack(waves, -1) + random.uniform(-45, 45, (height, width, 3))
    return Image.fromarray(values.astype(np.uint8))


def file_of(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def url_of(image):
    data = image if isinstance(image, bytes) else file_of(image)
    return f"data:image/png;base64,{base64.b64encode(data).decode()}"


def asking(*parts, role="user"):
    """A message of texts and pictures."""
    as_part = {True: lambda text: {"type": "text", "text": text}, False: lambda p: _url_part(url_of(p))}
    return {"role": role, "content": [as_part[isinstance(part, str)](part) for part in parts]}


def _url_part(url):
    return {"type": "image_url", "image_url": {"url": url}}


# Wide, tall, too small and too large for the models' limits.
PICTURES = [picture(53, 29, 1), picture(19, 61, 2), picture(5, 7, 3), picture(131, 97, 4)]
TURNS = [("user", [0, "Compare", 1, 2]), ("assistant", ["Alike."]), ("user", ["And", 3, "that one, in a few words?"])]
CHAT = [asking(*(PICTURES[p] if isinstance(p, int) else p for p in parts), role=role) for role, parts in TURNS]


def drawing(name):
    """Pictures that a trained model can tell about."""
    y, x = np.mgrid[:240, :480]
    shapes = {
        "circle": [((x - 240) ** 2 / 4 + (y - 120) ** 2 < 90**2, (220, 20, 20))],
        "flag": [(x < 160, (0, 60, 170)), (x >= 320, (230, 30, 40))],
        "two": [
            ((x - 360) ** 2 + (y - 120) ** 2 < 80**2, (20, 160, 40)),
            (abs(x - 120) + abs(y - 120) < 90, (0, 0, 0)),
        ],
    }[name]
    pixels = np.full((240, 480, 3), 255, np.uint8)
    for inside, colour in shapes:
        pixels[inside] = colour
    return Image.fromarray(pixels)


# The drawing, the question, and --max-image-tokens: one tile, or two and the whole.
QUESTIONS = [
    ("circle", "What colour is the shape?", 64),
    ("circle", "Describe the picture in one sentence.", 64),
    ("flag", "Which colours does this flag have?", 64),
    ("two", "What is on the right, and what colour is it?", 320),
]


@dataclass(frozen=True)
class VisionModel:
    name: str  # the model_type
    text: MixtureModel
    tower: dict  # its vision_config

    @property
    def has_tiles(self):
        return self.name == "idefics3"

    def config(self):
        kind = "llama" if self.has_tiles else f"{self.name}_text"
        text = self.text.config() | {"model_type": kind, "eos_token_id": 1}
        config = {"model_type": self.name, "text_config": text, "tie_word_embeddings": False, "dtype": "bfloat16"}
        if self.has_tiles:
            return config | {"vision_config": self.tower, "scale_factor": 2, "image_token_id": 5, "pad_token_id": 0}
        tower = self.tower | {"out_hidden_size": text["hidden_size"]}
        ids = {"vision_start_token_id": 2, "vision_end_token_id": 3, "image_token_id": 4, "video_token_id": 5}
        return config | ids | {"vision_config": tower}

    def processor(self):
        channels = {"image_mean": [0.48, 0.45, 0.4], "image_std": [0.27, 0.3, 0.33]}
        if self.has_tiles:
            return channels | {"size": {"longest_edge": 48}, "max_image_size": {"longest_edge": 16}}
        sizes = {"size": {"shortest_edge": 256, "longest_edge": 40 * 64}}
        return channels | sizes | {"patch_size": 4, "merge_size": 2, "temporal_patch_size": 2}

    def tensors(self):
        text = self.text.tensors()
        if self.name == "qwen3_vl_moe":  # as published: stacked, and transposed
            for at in {name.partition("experts.")[0] + "experts" for name in text if "experts." in name}:
                gate, up, down = (
                    np.stack([text.pop(f"{at}.{e}.{part}_proj.weight").T for e in range(self.text.experts)])
                    for part in ("gate", "up", "down")
                )
                text |= {f"{at}.gate_up_proj": np.concatenate([gate, up], axis=2), f"{at}.down_proj": down}
        holder = "model.text_model." if self.has_tiles else "model.language_model."
        text = {name.replace("model.", holder): tensor for name, tensor in sorted(text.items())}
        return text | {f"model.{name}": round_to_16_bits(tensor) for name, tensor in self._tower_tensors().items()}

    def _tower_tensors(self):
        random, tensors, c = np.random.RandomState(zlib.crc32(self.name.encode())), {}, self.tower
        hidden, text_width = c["hidden_size"], self.text.settings["hidden_size"]

        def norm(name, width=hidden):
            tensors.update(
                {f"{name}.weight": random.uniform(0.5, 1.5, width), f"{name}.bias": random.normal(0, 0.3, width)}
            )

        def linear(name, rows, *columns, scale=1.0):
            tensors[f"{name}.weight"] = random.normal(0, scale / np.prod(columns) ** 0.5, (rows, *columns))
            tensors[f"{name}.bias"] = random.normal(0, 0.3, rows)

        def layer(at, norms, qkv, out, up, down):
            for name in norms:
                norm(f"{at}.{name}")
            for name in qkv:
                linear(f"{at}.{name}", 3 * hidden // len(qkv), hidden, scale=1.3)
            linear(f"{at}.{out}", hidden, hidden)
            linear(f"{at}.{up}", c["intermediate_size"], hidden)
            linear(f"{at}.{down}", hidden, c["intermediate_size"])

        if self.has_tiles:
            linear("vision_model.embeddings.patch_embedding", hidden, 3, 4, 4)
            tensors["vision_model.embeddings.position_embedding.weight"] = random.normal(0, 1, (16, hidden))
            names = (["layer_norm1", "layer_norm2"], [f"self_attn.{part}_proj" for part in "qkv"], "self_attn.out_proj")
            for index in range(c["num_hidden_layers"]):
                layer(f"vision_model.encoder.layers.{index}", *names, "mlp.fc1", "mlp.fc2")
            norm("vision_model.post_layernorm")
            linear("connector.modality_projection.proj", text_width, 4 * hidden)
            del tensors["connector.modality_projection.proj.bias"]
            return tensors
        linear("visual.patch_embed.proj", hidden, 3, 2, 4, 4)
        tensors["visual.pos_embed.weight"] = random.normal(0, 1, (c["num_position_embeddings"], hidden))
        for index in range(c["depth"]):
            layer(
                f"visual.blocks.{index}",
                ["norm1", "norm2"],
                ["attn.qkv"],
                "attn.proj",
                *(f"mlp.linear_fc{n}" for n in (1, 2)),
            )
        for at in ["merger", *(f"deepstack_merger_list.{i}" for i in range(len(c["deepstack_visual_indexes"])))]:
            norm(f"visual.{at}.norm", hidden if at == "merger" else 4 * hidden)
            linear(f"visual.{at}.linear_fc1", 4 * hidden, 4 * hidden)
            linear(f"visual.{at}.linear_fc2", text_width, 4 * hidden)
        return tensors

    def write(self, folder, config=None, tensors=None):
        write_model(folder, config or self.config(), tensors or self.tensors())
        alphabet, _, parts = TOY_TOKENIZERS["byte-level"]()
        flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}
        vocab = {token: i for i, token in enumerate([*_SPECIAL, *alphabet, "ĊĊ"])}
        tokenizer = parts | {
            "version": "1.0",
            "added_tokens": [{"id": vocab[token], "content": token, **flags} for token in _SPECIAL],
            "model": {"type": "BPE", "vocab": vocab, "merges": ["Ċ Ċ"]},
        }
        image = "<image>" if self.has_tiles else "<|vision_start|><|image_pad|><|vision_end|>"
        files = {
            "tokenizer.json": tokenizer,
            "tokenizer_config.json": {"eos_token": "<|im_end|>", "chat_template": _TEMPLATE.replace("IMAGE", image)},
            "preprocessor_config.json": self.processor(),
        }
        for name, content in files.items():
            (folder / name).write_text(json.dumps(content))
        return folder


def _text(hidden, heads, kv_heads, head_dim, **more):
    sizes = {"hidden_size": hidden, "intermediate_size": 64, "num_attention_heads": heads, "head_dim": head_dim}
    return sizes | {"num_key_value_heads": kv_heads, "vocab_size": VOCAB, "max_position_embeddings": 1024, **more}


def _axes(*sections, **more):
    """A small theta, so that every pair turns noticeably within an image."""
    return {"rope_parameters": {"rope_type": "default", "rope_theta": 20.0, "mrope_section": list(sections), **more}}


def _tower(hidden, heads, depth, deepstack):
    sizes = {"hidden_size": hidden, "num_heads": heads, "depth": depth, "intermediate_size": 64, "patch_size": 4}
    return sizes | {"num_position_embeddings": 25, "deepstack_visual_indexes": deepstack}


_DELTA = {f"linear_{name}": 2 for name in ("num_key_heads", "num_value_heads")}
_DELTA |= {"linear_key_head_dim": 16, "linear_value_head_dim": 16, "linear_conv_kernel_dim": 4}
_DELTA |= {"layer_types": ["linear_attention", "full_attention"], "num_hidden_layers": 2}
_EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 20, "norm_topk_prob": True}
_FLASH_NEXT = SPARSE_MODELS["qwen4_exp"]
_LONGER = {"vocab_size": VOCAB, "max_position_embeddings": 1024} | _axes(2, 1, 1, partial_rotary_factor=0.25)
_SIGLIP = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}

# The first and the last have widths that suit quantised blocks, and exist as GGUF files too.
# fmt: off
_MODELS = [
    VisionModel("qwen3_vl", FamilyModel("qwen3", _text(32, 4, 2, 16, **_axes(4, 2, 2))), _tower(32, 2, 3, [0, 2])),
    VisionModel("qwen3_vl_moe", MixtureModel("qwen3_moe", _text(48, 2, 1, 24, **_axes(5, 4, 3), **_EXPERTS)),
                _tower(36, 3, 2, [1])),
    VisionModel("qwen3_5", FamilyModel("qwen3_5", _text(50, 2, 2, 64, **_axes(3, 3, 2, partial_rotary_factor=0.25),
                                                        **_DELTA)), _tower(72, 1, 2, [])),
    VisionModel("qwen4_exp", replace(_FLASH_NEXT, settings=_FLASH_NEXT.settings | _LONGER), _tower(32, 2, 1, [])),
    VisionModel("idefics3", FamilyModel("llama", _text(32, 4, 2, 16, num_hidden_layers=2)),
                _SIGLIP | {"image_size": 16, "patch_size": 4}),
]
# fmt: on
VISION_MODELS = {model.name: model for model in _MODELS}


def chat_logits(llm, chat=CHAT, singly=0):
    """The prompt's ids, and their logits. The last `singly` go one at a time through the cache."""
    from anywarp.images.prompt import encode_chat

    ids, tiles = encode_chat(llm.tokenizer, llm.info, chat)
    return ids, llm._model.logits(ids, len(ids) - singly, tiles)
