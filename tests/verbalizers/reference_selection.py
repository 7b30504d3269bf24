"""A brute-force reference implementation of the phrase searches, in exact arithmetic."""

from fractions import Fraction
from itertools import combinations
from math import floor
from statistics import mean, pvariance


class ReferenceSelector:
    def __init__(self, instance):
        self.scores = [Fraction(score) for score in instance.scores.tolist()]
        self.second = instance.second or 0
        self.positive_positions = [position for position, score in enumerate(self.scores) if score > 0]

    def sum_scores(self, positions):
        return sum(self.scores[position] for position in positions)

    def compute_coverage(self, positions):
        return (
            float(self.sum_scores(positions) / self.sum_scores(self.positive_positions))
            if self.positive_positions
            else None
        )

    def select_best(self, candidates, k):
        ranked = sorted(set(candidates), key=lambda positions: (-self.sum_scores(positions), positions))
        return {position for positions in ranked[:k] for position in positions}

    def group_phrases(self, positions):
        phrases = []
        for position in sorted(positions):
            if phrases and phrases[-1][-1] == position - 1 and position != self.second:
                phrases[-1].append(position)
            else:
                phrases.append([position])
        return sorted(phrases, key=lambda phrase: -self.sum_scores(phrase))

    def iterate_windows(self, window):
        for part in (range(self.second), range(self.second, len(self.scores))):
            for start in range(max(len(part) - window, 0) + 1):
                yield part[start : start + window]

    def select_rationale(self, k=5):
        return self.select_best([(position,) for position in self.positive_positions], k)

    def search_windows(self, method, window=5, k=5, metric="weighted-average", top_share=0.4, deviations=3, q=None):
        if not self.positive_positions:
            return set()
        beta = mean(sorted(self.scores, reverse=True)[: max(floor(Fraction(str(top_share)) * len(self.scores)), 1)])
        min_squared_mean = Fraction(deviations) ** 2 * pvariance(self.scores) if metric == "quantile" else 0

        def passes_threshold(positions):
            average = self.sum_scores(positions) / len(positions)
            return (
                all(self.scores[position] > 0 for position in positions)
                and average > beta
                and average**2 > min_squared_mean
            )

        subsets, spans = set(), set()
        for part in self.iterate_windows(window):
            subsets |= {subset for size in range(2, window) for subset in combinations(part, size)}
            spans |= {
                tuple(part[position : position + length])
                for length in range(1, window + 1, 2)
                for position in range(len(part) - length + 1)
            }
        cited = self.select_rationale(k) if method == "template" else set()
        if method != "span":
            cited |= self.select_best(filter(passes_threshold, subsets), k)
        if method != "convolution":
            cited |= self.select_best(filter(passes_threshold, spans), k)

        phrases = self.group_phrases(cited or self.select_rationale(1))
        weights = sorted(map(self.sum_scores, phrases))
        q = Fraction(str((0.75 if method == "template" else 0) if q is None else q))
        lower_index, remainder = divmod(q * (len(weights) - 1), 1)
        quantile = weights[lower_index] + (remainder and remainder * (weights[lower_index + 1] - weights[lower_index]))
        return {position for phrase in phrases if self.sum_scores(phrase) >= quantile for position in phrase}

    def select_concise(self, words=7, phrases=3):
        subsets = (subset for size in range(1, words + 1) for subset in combinations(self.positive_positions, size))
        return self.select_best((subset for subset in subsets if len(self.group_phrases(subset)) <= phrases), 1)
