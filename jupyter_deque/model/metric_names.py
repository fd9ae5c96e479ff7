"""What a metric's name says about it."""

import re
from typing import Literal

Goal = Literal["min", "max"]
# These are matched against each word of a name.
ERROR = r"\w*loss(es)?|errs?|\w*errors?|perplexity|ppl|n?r?msl?e|mae|s?mape|[wce]er|fid|nll|bp[bcd]|[bc]?ce|xent|brier"
DISTANCE = r"[em]ce|kld?|jsd|mmd|divergence|dist|distance|crossentropy|lpips|fvd|kid|crps|mase|epe|[af]de|regret|f[pn]r"
DISTANCE += "|bouldin|deviance"
"""Lower is better too, but these are seldom what a job is judged by."""
MERIT = r"acc\d*|accuracy|f1|\w*auc|auroc|score|reward|precision|recall|m?iou|dice|m?ap\d*|bleu|rouge\w*|r2|psnr|ssim"
COST = r"latency|time|seconds|duration"
_REVERSING = r"neg|negative|minus|inv|inverse|delta|improvement|reduction|gain|drop|decrease|increase|free"
"""Any of these may turn a name's sense around."""
_NEGATED_SCORER = r"\b(d2|neg (brier score|log loss|(max|mean|median|root mean)( \w+)* (error|deviance)))\b"
"""scikit-learn's, for which higher is better. But a lower neg_log_likelihood is."""
_OF_A_SCORE = (
    r"score|\d+|val(id|idation)?|test|train|eval|dev|cv|oob|mean|avg|best|final|macro|micro|weighted|"
    r"silhouette|jaccard|kappa|n?dcg|fbeta|rand|adjusted|explained|variance|inception|bert|clip"
)
"""With any other word, a score may be one for which lower is better."""


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-zA-Z\d])", " ", name.replace("IoU", "Iou")).lower())


def has_word(name: str, pattern: str) -> bool:
    return any(re.fullmatch(pattern, word) for word in words_of(name))


def _is_negated_scorer(name: str) -> bool:
    return bool(re.search(_NEGATED_SCORER, " ".join(words_of(name))))


def usual_goal(name: str) -> Goal:
    if _is_negated_scorer(name):
        return "max"
    is_distance = has_word(name, DISTANCE) or "cross entropy" in " ".join(words_of(name))
    return "min" if has_word(name, f"{ERROR}|{COST}") or (is_distance and not _has_merit(name)) else "max"


def _has_merit(name: str) -> bool:
    return any(word != "score" and re.fullmatch(MERIT, word) for word in words_of(name))


def tells_its_goal(name: str) -> bool:
    if has_word(name, _REVERSING) or _is_negated_scorer(name):
        return _is_negated_scorer(name)
    if _has_merit(name):
        return not has_word(name, COST)
    is_plain_score = has_word(name, "score") and all(re.fullmatch(_OF_A_SCORE, word) for word in words_of(name))
    return usual_goal(name) == "min" or is_plain_score
