"""Makes what the conformance tests read, with transformers and llama.cpp's converter. scripts/test-heavy runs it.

python conformance.py LLAMA_CPP_DIR SAMPLES_DIR OUTPUT_DIR

The larger families get seeded random weights at their real widths, in few layers. The pairs are of real models.
"""

import json
import subprocess
import sys
from pathlib import Path

import gguf
import torch
import transformers
from huggingface_hub import snapshot_download
from PIL import Image
from tokenizers import Tokenizer

LLAMA_CPP, SAMPLES, OUTPUT = map(Path, sys.argv[1:])
SMALL = ("HuggingFaceTB/SmolVLM-256M-Instruct", "d039ab0d4b9311b617e8ffec1d06c8464364aeb3")
NEIGHBOUR = ("HuggingFaceTB/SmolVLM2-256M-Video-Instruct", "main")
QWEN_VOCABULARY = LLAMA_CPP / "models/ggml-vocab-qwen2.gguf"
TEXTS = Path(f"{QWEN_VOCABULARY}.inp").read_text().split("\n__ggml_vocab_test__\n")[:-1]
HALVES = [0.5] * 3
transformers.logging.disable_progress_bar()

# Each is a detail and some messages. A part that ends in .jpg is a picture.
CASES = [
    ("low", [("user", ["messi5.jpg", "Is there a person in this image?"])]),
    ("low", [("user", ["fruits.jpg", "squirrel_cls.jpg", "messi5.jpg", "Which differs?"])]),
    ("low", [("user", ["First: ", "squirrel_cls.jpg"]), ("assistant", ["Yes."]), ("user", ["fruits.jpg", "Now?"])]),
    ("low", [("system", ["Be brief."]), ("user", ["Is 1723 odd? Ünï 🙂"])]),
    ("high", [("user", ["messi5.jpg", "Describe it."])]),
]


def download(repository, revision):
    return Path(snapshot_download(repository, revision=revision, ignore_patterns="onnx/*"))


def convert(folder, target, *options):
    command = [sys.executable, LLAMA_CPP / "convert_hf_to_gguf.py", folder, "--outfile", target, *options]
    done = subprocess.run(command, check=False, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]


def smolvlm():
    processor = transformers.AutoProcessor.from_pretrained(download(*SMALL), image_seq_len=81)
    # transformers 5 drops the splitting of digits that the model's own file asks for.
    original = Tokenizer.from_file(str(download(*SMALL) / "tokenizer.json"))
    processor.tokenizer.backend_tokenizer.pre_tokenizer = original.pre_tokenizer
    processor.image_processor = transformers.SmolVLMImageProcessor(
        size={"longest_edge": 1536}, max_image_size={"longest_edge": 384}, image_mean=HALVES, image_std=HALVES
    )
    text = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 2, "num_attention_heads": 32}
    text |= {"model_type": "llama", "vocab_size": 49280, "max_position_embeddings": 8192, "rope_theta": 130000}
    text |= {"architectures": ["VLlama3ForCausalLM"], "rms_norm_eps": 1e-5}
    vision = {"hidden_size": 1152, "intermediate_size": 4304, "num_hidden_layers": 2, "num_attention_heads": 16}
    vision |= {"image_size": 384, "patch_size": 14}
    config = transformers.SmolVLMConfig(
        text_config=text, vision_config=vision, scale_factor=3, image_token_id=49190, pad_token_id=2
    )
    return config, processor, lambda detail: {"do_image_splitting": detail == "high"}


def qwen(width, inner, heads, template):
    fields = gguf.GGUFReader(QWEN_VOCABULARY).fields
    words = fields["tokenizer.ggml.tokens"].contents()[:151646]
    merges = [tuple(merge.split(" ")) for merge in fields["tokenizer.ggml.merges"].contents()]
    tokenizer = transformers.Qwen2Tokenizer(vocab={word: at for at, word in enumerate(words)}, merges=merges)
    marks = ["vision_start", "vision_end", "image_pad", "video_pad"]
    tokenizer.add_tokens([*words[-2:], *(f"<|{mark}|>" for mark in marks)], special_tokens=True)
    tokenizer.add_tokens(["<think>", "</think>"])
    tokenizer.eos_token = "<|im_end|>"
    originals = [list(map(int, line.split())) for line in Path(f"{QWEN_VOCABULARY}.out").read_text().splitlines()]
    assert [tokenizer.encode(text) for text in TEXTS] == originals, "this is not Qwen's tokenizer"

    def areas(tokens):
        return {"shortest_edge": 64 * 32 * 32, "longest_edge": tokens * 32 * 32}

    images = transformers.Qwen2VLImageProcessor(size=areas(16384), patch_size=16, image_mean=HALVES, image_std=HALVES)
    processor = transformers.Qwen3VLProcessor(images, tokenizer, transformers.Qwen3VLVideoProcessor(), template)
    text = {"hidden_size": width, "intermediate_size": inner, "num_hidden_layers": 4, "num_attention_heads": heads}
    rope = {"rope_type": "default", "rope_theta": 5e6, "mrope_section": [24, 20, 20], "mrope_interleaved": True}
    text |= {"num_key_value_heads": 8, "head_dim": 128, "vocab_size": 151936, "rope_parameters": rope}
    text |= {"eos_token_id": tokenizer.eos_token_id}
    vision = {"hidden_size": 1024, "intermediate_size": 4096, "depth": 4, "num_heads": 16, "out_hidden_size": width}
    vision |= {"deepstack_visual_indexes": [0, 2, 3]}
    ids = dict(zip(["vision_start", "vision_end", "image", "video"], range(len(words), len(words) + 4)))
    ids = {f"{name}_token_id": token for name, token in ids.items()}
    config = transformers.Qwen3VLConfig(text_config=text, vision_config=vision, tie_word_embeddings=True, **ids)
    return config, processor, lambda detail: {"size": areas(2048 if detail == "high" else 256)}


def randomize(model):
    """Strong enough that every bias, gain and position moves the logits, and exact in bfloat16."""
    torch.manual_seed(1)
    for name, weights in model.named_parameters():
        if name.endswith("bias") or "position_embedding" in name or "pos_embed" in name:
            weights.normal_(0, 0.5 if weights.dim() == 2 else 0.1)
        elif weights.dim() == 1:
            weights.uniform_(0.8, 1.8)
        else:
            weights.normal_(0, weights[0].numel() ** -0.5)
        weights.copy_(weights.bfloat16())


def answer(model, processor, options, detail, messages):
    chat, images = [], []
    for role, parts in messages:
        images += [Image.open(SAMPLES / part) for part in parts if part.endswith(".jpg")]
        content = [{"type": "image"} if part.endswith(".jpg") else {"type": "text", "text": part} for part in parts]
        chat.append({"role": role, "content": content})
    prompt = processor.apply_chat_template(chat, add_generation_prompt=True)
    inputs = processor(text=prompt, images=images or None, return_tensors="pt", **options(detail))
    output = model.generate(
        **inputs, max_new_tokens=3, do_sample=False, use_cache=True, output_logits=True, return_dict_in_generate=True
    )
    steps = [logits[0].log_softmax(-1).topk(32) for logits in output.logits]
    steps = [list(zip(best.indices.tolist(), best.values.tolist())) for best in steps]
    return {"detail": detail, "messages": messages, "tokens": inputs.input_ids.shape[1], "steps": steps}


@torch.no_grad()
def make_family(name, config, processor, options):
    folder, model = OUTPUT / name, transformers.AutoModelForImageTextToText.from_config(config).eval()
    randomize(model)
    answers = [answer(model, processor, options, *case) for case in CASES]
    texts = [(text, processor.tokenizer.encode(text, add_special_tokens=False)) for text in [*TEXTS, "e\u0301 10.5"]]
    model.bfloat16().save_pretrained(folder, max_shard_size="300MB")
    processor.save_pretrained(folder)
    (folder / "expected.json").write_text(json.dumps({"answers": answers, "texts": texts}))
    convert(folder, folder / "model.gguf", "--outtype", "bf16")
    convert(folder, folder / "mmproj.gguf", "--outtype", "f16", "--mmproj")


def rewrite(source, target, change, without=""):
    """Copies a GGUF file. `change` takes each tensor's name and values, and gives them and perhaps a new type."""
    reader = gguf.GGUFReader(source)
    writer = gguf.GGUFWriter(target, reader.fields["general.architecture"].contents())
    for key, field in reader.fields.items():
        if not key.startswith("GGUF.") and key not in ("general.architecture", without):
            writer.add_key_value(key, field.contents(), *field.types)
    for tensor in reader.tensors:
        name, values, kind = change(tensor.name, tensor.data)
        writer.add_tensor(name, gguf.quantize(values.astype("float32"), kind) if kind else values, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()


def exchange(name, first, second):
    return name.replace(first, second) if first in name else name.replace(second, first)


def make_pairs(folder):
    folder.mkdir()
    model, projector = folder / "model-f16.gguf", folder / "mmproj.gguf"
    convert(download(*SMALL), model, "--outtype", "f16")
    convert(download(*SMALL), projector, "--outtype", "f16", "--mmproj")
    convert(download(*NEIGHBOUR), folder / "mmproj-neighbour.gguf", "--outtype", "f16", "--mmproj")

    def quantize(name, values):
        kinds = {"ffn_down": "Q4_1", "attn_output": "Q5_0", "blk.0.attn_v": "Q8_0"}
        kind = next((kind for part, kind in kinds.items() if part in name), "Q4_0")
        return name, values, gguf.GGMLQuantizationType[kind] if values.ndim == 2 else None

    def as_early_converters(name, values):
        return exchange(name, "ffn_up", "ffn_down"), values, None

    def disorder(name, values):
        return exchange(name, "blk.3.ffn", "blk.8.ffn"), values, None

    rewrite(model, folder / "model-q4.gguf", quantize)
    rewrite(projector, folder / "mmproj-early.gguf", as_early_converters, without="clip.vision.preproc_image_size")
    rewrite(projector, folder / "mmproj-disordered.gguf", disorder)


PLAIN_CHAT = (
    "{% for turn in messages %}\n<|im_start|>{{ turn.role + '\\n' }}{% for part in turn.content %}\n"
    "{{ part.text or '<|vision_start|><|image_pad|><|vision_end|>' }}{% endfor %}\n<|im_end|>\n{% endfor %}\n"
    "<|im_start|>{{ 'assistant\\n' }}"
)
make_family("smolvlm2-2.2b", *smolvlm())
make_family("qwen3-vl-2b", *qwen(2048, 6144, 16, PLAIN_CHAT))
make_family("qwen3-vl-4b", *qwen(2560, 9728, 32, (LLAMA_CPP / "models/templates/Qwen3.5-4B.jinja").read_text()))
make_pairs(OUTPUT / "pairs")
