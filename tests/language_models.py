"""Tiny language models, made on the spot, and tiny runs of the methods that learn by play."""

import pytest
import torch

from probid_ray.bidders.bert_bidrl.sentences import LANGUAGE
from probid_ray.training.task import Task, configure

TINY_PLAY = {"steps": 6, "validations": 3, "supervised_share": 0.34, "validation_episodes": 16, "batch_size": 6}
TINY_PLAY |= {"rollouts": 8, "critic_width": 8}
TINY_SHAPE = {"family": "bert", "width": 16, "heads": 2, "feed_forward": 16, "layers": 1}
TINY_BERT = TINY_PLAY | {"pretrained": False, "shape": TINY_SHAPE, "copies": 2, "minibatches": 2}


def playing_task(method, data, seed=0, **changes):
    tiny = TINY_BERT if method == "bert-bidrl" else TINY_PLAY | {"width": 16}
    return Task(method, configure(method, "quick", tiny | changes), seed, data)


def saved_model(kind, folder, width=16, positions=64):
    """Its biases and norms are random too, so that a weight in the wrong place shows."""
    import transformers

    sizes = {"hidden_size": width, "num_attention_heads": 2, "num_hidden_layers": 2, "vocab_size": 400}
    sizes |= {"max_position_embeddings": positions}
    own = {"distilbert": {"hidden_dim": 24}, "gpt2": {"bos_token_id": 0, "eos_token_id": 0}}
    config = transformers.AutoConfig.for_model(kind, **sizes, **own.get(kind, {"intermediate_size": 24}))
    torch.manual_seed(0)
    model = transformers.AutoModel.from_config(config).eval()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    if kind == "gpt2":
        transformers.GPT2Tokenizer().train_new_from_iterator(list(LANGUAGE), 400).save_pretrained(folder)
    return model


def real_model(name):
    """The folder of a real model, or a skip where it is neither cached nor within reach."""
    from huggingface_hub import snapshot_download

    wanted = ["config.json", "model.safetensors"]
    for local_files_only in (True, False):
        try:
            return snapshot_download(name, allow_patterns=wanted, local_files_only=local_files_only, etag_timeout=5)
        except Exception as error:
            cause = type(error).__name__
    return pytest.skip(f"{name} cannot be downloaded: {cause}")
