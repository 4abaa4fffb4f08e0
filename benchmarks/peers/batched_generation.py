"""Replies as a researcher would script them: transformers' `generate` on batches of prompts sorted by length."""

import json
import sys
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

checkpoint, prompts_path = sys.argv[1:]
device = "cuda" if torch.cuda.is_available() else "cpu"
tokenizer = AutoTokenizer.from_pretrained(checkpoint, padding_side="left")
model = AutoModelForCausalLM.from_pretrained(checkpoint, dtype=torch.float32).to(device)
prompts = json.loads(Path(prompts_path).read_bytes())
order = sorted(range(len(prompts)), key=lambda index: len(prompts[index]))
completions = [""] * len(prompts)
for start in range(0, len(order), 8):
    indexes = order[start : start + 8]
    messages = [[{"role": "user", "content": prompts[index]}] for index in indexes]
    inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, padding=True, return_tensors="pt")
    output_ids = model.generate(**inputs.to(device), max_new_tokens=64, do_sample=False)
    texts = tokenizer.batch_decode(output_ids[:, inputs["input_ids"].size(1) :], skip_special_tokens=True)
    for index, text in zip(indexes, texts, strict=True):
        completions[index] = text
print(json.dumps(completions))
