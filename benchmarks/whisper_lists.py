"""Write Whisper's N-best lists for a Kaldi data folder, as JSON lines that `rescore` reads.

python -m benchmarks.whisper_lists data/dev dev.nbest.jsonl --model openai/whisper-tiny
"""

import argparse
import json
from pathlib import Path
from typing import Any

from bbos_asr.errors import require

PROMPT = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
TOKENS_PER_SECOND = 8  # over twice a fast speaker's rate: this only cuts off a loop


def n_best(model: Any, processor: Any, audio: Path, beam: int) -> list[dict[str, Any]]:
    torch, transformers = require("torch", "neural"), require("transformers", "neural")
    samples, rate = require("soundfile", "audio").read(audio)
    features = processor(samples, sampling_rate=rate, return_tensors="pt").input_features
    # The plain beam search gives each entry with its score. Whisper's own adds long-form decoding.
    found = transformers.GenerationMixin.generate(
        model,
        features,
        decoder_input_ids=torch.tensor([processor.tokenizer.convert_tokens_to_ids(PROMPT)]),
        forced_decoder_ids=None,
        num_beams=beam,
        num_return_sequences=beam,
        length_penalty=0.0,  # a score is then the log probability
        max_new_tokens=10 + int(TOKENS_PER_SECOND * len(samples) / rate),
        return_dict_in_generate=True,
        output_scores=True,
    )
    texts = processor.batch_decode(found.sequences, skip_special_tokens=True)
    scores = found.sequences_scores.tolist()
    return [{"text": t.strip(), "score": s} for t, s in zip(texts, scores, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder whose wav.scp names 16 kHz files")
    parser.add_argument("output", type=Path)
    parser.add_argument("--model", default="openai/whisper-tiny")
    parser.add_argument("--beam", type=int, default=8)
    arguments = parser.parse_args()
    transformers = require("transformers", "neural")
    processor = transformers.WhisperProcessor.from_pretrained(arguments.model)
    model = transformers.WhisperForConditionalGeneration.from_pretrained(arguments.model).eval()
    with arguments.output.open("w") as output:
        for line in (arguments.data / "wav.scp").read_text().splitlines():
            utterance, audio = line.split(maxsplit=1)
            hypotheses = n_best(model, processor, arguments.data / audio, arguments.beam)
            print(json.dumps({"id": utterance, "hypotheses": hypotheses}), file=output, flush=True)


if __name__ == "__main__":
    main()
