"""The usual way to score hypotheses with transformers: batches of 16, sorted by length.

Usage: gpt2_loop.py MODEL TABLE

It prints the total cost of the texts in the last column of an N-best table.
"""

import sys
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

BATCH_SIZE = 16


def main(name, table):
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForCausalLM.from_pretrained(name).eval()
    texts = [line.rpartition("\t")[2] for line in Path(table).read_text().splitlines()[1:]]
    encoded = tokenizer([f"{tokenizer.bos_token}{text.capitalize()}." for text in texts])
    sequences = sorted(map(torch.tensor, encoded["input_ids"]), key=len)
    total = 0.0
    for first in range(0, len(sequences), BATCH_SIZE):
        batch = sequences[first : first + BATCH_SIZE]
        tokens = torch.nn.utils.rnn.pad_sequence(batch, batch_first=True, padding_value=-1)
        with torch.no_grad():
            logits = model(tokens[:, :-1].clamp(min=0), use_cache=False).logits
        total += torch.nn.functional.cross_entropy(
            logits.flatten(0, 1), tokens[:, 1:].flatten(), ignore_index=-1, reduction="sum"
        ).item()
    print(total)


if __name__ == "__main__":
    main(*sys.argv[1:])
