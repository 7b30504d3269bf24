"""Partition the trees into branches of similar mass, and assign each text to its strongest branch."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from corpus.svm.model import FloatArray, IndexArray
from verbalizers.trees.construction import Tree
from verbalizers.trees.forest import Forest

MIN_BRANCHES, MAX_BRANCHES = 4, 12
TEXTS_PER_BRANCH = 15
# The cost of each further sibling subtree in a branch, and its cap, as fractions of the target mass.
SIBLING_PENALTY, MAX_SIBLING_PENALTY = 0.15, 0.45


@dataclass(frozen=True, eq=False)
class Branch:
    tree: Tree
    nodes: IndexArray  # Indices into `Forest.nodes`.
    words: list[str]  # By descending mass in the texts.


def assign_branches(forest: Forest, texts: Sequence[str]) -> tuple[list[Branch], IndexArray]:
    """The branches, and each text's branch index, which is -1 if the text has no word of any branch."""
    strengths = forest.compute_strengths(texts)
    text_totals = strengths.sum(axis=1)
    masses = strengths.T @ (1 / np.where(text_totals > 0, text_totals, 1))  # Each text distributes a mass of 1.
    tree_ends = np.cumsum([len(tree.words) for tree in forest.trees])
    nodes_by_tree = np.split(np.arange(len(masses)), tree_ends[:-1])
    target_count = int(np.clip(len(texts) // TEXTS_PER_BRANCH, MIN_BRANCHES, MAX_BRANCHES))
    branch_counts = _apportion_branches(np.array([masses[nodes].sum() for nodes in nodes_by_tree]), target_count)
    branches = []
    for tree, nodes, branch_count in zip(forest.trees, nodes_by_tree, branch_counts, strict=True):
        if not branch_count:
            continue
        for ranks in partition_tree(tree, masses[nodes], branch_count):
            ranks_by_mass = ranks[np.argsort(-masses[nodes[ranks]], kind="stable")]
            branches.append(Branch(tree, nodes[ranks], [tree.words[rank] for rank in ranks_by_mass]))
    return branches, _find_strongest_branches(strengths, branches)


def _apportion_branches(tree_masses: FloatArray, target_count: int) -> IndexArray:
    """The branch count of each tree: one each for the largest trees, and the rest by the Sainte-Laguë method."""
    counts = np.zeros(len(tree_masses), np.intp)
    largest_trees = np.argsort(-tree_masses, kind="stable")[: min(MAX_BRANCHES, np.count_nonzero(tree_masses))]
    counts[largest_trees] = 1
    while 0 < counts.sum() < target_count:
        counts[np.argmax(tree_masses / (counts + 0.5))] += 1
    return counts


def partition_tree(tree: Tree, masses: FloatArray, count: int) -> list[IndexArray]:
    """The ranks of up to `count` parts. The first has the root, and each other is one or more sibling subtrees."""
    part_by_rank = np.zeros(len(masses), int)
    for part in range(1, count):
        subtree_masses = np.where(part_by_rank == 0, masses, 0)
        for rank in range(len(masses) - 1, 0, -1):
            subtree_masses[tree.parents[rank]] += subtree_masses[rank]
        target_mass = subtree_masses[0] / (count - part + 1)
        candidates = [
            candidate
            for siblings in tree.children
            for candidate in _list_cut_candidates(siblings, subtree_masses, target_mass)
        ]
        if not candidates:
            break
        _, subtree_roots = min(candidates)
        part_by_rank[subtree_roots] = part
        for rank in range(1, len(masses)):
            if part_by_rank[rank] == 0 and part_by_rank[tree.parents[rank]] == part:
                part_by_rank[rank] = part
    return [np.flatnonzero(part_by_rank == part) for part in np.unique(part_by_rank)]


def _list_cut_candidates(
    siblings: list[int], subtree_masses: FloatArray, target_mass: float
) -> list[tuple[float, list[int]]]:
    """The cost and the roots of each single subtree, and of greedy groups that approach `target_mass`."""
    siblings = sorted((rank for rank in siblings if subtree_masses[rank] > 0), key=lambda rank: -subtree_masses[rank])
    candidates = [(abs(subtree_masses[rank] / target_mass - 1), [rank]) for rank in siblings]
    group: list[int] = []
    group_mass = 0.0
    for rank in siblings:
        if abs(group_mass + subtree_masses[rank] - target_mass) < abs(group_mass - target_mass):
            group = [*group, rank]
            group_mass += subtree_masses[rank]
            penalty = min(SIBLING_PENALTY * (len(group) - 1), MAX_SIBLING_PENALTY)
            candidates.append((abs(group_mass / target_mass - 1) + penalty, group))
    return candidates


def _find_strongest_branches(strengths: csr_array, branches: list[Branch]) -> IndexArray:
    no_branch = np.zeros(strengths.shape[0])  # As the first row, it is the argmax only if all strengths are 0.
    return np.argmax([no_branch, *(strengths[:, branch.nodes].sum(axis=1) for branch in branches)], axis=0) - 1
