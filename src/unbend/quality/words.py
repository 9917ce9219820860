"""The words that set a group of texts apart from the rest."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from unbend.quality.groups import Groups
from unbend.runtime.arrays import Array
from unbend.runtime.rules import checked, whole

_LONGEST_TEXT = 2000  # characters that are read; a text names its subject early
_BETWEEN_WORDS, _WORD = r"[^\p{L}\p{M}\p{N}]+", r"\p{L}.|.\p{L}"  # no number, no single letter
_LEAST_LIFT = 3.0  # times its share elsewhere; "the" and its like seldom reach that
_SHORT, _SHORT_LIFT = 3, 12.0  # letters; such words are more often grammar, and must stand out more
_LEAST_TEXTS = 2


def _presence(texts: list[Any]) -> tuple[sp.csr_array, Array]:
    """Return which texts have which words, and those words."""
    import pyarrow as pa
    import pyarrow.compute as pc

    texts = [text[:_LONGEST_TEXT] if isinstance(text, str) else "" for text in texts]
    plain = pc.utf8_lower(pc.utf8_normalize(pa.array(texts, pa.large_string()), "NFKC"))
    lists = pc.split_pattern_regex(plain, _BETWEEN_WORDS)
    is_word = pc.match_substring_regex(pieces := lists.flatten(), _WORD)
    words = pieces.filter(is_word).dictionary_encode()
    places = pc.list_parent_indices(lists).filter(is_word).to_numpy(), words.indices.to_numpy()
    counts = sp.csr_array((np.ones(len(words)), places), (len(texts), len(words.dictionary)))
    return counts.sign(), words.dictionary.to_numpy(zero_copy_only=False)


@checked(top=whole(1))
def cluster_words(texts: Any, labels: Any, *, top: int = 10) -> dict[Any, list[str]]:
    """Find the words that are common in each cluster's texts, and rarer in the others.

    It needs no list of stop words, and serves any language that puts spaces between its words.

    Parameters
    ----------
    texts : sequence of str, of length n_rows
        Only the first 2,000 characters of each are read. Anything but a string counts as empty.
    labels : array-like of shape (n_rows,)
        As in `cluster_markers`.
    top : int, default=10

    Returns
    -------
    dict
        From each label to its words in lower case, the most telling first. There may be none.

    Examples
    --------
    >>> import unbend
    >>> texts = ["A chess engine", "A board for chess", "A font for maths", "A serif font"]
    >>> unbend.quality.cluster_words(texts, [0, 0, 1, 1])
    {0: ['chess'], 1: ['font']}
    """
    if (texts := np.asarray(texts, object)).ndim != 1:
        raise ValueError(f"texts must be a list of strings, but has shape {texts.shape}.")
    sample = Groups.of(labels, len(texts))
    presence, words = _presence(texts[sample.rows].tolist())
    members = sp.csr_array(
        (np.ones(len(sample.rows)), (sample.groups, np.arange(len(sample.rows))))
    )
    counts, totals = members @ presence, sample.weights @ presence
    lifts = np.where(np.fromiter(map(len, words), int) <= _SHORT, _SHORT_LIFT, _LEAST_LIFT)
    result, n = {}, sample.sizes.sum()
    for at, (label, size, taken) in enumerate(
        zip(sample.labels, sample.sizes, np.bincount(sample.groups), strict=True)
    ):
        own = slice(counts.indptr[at], counts.indptr[at + 1])
        met, count = counts.indices[own], counts.data[own]
        inside = count / taken
        outside = (totals[met] - inside * size) / (n - size)
        # Each word's part in the divergence of the cluster's words from those of all texts.
        order = np.lexsort((met, -inside * np.log(inside * n / totals[met])))
        tells = (count >= _LEAST_TEXTS) & (inside >= lifts[met] * outside)
        result[label] = words[met[order[tells[order]][:top]]].tolist()
    return result
