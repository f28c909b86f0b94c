"""Hugging Face models with random weights, small enough to build in a test."""

import json

CTC_TOKENS = ["|", "A", "B", "C", "<unk>", "<pad>"]


def save_ctc_model(folder, seed=0, **settings):
    """A wav2vec2 with 20 ms frames. Without `settings`, a frame depends on its neighbours alone."""
    import torch
    import transformers

    local = {"num_hidden_layers": 0, "feat_extract_norm": "layer"}
    config = transformers.Wav2Vec2Config(
        vocab_size=len(CTC_TOKENS),
        pad_token_id=CTC_TOKENS.index("<pad>"),
        hidden_size=16,
        intermediate_size=16,
        num_attention_heads=2,
        conv_dim=[8, 8],
        conv_kernel=[60, 18],
        conv_stride=[20, 16],
        num_conv_pos_embeddings=8,
        num_conv_pos_embedding_groups=2,
        initializer_range=0.5,
        **local | settings,
    )
    torch.manual_seed(seed)
    network = transformers.Wav2Vec2ForCTC(config).eval()
    network.save_pretrained(folder)
    (folder / "vocab.json").write_text(json.dumps({t: n for n, t in enumerate(CTC_TOKENS)}))
    transformers.Wav2Vec2CTCTokenizer(str(folder / "vocab.json")).save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor(do_normalize=False).save_pretrained(folder)
    return network


_SMALL = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
LM_SETTINGS = {
    "gpt2": _SMALL,
    "llama": _SMALL | {"intermediate_size": 16},
    "gpt_neox": _SMALL | {"intermediate_size": 16},
    "opt": _SMALL | {"ffn_dim": 16, "word_embed_proj_dim": 16, "init_std": 0.5},
    "mixtral": _SMALL | {"intermediate_size": 16, "num_key_value_heads": 2},
    "bloom": _SMALL,
    "rwkv": {"hidden_size": 16, "num_hidden_layers": 2},
    "bert": _SMALL | {"intermediate_size": 16},
}


def save_causal_lm(folder, kind="gpt2", seed=0, **settings):
    """A model whose tokens are the printable ASCII characters, after a start token."""
    import tokenizers
    import torch
    import transformers

    characters = {chr(code): code - 31 for code in range(32, 127)}
    spelling = tokenizers.Tokenizer(tokenizers.models.BPE({"<|start|>": 0} | characters, []))
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=spelling, bos_token="<|start|>"
    )
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=96, initializer_range=0.5, **LM_SETTINGS[kind] | settings
    )
    torch.manual_seed(seed)
    network = transformers.AutoModelForCausalLM.from_config(config).eval()
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return network, tokenizer


def log_prob(network, tokenizer, text):
    """The plain way: one text, read whole."""
    import torch

    tokens = [tokenizer.bos_token_id, *tokenizer(text, add_special_tokens=False)["input_ids"]]
    with torch.no_grad():
        logits = network(torch.tensor([tokens])).logits[0]
    return logits.log_softmax(-1)[range(len(tokens) - 1), tokens[1:]].sum().item()
