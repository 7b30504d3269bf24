"""Build the regular expression that matches class mentions: names, their distinctive words, and synonyms."""

import re
from functools import lru_cache
from typing import Final
from unicodedata import normalize

from corpus.instances import Instance, Meta
from corpus.tokenization.stemming import is_english
from corpus.tokenization.text_normalization import fold_compatibility
from verbalizers.masking.inflections import MIN_EMBEDDED_STEM_LENGTH, InflectionFinder
from verbalizers.masking.quote_matching import HANGUL, LETTER

NORMALIZATION_FORMS: Final = ("NFC", "NFD")  # Accents may be precomposed or combining.
NEGATIONS = {"no", "non", "not"}
# On their own, these words of a class name do not identify the class.
STOP_WORD_PATTERN = re.compile(
    "no[nt]?|an?|and|at|by|for|from|in|is|of|on|or|the|to|with|very|somewhat|slightly|"
    "category|class|label|review|sentiment|text|topic",
    re.IGNORECASE,
)
CLASS_NOUNS = ("class", "label", "category", "option", "answer", "grade", "type")
WORDS_AFTER_CLASS = "is|was|has|seems|fits|and|or|but|because|since|as|rather|over|than|with|for"
# Abbreviations and irregular derivatives. Each word of a family also matches the others.
RELATED_WORDS = """
    pos positive, neg negative, neu neutral, sci science scientific scientist, tech technology technical, biz business,
    med medicine medical, anger angry, hate hatred, true truth, finance financial, religion religious, irony ironic,
    sarcasm sarcastic, 0 zero, 1 one, 2 two, 3 three, 4 four, 5 five
"""
WORD_FAMILIES = [family.split() for family in RELATED_WORDS.split(",")]
# These words are unrelated to the shorter words that they seem to derive from.
FALSE_DERIVATIVES = {"business", "news", "really", "hardly", "likely", "goods", "hammer"}

DERIVATIONAL_SUFFIX_PATTERN = re.compile(r"(?<=.{5})(?:ment|ion|ity|ory|ing|ed|al)$|(?<=.{3})(?:ness|(?<![siu])s)$")
CONSONANT_SUFFIXES = "s|ly|ness(?:es)?|ments?|ful(?:ly)?|s?m[ae]n|wide"
VOWEL_SUFFIXES = (
    "es|ed|ing(?:ly)?|ers?|est|ity|ities|ions?|ive|ory|ous(?:ly)?|al(?:ly)?|ics?|ical(?:ly)?|ians?|is[mt]s?"
)
# Up to three letters of one case. It covers most inflections if `meta.language` is not stated.
ANY_SHORT_SUFFIX = rf"(?-i:[A-Z]{{1,3}}|(?:(?![A-Z]){LETTER}){{1,3}})"
FINAL_VOWELS_PATTERN = re.compile("[aeiouyаеийоуыьяі]{1,2}$")
SEPARATOR = r"[ \xa0_/&+\-‐‑–]|\band\b|\bor\b"


def get_class_pattern(instance: Instance, meta: Meta, text: str = "") -> re.Pattern[str]:
    """The pattern for a mention of any class. Search with `find_pattern_spans`, which normalizes Unicode.

    It has the English inflections built in. For another `meta.language`, it has those that occur in `text`.
    """
    # The instance's classes are added for callers whose `meta.classes` is empty.
    names = sorted(
        {*(instance.choices or meta.classes), *meta.synonyms, instance.prediction, instance.label or ""} - {""}
    )
    classes = tuple((name, *meta.synonyms.get(name, ())) for name in names)
    if text and not is_english(meta.language):
        finder = InflectionFinder(text, meta.language)
        shared_words = _find_shared_words(names)
        classes = tuple(
            (name, *synonyms, *finder.find_forms([name, *synonyms, *_find_distinctive_words(name, shared_words)]))
            for name, *synonyms in classes
        )
    return _compile_class_pattern(classes)


def _find_shared_words(names: list[str]) -> set[str]:
    """The casefolded words that all class names have."""
    words_by_class = [{word.casefold() for word in split_class_name(name)} for name in names]
    return set.intersection(*words_by_class) if len(words_by_class) > 1 else set()


def _find_distinctive_words(name: str, shared_words: set[str]) -> list[str]:
    return [
        word
        for word in split_class_name(name)
        if word.casefold() not in shared_words and not STOP_WORD_PATTERN.fullmatch(word)
    ]


@lru_cache(maxsize=256)
def _compile_class_pattern(classes: tuple[tuple[str, ...], ...]) -> re.Pattern[str]:
    """Each entry of `classes` is a class name followed by its synonyms."""
    words_by_class = [{word.casefold() for word in split_class_name(name)} for name, *_ in classes]
    shared_words = _find_shared_words([name for name, *_ in classes])
    patterns = [
        (len(split_class_name(name)), _build_mention_pattern(name, synonyms, shared_words))
        for name, *synonyms in classes
    ]
    # Names with more words are tried first. Without classes, "(?!)" matches nothing.
    any_mention = "|".join(pattern for _, pattern in sorted(patterns, reverse=True)) or "(?!)"
    # If one class is the negation of another, "not {placeholder}" would reveal which is meant.
    has_negated_class = any(len(words) > 1 and words & NEGATIONS for words in words_by_class)
    prefix = r"(?:(?:not|non|no|un)[\s\-]*(?:an? )?)?" if has_negated_class else r"(?:non-?|un)?"
    return re.compile(rf"(?<!{LETTER}){prefix}(?:{any_mention})", re.IGNORECASE)


def _build_mention_pattern(name: str, synonyms: list[str], shared_words: set[str]) -> str:
    literals = {name, *synonyms, *_find_distinctive_words(name, shared_words)}
    normalized = {normalize(form, fold_compatibility(phrase)) for phrase in literals for form in NORMALIZATION_FORMS}
    phrases = sorted((literals | normalized) - {""}, key=lambda phrase: (-len(phrase), phrase))
    first_phrase = "|".join(build_phrase_pattern(phrase, standalone=True) for phrase in phrases)
    # "Science and technology" is a single mention, because two consecutive placeholders would identify the class.
    next_phrase = "|".join(map(build_phrase_pattern, phrases))
    return rf"(?:{first_phrase})(?!{LETTER})(?:(?:{SEPARATOR}){{0,5}}(?:{next_phrase})(?!{LETTER}))*"


def split_class_name(name: str) -> list[str]:
    """Split a name such as "Sci/Tech", "not_spam" or "WorldNews" into words."""
    separated = re.sub("[\u200b\u200c]", " ", name)  # Khmer and Persian separate words with these.
    camel_case_split = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", fold_compatibility(separated))
    return re.findall(r"(?:[^\W_]|[\u0300-\u036f\u0900-\u0963\u3099\u309a])+", camel_case_split)


def build_phrase_pattern(phrase: str, standalone: bool = False) -> str:
    words = split_class_name(phrase)
    if not words or re.fullmatch(r"[+\-−]?[\d.]+|\w[+#]+", phrase):
        words = [phrase]
    if standalone and len(words) == 1 and not any(map(str.isalpha, phrase)):
        # The class 1 must not match within 0.1, and "one" is too common to be masked on its own.
        return rf"(?<!\d[.,]){re.escape(phrase)}(?![.,]\d)"
    if re.fullmatch("[A-Za-z]", phrase):
        return _build_letter_pattern(phrase.upper())
    punctuation = re.escape("".join(sorted(set(re.findall(r"\W", phrase)))))
    gap = rf"(?:{SEPARATOR}|[\s{punctuation}]){{0,5}}"
    pattern = gap.join(build_word_pattern(word) for word in words if word != "and" or len(words) == 1)
    # The literal name is the fallback for characters that lowercasing changes, such as the Turkish İ.
    return f"(?:{pattern}|(?-i:{re.escape(phrase)}))"


def _build_letter_pattern(letter: str) -> str:
    """A pattern for a class that is named by one letter. It skips the article "a", the pronoun "I" and "I'd"."""
    if letter not in "AI":
        return rf"(?<!{LETTER}['’]){letter}"
    after_noun = "|".join(f"(?<={noun} )" for noun in CLASS_NOUNS)
    # The article and the pronoun precede a word or a quote. After the class, that word is a verb or a conjunction.
    is_not_article = rf"""(?!\s+["'“‘„«*{{\[(]*\w)(?!['’](?:m|d|ll|ve)\b)|(?=\s+(?:{WORDS_AFTER_CLASS})\b)"""
    # Within a sentence, the article is lowercase.
    capital_within_sentence = r"|(?-i:(?<=[a-z,] )A)" if letter == "A" else ""
    return rf"(?:(?:{after_noun})(?-i:{letter})|{letter}(?:{is_not_article}){capital_within_sentence})"


def build_word_pattern(word: str) -> str:
    if len(word) <= 2 and word.isupper() and word.casefold() not in NEGATIONS:
        return f"(?-i:{re.escape(word)})"  # "IT" and "US" must not match "it" and "us".
    word = word.lower()
    bases = {word}
    if word not in FALSE_DERIVATIVES:
        bases.add(re.sub(r"i(?=ness$)", "y", word))
    bases |= {DERIVATIONAL_SUFFIX_PATTERN.sub("", base) for base in bases - FALSE_DERIVATIVES}
    bases |= {relative for family in WORD_FAMILIES if bases & set(family) for relative in family}
    excluded = "|".join(sorted(FALSE_DERIVATIVES - bases))
    inflections = "|".join(
        build_inflection_pattern(base) for base in sorted(bases, key=lambda base: (-len(base), base))
    )
    stem = FINAL_VOWELS_PATTERN.sub("", word)
    if len(stem) >= MIN_EMBEDDED_STEM_LENGTH and stem.isalpha():
        inflections += f"|{stem}{ANY_SHORT_SUFFIX}"
    return rf"(?!(?:{excluded})\b)(?:{inflections})"


def build_inflection_pattern(base: str) -> str:
    """A pattern for the English or Korean word `base` with any regular suffix."""
    if re.fullmatch(f"[{HANGUL}]{{2,}}", base):
        return f"{base}[{HANGUL}]*"  # With its particle, whose form would reveal the last sound of the name.
    if len(base) <= 2 or base in {"pos", "neg", "neu", "sci", "med"} or not base.isalpha():
        return re.escape(base) + (r"(?![.,]\d)" if base.isdigit() else "")
    if base.endswith("e"):
        return f"{base[:-1]}(?:{VOWEL_SUFFIXES}|e(?:{CONSONANT_SUFFIXES})?)"
    if re.search("[^aeiou]y$", base):
        return f"{base[:-1]}(?:i?(?:{VOWEL_SUFFIXES})|i(?:{CONSONANT_SUFFIXES})|y)"
    return f"{base}(?:{base[-1]}?(?:{VOWEL_SUFFIXES}|y)|{CONSONANT_SUFFIXES}|e)?"
