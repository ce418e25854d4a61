"""What people call a question's fields and columns. In each tuple the clearer name comes first."""

import re

ID = ("id", "questionid", "qid", "itemid", "questionnumber", "questionno", "number", "no")
STEM = ("stem", "questiontext", "question", "prompt", "q", "text")
OPTIONS = ("options", "choices", "answeroptions", "answerchoices", "alternatives", "answers")
ZERO_BASED = ("correctindex", "answerindex", "correctanswerindex", "correctoptionindex")
ONE_BASED = ("correctnumber", "answernumber")
KEY = (
    *ZERO_BASED,
    *ONE_BASED,
    *("correct", "correctanswer", "correctanswers", "correctoption", "correctoptions"),
    *("correctchoice", "correctletter", "rightanswer", "answerkey", "answer", "key", "keys"),
    "answers",
)
RATIONALE = ("rationale", "explanation", "feedback", "reason", "why")
LABELS = ("labels", "tags", "label")

_OPTION = re.compile(r"(?:option|choice|answer|opt|answeroption)(\d\d?|[a-j])|([a-j])")


def plain(name: str) -> str:
    """`Correct Answer`, `correct_answer` and `correctAnswer` are one name."""
    return re.sub(r"[\W_]+", "", re.sub(r"\([^()]*\)[\s*:]*$", "", name)).casefold()


def option_label(name: str) -> str | None:
    """The `b` of `optionb`, or the `2` of `choice2`."""
    match = _OPTION.fullmatch(name)
    return (match[1] or match[2]) if match else None
