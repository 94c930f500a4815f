"""Writes what transformers gives for the tests' models that see, with its own image processors.

Needs PyTorch and transformers 5, which the tests do not:
  python tests/python/make_expected_images.py [random] [trained]
"""

import json
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers
from huggingface_hub import snapshot_download
from transformers.models.idefics3.image_processing_pil_idefics3 import Idefics3ImageProcessorPil
from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import Qwen2VLImageProcessorPil

from support.mixture_models import median_error
from support.trained import EXPECTED
from support.vision_models import COLUMNS, PICTURES, QUESTIONS, SMOLVLM, TURNS, VISION_MODELS, drawing

HALVES = ("float16", "bfloat16")


def load(folder, dtype):
    options = {"dtype": getattr(torch, dtype), "experts_implementation": "eager"}
    return transformers.AutoModelForImageTextToText.from_pretrained(folder, **options)


def prompt_of(tokenizer, turns):
    def part(each):
        return {"type": "text", "text": each} if isinstance(each, str) else {"type": "image"}

    chat = [{"role": role, "content": list(map(part, parts))} for role, parts in turns]
    return tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)


def tiled_inputs(tokenizer, images, tile_tokens, text, pictures):
    processor = transformers.Idefics3Processor(images, tokenizer, image_seq_len=tile_tokens)
    return dict(processor(text=text, images=pictures, return_tensors="pt", add_special_tokens=False))


def random_inputs(model, folder):
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    text = prompt_of(tokenizer, TURNS)
    if model.has_tiles:
        return tiled_inputs(tokenizer, Idefics3ImageProcessorPil(**model.processor()), 4, text, PICTURES)
    inputs = dict(Qwen2VLImageProcessorPil(**model.processor())(PICTURES, return_tensors="pt"))
    counts = iter((inputs["image_grid_thw"].prod(-1) // 4).tolist())
    ids = tokenizer(re.sub(r"<\|image_pad\|>", lambda pad: pad[0] * next(counts), text), return_tensors="pt").input_ids
    return inputs | {"input_ids": ids, "mm_token_type_ids": (ids == model.config()["image_token_id"]).int()}


def logits_of(model, inputs):
    return model(**inputs).logits[0].float().numpy()


def random_models():
    arrays = {}
    for name, model in VISION_MODELS.items():
        with tempfile.TemporaryDirectory() as folder:
            inputs = random_inputs(model, model.write(Path(folder)))
            reference, *halves = (logits_of(load(folder, dtype), inputs)[:, COLUMNS] for dtype in ("float32", *HALVES))
        errors = [median_error(logits, reference) for logits in halves]
        arrays |= {name: reference, f"{name} ids": inputs["input_ids"][0].numpy(), f"{name} errors": np.array(errors)}
        print(name, reference.shape, errors)
    np.savez_compressed(EXPECTED / "image_logits.npz", **arrays)


def trained_model():
    """Float32 answers with the runners-up at each step, and the RMS error of a logit in bfloat16."""
    folder = snapshot_download(SMOLVLM, allow_patterns=["*.json", "*.safetensors"])
    tokenizer, exact = transformers.PreTrainedTokenizerFast.from_pretrained(folder), load(folder, "float32")
    answers, rms_error = [], None
    for name, question, most_tokens in QUESTIONS:
        sizes = {"do_image_splitting": False} if most_tokens == 64 else {"size": {"longest_edge": 1024}}
        images = Idefics3ImageProcessorPil.from_pretrained(folder, **sizes)
        inputs = tiled_inputs(tokenizer, images, 64, prompt_of(tokenizer, [("user", [0, question])]), [drawing(name)])
        made = exact.generate(**inputs, max_new_tokens=24, output_logits=True, return_dict_in_generate=True)
        prompt, logits = inputs["input_ids"][0].tolist(), torch.cat(made.logits)
        tokens = made.sequences[0, len(prompt) :].tolist()
        if rms_error is None:
            rms_error = float(np.std(logits_of(load(folder, "bfloat16"), inputs)[-1] - logits[0].numpy()))
        tops = [row.log_softmax(-1).topk(4) for row in logits]
        logprobs = [{int(t): round(float(p), 4) for p, t in zip(*top, strict=True)} for top in tops]
        answers.append({"prompt_ids": prompt, "token_ids": tokens, "text": tokenizer.decode(tokens), "top": logprobs})
        print(question, answers[-1]["text"])
    (EXPECTED / "trained_images.json").write_text(json.dumps({"rms_error": rms_error, "answers": answers}) + "\n")


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    for part in sys.argv[1:] or ("random", "trained"):
        {"random": random_models, "trained": trained_model}[part]()
