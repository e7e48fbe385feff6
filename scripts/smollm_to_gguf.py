# /// script
# requires-python = ">=3.11"
# dependencies = ["gguf>=0.19,<0.20", "huggingface-hub", "ml-dtypes", "numpy", "safetensors"]
# ///
"""Download a SmolLM2 chat model and write it as 8-bit GGUF: smollm_to_gguf.py TARGET [135M|360M|1.7B].

llama.cpp's own converter handles every architecture and needs PyTorch. This one family needs only NumPy.
"""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401 (teaches NumPy bfloat16, which the weights are stored in)
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")


def add_shape(writer: gguf.GGUFWriter, config: dict) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_tokenizer(writer: gguf.GGUFWriter, folder: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    vocabulary = tokenizer["model"]["vocab"]
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def add_weights(writer: gguf.GGUFWriter, folder: Path, config: dict) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for name, stored in load_file(folder / "model.safetensors").items():
        weight = stored.astype(np.float32)
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # The stored model rotates row i of a head with row i + half; llama.cpp rotates neighbours.
            weight = weight.reshape(-1, 2, head_size // 2, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)
        kind = gguf.GGMLQuantizationType.Q8_0 if weight.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), gguf.quantize(weight, kind), raw_dtype=kind)


def main(target: str, size: str = "135M") -> None:
    model = f"HuggingFaceTB/SmolLM2-{size}-Instruct"
    folder = [Path(hf_hub_download(model, name)) for name in FILES][-1].parent
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(target, "llama")
    add_shape(writer, config)
    add_tokenizer(writer, folder)
    add_weights(writer, folder, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
