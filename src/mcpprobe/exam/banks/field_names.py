"""The names that people give to a question's fields and columns, the clearest first."""

import re

ID = ("id", "questionid", "qid", "itemid", "questionnumber", "questionno", "number", "no")
STEM = ("stem", "questiontext", "question", "prompt", "q", "text", "statement", "questionstem")
# What is read before the stem, and after it. A shared scenario may stand above several questions.
SHARED_SCENARIO = ("scenario", "scenariotext", "casestudy", "passage", "vignette", "stimulus")
SCENARIO = (
    *SHARED_SCENARIO,
    "context",
    "case",
    "background",
    "situation",
    "setup",
    "preamble",
    "intro",
    "premise",
)
EXHIBIT = ("leadin", "code", "codesnippet", "codeblock", "snippet", "exhibit")
OPTIONS = (
    "options",
    "choices",
    "answeroptions",
    "answerchoices",
    "alternatives",
    "answers",
    "opts",
)
DISTRACTORS = ("distractors", "incorrectanswers", "wronganswers")
ZERO_BASED = (
    "correctindex",
    "answerindex",
    "correctanswerindex",
    "correctoptionindex",
    "correctindices",
    "correctindexes",
    "answerindices",
    "correctidx",
)
ONE_BASED = ("correctnumber", "answernumber")
KEY = (
    *ZERO_BASED,
    *ONE_BASED,
    *("correct", "correctanswer", "correctanswers", "correctoption", "correctoptions"),
    *("correctchoice", "correctletter", "rightanswer", "answerkey", "answer", "key", "keys"),
    *(
        "answers",
        "ans",
        "solution",
        "correctid",
        "correctids",
        "correctoptionid",
        "correctoptionids",
    ),
)
RATIONALE = (
    "rationale",
    "explanation",
    "feedback",
    "reason",
    "why",
    "explain",
    "explanations",
    "rationales",
    "justification",
    "reasoning",
    "generalfeedback",
    "answerexplanation",
    "exp",
    "expl",
)
# Read only beside a list of options, since `c` may otherwise be an option itself.
SHORT = {"options": ("o", "a"), "key": ("c", "a"), "rationale": ("x", "e")}
BY_PART = {"id": ID, "stem": STEM, "options": OPTIONS, "key": KEY, "rationale": RATIONALE}
LABELS = ("labels", "tags", "label")
BY_PART["labels"] = LABELS

_EXPLAINS = re.compile("expla|rationale|feedback|^why")
_ABOUT = re.compile(
    "title|topic|domain|objective|source|ref|url|link|categor|section|chapter|lesson|skill|"
    "competenc|note|comment|hint|author|review|concept"
)
_OPTION = re.compile(r"(?:option|choice|answer|opt|answeroption)(\d\d?|[a-j])|([a-j])")


def plain(name: str) -> str:
    """`Correct Answer`, `correct_answer` and `correctAnswer` are one name."""
    return re.sub(r"[\W_]+", "", re.sub(r"\([^()]*\)[\s*:]*$", "", name)).casefold()


def option_label(name: str) -> str | None:
    """The `b` of `optionb`, or the `2` of `choice2`."""
    match = _OPTION.fullmatch(name)
    return (match[1] or match[2]) if match else None


def explains(name: str) -> bool:
    """Whether a further field belongs to the rationale, as `why_others_are_wrong` does."""
    return name in RATIONALE or bool(_EXPLAINS.search(name))


def feedback_label(name: str) -> str | None:
    """The `b` of `feedbackb`."""
    match = re.fullmatch(r"(?:feedback|explanation|rationale)(?:option)?(\d\d?|[a-j])", name)
    return match[1] if match else None


def may_be_missed(name: str, text: str) -> bool:
    """Whether a field that is not read holds a sentence, and is not plainly about the question."""
    return len(text.split()) > 5 and not _ABOUT.search(name)
