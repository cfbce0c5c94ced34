import pytest
from hypothesis import given
from hypothesis import strategies as st

from tinyomni.text.sentences import sentence_ends, split_words


@pytest.mark.parametrize(
    ("text", "ends"),
    [
        ("El Sr. J. Pérez pagó 3.50 euros. ¿Y tú? «Nada.» Fin", [7, 9, 10, 11]),
        ("¡Ay! dijo él... y calló.", [5]),
        ("Bonjour ! Ça va ?", [1, 3]),
        ("你好。再见", [2, 4]),
    ],
)
def test_sentences_end_where_a_reader_would_end_them(text, ends):
    assert sentence_ends(split_words(text)) == ends


@given(st.text(" \n.,¿?!-—%aZ1ñ你ก。\ufffd\x00").map(str.strip) | st.text().map(str.strip))
def test_words_lose_no_character(text):
    assert "".join(split_words(text)) == text
