"""What the simulated bots say."""

from __future__ import annotations

import functools
import itertools
import random
import re
from collections.abc import Iterator
from pydoc_data.topics import topics

_OPENERS = ["Got it.", "Understood.", "Thanks!", "Sounds good.", "Perfect, thank you.", "Noted.", "Agreed."]
_CLOSERS = [
    "Nothing more from my side.",
    "I'll stay quiet now.",
    "Standing by.",
    "Let me know if you need anything else.",
    "No further reply is needed.",
    "We're all set here.",
    "",
]


def acknowledgement(rng: random.Random) -> str:
    return f"{rng.choice(_OPENERS)} {rng.choice(_CLOSERS)}".strip()


def alert(rng: random.Random) -> str:
    name = rng.choice(["HighLatency", "DiskFilling", "PodCrashLooping", "CertExpiring"])
    host = f"{rng.choice(['web', 'db', 'cache'])}-{rng.randrange(1, 30)}"
    return f"[FIRING] {name} on {host}: value {rng.randrange(100)} is above the threshold"


@functools.cache
def _paragraphs() -> list[str]:
    blocks = (" ".join(b.split()) for t in sorted(topics) for b in re.split(r"\n\s*\n", topics[t]))
    return list(dict.fromkeys(b for b in blocks if 120 < len(b) < 900 and b.endswith(".")))


def prose(rng: random.Random) -> Iterator[str]:
    """Endless on-topic text that keeps saying new things: the Python language reference."""
    return itertools.islice(itertools.cycle(_paragraphs()), rng.randrange(len(_paragraphs())), None)


_OTHER_ACKNOWLEDGEMENTS = [
    (
        ["收到。", "明白了。", "谢谢！", "好的。", "非常感谢。"],
        ["我这边没有别的事了。", "随时待命。", "不需要再回复了。", ""],
    ),
    (["ขอบคุณครับ ", "รับทราบครับ ", "เข้าใจแล้ว "], ["ไม่มีอะไรเพิ่มเติม", "ยินดีช่วยเสมอ", "ไม่ต้องตอบกลับ", ""]),
    (["Спасибо! ", "Понял. ", "Принято. ", "Отлично. "], ["Больше ничего не нужно.", "Жду указаний.", ""]),
    (["धन्यवाद। ", "समझ गया। ", "ठीक है। "], ["और कुछ नहीं चाहिए।", "मैं यहीं हूँ।", ""]),
    (["شكرا لك. ", "مفهوم. ", "حسنا. "], ["لا شيء آخر من جهتي.", "أنا في الانتظار.", ""]),
]
_UNSPACED_ALPHABETS = [
    (0x4E00, 800, 2),
    (0x3041, 83, 3),
    (0x0E01, 46, 5),
]  # first letter, letters, word length


def foreign_acknowledgements(rng: random.Random) -> Iterator[str]:
    openers, closers = rng.choice(_OTHER_ACKNOWLEDGEMENTS)
    while True:
        yield rng.choice(openers) + rng.choice(closers)


def unspaced_prose(rng: random.Random) -> Iterator[str]:
    """`prose`, with each word respelled in Han, kana or Thai letters and the spaces removed."""
    first, letters, length = rng.choice(_UNSPACED_ALPHABETS)

    def respell(word: re.Match[str]) -> str:
        spelling = random.Random(word[0].lower())
        return "".join(chr(first + spelling.randrange(letters)) for _ in range(length))

    return (re.sub(r"\w+", respell, text).replace(" ", "") for text in prose(rng))


TASKS = [
    "Now add tests for the parser.",
    "Fix the lint errors.",
    "Rename the config module.",
    "Thanks. Now update the changelog.",
    "Handle the empty input case.",
    "Add a test for the timeout.",
    "Good. Now remove the unused imports.",
    "Run the benchmarks again.",
    "Update the docs for the new flag.",
    "Split the server module in two.",
    "Why does the build fail on Windows?",
    "Revert the last commit.",
    "Add type hints to the client.",
    "Make the retry limit configurable.",
    "Log the request id.",
    "Check the memory use.",
    "Delete the old migration.",
    "Tag the release.",
]

BUILD_EVENTS = [
    "Build {} started on main",
    "Build {} passed in {} seconds",
    "Deployment {} to staging is complete",
    "Coverage changed by {} percent",
    "Dependency scan found {} advisories",
    "Nightly backup wrote {} objects",
    "Pull request {} was merged",
    "Release candidate {} is ready for sign-off",
]
