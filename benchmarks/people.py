"""Generated customer records whose true entities are known."""

import numpy as np
import polars as pl

SYLLABLES = [
    consonant + vowel + end for consonant in "bcdfghjklmnprstvwz" for vowel in "aeiou" for end in ("", "n", "r")
]
COLUMNS = ("name", "address", "postcode", "phone")


def _vocabulary(random, size, draws):
    """A few words are common and most are rare, as names are."""
    syllables, lengths = random.choice(SYLLABLES, (size, 3)).tolist(), random.integers(2, 4, size)
    words = ["".join(own[:length]).title() for own, length in zip(syllables, lengths, strict=True)]
    weights = 1 / (np.arange(size) + 20)
    return [words[place] for place in random.choice(size, draws, p=weights / weights.sum())]


def _mistyped(random, text):
    place = random.integers(len(text) - 1)
    return (
        text[:place]
        + random.choice([text[place + 1] + text[place], text[place + 1], text[place] * 2])
        + text[place + 2 :]
    )


def _typed_again(random, record):
    again = []
    for value in record:
        luck = random.random()
        again.append(
            None if luck < 0.05 else _mistyped(random, value) if luck < 0.25 else value.upper() if luck < 0.4 else value
        )
    return again


def people(records, repeated=0.1, seed=1):
    """`repeated` is the share of the records that describe an earlier one's entity. They come last."""
    random, entities = np.random.default_rng(seed), records - round(records * repeated)
    first, last, street = (_vocabulary(random, min(size, 20 * records), entities) for size in (3000, 30_000, 20_000))
    house, area = random.integers(1, 300, entities), random.integers(0, max(entities // 50, 30), entities)
    phone = random.integers(2 * 10**9, 10**10, entities)
    rows = [
        [
            f"{first[n]} {last[n]}",
            f"{house[n]} {street[n]} Street",
            str(10_000 + area[n] * 7919 % 89_999),
            str(phone[n]),
        ]
        for n in range(entities)
    ]
    repeats = random.integers(0, entities, records - entities).tolist()
    rows += [_typed_again(random, rows[entity]) for entity in repeats]
    frame = pl.DataFrame(rows, dict.fromkeys(COLUMNS, pl.String), orient="row")
    return frame.with_columns(id=pl.int_range(records), entity=pl.Series([*range(entities), *repeats]))
