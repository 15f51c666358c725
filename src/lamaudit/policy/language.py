"""The embedding of a task's instruction, as LIBERO computes it."""

from __future__ import annotations

import torch

from lamaudit.core.arrays import Floats
from lamaudit.core.errors import InputError, require
from lamaudit.policy.networks.transformer_parts import LANGUAGE_WIDTH


def embed_instruction(text: str, model_name: str) -> Floats:
    """(768,) BERT's pooled output."""
    transformers = require("transformers", "encoders")
    remedy = "Give --language-model a folder that holds bert-base-cased, or allow its download."
    try:
        tokeniser = transformers.AutoTokenizer.from_pretrained(model_name)
        model = transformers.BertModel.from_pretrained(model_name, use_safetensors=True).eval()
    except (OSError, ValueError) as error:
        cause = f"cannot be loaded ({str(error).splitlines()[0]})"
        raise InputError(cause, remedy, model_name) from error
    with torch.no_grad():
        pooled: Floats = model(**tokeniser(text, return_tensors="pt")).pooler_output[0].numpy()
    if len(pooled) != LANGUAGE_WIDTH:
        raise InputError(f"has width {len(pooled)}, not {LANGUAGE_WIDTH}", remedy, model_name)
    return pooled
