"""Trains with PEFT under the settings that Scull chose, as its resolved config gives them.

It takes as many steps over as many epochs, holds out the same share of the rows, and keeps the
adapter with the lowest held-out loss. Its rows are padded where Scull's are packed.
"""

import copy
import random
from collections.abc import Iterator
from typing import Any

import peft
import torch

from .orders import Messages

NO_LABEL = -100


def batch_of(tokenizer: Any, chats: list[Messages]) -> dict[str, Any]:
    """Only the answer is trained, up to and with its end token."""
    rows, labels = [], []
    for chat in chats:
        prompt = tokenizer.apply_chat_template(chat[:-1], add_generation_prompt=True)["input_ids"]
        answer = tokenizer.apply_chat_template(chat)["input_ids"][len(prompt) :]
        answer = answer[: answer.index(tokenizer.eos_token_id) + 1]
        rows.append(torch.tensor(prompt + answer))
        labels.append(torch.tensor([NO_LABEL] * len(prompt) + answer))
    pad = torch.nn.utils.rnn.pad_sequence  # At the end, where no real token sees it.
    return {"input_ids": pad(rows, True), "labels": pad(labels, True, NO_LABEL)}


def steps_of(chats: list[Messages], epochs: int, steps: int, seed: int) -> Iterator[list[Messages]]:
    draw = random.Random(seed)
    order = [chat for _ in range(epochs) for chat in draw.sample(chats, len(chats))]
    for step in range(steps):
        yield order[step * len(order) // steps : (step + 1) * len(order) // steps]


def optimizer_of(config: Any, weights: list[Any], steps: int) -> tuple[Any, Any]:
    rate = config["learning_rate"]
    if (config["type"], rate["type"]) != ("adamw", "one_cycle"):
        raise RuntimeError(f"Scull now trains with {config}, which this script does not follow")
    betas = (config["beta1"], config["beta2"])
    optimizer = torch.optim.AdamW(
        weights, betas=betas, eps=float(config["epsilon"]), weight_decay=config["weight_decay"]
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer,
        max_lr=float(rate["rate"]),
        total_steps=steps,
        pct_start=rate["pct_start"],
        anneal_strategy=rate["anneal"],
        div_factor=float(rate["div_factor"]),
        final_div_factor=float(rate["final_div_factor"]),
        cycle_momentum=False,
    )
    return optimizer, schedule


def train(
    base: Any, tokenizer: Any, chats: list[Messages], config: Any, steps: int, seed: int
) -> Any:
    torch.manual_seed(seed)
    lora, run = config["model"]["lora"], config["run"]
    adapter = peft.LoraConfig(
        r=lora["rank"],
        lora_alpha=lora["alpha"],
        lora_dropout=lora["dropout"],
        target_modules="all-linear",
    )
    model = peft.get_peft_model(base, adapter)
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer, schedule = optimizer_of(config["optimizer"], weights, steps)
    held = round(len(chats) * config["data"].get("validation", 0))

    def loss_of(some: list[Messages]) -> Any:
        with torch.autocast("cpu", torch.bfloat16, enabled=run["precision"] == "bfloat16"):
            return model(**batch_of(tokenizer, some), use_cache=False).loss

    lowest, best = float("inf"), None
    for step, some in enumerate(steps_of(chats[held:], run["epochs"], steps, seed), 1):
        model.train().zero_grad()
        loss_of(some).backward()
        torch.nn.utils.clip_grad_norm_(weights, config["optimizer"]["clip_norm"])
        optimizer.step()
        schedule.step()
        if held > 0 and (step % run["eval_steps"] == 0 or step == steps):
            model.eval()
            with torch.no_grad():
                loss = loss_of(chats[:held]).item()
            if loss < lowest:
                lowest, best = loss, copy.deepcopy(peft.get_peft_model_state_dict(model))
    if best:
        peft.set_peft_model_state_dict(model, best)
    return model
