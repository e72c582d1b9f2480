"""Writes reference.jsonl: what transformers answers in float32. Needs torch, transformers, num2words and pillow.

python reference.py SAMPLES_DIR > reference.jsonl
"""

import json
import sys

import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

REPOSITORY = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"
REVISION = "4cde9d208e19519c36917aa170fffc7e381aa0ad"


def asking(subject):
    return f"Is there {subject} in this image? Answer yes or no."


# Each is a detail and some messages. A part that ends in .jpg is a picture.
CASES = [
    ("low", [("user", ["messi5.jpg", asking("a person")])]),
    ("low", [("user", ["fruits.jpg", asking("a person")])]),
    ("low", [("user", ["squirrel_cls.jpg", asking("an animal")])]),
    ("low", [("user", ["squirrel_cls.jpg", asking("a car or truck")])]),
    ("low", [("user", ["First: ", "fruits.jpg", "Second:\n", "messi5.jpg", asking("a ball")])]),
    ("low", [("system", ["Be brief."]), ("user", ["Hi"]), ("assistant", ["Hello!"]), ("user", ["Is 17 odd? Ünï 🙂"])]),
    ("high", [("user", ["messi5.jpg", asking("a dog")])]),
]

model = AutoModelForImageTextToText.from_pretrained(REPOSITORY, revision=REVISION, dtype=torch.float32).eval()
processor = AutoProcessor.from_pretrained(REPOSITORY, revision=REVISION)
for detail, messages in CASES:
    chat, images = [], []
    for role, parts in messages:
        images += [Image.open(f"{sys.argv[1]}/{part}") for part in parts if part.endswith(".jpg")]
        content = [{"type": "image"} if part.endswith(".jpg") else {"type": "text", "text": part} for part in parts]
        chat.append({"role": role, "content": content})
    prompt = processor.apply_chat_template(chat, add_generation_prompt=True)
    inputs = processor(text=prompt, images=images or None, do_image_splitting=detail == "high", return_tensors="pt")
    with torch.no_grad():
        best = model(**inputs).logits[0, -1].log_softmax(-1).topk(3)
    top = [(processor.decode(token), round(float(logprob), 3)) for logprob, token in zip(*best)]
    print(json.dumps({"detail": detail, "messages": messages, "tokens": inputs.input_ids.shape[1], "likeliest": top}))
