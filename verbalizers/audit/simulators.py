"""The models that recover a prediction from a text, an explanation or both."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpus.exceptions import BadInput
from verbalizers.masking.quote_matching import UNSPACED_SCRIPTS, find_quote_spans

T5_BATCH_SIZE = 8
T5_LEARNING_RATE = 3e-4
T5_MAX_TOKENS = 512
IGNORED_LABEL = -100  # The token id that PyTorch's cross-entropy skips.

Indices = NDArray[np.intp]


class Split(NamedTuple):
    train: Indices
    test: Indices


# Takes the texts by field name, the class index of each case, the class names and the splits.
# Yields the predicted class indices for the test part of each split.
Simulator = Callable[[dict[str, list[str]], Indices, list[str], list[Split]], Iterator[Indices]]


class LinearSimulator:
    """A linear SVM on TF-IDF of unigrams and bigrams, with separate features for text, explanation and quotes."""

    def __init__(self) -> None:
        self.count_cache: dict[str, tuple[list[str], Any]] = {}  # The latest texts of each field, and their counts.

    def __call__(
        self, fields: dict[str, list[str]], targets: Indices, classes: list[str], splits: list[Split]
    ) -> Iterator[Indices]:
        if "explanation" in fields:  # In a small set, the varied wording would otherwise outweigh the cited words.
            quotes = [
                " ".join(text[start:end] for start, end in find_quote_spans(text)) for text in fields["explanation"]
            ]
            fields = fields | {"quotes": quotes}
        count_matrices = [self.count_ngrams(name, texts) for name, texts in fields.items()]
        return (_fit_and_predict(count_matrices, targets, split) for split in splits)

    def count_ngrams(self, field_name: str, texts: list[str]) -> Any:
        from sklearn.feature_extraction.text import HashingVectorizer  # noqa: PLC0415  # Slow to load.

        if field_name not in self.count_cache or self.count_cache[field_name][0] != texts:
            # Hashing is stateless, so all folds can share its result.
            vectorizer = HashingVectorizer(
                token_pattern=rf"[^\W{UNSPACED_SCRIPTS}]+|\S", ngram_range=(1, 2), alternate_sign=False, norm=None
            )
            counts = vectorizer.transform([text or "." for text in texts])
            self.count_cache[field_name] = texts, counts[:, np.flatnonzero(counts.getnnz(axis=0))]
        return self.count_cache[field_name][1]


def _fit_and_predict(count_matrices: list[Any], targets: Indices, split: Split) -> Indices:
    from scipy.sparse import hstack  # noqa: PLC0415  # Loads SciPy.
    from sklearn.svm import LinearSVC  # noqa: PLC0415  # Slow to load.

    weighted_pairs = [_apply_tfidf(counts[split.train], counts[split.test]) for counts in count_matrices]
    train_features = hstack([train for train, _ in weighted_pairs], format="csr")
    test_features = hstack([test for _, test in weighted_pairs], format="csr")
    return LinearSVC(tol=0.01, random_state=0).fit(train_features, targets[split.train]).predict(test_features)


def _apply_tfidf(train_counts: Any, test_counts: Any) -> tuple[Any, Any]:
    from sklearn.feature_extraction.text import TfidfTransformer  # noqa: PLC0415  # Slow to load.

    transformer = TfidfTransformer(sublinear_tf=True).fit(train_counts)
    transformer.idf_ *= train_counts.getnnz(axis=0) > 0  # Unseen n-grams must not add to the norm of a test row.
    return transformer.transform(train_counts, copy=False), transformer.transform(test_counts, copy=False)


class T5Simulator:
    """The paper's simulator: a T5 that is fine-tuned to generate the class name. It needs the `models` extra."""

    def __init__(self, model_name: str, epochs: int, seed: int) -> None:
        try:
            import torch  # noqa: PLC0415  # Slow to load.
            from transformers import AutoModelForSeq2SeqLM, AutoTokenizer  # noqa: PLC0415  # Slow to load.
        except ImportError:
            message = 'A T5 simulator needs the `models` extra: pip install ".[models]"'
            raise BadInput(message, code="missing_extra", extra="models") from None
        try:
            self.tokenizer = AutoTokenizer.from_pretrained(model_name)
            self.pretrained_model = AutoModelForSeq2SeqLM.from_pretrained(model_name)
        except (OSError, ValueError) as error:
            message = f"Cannot load {model_name} as a T5: {str(error).splitlines()[0]}"
            raise BadInput(message, code="model_load_failed", model=model_name) from None
        self.epochs = epochs
        self.seed = seed
        self.device = "cuda" if torch.cuda.is_available() else "cpu"

    def __call__(
        self, fields: dict[str, list[str]], targets: Indices, classes: list[str], splits: list[Split]
    ) -> Iterator[Indices]:
        # The explanation is the first field, so truncation removes the end of the text.
        prefixed_fields = [[f"{name}: {text}" for text in texts] for name, texts in fields.items()]
        inputs = np.array([" ".join(parts) for parts in zip(*prefixed_fields, strict=True)], object)
        labels = self.encode_labels(classes)
        for train, test in splits:
            model = self.fine_tune_model(inputs[train], labels[targets[train]])
            batches = batched(inputs[test], T5_BATCH_SIZE, strict=False)
            yield np.concatenate([self.predict_classes(model, batch, labels) for batch in batches])

    def encode_texts(self, texts: Any) -> Any:
        encoding = self.tokenizer(
            list(texts), padding=True, truncation=True, max_length=T5_MAX_TOKENS, return_tensors="pt"
        )
        return encoding.to(self.device)

    def encode_labels(self, classes: list[str]) -> Any:
        encoding = self.encode_texts(classes)
        # Names in a script that the tokenizer lacks have identical token ids, so use the class indices instead.
        if len(encoding.input_ids.unique(dim=0)) < len(classes):
            encoding = self.encode_texts(map(str, range(len(classes))))
        return encoding.input_ids.masked_fill(encoding.attention_mask == 0, IGNORED_LABEL)

    def fine_tune_model(self, inputs: Any, labels: Any) -> Any:
        import torch  # noqa: PLC0415  # Slow to load.

        torch.manual_seed(self.seed)
        model = deepcopy(self.pretrained_model).to(self.device).train()
        optimizer = torch.optim.AdamW(model.parameters(), T5_LEARNING_RATE, fused=True)
        for _ in range(self.epochs):
            for batch in torch.randperm(len(inputs)).split(T5_BATCH_SIZE):
                model(**self.encode_texts(inputs[batch.tolist()]), labels=labels[batch]).loss.backward()
                optimizer.step()
                optimizer.zero_grad()
        return model.eval()

    def predict_classes(self, model: Any, inputs: Any, labels: Any) -> Indices:
        """The index of the label with the lowest loss. Unlike free generation, this always gives a valid class."""
        import torch  # noqa: PLC0415  # Slow to load.

        with torch.inference_mode():
            encoding = self.encode_texts(inputs)
            encoder_outputs = model.get_encoder()(**encoding)
            losses = []
            for label in labels:
                target_ids = label.repeat(len(inputs), 1)
                outputs = model(
                    encoder_outputs=encoder_outputs, attention_mask=encoding.attention_mask, labels=target_ids
                )
                logits = outputs.logits.transpose(1, 2)
                losses.append(torch.nn.functional.cross_entropy(logits, target_ids, reduction="none").sum(1))
        return torch.stack(losses).argmin(0).cpu().numpy()
