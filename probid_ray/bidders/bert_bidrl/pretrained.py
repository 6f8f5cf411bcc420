"""Reading a pretrained model, by its Hugging Face name or from a folder. No pickle is read, and no code is run."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from probid_ray.bidders.bert_bidrl.config import Shape
from probid_ray.bidders.bert_bidrl.encoder import Encoder
from probid_ray.errors import InputError

# Each of our layer's parts, under a family's own names. Several names are joined.
_BERT = {
    "qkv": ("attention.self.query", "attention.self.key", "attention.self.value"),
    "out": ("attention.output.dense",),
    "norm_attention": ("attention.output.LayerNorm",),
    "up": ("intermediate.dense",),
    "down": ("output.dense",),
    "norm_mlp": ("output.LayerNorm",),
}
_DISTILBERT = {
    "qkv": ("attention.q_lin", "attention.k_lin", "attention.v_lin"),
    "out": ("attention.out_lin",),
    "norm_attention": ("sa_layer_norm",),
    "up": ("ffn.lin1",),
    "down": ("ffn.lin2",),
    "norm_mlp": ("output_layer_norm",),
}
_GPT = {
    "qkv": ("attn.c_attn",),
    "out": ("attn.c_proj",),
    "norm_attention": ("ln_1",),
    "up": ("mlp.c_fc",),
    "down": ("mlp.c_proj",),
    "norm_mlp": ("ln_2",),
}
_LAYERS: dict[str, tuple[str, Mapping[str, tuple[str, ...]]]] = {
    "bert": ("encoder.layer", _BERT),
    "roberta": ("encoder.layer", _BERT),
    "xlm-roberta": ("encoder.layer", _BERT),
    "distilbert": ("transformer.layer", _DISTILBERT),
    "gpt2": ("h", _GPT),
}


@contextlib.contextmanager
def reading(name: str) -> Iterator[Any]:
    """`transformers`, made quiet, with its many kinds of failure told as one."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield transformers
    except Exception as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(
            f"The language model {name} cannot be loaded: {cause}. Give the name of a model on Hugging Face that this "
            "machine can reach or has cached, or a local folder with its config.json and model.safetensors."
        ) from None


def shape_of(name: str, most_layers: int) -> Shape:
    with reading(name) as transformers:
        config = transformers.AutoConfig.from_pretrained(os.path.expanduser(name), trust_remote_code=False)
        if config.model_type not in _LAYERS:
            raise ValueError(f"it is a {config.model_type} model, but must be one of {', '.join(_LAYERS)}")
        if config.model_type == "gpt2":
            if config.scale_attn_by_inverse_layer_idx or not config.scale_attn_weights:
                raise ValueError("it does not scale its attention as GPT-2 does")
            own = config.n_inner or 4 * config.n_embd, config.activation_function, config.layer_norm_epsilon
        elif config.model_type == "distilbert":
            own = config.hidden_dim, config.activation, 1e-12
        else:
            own = config.intermediate_size, config.hidden_act, config.layer_norm_eps
        return Shape(
            family="gpt" if config.model_type == "gpt2" else "bert",
            width=config.hidden_size,
            heads=config.num_attention_heads,
            layers=min(config.num_hidden_layers, most_layers),
            **dict(zip(("feed_forward", "activation", "epsilon"), own, strict=True)),
        )


def load_into(encoder: Encoder, name: str) -> Tensor:
    """Gives the model's token embeddings [V, W], which the encoder does not hold."""
    if (shape := shape_of(name, encoder.shape.layers)) != encoder.shape:
        raise InputError(f"The config's `shape` is not that of {name}, which is {shape}. Leave `shape` out.")
    with reading(name) as transformers:
        model, found = transformers.AutoModel.from_pretrained(
            os.path.expanduser(name), use_safetensors=True, trust_remote_code=False, output_loading_info=True
        )
        # `transformers` starts a missing weight at random. Only the pooler, which is not used, may be.
        if missing := sorted(key for key in found["missing_keys"] if not key.startswith("pooler.")):
            raise ValueError(f"it lacks {len(missing)} weights, such as {missing[0]}")
    theirs = {key: x.float() for key, x in model.state_dict().items()}
    encoder.load_state_dict(_renamed(theirs, model.config, encoder))
    return model.get_input_embeddings().weight.detach().float()


def _renamed(theirs: dict[str, Tensor], config: Any, encoder: Encoder) -> dict[str, Tensor]:
    (stack, parts), is_gpt = _LAYERS[config.model_type], config.model_type == "gpt2"
    ours = {"position.weight": _positions(theirs, config, encoder.position.num_embeddings)}
    for kind in ("weight", "bias"):
        ours[f"norm.{kind}"] = theirs[f"{'ln_f' if is_gpt else 'embeddings.LayerNorm'}.{kind}"]
        for number in range(encoder.shape.layers):
            for part, names in parts.items():
                joined = torch.cat([theirs[f"{stack}.{number}.{name}.{kind}"] for name in names])
                ours[f"layers.{number}.{part}.{kind}"] = joined.t() if is_gpt else joined  # GPT-2 stores [in, out]
    return ours


def _positions(theirs: dict[str, Tensor], config: Any, length: int) -> Tensor:
    """PosEnc of Eq. 1. A day with more steps than the model has positions gets them interpolated."""
    table = theirs["wpe.weight" if config.model_type == "gpt2" else "embeddings.position_embeddings.weight"]
    if "roberta" in config.model_type:
        table = table[config.pad_token_id + 1 :]
    if (types := theirs.get("embeddings.token_type_embeddings.weight")) is not None:
        table = table + types[0]
    return table[:length] if length <= len(table) else F.interpolate(table.T[None], length, mode="linear")[0].T
