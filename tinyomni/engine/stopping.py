"""Recognizes a generation that has begun to repeat itself."""

_MAX_PERIOD = 48
_SPEECH_LOOP = (4, 48)  # rounds and tokens: enough that "no, no, no" and a chorus survive
_CAPTION_LOOP = (2, 16)  # a caption has no reason to say anything twice
_BANNED_RUN = 4


def loop_excess(tokens: list[int], is_speech: bool) -> int:
    """How many closing tokens only repeat the ones before them; 0 unless that amounts to a loop."""
    rounds, least = _SPEECH_LOOP if is_speech else _CAPTION_LOOP
    for period in range(1, min(_MAX_PERIOD, len(tokens) // rounds) + 1):
        if tokens[-1] == tokens[-1 - period]:
            span = max(rounds * period, least)
            if span <= len(tokens) and tokens[-span:-period] == tokens[period - span :]:
                return span - period
    return 0


def repeating_tokens(tokens: list[int]) -> list[int]:
    """Those that would complete a run of tokens for the second time."""
    lead = _BANNED_RUN - 1
    return [tokens[end] for end in range(lead, len(tokens)) if tokens[end - lead : end] == tokens[-lead:]]
