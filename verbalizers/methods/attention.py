"""A small classifier with sparse attention over words, after Treviso and Martins (2020). It needs PyTorch."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

WordIds = NDArray[np.int64]  # A text as vocabulary ids. 0 is an out-of-vocabulary word.

BATCH_SIZE = 32
LEARNING_RATE = 0.005
WORD_DROPOUT = 0.3  # Keeps the attention from converging on the first predictive word that it finds.


def compute_entmax(scores: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """1.5-entmax (Peters et al., 2019): a softmax whose low values are exactly 0. No row of `mask` may be empty."""
    logits = (scores / 2).masked_fill(~mask, -1e4)
    logits = logits - logits.max(dim=1, keepdim=True).values
    with torch.no_grad():
        sorted_logits = logits.sort(dim=1, descending=True).values
        counts = torch.arange(1, scores.shape[1] + 1)
        candidate_thresholds = compute_threshold(sorted_logits.cumsum(1), (sorted_logits**2).cumsum(1), counts)
        support_size = (candidate_thresholds < sorted_logits).sum(1, keepdim=True)
        support = logits >= sorted_logits.gather(1, support_size - 1)
    support_logits = logits * support
    threshold = compute_threshold(
        support_logits.sum(1, keepdim=True), (support_logits**2).sum(1, keepdim=True), support.sum(1, keepdim=True)
    )
    return (logits - threshold).clamp(min=0) ** 2 * support


def compute_threshold(sums: torch.Tensor, square_sums: torch.Tensor, counts: torch.Tensor) -> torch.Tensor:
    """The smaller root t of sum((x - t)²) = 1, given the sum, the sum of squares and the count of the values x."""
    return sums / counts - ((1 - square_sums + sums**2 / counts) / counts).clamp(min=0).sqrt()


class AttentionNetwork:
    """Attention scores depend on a window of three words, but the classifier sees only the attended words."""

    def __init__(self, vocabulary_size: int, class_count: int, embedding_size: int, seed: int) -> None:
        self.rng = torch.Generator().manual_seed(seed)  # The global generator is shared with other threads.
        shapes = [
            (vocabulary_size + 1, embedding_size),
            (embedding_size, 3 * embedding_size),
            (embedding_size,),
            (class_count, embedding_size),
            (class_count,),
        ]
        self.parameters = [(torch.randn(shape, generator=self.rng) * 0.05).requires_grad_() for shape in shapes]

    def __call__(self, word_ids: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The class logits and the attention weights for a padded batch of texts."""
        embedding_table, window_weights, query, output_weights, output_bias = self.parameters
        is_known = word_ids > 0
        embeddings = functional.embedding(word_ids, embedding_table) * is_known[..., None]
        padded = functional.pad(embeddings, (0, 0, 1, 1))
        windows = torch.cat([padded[:, :-2], embeddings, padded[:, 2:]], dim=2)
        scores = functional.linear(windows, window_weights).relu() @ query
        has_no_known_word = ~is_known.any(dim=1, keepdim=True)
        attention = compute_entmax(scores, is_known | has_no_known_word)
        pooled = (attention[..., None] * embeddings).sum(1)
        return functional.linear(pooled, output_weights, output_bias), attention

    def train_weights(self, texts: Sequence[WordIds], targets: Sequence[int], step_count: int) -> None:
        optimizer = torch.optim.Adam(self.parameters, LEARNING_RATE, fused=True)
        for _step in range(step_count):
            batch = torch.randperm(len(texts), generator=self.rng)[:BATCH_SIZE].tolist()
            word_ids = pad_sequence([torch.from_numpy(texts[index]) for index in batch], batch_first=True)
            dropout_mask = torch.rand(word_ids.shape, generator=self.rng) > WORD_DROPOUT
            logits, _ = self(word_ids * dropout_mask)
            optimizer.zero_grad()
            functional.cross_entropy(logits, torch.tensor([targets[index] for index in batch])).backward()
            optimizer.step()

    @torch.no_grad()
    def classify_text(self, word_ids: WordIds) -> tuple[int, NDArray[np.float64]]:
        """The class index of one text, and the attention weight of each word."""
        logits, attention = self(torch.from_numpy(word_ids)[None])
        return int(logits.argmax()), attention[0].double().numpy()
