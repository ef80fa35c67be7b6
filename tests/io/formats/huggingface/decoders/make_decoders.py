"""Writes fixtures/: a tiny random decoder of each family, and what transformers gives for it.

Run it with the Python of `./dev interop`. Beside each folder is NAME.safetensors, with a batch, its
logits, those of packed rows, and the losses of three steps of AdamW. Only "llama" reads text.
"""

import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers as hf
from safetensors.torch import save_file

FIXTURES = Path(__file__).parent / "fixtures"
ROWS, LENGTH, STEPS, RATE = 3, 12, 3, 0.01
SPECIAL_TOKENS = ["<s>", "</s>", "<|turn|>", "<|end|>"]
TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}"
    "<|turn|>{{ message.role }}\n{{ message.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|turn|>assistant\n{% endif %}"
)
SIZES = {
    "vocab_size": 30,
    "hidden_size": 16,
    "intermediate_size": 12,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 64,
    "rms_norm_eps": 0.01,
}
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 4.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 24,
}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 16}
SLIDING = {"sliding_window": 5, "layer_types": ["sliding_attention", "full_attention"]}


@dataclass(frozen=True)
class Case:
    model: str  # The class in transformers.
    config: dict[str, Any]
    # Replaces rope_parameters and layer_types in config.json, as transformers 4 wrote it.
    old_spelling: dict[str, Any] = field(default_factory=dict)
    dtype: torch.dtype = torch.bfloat16


CASES = {
    "llama": Case(
        "LlamaForCausalLM",
        {
            **SIZES,
            "vocab_size": 256 + len(SPECIAL_TOKENS),
            "hidden_size": 32,
            "intermediate_size": 64,
            "max_position_embeddings": 256,
            "tie_word_embeddings": True,
            "bos_token_id": 0,
            "eos_token_id": [1, 3],
            "pad_token_id": 3,
            "rope_parameters": {"rope_type": "default", "rope_theta": 50.0},
        },
    ),
    "llama3": Case(
        "LlamaForCausalLM",
        {**SIZES, "head_dim": 8, "attention_bias": True, "mlp_bias": True},
        old_spelling={"rope_theta": 30.0, "rope_scaling": LLAMA3},
        dtype=torch.float32,
    ),
    "mistral": Case(
        "MistralForCausalLM",
        {**SIZES, "sliding_window": 4, "num_key_value_heads": 1},
        old_spelling={"rope_theta": 20.0, "rope_scaling": {"type": "linear", "factor": 3.0}},
        dtype=torch.float16,
    ),
    "qwen2": Case(
        "Qwen2ForCausalLM",
        {**SIZES, "use_sliding_window": True, "sliding_window": 3, "max_window_layers": 1},
        old_spelling={"rope_theta": 40.0},
    ),
    "qwen3": Case(
        "Qwen3ForCausalLM",
        {**SIZES, "head_dim": 10, "rope_parameters": {**YARN, "rope_theta": 100.0}},
    ),
    "gemma3": Case(
        "Gemma3ForCausalLM",
        {**SIZES, **SLIDING, "head_dim": 6, "query_pre_attn_scalar": 9},
    ),
    "gemma3_old": Case(
        "Gemma3ForCausalLM",
        {**SIZES, **SLIDING, "head_dim": 6, "query_pre_attn_scalar": 9},
        old_spelling={
            "rope_theta": 70.0,
            "rope_local_base_freq": 7.0,
            "rope_scaling": {"rope_type": "linear", "factor": 2.0},
            "sliding_window_pattern": 2,
        },
    ),
    "gpt2": Case(
        "GPT2LMHeadModel",
        {
            "vocab_size": 30,
            "n_positions": 40,
            "n_embd": 12,
            "n_head": 3,
            "n_layer": 2,
            "n_inner": 10,
            "scale_attn_by_inverse_layer_idx": True,
            "bos_token_id": 1,
            "eos_token_id": 1,
            **dict.fromkeys(("resid_pdrop", "embd_pdrop", "attn_pdrop"), 0.0),
        },
        dtype=torch.float32,
    ),
}


def write_model(folder: Path, case: Case) -> None:
    """All weights are random, so that no bias or scale can be left out unnoticed."""
    model_class = getattr(hf, case.model)
    model = model_class(model_class.config_class(**case.config))
    for name, value in model.state_dict().items():
        value.normal_(1 if value.ndim == 1 and name.endswith("weight") else 0, 0.3)
    model.to(case.dtype).save_pretrained(folder)
    if case.old_spelling:
        config = json.loads((folder / "config.json").read_text())
        for key in ("rope_parameters", "layer_types", "_sliding_window_pattern"):
            config.pop(key, None)
        (folder / "config.json").write_text(json.dumps(config | case.old_spelling, indent=2) + "\n")


def write_tokenizer(folder: Path) -> None:
    """Each byte is a token. The start token is added to any text, and the template has it too."""
    byte_level = tokenizers.pre_tokenizers.ByteLevel
    tokens = [*SPECIAL_TOKENS, *sorted(byte_level.alphabet())]
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.BPE({token: number for number, token in enumerate(tokens)}, [])
    )
    tokenizer.pre_tokenizer = byte_level(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(SPECIAL_TOKENS)
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        single="<s> $A", special_tokens=[("<s>", 0)]
    )
    hf.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        bos_token="<s>",
        eos_token="<|end|>",
        pad_token="<|end|>",
        chat_template=TEMPLATE,
    ).save_pretrained(folder)


def expected_of(model: Any) -> dict[str, torch.Tensor]:
    ids = torch.randint(30, (ROWS, LENGTH))
    mask = torch.ones_like(ids)
    mask[1, -2:] = mask[2, :3] = 0
    labels = torch.where((mask == 1) & (mask.roll(1, 1) == 1), ids, -100)
    lengths = [7, 1, 4]  # Of the sequences in a packed row, each of which is run by itself.
    with torch.no_grad():
        logits = model(input_ids=ids, attention_mask=mask).logits
        packed = torch.cat([model(input_ids=part).logits for part in ids[:1].split(lengths, 1)], 1)
    # Gradients that are 0 but for rounding would move their weights under a tiny epsilon.
    optimizer = torch.optim.AdamW(model.train().parameters(), lr=RATE, eps=1e-3)
    losses = []
    for _ in range(STEPS):
        optimizer.zero_grad()
        losses.append(model(input_ids=ids, attention_mask=mask, labels=labels).loss)
        losses[-1].backward()
        optimizer.step()
    return {
        "input_ids": ids,
        "attention_mask": mask,
        "labels": labels,
        "logits": logits,
        "packed_positions": torch.cat([torch.arange(length) for length in lengths])[None],
        "packed_logits": packed,
        "losses": torch.stack(losses).detach(),
    }


def main() -> None:
    for name, case in CASES.items():
        torch.manual_seed(len(name))
        folder = FIXTURES / name
        shutil.rmtree(folder, ignore_errors=True)
        write_model(folder, case)
        model = getattr(hf, case.model).from_pretrained(folder, dtype=torch.float32).eval()
        save_file(expected_of(model), FIXTURES / f"{name}.safetensors")
    write_tokenizer(FIXTURES / "llama")


if __name__ == "__main__":
    main()
