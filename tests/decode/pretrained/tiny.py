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
