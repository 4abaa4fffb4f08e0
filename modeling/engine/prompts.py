"""Prompts for a pretrained or served language model. Each is a single message, which every chat template accepts."""

from typing import NamedTuple

from modeling.engine.data import Pair

PROMPT_VERSION = 2  # runs with different versions get separate leaderboard rows
REASONING_TAGS = ("<think>", "</think>")


class _PromptTemplate(NamedTuple):
    instruction: str
    article_heading: str
    scenario_heading: str
    dialogue_heading: str
    speaker_labels: tuple[str, str]  # the replying speaker first


_TEMPLATES = {
    "zh": _PromptTemplate(
        "两个人在聊天。请以乙的身份接着说一句话，简短自然，只写这句话。",
        "他们都读过这篇文章：",
        "场景：",
        "对话：",
        ("乙：", "甲："),
    ),
    "en": _PromptTemplate(
        "Two people are chatting. Write B's next line, short and natural, and nothing else.",
        "Both have read this article:",
        "Scenario: ",
        "Conversation:",
        ("B: ", "A: "),
    ),
}


def collapse_whitespace(text: str) -> str:
    return " ".join(text.split())


def build_prompt(pair: Pair, language: str, *, with_doc: bool, max_characters: int) -> str:
    """Ends where the reply begins. `max_characters` limits the article, and a quarter of it each utterance."""
    template = _TEMPLATES[language]
    article_limit = max_characters if language == "zh" else 4 * max_characters
    utterance_limit = article_limit // 4
    lines = [template.instruction, ""]
    if with_doc and pair.article_text:
        lines += [template.article_heading, pair.article_text[:article_limit], ""]
    if pair.scenario:
        lines += [template.scenario_heading + collapse_whitespace(pair.scenario)[:utterance_limit], ""]
    lines.append(template.dialogue_heading)
    for utterance, is_by_replier in pair.history:
        lines.append(template.speaker_labels[not is_by_replier] + collapse_whitespace(utterance)[-utterance_limit:])
    lines.append(template.speaker_labels[0].rstrip())
    return "\n".join(lines)


def close_reasoning(prompt: str, *, template: str) -> str:
    """Ends `prompt` with an empty reasoning block if its chat `template` has them and ignored `enable_thinking`."""
    start_tag, end_tag = REASONING_TAGS
    if prompt.rstrip().endswith(start_tag):
        return f"{prompt}\n{end_tag}\n\n"
    if end_tag in template and not prompt.rstrip().endswith(end_tag):
        return f"{prompt}{start_tag}\n\n{end_tag}\n\n"
    return prompt


def remove_reasoning(completion: str) -> str:
    start_tag, end_tag = REASONING_TAGS
    answer = completion.partition(end_tag)[2] if end_tag in completion else completion
    return answer.partition(start_tag)[0].lstrip()


def _get_reply_lines(completion: str, language: str) -> list[str]:
    return remove_reasoning(completion).removeprefix(_TEMPLATES[language].speaker_labels[0]).lstrip().split("\n")


def extract_reply(completion: str, language: str) -> str:
    """Returns the first line after any reasoning, because a model may generate the rest of the dialogue too."""
    return _get_reply_lines(completion, language)[0].strip()


def is_reply_complete(completion: str, language: str) -> bool:
    return len(_get_reply_lines(completion, language)) > 1
