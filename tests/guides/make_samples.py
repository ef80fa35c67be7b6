"""Writes the synthetic customers and orders of examples/data, which the guides train on.

The files are committed, so run this only to change them, and then bring the guides up to date.
"""

import csv
import json
import math
import random
from datetime import date, timedelta
from pathlib import Path

FOLDER = Path(__file__).resolve().parents[2] / "examples" / "data"

PLAN_FEES = {"basic": 20, "plus": 45, "premium": 80}
CONTRACT_RISKS = {"monthly": 1.0, "one year": -0.6, "two years": -1.8}

COUNTS = {1: ["a", "one"], 2: ["two", "2", "a couple of"], 3: ["three", "3"], 4: ["four", "4"]}
SIZES = {"S": ["small", "little"], "M": ["medium", "regular", ""], "L": ["large", "big"]}
DRINKS = ["tea", "latte", "mocha", "cappuccino", "americano", "lemonade", "hot chocolate"]
PHRASES = ["{}", "{}, please", "Can I get {}?", "I'd like {}.", "We'll have {}, thanks", "Hi, {}"]
TAKEAWAY = {True: [" to go", " to take away"], False: ["", "", " for here"]}


def customer(rng: random.Random, number: int) -> dict[str, object]:
    """Draws a customer. The date and the region have no effect on whether the customer leaves."""
    plan = rng.choice(list(PLAN_FEES))
    contract = rng.choices(list(CONTRACT_RISKS), [5, 3, 2])[0]
    fee = PLAN_FEES[plan] * rng.uniform(0.8, 1.3)
    calls = int(rng.expovariate(0.55))
    hours = rng.lognormvariate(2.8, 0.8)
    log_odds = -3.3 + CONTRACT_RISKS[contract] + 0.55 * min(calls, 6) + 1.5 * math.log(fee / hours)
    return {
        "customer_id": f"C{number:04}",
        "joined": date(2021, 1, 1) + timedelta(days=rng.randrange(1400)),
        "region": rng.choice(["north", "south", "east", "west"]),
        "plan": plan,
        "contract": contract,
        "monthly_fee": f"{fee:.2f}",
        "hours_used": "" if rng.random() < 0.05 else f"{hours:.1f}",
        "support_calls": calls,
        "churned": "yes" if rng.random() < 1 / (1 + math.exp(-log_odds)) else "no",
    }


def order(rng: random.Random) -> dict[str, object]:
    """Draws a conversation in which an order for drinks is answered with a till's record."""
    count, size = rng.choice(list(COUNTS)), rng.choice(list(SIZES))
    drink, takeaway = rng.choice(DRINKS), rng.random() < 0.4
    words = [rng.choice(COUNTS[count]), rng.choice(SIZES[size]), drink + "s" * (count > 1)]
    wanted = " ".join(filter(None, words)).replace("a americano", "an americano")
    text = rng.choice(PHRASES).format(wanted + rng.choice(TAKEAWAY[takeaway]))
    record = f"{count} x {drink} ({size}), {'takeaway' if takeaway else 'eat in'}"
    return {
        "messages": [
            {"role": "user", "content": text[0].upper() + text[1:]},
            {"role": "assistant", "content": record},
        ]
    }


def main() -> None:
    rng = random.Random(1)
    customers = [customer(rng, number) for number in range(1, 2501)]
    with (FOLDER / "customers.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(customers[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(customers)

    # No order appears twice, so the evaluation file has none that was trained on.
    orders = list(dict.fromkeys(json.dumps(order(rng)) + "\n" for _ in range(200)))
    (FOLDER / "orders.jsonl").write_text("".join(orders[:120]))
    (FOLDER / "orders_eval.jsonl").write_text("".join(orders[120:140]))


if __name__ == "__main__":
    main()
